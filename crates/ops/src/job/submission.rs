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

    /// For an `earlier` one of the same version. Its HCL is worth more than the JSON that a client has fetched and
    /// sent back.
    pub(super) fn after(self, earlier: Option<Self>) -> Self {
        let is_hcl = |source: &Source| source.format != "json";
        let hcl = self.source.clone().filter(is_hcl).or(earlier.and_then(|own| own.source).filter(is_hcl));
        Self { source: hcl.or(self.source), job: self.job }
    }

    pub(super) fn describes(annotation: &str, spec: &JobSpec) -> bool {
        annotation.starts_with(&prefix(spec))
    }
}

fn prefix(spec: &JobSpec) -> String {
    format!("{}:", Digest::of_json(&spec.versioned()).hex(8))
}
