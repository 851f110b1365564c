//! `drover job restart`: asks the controller to replace a Job's pods. It goes on if the command is left.

use std::collections::BTreeMap;

use drover_api::Job;

use super::{follow::Wait, scale::no_group, stored::Stored, verdict::Goal};
use crate::cli::{Error, Exit, Session, output};

const FIELD: &str = "restartRequests";

#[derive(Debug, clap::Args)]
pub struct Args {
    #[arg(value_name = "JOB")]
    name: String,

    /// Restart only this group; may be repeated
    #[arg(long = "group", value_name = "GROUP")]
    groups: Vec<String>,

    /// Call off a restart that is under way, and keep the pods that it has not replaced
    #[arg(long)]
    cancel: bool,

    #[command(flatten)]
    wait: Wait,
}

pub async fn run(args: Args, session: &Session) -> Result<Exit, Error> {
    let restart = |job: &Job, wanted: &mut Stored| {
        let now = session.now().as_second().try_into().unwrap_or_default();
        let requests = requests(job, &args.groups, (!args.cancel).then_some(now))?;
        match wanted.0["spec"].as_object_mut() {
            Some(spec) if requests.is_empty() => drop(spec.remove(FIELD)),
            _ => wanted.0["spec"][FIELD] = serde_json::json!(requests),
        }
        Ok(())
    };
    let job = Stored::steer(session, &args.name, restart).await?;
    let _ = output::print(format!(
        "{}: restart {}",
        args.name,
        if args.cancel { "called off" } else { "requested" }
    ));
    args.wait.follow(session, vec![(job, Goal::Settle)]).await
}

/// The Job's requests, with those of the chosen groups raised to `now`, or with `None` withdrawn. The time
/// is only a number that no pod has yet, even if the Job has lost its earlier requests.
fn requests(job: &Job, chosen: &[String], now: Option<u64>) -> Result<BTreeMap<String, u64>, String> {
    // A dispatch has no groups in its spec, and after a revert other groups may run.
    let groups = job.status.as_ref().map_or(&[][..], |status| &status.groups);
    let known: Vec<_> = groups.iter().map(|it| it.name.as_str()).collect();
    let is_chosen = |name: &String| chosen.is_empty() || chosen.contains(name);
    if now.is_some() && groups.iter().all(|group| group.replicas == 0) {
        return Err("has no running allocation to restart".to_owned());
    }
    if let Some(name) = chosen.iter().find(|it| !known.contains(&it.as_str())) {
        return Err(no_group(name, &known));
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
        assert!(requests(&job, &[], Some(50)).unwrap_err().contains("no running allocation"));
        let counts = "desired: 1, replicas: 1, ready: 1, updated: 1";
        job.status = Some(yaml(&format!("groups: [{{name: a, {counts}}}, {{name: b, {counts}}}]")));
        job.spec.restart_requests = yaml("{a: 70, gone: 1}");
        assert_eq!(requests(&job, &[], Some(50)), Ok(yaml("{a: 71, b: 50}")));
        assert_eq!(requests(&job, &["b".to_owned()], Some(50)), Ok(yaml("{a: 70, b: 50}")));
        assert_eq!(requests(&job, &[], None), Ok(BTreeMap::new()));
        assert!(requests(&job, &["c".to_owned()], Some(50)).unwrap_err().starts_with("has no group"));
    }
}
