//! Decides what a Job becomes when its file is run.
//!
//! The file is the whole spec, whoever wrote the one before. Labels and annotations are shared with other
//! tools, so only those of the last file are removed. That file is recorded where `kubectl apply` records
//! its own, so the two can take turns.

use drover_api::{Job, labels};
use serde_json::{Value, json};

use super::{Submission, manifest::Manifest, raw::RawJob, submission::LARGEST_SUBMISSION};

pub const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
/// An object's annotations may take 256 KiB in all, and some of that is left for others.
const LARGEST_RECORD: usize = 240 * 1024;

#[derive(Clone, Copy, Debug, Default)]
pub struct RunOptions {
    /// Keep the counts that the Job's groups have now, whatever the file says
    pub preserve_counts: bool,
    /// Store the Job only if its [`modify_index`] is this. Zero means that it must be new.
    pub check_index: Option<u64>,
}

/// Rises with each change to the spec, and is another for a Job that was purged and made again.
pub fn modify_index(job: &Job) -> u64 {
    let created = job.metadata.creation_timestamp.as_ref().map_or(0, |time| time.0.as_second());
    (created % 100_000_000 * 1000 + job.metadata.generation.unwrap_or_default())
        .try_into()
        .unwrap_or_default()
}

pub fn merge(manifest: &Manifest, live: Option<&RawJob>, options: RunOptions) -> RawJob {
    let mut file = RawJob(manifest.json.clone());
    file.annotate(LAST_APPLIED, None);
    let last: Value =
        live.and_then(|live| serde_json::from_str(live.annotation(LAST_APPLIED)?).ok()).unwrap_or_default();
    let mut wanted = live.map_or_else(|| file.clone(), |live| update(live, &file.0, &last, options));

    let spec = &manifest.job.spec;
    let earlier = wanted.annotation(labels::SUBMISSION).filter(|text| Submission::describes(text, spec));
    let encode = |new: &Submission| {
        let with_hcl = earlier.and_then(|text| new.with_hcl_of(Submission::decode(text, spec)?));
        let fitting = with_hcl.map(|own| own.encode(spec)).filter(|text| text.len() <= LARGEST_SUBMISSION);
        fitting.unwrap_or_else(|| new.encode(spec))
    };
    let submission = manifest.submission.as_ref().map(encode).or(earlier.map(str::to_owned));
    let room = LARGEST_RECORD.saturating_sub(submission.as_ref().map_or(0, String::len));
    wanted.annotate(labels::SUBMISSION, submission);

    // kubectl's record has annotations even if they are empty.
    let mut record = file.0;
    if record["metadata"]["annotations"].is_null() {
        record["metadata"]["annotations"] = json!({});
    }
    if record != last {
        wanted.annotate(LAST_APPLIED, Some(format!("{record}\n")).filter(|text| text.len() <= room));
    }
    wanted
}

fn update(live: &RawJob, file: &Value, last: &Value, options: RunOptions) -> RawJob {
    let mut wanted = live.clone();
    // To run a file is to ask for its version, and not for the one that was put in its place.
    wanted.annotate(labels::REVERT, None);
    for map in ["labels", "annotations"] {
        for (key, _) in entries(&last["metadata"][map]) {
            wanted.remove(map, key);
        }
        for (key, value) in entries(&file["metadata"][map]) {
            wanted.0["metadata"][map][key] = value.clone();
        }
    }
    for list in ["finalizers", "ownerReferences"] {
        let (old, new) = (items(&last["metadata"][list]), items(&file["metadata"][list]));
        let mut all = items(&live.0["metadata"][list]).to_vec();
        all.retain(|item| new.contains(item) || !old.contains(item));
        for item in new {
            if !all.contains(item) {
                all.push(item.clone());
            }
        }
        if all != items(&live.0["metadata"][list]) {
            wanted.0["metadata"][list] = all.into();
        }
    }
    wanted.0["spec"] = spec(&live.0["spec"], &file["spec"], &last["spec"], options);
    wanted
}

/// The file's spec, with the restart requests and the counts that were set since and that it is silent on.
fn spec(live: &Value, file: &Value, last: &Value, options: RunOptions) -> Value {
    let mut spec = file.clone();
    let groups = items(&file["groups"]);
    for (position, group) in groups.iter().enumerate() {
        let name = group["name"].as_str().unwrap_or_default();
        let request = &live["restartRequests"][name];
        if request.as_u64() > file["restartRequests"][name].as_u64() {
            spec["restartRequests"][name] = request.clone();
        }
        let Some(running) = count(live, name) else { continue };
        let was_scaled = count(file, name).is_none() && count(last, name) != Some(running);
        if options.preserve_counts || was_scaled {
            // An autoscaler can only reach `spec.count`, so the count stays there if that is allowed.
            let is_shared = groups.len() == 1
                && group["count"].is_null()
                && (live["count"].is_number() || file["count"].is_number());
            let holder = if is_shared { &mut spec } else { &mut spec["groups"][position] };
            holder["count"] = running.into();
        }
    }
    spec
}

/// The count that a spec states for a group.
fn count(spec: &Value, group: &str) -> Option<u64> {
    let group = items(&spec["groups"]).iter().find(|candidate| candidate["name"] == group)?;
    group["count"].as_u64().or(spec["count"].as_u64())
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn entries(map: &Value) -> impl Iterator<Item = (&String, &Value)> {
    map.as_object().into_iter().flatten()
}

#[cfg(test)]
mod tests {
    use drover_testkit::yaml;

    use super::*;
    use crate::job::validate;

    fn file(metadata: &str, spec: &str, group: &str) -> Manifest {
        let text = format!(
            "{{apiVersion: drover.dev/v1alpha1, kind: Job, metadata: {{{metadata} name: web}}, spec: {{{spec} \
             groups: [{{{group} name: app, template: {{spec: {{containers: [{{name: main}}]}}}}}}]}}}}"
        );
        validate(text.as_bytes()).unwrap().remove(0)
    }

    fn run(file: &Manifest, live: Option<&RawJob>) -> RawJob {
        merge(file, live, RunOptions::default())
    }

    #[test]
    fn the_same_file_changes_nothing() {
        let file = file("labels: {a: b}, finalizers: [a.b/c],", "count: 2,", "");
        let live = run(&file, None);
        assert_eq!(run(&file, Some(&live)).0, live.0);
    }

    #[test]
    fn what_leaves_the_file_leaves_the_job_and_others_labels_stay() {
        let mut live = run(&file("labels: {mine: a},", "count: 2, meta: {k: v},", ""), None);
        live.0["metadata"]["labels"]["theirs"] = "b".into();
        let bare = file("", "", "");
        let wanted = run(&bare, Some(&live));
        assert_eq!(wanted.0["spec"], bare.json["spec"]);
        assert_eq!(wanted.0["metadata"]["labels"], yaml::<Value>("theirs: b"));
    }

    #[test]
    fn a_run_ends_a_stop_and_a_revert_and_does_not_touch_a_restart() {
        let file = file("", "", "");
        let mut live = run(&file, None);
        live.0["spec"]["restartRequests"]["app"] = 7.into();
        let restarted = live.clone();
        live.0["spec"]["suspend"] = true.into();
        live.annotate(labels::REVERT, Some("2:1".to_owned()));
        assert_eq!(run(&file, Some(&live)).0, restarted.0);
    }

    #[test]
    fn a_run_leaves_a_release_that_is_under_way() {
        let file = file("", "", "");
        let mut live = run(&file, None);
        live.annotate(labels::RELEASE, Some("uid:app/0=1".to_owned()));
        assert_eq!(run(&file, Some(&live)).0, live.0);
    }

    #[test]
    fn a_scaled_count_stays_unless_the_file_states_one() {
        let counts = |spec, group, preserve_counts| {
            let file = file("", spec, group);
            let mut live = run(&self::file("", "count: 2,", ""), None);
            live.0["spec"]["count"] = 5.into();
            let wanted = merge(&file, Some(&live), RunOptions { check_index: None, preserve_counts });
            assert_eq!(
                merge(&file, Some(&wanted), RunOptions { check_index: None, preserve_counts }).0,
                wanted.0
            );
            (wanted.0["spec"]["count"].as_u64(), wanted.0["spec"]["groups"][0]["count"].as_u64())
        };
        assert_eq!(counts("", "", false), (Some(5), None));
        assert_eq!(counts("count: 2,", "", false), (Some(2), None));
        assert_eq!(counts("count: 2,", "", true), (Some(5), None));
        assert_eq!(counts("", "count: 2,", true), (None, Some(5)));
    }

    #[test]
    fn a_file_too_large_to_record_leaves_no_older_record_behind() {
        let live = run(&file("", "", ""), None);
        let large =
            file("", "", &format!("files: [{{name: f, path: /f, template: {}}}],", "x".repeat(250_000)));
        assert_eq!(run(&large, Some(&live)).annotation(LAST_APPLIED), None);
    }
}
