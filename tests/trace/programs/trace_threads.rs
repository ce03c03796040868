// Threads that Rust starts through its trampoline, joined by a channel.
use std::sync::mpsc::{channel, Receiver, Sender};
use std::thread;
use std::time::Duration;

#[inline(never)]
fn produce(out: Sender<u64>) {
    for item in 0..10 {
        thread::sleep(Duration::from_millis(5));
        out.send(item).unwrap();
    }
}

#[inline(never)]
fn consume(input: Receiver<u64>) -> u64 {
    input.iter().sum()
}

fn main() {
    let (out, input) = channel();
    let consumer = thread::spawn(move || consume(input));
    let producer = thread::spawn(move || produce(out));
    producer.join().unwrap();
    println!("{}", consumer.join().unwrap());
}
