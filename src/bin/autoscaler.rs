fn main() -> std::process::ExitCode {
    breakfix::run()
}
