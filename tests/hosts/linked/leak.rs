// Its global allocator is a linked-in jemalloc, called as the tikv-jemallocator crate calls it. It
// leaks 4 MB a second, beside a cache that stays level and a function that allocates far more.
use std::alloc::{GlobalAlloc, Layout};
use std::time::Duration;

include!("../known/black_box.rs");

extern "C" {
    fn _rjem_malloc(size: usize) -> *mut u8;
    fn _rjem_calloc(count: usize, size: usize) -> *mut u8;
    fn _rjem_realloc(block: *mut u8, size: usize) -> *mut u8;
    fn _rjem_sdallocx(block: *mut u8, size: usize, flags: i32);
}

struct Jemalloc;

// Nothing here asks for more than malloc's own alignment.
unsafe impl GlobalAlloc for Jemalloc {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        _rjem_malloc(layout.size())
    }
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        _rjem_calloc(1, layout.size())
    }
    unsafe fn realloc(&self, block: *mut u8, _: Layout, size: usize) -> *mut u8 {
        _rjem_realloc(block, size)
    }
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        _rjem_sdallocx(block, layout.size(), 0)
    }
}

#[global_allocator]
static ALLOCATOR: Jemalloc = Jemalloc;

#[inline(never)]
fn forget_orders() {
    for _ in 0..20 {
        std::mem::forget(black_box(Vec::<u8>::with_capacity(4000)));
    }
}

#[inline(never)]
fn refresh_cache(entry: &mut Vec<u8>) {
    *entry = vec![0; 40000];
}

#[inline(never)]
fn render_pages() {
    for _ in 0..50 {
        let mut page = black_box(Vec::<u8>::with_capacity(4000));
        page.reserve_exact(8000);
        black_box(page);
    }
}

fn main() {
    let mut cache = vec![Vec::new(); 50];
    cache.iter_mut().for_each(refresh_cache);
    println!("ready");
    for round in 0..10000 {
        forget_orders();
        refresh_cache(&mut cache[round % 50]);
        render_pages();
        std::thread::sleep(Duration::from_millis(20));
    }
}
