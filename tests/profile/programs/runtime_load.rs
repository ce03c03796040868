//! Spends its time in the allocator and in locks, called from functions named use_*.
use std::sync::{Mutex, RwLock};

static PLAIN: Mutex<u64> = Mutex::new(0);
static SHARED: RwLock<u64> = RwLock::new(0);

#[inline(never)]
#[no_mangle]
fn use_containers() -> Vec<Vec<u64>> {
    let mut rows = Vec::new();
    for size in 0..100 {
        let mut row = Vec::new();
        for i in 0..size {
            row.push(i);
        }
        rows.push(row);
    }
    rows.truncate(1);
    rows
}

#[inline(never)]
#[no_mangle]
fn use_locks() {
    for _ in 0..500 {
        *PLAIN.lock().unwrap() += *SHARED.read().unwrap();
        *SHARED.write().unwrap() += 1;
    }
}

fn work() {
    for _ in 0..5000 {
        *PLAIN.lock().unwrap() += use_containers().len() as u64;
        use_locks();
    }
}

fn main() {
    let other = std::thread::spawn(work);
    work();
    other.join().unwrap();
}
