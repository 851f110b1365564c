//! The IDs of what Nomad stores and Drover does not. Each is a UUID that says what it is a view of, so that any replica
//! can answer for it, and gives the same one every time.

use std::{fmt, str::FromStr};

use drover_api::{Job, JobSpec};
use drover_core::object::names::Digest;
use drover_ops::fleet::{Fleet, JobRecord};
use kube::ResourceExt;

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Subject {
    /// Its number is a version.
    Deployment,
    /// The evaluation that waits for a spec to run. Its number is that spec's generation, as for the others.
    Run,
    /// The evaluation of a change that Nomad's clients do not wait for.
    Stop,
    /// The evaluation that stands for instances that cannot be placed.
    Blocked,
}

const SUBJECTS: [Subject; 4] = [Subject::Deployment, Subject::Run, Subject::Stop, Subject::Blocked];
/// Six hexadecimal digits.
const NUMBERS: i64 = 1 << 24;

#[derive(Clone, Debug, Eq, PartialEq)]
pub struct ViewId {
    pub subject: Subject,
    pub number: i64,
    job: String,
    spec: String,
}

impl ViewId {
    pub fn deployment(job: &Job, version: i64) -> Self {
        Self {
            subject: Subject::Deployment,
            number: version % NUMBERS,
            job: job_tag(job),
            spec: "0".repeat(6),
        }
    }

    pub fn evaluation(job: &Job, subject: Subject) -> Self {
        let number = job.metadata.generation.unwrap_or_default() % NUMBERS;
        Self { subject, number, job: job_tag(job), spec: spec_tag(&job.spec) }
    }

    pub fn job<'a>(&self, fleet: &'a Fleet) -> Option<&'a JobRecord> {
        let has_tag = |record: &&JobRecord| {
            record.job.metadata.uid.as_ref().is_some_and(|uid| uid.ends_with(&self.job))
        };
        fleet.jobs(None).map(|record| &**record).find(has_tag)
    }

    pub fn is_of(&self, spec: &JobSpec) -> bool {
        self.spec == spec_tag(spec)
    }
}

/// The end of a UID is random.
fn job_tag(job: &Job) -> String {
    let uid = job.uid().unwrap_or_default();
    format!("{:0>11}", uid.get(uid.len().saturating_sub(11)..).unwrap_or_default())
}

fn spec_tag(spec: &JobSpec) -> String {
    Digest::of_json(&spec.versioned()).hex(3)
}

/// It starts with a digest of the rest, since people tell IDs apart by their first eight digits.
impl fmt::Display for ViewId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rest = format!("{}{:06x}{}{}", self.subject as u8, self.number, self.spec, self.job);
        let digits = Digest::of(&[&rest]).hex(4) + &rest;
        let parts = [0..8, 8..12, 12..16, 16..20, 20..32].map(|part| digits.get(part).unwrap_or_default());
        f.write_str(&parts.join("-"))
    }
}

impl FromStr for ViewId {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let digits = text.replace('-', "");
        let read = || {
            Some(Self {
                subject: *SUBJECTS.get(digits.get(8..9)?.parse::<usize>().ok()?)?,
                number: i64::from_str_radix(digits.get(9..15)?, 16).ok()?,
                spec: digits.get(15..21)?.to_owned(),
                job: digits.get(21..32)?.to_owned(),
            })
        };
        read().filter(|id| id.to_string() == text).ok_or(())
    }
}

pub fn node_id(name: &str) -> String {
    Digest::of(&[name]).uuid()
}

/// Nomad counts a job's versions from 0, and Drover from 1.
pub fn nomad_version(version: i64) -> i64 {
    (version - 1).max(0)
}

pub fn drover_version(version: i64) -> i64 {
    version.saturating_add(1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_is_a_uuid_that_gives_back_what_it_was_made_from() {
        let mut job = drover_testkit::job("web", 1, "{}");
        (job.metadata.uid, job.metadata.generation) =
            (Some("3e5b44d1-0f6b-4008-a85a-bcb8a76f9b6e".into()), Some(7));
        let ids = [ViewId::deployment(&job, 7), ViewId::evaluation(&job, Subject::Run)];
        let texts = ids.each_ref().map(ViewId::to_string);
        assert_eq!(texts.each_ref().map(|text| text.parse()), ids.map(Ok));
        assert!(texts[0].len() == 36 && texts[0][..8] != texts[1][..8]);
        for other in ["", "é", &texts[0].replace("6e", "6f"), &node_id("n1")] {
            assert_eq!(other.parse::<ViewId>(), Err(()));
        }
    }
}
