// Futex locks, channels, unwinding panics and child processes, on the protocol of hazard.h. Each
// Rust thread has a small alternate signal stack.

use std::collections::BTreeMap;
use std::io::stdin;
use std::process::Command;
use std::sync::{mpsc, Mutex};
use std::{panic, thread};

fn one_round() -> (usize, usize, Option<i32>) {
    let names = Mutex::new(BTreeMap::new());
    let (sender, receiver) = mpsc::channel();
    thread::scope(|scope| {
        for worker in 0..4 {
            let (names, sender) = (&names, sender.clone());
            scope.spawn(move || {
                for id in (worker..40_000).step_by(4) {
                    names.lock().unwrap().insert(id, "x".repeat(id % 200));
                }
                let panicked = panic::catch_unwind(|| panic!("in {worker}")).is_err();
                sender.send(panicked).unwrap();
            });
        }
    });
    drop(sender);
    let total = names.into_inner().unwrap().values().map(String::len).sum();
    let status = Command::new("sh").args(["-c", "exit 3"]).status().unwrap();
    (total, receiver.iter().filter(|&panicked| panicked).count(), status.code())
}

fn main() {
    panic::set_hook(Box::new(|_| {}));
    println!("ready");
    stdin().read_line(&mut String::new()).unwrap();
    let reader = thread::spawn(|| stdin().lines().count());
    let first = one_round();
    while !reader.is_finished() {
        assert_eq!(one_round(), first);
    }
    println!("{first:?}\ndone");
}
