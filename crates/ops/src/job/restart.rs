//! Asks the controller to replace a Job's pods.

use std::collections::BTreeMap;

use drover_api::Job;

use super::{Error, Objection, Submitted, goal::Goal, raw::RawJob};
use crate::Session;

const FIELD: &str = "restartRequests";

/// Restarts these groups, or with none all.
pub async fn restart(session: &Session, name: &str, groups: &[String]) -> Result<Submitted, Error> {
    let now = || session.now().as_second().try_into().unwrap_or_default();
    store(session, name, |job| requests(job, groups, Some(now()))).await
}

/// Calls off the restart of these groups, or with none of all, and keeps the pods that it has not replaced.
pub async fn cancel_restart(session: &Session, name: &str, groups: &[String]) -> Result<Submitted, Error> {
    store(session, name, |job| requests(job, groups, None)).await
}

async fn store(
    session: &Session,
    name: &str,
    requests: impl Fn(&Job) -> Result<BTreeMap<String, u64>, Objection>,
) -> Result<Submitted, Error> {
    let edit = |job: &Job, wanted: &mut RawJob| {
        let requests = requests(job)?;
        match wanted.0["spec"].as_object_mut() {
            Some(spec) if requests.is_empty() => drop(spec.remove(FIELD)),
            _ => wanted.0["spec"][FIELD] = serde_json::json!(requests),
        }
        Ok(())
    };
    Ok(Submitted { job: RawJob::edit(session, name, edit).await?, goal: Goal::Settle })
}

/// The Job's requests, with those of the chosen groups raised to `now`, or with `None` withdrawn. The time
/// is only a number that no pod has yet, even if the Job has lost its earlier requests.
fn requests(job: &Job, chosen: &[String], now: Option<u64>) -> Result<BTreeMap<String, u64>, Objection> {
    // A dispatch has no groups in its spec, and after a revert other groups may run.
    let groups = job.status.as_ref().map_or(&[][..], |status| &status.groups);
    let known: Vec<_> = groups.iter().map(|group| group.name.clone()).collect();
    let is_chosen = |name: &String| chosen.is_empty() || chosen.contains(name);
    if now.is_some() && groups.iter().all(|group| group.replicas == 0) {
        return Err(Objection::NothingToRestart);
    }
    if let Some(group) = chosen.iter().find(|name| !known.contains(name)) {
        return Err(Objection::NoGroup { group: group.clone(), known });
    }
    let request = |name: &String| {
        let last = job.spec.restart_requests.get(name).copied();
        if is_chosen(name) { Some(now?.max(last.unwrap_or(0).saturating_add(1))) } else { last }
    };
    Ok(groups.iter().filter_map(|group| Some((group.name.clone(), request(&group.name)?))).collect())
}

#[cfg(test)]
mod tests {
    use drover_testkit::{job, yaml};

    use super::*;

    #[test]
    fn a_request_is_above_the_last_and_touches_only_the_chosen_groups() {
        let mut job = job("web", 1, "{}");
        assert!(requests(&job, &[], Some(50)).unwrap_err().to_string().contains("no running allocation"));
        let counts = "desired: 1, replicas: 1, ready: 1, updated: 1";
        job.status = Some(yaml(&format!("groups: [{{name: a, {counts}}}, {{name: b, {counts}}}]")));
        job.spec.restart_requests = yaml("{a: 70, gone: 1}");
        assert_eq!(requests(&job, &[], Some(50)), Ok(yaml("{a: 71, b: 50}")));
        assert_eq!(requests(&job, &["b".to_owned()], Some(50)), Ok(yaml("{a: 70, b: 50}")));
        assert_eq!(requests(&job, &[], None), Ok(BTreeMap::new()));
        assert!(
            requests(&job, &["c".to_owned()], Some(50)).unwrap_err().to_string().starts_with("has no group")
        );
    }
}
