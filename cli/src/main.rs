#[global_allocator]
static ALLOCATOR: tracker::Allocator = tracker::Allocator;

fn main() -> std::process::ExitCode {
    tracker::commands::main()
}
