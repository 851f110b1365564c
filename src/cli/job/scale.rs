//! `drover job scale`: sets one group's count.

use drover_api::{Job, JobSpec};

use super::{follow::Wait, stored::Stored, verdict::Goal};
use crate::cli::{Error, Exit, Session, output};

#[derive(Debug, clap::Args)]
pub struct Args {
    #[arg(value_name = "JOB")]
    name: String,

    /// May be left out if the Job has only one
    group: Option<String>,

    #[arg(value_parser = clap::value_parser!(u16).range(..=10_000), allow_negative_numbers = true)]
    count: u16,

    #[command(flatten)]
    wait: Wait,
}

pub async fn run(args: Args, session: &Session) -> Result<Exit, Error> {
    let scale = |job: &Job, wanted: &mut Stored| {
        let spec = &mut wanted.0["spec"];
        match holder(&job.spec, args.group.as_deref())? {
            Some(position) => spec["groups"][position]["count"] = args.count.into(),
            None => spec["count"] = args.count.into(),
        }
        Ok(())
    };
    let job = Stored::steer(session, &args.name, scale).await?;
    let _ = output::print(format!("{}: count set to {}", args.name, args.count));
    args.wait.follow(session, vec![(job, Goal::Settle)]).await
}

/// The position of the group that holds the count, or `None` for `spec.count`, which `kubectl scale` and
/// autoscalers can then use too.
fn holder(spec: &JobSpec, group: Option<&str>) -> Result<Option<usize>, String> {
    if spec.type_.is_per_node() {
        return Err("runs on every node that suits it, so it has no count".to_owned());
    }
    if let Some(dispatch) = &spec.dispatch {
        return Err(format!("is a dispatch, and has the counts of job {}", dispatch.job));
    }
    let names: Vec<_> = spec.groups.iter().map(|it| it.name.as_str()).collect();
    let position = match group {
        Some(name) => names.iter().position(|it| *it == name).ok_or_else(|| no_group(name, &names))?,
        None if names.len() == 1 => 0,
        None => return Err(format!("has several groups: name one of {}", names.join(", "))),
    };
    Ok(Some(position).filter(|&it| names.len() > 1 || spec.groups[it].count.is_some()))
}

pub fn no_group(name: &str, known: &[&str]) -> String {
    format!("has no group \"{name}\"; it has {}", known.join(", "))
}

#[cfg(test)]
mod tests {
    use drover_api::{Group, JobType, build};
    use drover_testkit::job;

    use super::*;

    #[test]
    fn the_count_is_set_where_the_job_keeps_it() {
        let mut spec = job("web", 1, "{}").spec;
        assert_eq!((holder(&spec, None), holder(&spec, Some("app"))), (Ok(None), Ok(None)));
        spec.groups[0].count = Some(2);
        assert_eq!(holder(&spec, None), Ok(Some(0)));
        spec.groups.push(build!(Group { name: "db".to_owned(), ..Group::default() }));
        assert_eq!(holder(&spec, Some("db")), Ok(Some(1)));
        assert_eq!(holder(&spec, None).unwrap_err(), "has several groups: name one of app, db");
        assert_eq!(holder(&spec, Some("x")).unwrap_err(), "has no group \"x\"; it has app, db");
        spec.type_ = JobType::System;
        assert!(holder(&spec, Some("db")).is_err());
    }
}
