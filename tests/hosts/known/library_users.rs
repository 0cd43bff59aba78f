// Allocates and waits through the standard library. It plays scenes as known.h describes.

use std::collections::HashMap;
use std::sync::{Condvar, Mutex};
use std::{io, mem, thread, time::{Duration, Instant}};

include!("black_box.rs");

static LOCK: Mutex<u32> = Mutex::new(0);
static IDLE: (Mutex<u32>, Condvar) = (Mutex::new(0), Condvar::new());

#[inline(never)]
fn fill_containers() {
    let mut map = HashMap::new();
    for key in 0..20000 {
        map.insert(key, vec![1u8; 5000]);
    }
    mem::forget(black_box(map));
}

#[inline(never)]
fn wait_for_lock() {
    *LOCK.lock().unwrap() += 1;
    black_box(0);
}

#[inline(never)]
fn hold_lock() -> thread::JoinHandle<()> {
    let guard = LOCK.lock().unwrap();
    let waiter = thread::spawn(wait_for_lock);
    thread::sleep(Duration::from_millis(200));
    drop(guard);
    black_box(waiter)
}

// The condition's counter passes the value that a contended mutex has.
#[inline(never)]
fn notify_idlers() {
    let mut waited = Duration::ZERO;
    for round in 0..5 {
        let idler = thread::spawn(move || {
            let began = Instant::now();
            drop(IDLE.1.wait_while(IDLE.0.lock().unwrap(), |count| *count == round));
            began.elapsed()
        });
        thread::sleep(Duration::from_millis(30));
        *IDLE.0.lock().unwrap() += 1;
        IDLE.1.notify_one();
        waited += idler.join().unwrap();
    }
    print!("waited={}", waited.as_nanos());
}

#[inline(never)]
fn call_closures() {
    black_box::<fn()>(|| mem::forget(black_box(vec![0u8; 21 << 20])))();
    black_box::<fn()>(|| mem::forget(black_box(vec![0u8; 22 << 20])))();
    black_box(0);
}

fn main() {
    println!("ready");
    for line in io::stdin().lines() {
        match line.unwrap().as_str() {
            "allocate" => thread::spawn(fill_containers).join().unwrap(),
            "contend" => hold_lock().join().unwrap(),
            "closures" => call_closures(),
            _ => notify_idlers(),
        }
        println!();
    }
}
