#[derive(clap::Parser)] struct C { #[command(flatten)] a: drover::cli::crds::Args }
fn main(){ drover::cli::crds::run(&<C as clap::Parser>::parse().a).unwrap() }
