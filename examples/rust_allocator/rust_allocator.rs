//! Wraps a Rust `GlobalAlloc` that never calls malloc, so that Sonde sees its blocks.
//!
//!   rustc -O -g rust_allocator.rs -L "$(pkg-config --variable=libdir sonde)"
//!   sonde run -- ./rust_allocator
//!
//! Do not wrap `System`: it calls malloc, which Sonde sees already.

use std::alloc::{GlobalAlloc, Layout};
use std::cell::UnsafeCell;
use std::sync::atomic::{AtomicUsize, Ordering};

#[link(name = "sonde")]
extern "C" {
    fn sonde_alloc(block: *const u8, size: usize);
    fn sonde_free(block: *const u8);
}

/// Reports the blocks of any allocator.
pub struct Profiled<A>(pub A);

unsafe impl<A: GlobalAlloc> GlobalAlloc for Profiled<A> {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let block = self.0.alloc(layout);
        sonde_alloc(block, layout.size());
        block
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        let block = self.0.alloc_zeroed(layout);
        sonde_alloc(block, layout.size());
        block
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        sonde_free(block); // First: another thread may be given this address at once.
        self.0.dealloc(block, layout);
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        sonde_free(block);
        let moved = self.0.realloc(block, layout, size);
        if moved.is_null() {
            sonde_alloc(block, layout.size());
        } else {
            sonde_alloc(moved, size);
        }
        moved
    }
}

const ARENA_SIZE: usize = 256 << 20;

/// Stands for a real allocator: hands out an arena from front to back.
struct Bump;

struct Arena(UnsafeCell<[u8; ARENA_SIZE]>);
unsafe impl Sync for Arena {}

static ARENA: Arena = Arena(UnsafeCell::new([0; ARENA_SIZE]));
static USED: AtomicUsize = AtomicUsize::new(0);

unsafe impl GlobalAlloc for Bump {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let size = layout.size() + layout.align();
        let offset = USED.fetch_add(size, Ordering::Relaxed);
        if offset + size > ARENA_SIZE {
            return std::ptr::null_mut();
        }
        let start = ARENA.0.get().cast::<u8>().add(offset);
        start.add(start.align_offset(layout.align()))
    }

    unsafe fn dealloc(&self, _block: *mut u8, _layout: Layout) {}
}

#[global_allocator]
static ALLOCATOR: Profiled<Bump> = Profiled(Bump);

#[inline(never)]
fn leak_index() -> &'static [u8] {
    vec![1; 48 << 20].leak()
}

#[inline(never)]
fn build_scratch() -> Vec<u8> {
    vec![2; 16 << 20]
}

fn main() {
    let index = leak_index();
    let scratch = build_scratch();
    println!("{:p} {:p}", index.as_ptr(), scratch.as_ptr());
}
