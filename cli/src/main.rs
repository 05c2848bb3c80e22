fn main() -> std::process::ExitCode {
    tracker::commands::main()
}
