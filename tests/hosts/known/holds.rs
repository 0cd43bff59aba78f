// Rust's locks don't say who holds them. One is an idle pool's, and one is held for seconds.
use std::sync::{mpsc, Arc, Mutex};
use std::{io, thread, time::Duration};

static LEDGER: Mutex<u32> = Mutex::new(0);

#[inline(never)]
fn post_to_ledger() {
    *LEDGER.lock().unwrap() += 1;
}

fn main() {
    let (_sender, jobs) = mpsc::channel::<()>();
    let jobs = Arc::new(Mutex::new(jobs));
    for _ in 0..4 {
        let jobs = jobs.clone();
        thread::spawn(move || while jobs.lock().unwrap().recv().is_ok() {});
    }
    println!("ready");
    for _ in io::stdin().lines() {
        thread::sleep(Duration::from_secs(2));
        let guard = LEDGER.lock().unwrap();
        let waiter = thread::spawn(post_to_ledger);
        thread::sleep(Duration::from_secs(3));
        drop(guard);
        waiter.join().unwrap();
        println!();
    }
}
