//! Computes in Rust, in two threads. It needs no standard library for musl, which the
//! distributions do not ship.
#![no_std]
#![no_main]

use core::ptr::read_volatile;

extern "C" {
    fn pthread_create(id: *mut usize, attributes: usize, run: extern "C" fn(), data: usize) -> i32;
    fn clock() -> i64;
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    loop {}
}

#[inline(never)]
fn weigh(value: &u64) -> u64 {
    (0..100_000).fold(0, |sum: u64, _| sum.wrapping_mul(31) ^ unsafe { read_volatile(value) })
}

#[inline(never)]
extern "C" fn work() {
    let mut value = 1;
    while unsafe { clock() } < 300_000 {
        value = weigh(&value);
    }
}

#[no_mangle]
pub extern "C" fn main() -> i32 {
    unsafe { pthread_create(&mut 0, 0, work, 0) };
    work();
    0
}
