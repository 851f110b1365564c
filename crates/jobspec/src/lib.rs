//! Nomad job files to Jobs. `input` evaluates a file of either form to one tree, and `translate` makes a
//! Job of that. Neither needs a cluster.

#![cfg_attr(not(test), warn(clippy::unwrap_used, clippy::expect_used, clippy::panic))]

mod finding;
#[cfg(any(test, feature = "fuzz"))]
#[doc(hidden)]
pub mod fuzz;
mod hcl;
mod input;
mod json;
mod manifest;
mod options;
mod placeholder;
mod quotable;
pub mod schema;
mod source;
mod text;
mod translate;
mod tree;

use drover_api::Job;

pub use self::{
    finding::Finding,
    input::{File, Input, Variables},
    json::NomadJob,
    manifest::manifest,
    options::{MHZ_PER_CORE, Options, WAIVERS_KEY},
    text::{TextError, decode_text},
    translate::{fallback_name, keep_claims, keep_names, rename},
};

#[derive(Debug)]
pub struct Imported {
    /// Absent exactly when a finding is a refusal.
    pub job: Option<Job>,
    /// Warnings and then refusals, which so end up nearest the prompt; each in the order of the file.
    pub findings: Vec<Finding>,
}

pub fn import(input: &Input, options: &Options) -> Imported {
    let input::Evaluated { job, mut findings } = input::evaluate(input);
    let job = job.map(|tree| {
        let (job, more) = translate::job(&tree, &options.with_waivers_of(&tree));
        findings.extend(more);
        job
    });
    findings.sort_by_key(|finding| (finding.severity, finding.span.as_ref().map(source::Span::start)));
    Imported { job: job.filter(|_| !findings.iter().any(Finding::is_refusal)), findings }
}

/// Evaluates a file to the JSON form, as Nomad's `jobs/parse` does. Nothing is asked of it that Drover would need.
pub fn parse(input: &Input) -> Result<NomadJob, Vec<Finding>> {
    let input::Evaluated { job, findings } = input::evaluate(input);
    NomadJob::of(&job.ok_or(findings)?).map_err(|finding| vec![finding])
}
