//! Deterministic names. They are part of the stored format: a release that derived other names or
//! hashes from the same input would replace users' pods.

use k8s_openapi::jiff::Timestamp;
use serde::Serialize;
use sha2::{Digest as _, Sha256};

use super::{Key, Owner, TemplateHash, Uid};

/// The longest label value, and the longest name that is also a valid host name.
const LABEL_LIMIT: usize = 63;

#[derive(Debug)]
pub struct Digest([u8; 32]);

impl Digest {
    /// Parts are length-prefixed, so `["a-b", "c"]` and `["a", "b-c"]` differ.
    pub fn of(parts: &[&str]) -> Self {
        let mut hasher = Sha256::new();
        for part in parts {
            hasher.update((part.len() as u64).to_be_bytes());
            hasher.update(part);
        }
        Self(hasher.finalize().into())
    }

    /// Of a value's JSON with sorted keys, which no reordering of a struct's fields can change.
    pub fn of_json(value: &impl Serialize) -> Self {
        let mut json = serde_json::to_value(value).unwrap_or_default();
        json.sort_all_objects();
        Self::of(&[&serde_json::to_string(&json).unwrap_or_default()])
    }

    pub fn hex(&self, bytes: usize) -> String {
        hex::encode(&self.0[..bytes.min(self.0.len())])
    }

    pub fn uuid(&self) -> String {
        uuid::Uuid::from_bytes(std::array::from_fn(|byte| self.0[byte])).to_string()
    }

    pub fn number(&self) -> usize {
        usize::from(u16::from_be_bytes([self.0[4], self.0[5]]))
    }
}

/// `stem-suffix` within the label limit, shortening the stem.
fn join(stem: &str, suffix: &str) -> String {
    let room = LABEL_LIMIT - suffix.len() - 1;
    let end = if stem.len() <= room { None } else { stem.char_indices().nth(room) };
    let stem = end.map_or(stem, |(end, _)| &stem[..end]);
    [stem.replace('.', "-").trim_end_matches('-'), suffix].join("-")
}

/// The value of the `drover.dev/job` label.
pub fn job_label(job: &str) -> String {
    if job.len() <= LABEL_LIMIT { job.to_owned() } else { join(job, &Digest::of(&[job]).hex(4)) }
}

/// Identifies one attempt of one instance. It does not depend on the node, so two controllers that
/// choose different nodes still create one pod.
pub fn allocation(job: &Uid, group: &str, index: u16, attempt: u32) -> Digest {
    Digest::of(&[job, group, &index.to_string(), &attempt.to_string()])
}

pub fn pod(Owner { job, uid }: &Owner, group: &str, index: u16, attempt: u32) -> Key {
    let allocation = allocation(uid, group, index, attempt);
    job.sibling(&join(&[&job.name, group].join("-"), &format!("{index}-{}", allocation.hex(4))))
}

/// The pod with which a template is tried out. It is never stored.
pub fn dry_run(owner: &Owner, group: &str, template: &TemplateHash) -> String {
    let digest = Digest::of(&[&owner.uid, group, template]);
    join(&[&owner.job.name, group].join("-"), &format!("dry-run-{}", digest.hex(4)))
}

pub fn revision(job: &Key, uid: &Uid, content: &Digest) -> Key {
    job.sibling(&join(&job.name, &Digest::of(&[uid, &content.hex(32)]).hex(5)))
}

/// The run of a periodic Job for one scheduled time.
pub fn run(parent: &Key, time: Timestamp) -> Key {
    let second = time.as_second();
    let whole = format!("{}-{second}", parent.name);
    let shortened = || join(&parent.name, &format!("{}-{second}", Digest::of(&[&parent.name]).hex(4)));
    parent.sibling(&if whole.len() <= LABEL_LIMIT { whole } else { shortened() })
}

pub fn registration(pod: &Key, uid: &Uid, service: &str) -> Key {
    pod.sibling(&join(&[service, &pod.name].join("-"), &Digest::of(&[uid, service]).hex(4)))
}

/// What the names of a Service's slices start with. A number follows.
pub fn slice_prefix(service: &Key, uid: &Uid) -> String {
    format!("{}-{}-", service.name, Digest::of(&[uid]).hex(4))
}

/// The ConfigMap or Secret that holds a pod's copy of a file. The pod's spec names it, so it cannot
/// depend on the pod's UID.
pub fn file(pod: &Key, file: &str) -> Key {
    pod.sibling(&format!("{}.{file}", pod.name))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn name(job: &str, uid: &str, group: &str) -> String {
        pod(&Owner { job: Key::new("ns", job), uid: uid.into() }, group, 7, 0).name.to_string()
    }

    #[test]
    fn jobs_and_groups_that_join_to_the_same_text_get_different_pods() {
        assert_ne!(name("a-b", "one", "c"), name("a", "two", "b-c"));
    }

    #[test]
    fn the_longest_names_still_give_a_valid_label() {
        let job = format!("{}.{}", "j".repeat(51), "k".repeat(201));
        let pod = name(&job, "uid", &"g".repeat(63));
        assert!(pod.starts_with(&format!("{}-7-", "j".repeat(51))), "{pod}");
        assert!(pod.len() <= 63);
        assert_eq!(job_label(&job).len(), 63);
        assert_ne!(job_label(&job), job_label(&format!("{job}x")));
    }
}
