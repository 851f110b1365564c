//! The seeded simulation as a program of its own, which `make sim` builds.

use std::process::ExitCode;

use clap::Parser;

/// That of the product, which is much the faster for this work.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Parser)]
struct Options {
    /// How many seeds to run
    #[arg(long, default_value_t = 2000)]
    seeds: u64,
    /// The first of them
    #[arg(long, default_value_t = 0)]
    first: u64,
    /// Run only this seed, and print what happens in it
    #[arg(long)]
    replay: Option<u64>,
}

fn main() -> ExitCode {
    let Options { seeds, first, replay } = Options::parse();
    if let Some(seed) = replay {
        drover_sim::seeds::replay(seed);
        return ExitCode::SUCCESS;
    }
    let failed = drover_sim::seeds::failures(first..first + seeds);
    if !failed.is_empty() {
        println!("these seeds failed: {failed:?}");
        return ExitCode::FAILURE;
    }
    println!("{seeds} seeds from {first} on converged and went quiet");
    ExitCode::SUCCESS
}
