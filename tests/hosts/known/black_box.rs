// The standard one came with Rust 1.66, and Debian 12 has 1.63.
#[inline(always)]
fn black_box<T>(value: T) -> T {
    unsafe { std::arch::asm!("/* {0} */", in(reg) &value) };
    value
}
