// Two threads take two of Rust's mutexes in opposite orders.
use std::sync::{Barrier, Mutex};

static LEFT: Mutex<u32> = Mutex::new(0);
static RIGHT: Mutex<u32> = Mutex::new(0);

fn main() {
    println!("{}", std::process::id());
    let both_hold = Barrier::new(2);
    std::thread::scope(|scope| {
        for (first, second) in [(&LEFT, &RIGHT), (&RIGHT, &LEFT)] {
            let both_hold = &both_hold;
            scope.spawn(move || {
                let _first = first.lock();
                both_hold.wait();
                let _second = second.lock();
            });
        }
    });
}
