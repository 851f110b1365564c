//! Sets one group's count.

use drover_api::{Job, JobSpec, labels};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Error, Objection, Submitted, goal::Goal, raw::RawJob};
use crate::Session;

/// What a client of Nomad's API says of a scaling.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct ScalingNote {
    pub message: String,
    pub meta: Map<String, Value>,
}

/// A scaling that came with a note. The Job keeps its last in an annotation.
#[derive(Debug, Deserialize, Serialize)]
pub struct Scaling {
    pub group: String,
    pub from: u16,
    pub to: u16,
    pub time: Time,
    pub note: ScalingNote,
}

impl Scaling {
    pub fn last_of(job: &Job) -> Option<Self> {
        serde_json::from_str(job.annotations().get(labels::SCALING)?).ok()
    }
}

/// `group` may be left out if the Job has only one.
pub async fn scale(
    session: &Session,
    name: &str,
    group: Option<&str>,
    count: u16,
    note: Option<ScalingNote>,
) -> Result<Submitted, Error> {
    let scale = |job: &Job, wanted: &mut RawJob| {
        let (spec, position) = (&mut wanted.0["spec"], holder(&job.spec, group)?);
        match position {
            Some(position) => spec["groups"][position]["count"] = count.into(),
            None => spec["count"] = count.into(),
        }
        if let Some((note, group)) = note.clone().zip(job.spec.groups.get(position.unwrap_or(0))) {
            let (from, time) = (job.spec.count_of(group), Time(session.now()));
            let scaling = Scaling { group: group.name.clone(), from, to: count, time, note };
            wanted.annotate(labels::SCALING, serde_json::to_string(&scaling).ok());
        }
        Ok(())
    };
    Ok(Submitted { job: RawJob::edit(session, name, scale).await?, goal: Goal::Settle })
}

/// The position of the group that holds the count, or `None` for `spec.count`, which `kubectl scale` and
/// autoscalers can then use too.
fn holder(spec: &JobSpec, group: Option<&str>) -> Result<Option<usize>, Objection> {
    if spec.type_.is_per_node() {
        return Err(Objection::PerNode);
    }
    if let Some(dispatch) = &spec.dispatch {
        return Err(Objection::IsDispatch { parent: dispatch.job.clone() });
    }
    let known: Vec<_> = spec.groups.iter().map(|group| group.name.clone()).collect();
    let position = match group {
        Some(group) => match known.iter().position(|name| name == group) {
            Some(position) => position,
            None => return Err(Objection::NoGroup { group: group.to_owned(), known }),
        },
        None if known.len() == 1 => 0,
        None => return Err(Objection::SeveralGroups(known)),
    };
    if known.len() == 1 && spec.groups[0].count.is_none() {
        return Ok(None);
    }
    Ok(Some(position))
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
        spec.groups.push(build!(Group { name: "db".to_owned() }));
        assert_eq!(holder(&spec, Some("db")), Ok(Some(1)));
        assert_eq!(holder(&spec, None).unwrap_err().to_string(), "has several groups: name one of app, db");
        assert_eq!(holder(&spec, Some("x")).unwrap_err().to_string(), "has no group \"x\"; it has app, db");
        spec.type_ = JobType::System;
        assert!(holder(&spec, Some("db")).is_err());
    }
}
