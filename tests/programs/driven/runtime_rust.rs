//! Makes Rust's standard library keep blocks. With an argument, it also leaks a line that it reads.

#[inline(never)]
fn read(input: &mut impl std::io::BufRead) -> String {
    let mut line = String::new();
    input.read_line(&mut line).unwrap();
    line
}

fn main() {
    println!("{:?} {}", std::thread::current().name(), read(&mut std::io::stdin().lock()));
    std::thread::spawn(|| eprintln!("{}", std::backtrace::Backtrace::force_capture())).join().unwrap();
    if std::env::args().len() > 1 {
        std::mem::forget(std::hint::black_box(read(&mut &b"a line\n"[..])));
    }
}
