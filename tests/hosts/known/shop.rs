// Known work in Rust, with the scenes of shop.cc.
use std::sync::Mutex;
use std::time::{Duration, Instant};

const SECOND: Duration = Duration::from_secs(1);

include!("black_box.rs");

#[inline(never)]
fn count_takings() {
    let start = Instant::now();
    while start.elapsed() < SECOND {
        for number in 0..30000 {
            black_box(number);
        }
    }
}

#[inline(never)]
fn forget_orders() {
    for _ in 0..1000 {
        std::mem::forget(black_box(Vec::<u8>::with_capacity(50000)));
    }
}

#[inline(never)]
fn queue_up(till: &Mutex<()>) -> Duration {
    let start = Instant::now();
    drop(till.lock());
    start.elapsed()
}

fn contend() {
    let till = Mutex::new(());
    std::thread::scope(|scope| {
        let turn = till.lock();
        let customers: Vec<_> = (0..3).map(|_| scope.spawn(|| queue_up(&till))).collect();
        std::thread::sleep(SECOND);
        drop(turn);
        let waited: Duration = customers.into_iter().map(|each| each.join().unwrap()).sum();
        print!("waited={}", waited.as_nanos());
    });
}

fn main() {
    println!("ready");
    for line in std::io::stdin().lines() {
        match line.unwrap().as_str() {
            "compute" => count_takings(),
            "leak" => forget_orders(),
            "contend" => contend(),
            other => panic!("no scene is named {other}"),
        }
        println!();
    }
}
