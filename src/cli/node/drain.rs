//! `drover node drain`.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use drover_api::{GoDuration, Job, Node, NodePhase, WaitReason, labels};
use k8s_openapi::api::core::v1::Pod;
use kube::{ResourceExt, api::ListParams};
use serde_json::{Map, json};

use super::{
    view::condition,
    wait::{self, Step},
};
use crate::cli::{
    Error, Exit, Session,
    alloc::view::{Alloc, State},
    output::{self, Line, Page, Tone},
};

/// The controller's, for a drain that names none.
const DEFAULT_DEADLINE: GoDuration = GoDuration(Duration::from_secs(3600));
/// Pods that are stopped at the deadline still have their grace periods.
const AFTER_DEADLINE: Duration = Duration::from_secs(600);
/// Each costs a request in each round.
const JOBS_EXPLAINED: usize = 10;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The node's name
    node: String,

    /// Start the drain, or follow the one under way [default]
    #[arg(long)]
    enable: bool,

    /// End the drain, so that the node takes work again
    #[arg(long, conflicts_with_all = ["enable", "deadline", "force", "ignore_system", "detach", "timeout"])]
    disable: bool,

    /// Stop what is still there after this long [default: 1h]
    #[arg(long, value_name = "DURATION")]
    deadline: Option<GoDuration>,

    /// Stop everything at once: a deadline of 0
    #[arg(long, conflicts_with = "deadline")]
    force: bool,

    /// Leave the instances of System and SysBatch Jobs running
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    ignore_system: Option<bool>,

    /// Do not wait for the outcome
    #[arg(long, conflicts_with = "timeout")]
    detach: bool,

    /// Stop waiting after this long; 0 is no limit [default: 10m more than the deadline]
    #[arg(long, value_name = "DURATION")]
    timeout: Option<GoDuration>,
}

pub async fn run(args: Args, session: &Session) -> Result<Exit, Error> {
    let name = &args.node;
    if args.disable {
        let node = super::edit(session, name, json!({"drain": null})).await?;
        let still = if node.spec.eligible { "" } else { " It is still ineligible." };
        return output::print(format!("Node {name} is not draining.{still}")).map(|()| Exit::Success);
    }
    // What is not named stays as it is, so that following a drain does not move its deadline.
    let mut drain = Map::new();
    let deadline = args.deadline.or(args.force.then(GoDuration::default));
    drain.extend(deadline.map(|it| ("deadline".to_owned(), json!(it))));
    drain.extend(args.ignore_system.map(|it| ("ignoreSystemJobs".to_owned(), json!(it))));
    let node = super::edit(session, name, json!({"drain": drain})).await?;
    let deadline = node.spec.drain.and_then(|it| it.deadline).unwrap_or(DEFAULT_DEADLINE);
    // The exit code has to tell the outcome, even if no one reads on.
    let _ = output::print(format!("Draining node {name}, with a deadline of {deadline}."));
    if args.detach {
        return Ok(Exit::Success);
    }
    let mut before = BTreeSet::new();
    let limit = args.timeout.map_or(deadline.0 + AFTER_DEADLINE, |it| it.0);
    wait::follow(session, name, limit, async |node, progress| {
        let (allocs, jobs) = remaining(session, name).await?;
        let present: BTreeSet<_> = allocs.iter().map(|it| format!("{}/{}", it.namespace, it.name)).collect();
        before.difference(&present).for_each(|it| progress.log(format!("{it} has left")));
        before = present;
        Ok(judge(node, &allocs, &jobs))
    })
    .await
}

/// By namespace and name.
type Jobs = BTreeMap<(String, String), Job>;

/// Without the right to read these, a drain is followed by the Node's own count.
async fn remaining(session: &Session, node: &str) -> Result<(Vec<Alloc>, Jobs), Error> {
    let filter = ListParams::default().labels(labels::JOB).fields(&format!("spec.nodeName={node}"));
    let pods = session.list::<Pod>(None, &filter).await;
    let pods = session.optional("the pods of all namespaces, so allocations are not shown", pods)?;
    let allocs: Vec<_> =
        pods.iter().flatten().filter_map(Alloc::of).filter(|it| !it.status.has_ended()).collect();
    let keys: BTreeSet<_> = allocs.iter().map(|it| (it.namespace.clone(), it.job.clone())).collect();
    let mut jobs = Jobs::new();
    for key in keys.into_iter().take(JOBS_EXPLAINED) {
        if let Ok(Some(job)) = session.find(&key.0, &key.1).await {
            jobs.insert(key, job);
        }
    }
    Ok((allocs, jobs))
}

fn judge(node: &Node, allocs: &[Alloc], jobs: &Jobs) -> Step {
    let name = node.name_any();
    let Some(drain) = &node.spec.drain else {
        return Step::Failed(format!("The drain of node {name} was called off."));
    };
    let mut frame = Page::default();
    match condition(node, "Drained") {
        Some(it) if it.status == "True" => {
            let undo = format!("`drover node drain --disable {name}`");
            return Step::Succeeded(format!("Node {name} is drained. It takes no work until {undo}."));
        }
        Some(it) if it.reason == "NotRegistered" => return Step::Failed(it.message.clone()),
        Some(it) => frame.line(&it.message),
        None => &mut frame,
    };
    if node.status.as_ref().and_then(|it| it.phase) == Some(NodePhase::Down) {
        let advice = format!(
            "Node {name} is Down, so its pods cannot stop. If it is dead: `drover node down {name}`."
        );
        frame.line(Line::toned(Tone::Warn, advice));
    }
    for alloc in allocs {
        let job = jobs.get(&(alloc.namespace.clone(), alloc.job.clone()));
        if !(drain.ignore_system_jobs && job.is_some_and(|it| it.spec.type_.is_per_node())) {
            frame.line(Line::plain(format!("{}/{} ", alloc.namespace, alloc.name)).and(doing(alloc, job)));
        }
    }
    Step::Waiting(frame)
}

fn doing(alloc: &Alloc, job: Option<&Job>) -> Line {
    let groups = job.iter().flat_map(|it| &it.status).flat_map(|it| &it.groups);
    let waiting = groups.filter(|it| it.name == alloc.group).flat_map(|it| &it.waiting);
    let obstacle = waiting.filter(|it| it.reason != WaitReason::Stopping).min_by_key(|it| it.reason);
    match (job.map(|it| it.spec.type_), obstacle) {
        _ if alloc.status == State::Stopping => "is stopping".into(),
        (Some(type_), _) if type_.is_batch() => "is left to finish".into(),
        (Some(type_), _) if type_.is_per_node() => "leaves last, as a system job".into(),
        (_, Some(it)) => Line::toned(Tone::Warn, format!("is held up: {}: {}", it.reason, it.message)),
        _ => "is yet to move".into(),
    }
}

#[cfg(test)]
mod tests {
    use drover_testkit::yaml;

    use super::*;
    use crate::cli::{alloc::fixtures::pod, node::view::fixture};

    fn draining(spec: &str, status: &str, reason: &str) -> Node {
        fixture(
            spec,
            "phase: Ready",
            &format!("type: Drained, status: '{status}', reason: {reason}, message: m"),
        )
    }

    #[test]
    fn only_an_empty_node_is_a_success() {
        let step = |spec, status, reason| judge(&draining(spec, status, reason), &[], &Jobs::new());
        assert!(matches!(step("drain: {}", "True", "Drained"), Step::Succeeded(_)));
        assert!(matches!(step("drain: {}", "False", "Draining"), Step::Waiting(_)));
        assert!(matches!(step("drain: {}", "False", "NotRegistered"), Step::Failed(_)));
        assert!(matches!(step("", "True", "Drained"), Step::Failed(_)));
    }

    #[test]
    fn each_allocation_says_what_it_waits_for() {
        let group = "name: app, desired: 1, replicas: 1, ready: 1, updated: 1";
        let stuck =
            format!("{{groups: [{{{group}, waiting: [{{reason: Unplaceable, message: no room}}]}}]}}");
        let jobs = [("web", "Service", &*stuck), ("sum", "Batch", "{}"), ("agent", "System", "{}")];
        let allocs = jobs.map(|(name, ..)| Alloc::of(&pod(name, 0, "id", "n1", "Running")).unwrap());
        let jobs = jobs.map(|(name, type_, status)| {
            let job =
                yaml(&format!("{{metadata: {{}}, spec: {{type: {type_}, groups: []}}, status: {status}}}"));
            (("shop".to_owned(), name.to_owned()), job)
        });
        let node = draining("drain: {ignoreSystemJobs: true}", "False", "Draining");
        let Step::Waiting(frame) = judge(&node, &allocs, &jobs.into()) else { panic!("it has ended") };
        assert_eq!(
            frame.words(),
            ["m", "shop/web-0 is held up: Unplaceable: no room", "shop/sum-0 is left to finish"]
        );
    }
}
