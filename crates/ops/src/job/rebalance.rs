//! Moves a Job's instances so that its spreads and affinities hold again. The moves are worked out here and written
//! into the spec, so the controller makes exactly those that were shown.

use std::collections::BTreeMap;

use drover_api::{Job, JobType};
use drover_core::{
    Settings,
    object::Kind,
    preview::{self, Move},
    world::Object,
};

use super::{
    Error, Objection, PlanOptions, State, Submitted, Summary, goal::Goal, names, raw::RawJob,
    snapshot::Snapshot,
};
use crate::Session;

/// As many as the spec holds.
pub const MOST_MOVES: usize = 1000;
/// Each instance takes a look at each node.
const MOST_LOOKS: usize = 10_000_000;
const FIELD: &str = "moves";

/// The moves, for a Job that is at rest. It changes nothing.
pub async fn plan_rebalance(
    session: &Session,
    name: &str,
    options: &PlanOptions,
) -> Result<Vec<Move>, Error> {
    // No move preempts.
    let settings = Settings { preemption: false, ..options.settings() };
    let mut job = names::get(session, name).await?;
    let summary = Summary::of(&job);
    if job.spec.type_ != JobType::Service {
        return Err(Error::rejected(name, Objection::NotAService));
    } else if summary.state != State::Ready {
        return Err(Error::rejected(
            name,
            Objection::NotAtRest(format!("{}: {}", summary.reason, summary.message)),
        ));
    }
    let snapshot = Snapshot::read(session, session.namespace(), &settings).await?;
    let objects = snapshot.whole().ok_or_else(|| Error::rejected(name, Objection::ClusterHidden))?;
    let nodes = objects.iter().filter(|object| object.identity().0 == Kind::Machine).count();
    if nodes.saturating_mul(summary.desired as usize) > MOST_LOOKS {
        return Err(Error::rejected(name, Objection::TooLargeToRebalance(MOST_LOOKS)));
    }
    for object in objects {
        if let Object::Node(node) = object
            && node.status.settling
        {
            session.warn(format!(
                "node {} has just returned, and gets its share only once it has settled",
                node.meta.key.name
            ));
        }
    }
    job.spec.moves.clear();
    let (refusals, dry_runs, wall) = (&[], &[], session.now());
    Ok(preview::rebalance(&preview::Input {
        objects,
        sees_nodes: true,
        job: &job,
        settings: &settings,
        refusals,
        dry_runs,
        wall,
    }))
}

/// Asks for these moves in place of any earlier ones. With none, it calls off those that have not begun.
pub async fn rebalance(session: &Session, name: &str, moves: &[Move]) -> Result<Submitted, Error> {
    let moves = BTreeMap::from_iter(moves.iter().map(|one| (&one.pod, &one.to)));
    let edit = |_: &Job, wanted: &mut RawJob| {
        match wanted.0["spec"].as_object_mut() {
            Some(spec) if moves.is_empty() => drop(spec.remove(FIELD)),
            _ => wanted.0["spec"][FIELD] = serde_json::json!(moves),
        }
        Ok(())
    };
    Ok(Submitted { job: RawJob::edit(session, name, edit).await?, goal: Goal::Settle })
}
