//! Invents words and counts them. Prints the share of its CPU time that counting took.
use std::collections::BTreeMap;

extern "C" {
    fn clock() -> i64;
}

#[inline(never)]
fn invent(how_many: u64) -> Vec<String> {
    (0..how_many)
        .map(|i| format!("word{}", i.wrapping_mul(2654435761) % 50_000))
        .collect()
}

#[inline(never)]
fn count(words: &[String]) -> usize {
    let mut seen = BTreeMap::new();
    for word in words {
        *seen.entry(word.as_str()).or_insert(0u32) += 1;
    }
    seen.len()
}

fn main() {
    let mut counting = 0;
    for _ in 0..5 {
        let words = invent(600_000);
        let start = unsafe { clock() };
        assert_eq!(count(&words), 50_000);
        counting += unsafe { clock() } - start;
    }
    println!("{}", counting as f64 / unsafe { clock() } as f64);
}
