// Generic functions, inlined and not, for both of Rust's mangling schemes.

// Debian 12's rustc is older than std::hint::black_box.
#[inline(always)]
fn black_box<T: Copy>(value: T) -> T {
    unsafe { std::ptr::read_volatile(&value) }
}

#[inline(always)]
fn inlined<T: Copy>(value: T) {
    let mut cell = value;
    unsafe { std::ptr::write_volatile(&mut cell, value) }
}

#[inline(never)]
fn apart<T: Copy>(value: T) {
    inlined(value);
    black_box(value);
}

#[inline(never)]
fn plain() {
    black_box("plain");
}

fn main() {
    apart(black_box(1u8));
    apart(black_box(2u64));
    plain();
}
