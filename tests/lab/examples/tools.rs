//! Fetches the Kubernetes tools if need be, and prints the directory that holds helm.

use std::process::ExitCode;

fn main() -> ExitCode {
    match drover_lab::Tools::provision() {
        Ok(tools) => {
            println!("{}", tools.bin_dir().display());
            ExitCode::SUCCESS
        }
        Err(error) => {
            eprintln!("{error:#}");
            ExitCode::FAILURE
        }
    }
}
