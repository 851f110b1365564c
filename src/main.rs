//! The `drover` command.

fn main() -> std::process::ExitCode {
    drover::main()
}
