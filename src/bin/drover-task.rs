//! The program that Drover puts in the pods that need it. It links only `drover_task`, and so stays small.

#[cfg(target_os = "linux")]
fn main() -> std::process::ExitCode {
    drover_task::main()
}

#[cfg(not(target_os = "linux"))]
fn main() -> std::process::ExitCode {
    eprintln!("drover-task runs only in pods, on Linux");
    std::process::ExitCode::FAILURE
}
