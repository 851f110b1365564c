//! Fetches the Kubernetes tools if need be, and prints the directory that holds helm.
//! Given the name of a checker, such as `cargo-deny`, it fetches that instead and prints its path.
//! Given `real-nodes`, it succeeds if they can run here, and otherwise says why not.

use std::process::ExitCode;

use drover_lab::{Result, Tools, real_nodes_possible};

fn main() -> ExitCode {
    match run(std::env::args().nth(1).as_deref()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("{error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run(wanted: Option<&str>) -> Result<()> {
    match wanted {
        Some("real-nodes") => real_nodes_possible()?,
        Some(checker) => println!("{}", Tools::checker(checker)?.display()),
        None => println!("{}", Tools::provision()?.bin_dir().display()),
    }
    Ok(())
}
