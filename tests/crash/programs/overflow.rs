fn descend(depth: u64) -> u64 {
    let room = std::hint::black_box([depth; 32]);
    if depth == u64::MAX { 0 } else { descend(depth + 1) + std::hint::black_box(room)[3] }
}

fn main() {
    println!("{}", descend(0));
}
