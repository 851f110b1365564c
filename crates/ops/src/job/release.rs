//! Lets instances leave the node that holds their data.

use std::collections::BTreeMap;

use drover_api::{GroupStatus, Job, labels};
use drover_core::job::{parse_release, release_entries};
use kube::ResourceExt;

use super::{Error, Objection, raw::RawJob};
use crate::Session;

#[derive(Debug, Default, PartialEq)]
pub struct Release {
    annotation: String,
    pub group: String,
    /// By index, the node on which the instance's data stays.
    pub left_behind: BTreeMap<u16, String>,
}

/// `group` may be left out if only one has data on nodes.
pub async fn release(
    session: &Session,
    name: &str,
    group: Option<&str>,
    indexes: &[u16],
) -> Result<Release, Error> {
    let mut written = Release::default();
    let edit = |job: &Job, wanted: &mut RawJob| {
        written = plan_release(job, group, indexes)?;
        wanted.annotate(labels::RELEASE, Some(written.annotation.clone()));
        Ok(())
    };
    RawJob::edit(session, name, edit).await?;
    Ok(written)
}

fn plan_release(job: &Job, group: Option<&str>, indexes: &[u16]) -> Result<Release, Objection> {
    let groups = job.status.as_ref().map_or(&[][..], |status| &status.groups);
    let group = choose_group(groups, group)?;
    let mut entries = pending_entries(job, groups);
    let mut left_behind = BTreeMap::new();
    for &index in indexes {
        let Some(home) = group.homes.iter().find(|home| home.instances.contains(index)) else {
            return Err(Objection::NoHome { group: group.name.clone(), index });
        };
        left_behind.insert(index, home.node.clone());
        entries.insert((&group.name, index), next_attempt(group, index));
    }
    let entries: Vec<_> =
        entries.iter().map(|((group, index), attempt)| format!("{group}/{index}={attempt}")).collect();
    let annotation = format!("{}:{}", job.uid().unwrap_or_default(), entries.join(","));
    Ok(Release { annotation, group: group.name.clone(), left_behind })
}

fn choose_group<'a>(groups: &'a [GroupStatus], name: Option<&str>) -> Result<&'a GroupStatus, Objection> {
    if let Some(name) = name {
        return groups.iter().find(|group| group.name == name).ok_or_else(|| Objection::NoGroup {
            group: name.to_owned(),
            known: groups.iter().map(|group| group.name.clone()).collect(),
        });
    }
    let with_homes: Vec<_> = groups.iter().filter(|group| !group.homes.is_empty()).collect();
    match with_homes[..] {
        [] => Err(Objection::NoHomes),
        [only] => Ok(only),
        _ => {
            Err(Objection::HomesInSeveralGroups(with_homes.iter().map(|group| group.name.clone()).collect()))
        }
    }
}

/// By group and index, the earlier releases whose attempt has not been made yet.
fn pending_entries<'a>(job: &'a Job, groups: &[GroupStatus]) -> BTreeMap<(&'a str, u16), u32> {
    let annotation = job.annotations().get(labels::RELEASE).map_or("", String::as_str);
    let uid = job.metadata.uid.as_deref().unwrap_or_default();
    let entries = release_entries(annotation, uid);
    let mut pending = BTreeMap::new();
    for (name, index, attempt) in entries.split(',').map(str::trim).filter_map(parse_release) {
        if groups.iter().any(|group| group.name == name && next_attempt(group, index) == attempt) {
            pending.insert((name, index), attempt);
        }
    }
    pending
}

fn next_attempt(group: &GroupStatus, index: u16) -> u32 {
    let entry = group.attempts.iter().find(|entry| entry.instances.contains(index));
    entry.map_or(0, |entry| entry.next)
}

#[cfg(test)]
mod tests {
    use drover_testkit::{job, yaml};

    use super::*;

    fn database(groups: &[&str]) -> Job {
        let group = |name| {
            format!(
                "{{name: {name}, desired: 4, replicas: 4, ready: 4, updated: 4, \
                 attempts: [{{instances: '0,3', next: 1}}, {{instances: '1-2', next: 4}}], \
                 homes: [{{node: n1, instances: '0-1'}}, {{node: n2, instances: '2'}}]}}"
            )
        };
        let groups: Vec<_> = groups.iter().map(group).collect();
        Job { status: Some(yaml(&format!("groups: [{}]", groups.join(", ")))), ..job("db", 4, "{}") }
    }

    #[test]
    fn a_release_names_the_node_and_keeps_only_the_entries_that_are_not_spent() {
        let mut job = database(&["app"]);
        job.annotations_mut()
            .insert(labels::RELEASE.to_owned(), "db-uid:app/0=1,app/1=3,gone/0=9".to_owned());
        let release = plan_release(&job, None, &[2]).unwrap();
        assert_eq!(release.annotation, "db-uid:app/0=1,app/2=4");
        assert_eq!(release.left_behind, [(2, "n2".to_owned())].into());
    }

    #[test]
    fn entries_that_came_from_another_job_are_dropped() {
        let mut job = database(&["app"]);
        job.annotations_mut().insert(labels::RELEASE.to_owned(), "other-uid:app/0=1".to_owned());
        assert_eq!(plan_release(&job, None, &[2]).unwrap().annotation, "db-uid:app/2=4");
    }

    #[test]
    fn nothing_is_released_by_a_guess() {
        let job = database(&["a", "b"]);
        assert!(plan_release(&job, None, &[0]).unwrap_err().to_string().ends_with("--group from a, b"));
        assert!(plan_release(&job, Some("c"), &[0]).unwrap_err().to_string().starts_with("has no group"));
        assert!(
            plan_release(&job, Some("a"), &[0, 3]).unwrap_err().to_string().contains("instance 3 of group a")
        );
    }
}
