// One thread holds a std::sync::Mutex for long, others wait for it, and a pool sits idle.
use std::sync::{mpsc, Arc, Mutex};
use std::thread;
use std::time::Duration;

#[inline(never)]
fn audit(ledger: &Mutex<u64>, locked: &mpsc::Sender<()>) {
    let mut total = ledger.lock().unwrap();
    locked.send(()).unwrap();
    thread::sleep(Duration::from_millis(20));
    *total += 1;
    drop(total);
    thread::yield_now();
}

#[inline(never)]
fn read_balance(ledger: &Mutex<u64>) -> u64 {
    *ledger.lock().unwrap()
}

fn main() {
    let ledger = Arc::new(Mutex::new(0));
    let (locked, is_locked) = mpsc::channel();
    let (read, has_read) = mpsc::channel();
    let shared = Arc::clone(&ledger);
    let reader = thread::spawn(move || {
        for () in is_locked {
            read.send(read_balance(&shared)).unwrap();
        }
    });
    for _ in 0..25 {
        audit(&ledger, &locked);
        has_read.recv().unwrap();
    }
    drop(locked);
    reader.join().unwrap();
}
