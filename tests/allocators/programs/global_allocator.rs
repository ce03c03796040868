//! A global allocator over a prefixed jemalloc. It stands in for the crate tikv-jemallocator,
//! which makes the same calls, and which no package here provides.
use std::alloc::{GlobalAlloc, Layout};

fn black_box<T>(value: T) -> T {
    let copy = unsafe { std::ptr::read_volatile(&value) };
    std::mem::forget(value);
    copy
}

extern "C" {
    fn _rjem_mallocx(size: usize, flags: i32) -> *mut u8;
    fn _rjem_rallocx(block: *mut u8, size: usize, flags: i32) -> *mut u8;
    fn _rjem_sdallocx(block: *mut u8, size: usize, flags: i32);
}

struct Jemalloc;

fn flags(layout: Layout) -> i32 {
    layout.align().trailing_zeros() as i32
}

unsafe impl GlobalAlloc for Jemalloc {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        _rjem_mallocx(layout.size(), flags(layout))
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        _rjem_rallocx(block, size, flags(layout))
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        _rjem_sdallocx(block, layout.size(), flags(layout))
    }
}

#[global_allocator]
static ALLOCATOR: Jemalloc = Jemalloc;

#[no_mangle]
#[inline(never)]
pub fn keeps_one_in_ten() {
    for i in 0..100 {
        let mut bytes = black_box(Vec::<u8>::with_capacity(1000));
        bytes.reserve_exact(3000);
        if i % 10 == 0 {
            std::mem::forget(black_box(bytes));
        }
    }
}

fn main() {
    keeps_one_in_ten();
    println!("done");
}
