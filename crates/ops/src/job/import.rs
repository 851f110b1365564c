//! Reads Nomad job files. It needs no cluster.

use std::path::Path;

use drover_api::{JobSpec, SpecError};
use drover_core::spec::ParsedSpec;
pub use drover_jobspec::import;
use drover_jobspec::{File, Finding, Input, NomadJob, Options, WAIVERS_KEY, decode_text};

use super::{Manifest, validate_imported};

/// A job that has come in Nomad's JSON.
pub struct Translated {
    pub manifest: Manifest,
    pub warnings: Vec<String>,
}

/// Returns the errors, if the job is refused.
pub fn translate(job: &NomadJob, namespace: &str) -> Result<Translated, Vec<String>> {
    let mut job = job.clone();
    job.0.retain(|key, _| !key.eq_ignore_ascii_case("Namespace"));
    let file = File { name: "job".to_owned(), bytes: serde_json::to_vec_pretty(&job).unwrap_or_default() };
    let imported = import(&Input { file, ..Input::default() }, &Options::new(check_spec));
    let (refusals, warnings): (Vec<_>, _) =
        imported.findings.iter().partition(|finding| finding.is_refusal());
    let job = imported.job.ok_or_else(|| Vec::from_iter(refusals.into_iter().map(words)))?;
    let mut manifest = validate_imported(&job)
        .map_err(|errors| Vec::from_iter(errors.into_iter().map(|error| error.message)))?;
    manifest.set_namespace(namespace);
    Ok(Translated { manifest, warnings: warnings.into_iter().map(words).collect() })
}

/// A finding's place is in JSON that the user has never seen, so it is left out.
fn words(finding: &Finding) -> String {
    let Finding { message, advice, .. } = finding;
    let waiver = finding.waiver.filter(|_| finding.is_refusal());
    let way_out =
        waiver.map(|name| format!("; to go on regardless, add {name} to {WAIVERS_KEY} in the job's meta"));
    format!("{message} ({advice}{})", way_out.unwrap_or_default())
}

/// The controller's check of a spec, for the `check` in the options of [`import`].
pub fn check_spec(spec: &JobSpec) -> Result<(), SpecError> {
    ParsedSpec::new(spec.clone()).map(drop)
}

/// Whether this is a Nomad job file, as opposed to a manifest.
pub fn is_nomad_file(path: &Path, bytes: &[u8]) -> bool {
    match path.extension().and_then(std::ffi::OsStr::to_str) {
        Some("hcl" | "nomad" | "job") => true,
        Some("yaml" | "yml") => false,
        // What is not text is refused by either reader.
        _ => decode_text(bytes).is_ok_and(|text| is_nomad_text(text.trim_start())),
    }
}

fn is_nomad_text(text: &str) -> bool {
    match serde_json::from_str::<serde_json::Value>(text) {
        Ok(value) => value.get("apiVersion").is_none(),
        Err(_) if text.starts_with('{') => !text.contains("apiVersion"),
        Err(_) => !text.lines().any(|line| line.starts_with("apiVersion:")) || opens_a_job(text),
    }
}

/// A template in a job file may well hold a manifest's first line.
fn opens_a_job(text: &str) -> bool {
    text.lines().any(|line| line.starts_with("job ") && line.trim_end().ends_with('{'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_job_file_is_told_from_a_manifest_by_its_name_or_else_its_content() {
        for (name, text, expected) in [
            ("a.nomad.hcl", "", true),
            ("a.yaml", "job \"a\" {", false),
            ("-", "# note\napiVersion: drover.dev/v1alpha1\n", false),
            ("-", "job \"a\" {\n data = <<E\napiVersion: 1\nE\n}", true),
            ("a.json", r#"{"Job": {"Meta": {"apiVersion": "1"}}}"#, true),
            ("a.json", "\u{feff}{\"apiVersion\": \"v1\"}", false),
        ] {
            assert_eq!(is_nomad_file(Path::new(name), text.as_bytes()), expected, "{name}: {text}");
        }
    }
}
