//! Reads Nomad job files. It needs no cluster.

use std::path::Path;

use drover_api::{JobSpec, SpecError};
use drover_core::spec::ParsedSpec;
use drover_jobspec::decode_text;
pub use drover_jobspec::import;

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
