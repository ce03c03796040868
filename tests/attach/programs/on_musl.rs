//! Computes in Rust, called back from musl's qsort. It needs no standard library for musl, which
//! the distributions do not ship.
#![no_std]
#![no_main]

use core::ptr::read_volatile;

extern "C" {
    fn qsort(base: *mut u64, count: usize, size: usize, compare: extern "C" fn(&u64, &u64) -> i32);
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

extern "C" fn compare(left: &u64, right: &u64) -> i32 {
    (weigh(left) > weigh(right)) as i32
}

#[no_mangle]
pub extern "C" fn main() -> i32 {
    let mut values = [3, 1, 2];
    while unsafe { clock() } < 300_000 {
        unsafe { qsort(values.as_mut_ptr(), values.len(), 8, compare) };
    }
    0
}
