//! `drover job stop`: suspends Jobs, and with `--purge` then deletes them.

use drover_api::Job;
use drover_core::object::Owner;
use kube::{
    ResourceExt,
    api::{DeleteParams, ListParams, Preconditions},
};
use serde::de::IgnoredAny;

use super::{
    follow::Wait,
    names,
    stored::{Mode, Stored, TRIES},
    verdict::Goal,
};
use crate::cli::{Error, Exit, Session, output, session};

#[derive(Debug, clap::Args)]
pub struct Args {
    #[arg(required = true, value_name = "JOB")]
    names: Vec<String>,

    /// Also delete the Job, with its versions and its pods' logs. Runs that are in progress finish
    #[arg(long)]
    purge: bool,

    #[command(flatten)]
    wait: Wait,
}

pub async fn run(args: Args, session: &Session) -> Result<Exit, Error> {
    // A slip in one name stops none.
    for name in &args.names {
        names::get_exactly(session, name).await?;
    }
    // A purge suspends too, since a deletion alone would not wait `shutdownDelay`.
    let mut jobs = Vec::new();
    for name in &args.names {
        let suspend = |_: &Job, wanted: &mut Stored| {
            wanted.0["spec"]["suspend"] = true.into();
            Ok(())
        };
        jobs.push(Stored::steer(session, name, suspend).await?);
        let _ = output::print(format!("{name}: stopping"));
    }
    let exit = args.wait.follow(session, jobs.iter().map(|job| (job.clone(), Goal::Stop)).collect()).await?;
    if !args.purge {
        return Ok(exit);
    }
    for job in jobs {
        purge(session, &job).await?;
        let name = names::shown(&job);
        let _ = output::print(format!("{name}: purged"));
        for group in job.status.iter().flat_map(|status| &status.groups) {
            for home in &group.homes {
                let (group, node) = (&group.name, &home.node);
                let _ =
                    output::print(format!("{name}: the data of group {group} is left behind on node {node}"));
            }
        }
    }
    Ok(Exit::Success)
}

/// Deletes the Job that was stopped, unless someone has started it again during the wait.
async fn purge(session: &Session, stopped: &Job) -> Result<(), Error> {
    let (namespace, name) = (session.namespace(), stopped.name_any());
    for _ in 0..TRIES {
        let live = session.find::<Job>(namespace, &name).await?.filter(|it| it.uid() == stopped.uid());
        let Some(live) = live else { return Ok(()) };
        if !live.spec.suspend {
            return Err(Error::new(format!("job {name} has been started again, and is not purged")));
        }
        spare_runs(session, &live).await?;
        let preconditions =
            Some(Preconditions { uid: live.uid(), resource_version: live.resource_version() });
        let params = DeleteParams { preconditions, ..DeleteParams::background() };
        let request = session::requests::<Job>(Some(namespace)).delete(&name, &params)?;
        match session.send::<IgnoredAny>(request).await {
            Err(error) if matches!(error.code(), Some(404 | 409)) => {}
            result => return result.map(drop),
        }
    }
    Err(Error::new(format!("job {name} keeps being changed by someone else")))
}

/// Takes a periodic Job's unfinished runs out of its ownership, or Kubernetes would delete them with it.
/// A dispatch has no owner to begin with.
async fn spare_runs(session: &Session, parent: &Job) -> Result<(), Error> {
    if parent.spec.periodic.is_none() {
        return Ok(());
    }
    let uid = parent.uid().unwrap_or_default();
    let disown = |run: &Stored| {
        let mut wanted = run.clone();
        if let Some(owners) = wanted.0["metadata"]["ownerReferences"].as_array_mut() {
            owners.retain(|owner| owner["uid"] != uid);
        }
        Ok(wanted)
    };
    for run in session.list::<Job>(Some(session.namespace()), &ListParams::default()).await? {
        let is_own = Owner::of(&run.metadata).is_some_and(|owner| *owner.uid == uid);
        let has_finished = run.status.as_ref().is_some_and(|status| status.result.is_some());
        if is_own && !has_finished && run.metadata.deletion_timestamp.is_none() {
            let name = run.name_any();
            Stored::change(session, (session.namespace(), &name), Mode::Write, disown).await?;
            let _ = output::print(format!("{name}: this run is in progress, and is left to finish"));
        }
    }
    Ok(())
}
