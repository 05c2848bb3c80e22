// Built twice by the gate's tests. A comment `plant: CODE` or `move: CODE` becomes that code in some builds.
use std::hint::black_box;

struct Stack<T>(Vec<T>);

impl<T> Stack<T> {
    fn add(&mut self, item: T) {
        self.0.push(item);
    }
}

#[inline(never)]
fn labels(count: usize) -> Vec<String> {
    // move: black_box((|| count)());
    (0..count).map(|number| black_box("x".repeat(number + 1))).collect()
}

fn load() {
    black_box(vec![1_u8; 4000]);
    // plant: std::mem::forget(black_box(vec![1_u8; 500_000]));
}

fn main() {
    black_box(labels(black_box(100)));
    let mut stack = Stack(Vec::new());
    for item in 0..1000_u64 {
        stack.add(item);
    }
    black_box(&stack);
    load();
}
