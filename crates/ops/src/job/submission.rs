//! A Nomad job as it was submitted through Nomad's API. It is kept in an annotation of the Job, and of each version.

use std::{collections::BTreeMap, io::Read};

use base64::{Engine, engine::general_purpose::STANDARD};
use drover_api::{Job, JobSpec, labels};
use drover_core::object::names::Digest;
use drover_jobspec::NomadJob;
use flate2::{Compression, read::DeflateDecoder, read::DeflateEncoder};
use serde::{Deserialize, Serialize};

/// Of the annotation. An object's may take 256 KiB in all.
pub const LARGEST_SUBMISSION: usize = 160 << 10;
/// Whoever may write a Job may write this annotation, and a few bytes can unpack to any size.
const LARGEST_UNPACKED: u64 = 8 << 20;
/// A value takes two bytes in JSON, and many times that once it is read.
pub const MOST_VALUES: usize = 200_000;

/// Counts each mark that may start a value, even within a text.
pub fn has_too_many_values(json: &[u8]) -> bool {
    json.iter().filter(|byte| matches!(byte, b',' | b'[' | b'{')).count() > MOST_VALUES
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Submission {
    pub job: NomadJob,
    pub source: Option<Source>,
}

/// The file that the client has made the job from, in the words of Nomad's API.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Source {
    pub source: String,
    pub format: String,
    pub variable_flags: Option<BTreeMap<String, String>>,
    pub variables: String,
}

impl Submission {
    /// The annotation: the digest of the spec that it has become, a colon, and its JSON deflated and in Base64.
    pub fn encode(&self, spec: &JobSpec) -> String {
        let (json, mut packed) = (serde_json::to_vec(self).unwrap_or_default(), Vec::new());
        // Both ends are memory.
        let _ = DeflateEncoder::new(&json[..], Compression::default()).read_to_end(&mut packed);
        format!("{}{}", prefix(spec), STANDARD.encode(packed))
    }

    pub fn of(job: &Job) -> Option<Self> {
        Self::decode(job.metadata.annotations.as_ref()?.get(labels::SUBMISSION)?, &job.spec)
    }

    /// `None` if the spec has since been changed in another way, so that this no longer describes it.
    pub fn decode(annotation: &str, spec: &JobSpec) -> Option<Self> {
        let packed = STANDARD.decode(annotation.strip_prefix(&prefix(spec))?).ok()?;
        let mut json = Vec::new();
        DeflateDecoder::new(&packed[..]).take(LARGEST_UNPACKED).read_to_end(&mut json).ok()?;
        serde_json::from_slice(Some(&json).filter(|json| !has_too_many_values(json))?).ok()
    }

    /// A client may fetch a job and send it back as JSON. This gives such a submission the HCL of the `earlier` one of
    /// the same version.
    pub(super) fn with_hcl_of(&self, earlier: Self) -> Option<Self> {
        (earlier.has_hcl() && !self.has_hcl()).then(|| Self { job: self.job.clone(), source: earlier.source })
    }

    fn has_hcl(&self) -> bool {
        self.source.as_ref().is_some_and(|source| source.format != "json")
    }

    pub(super) fn describes(annotation: &str, spec: &JobSpec) -> bool {
        annotation.starts_with(&prefix(spec))
    }
}

fn prefix(spec: &JobSpec) -> String {
    format!("{}:", Digest::of_json(&spec.versioned()).hex(8))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn submitted(format: &str) -> Submission {
        serde_json::from_value(json!({"job": {"ID": "web"}, "source": {"Format": format}})).unwrap()
    }

    #[test]
    fn earlier_hcl_outlasts_json_but_not_newer_hcl() {
        assert_eq!(submitted("json").with_hcl_of(submitted("hcl2")), Some(submitted("hcl2")));
        assert_eq!(submitted("hcl2").with_hcl_of(submitted("hcl2")), None);
    }
}
