//! The checks that are the same before an install and after it.

use std::ops::RangeInclusive;

use drover_api::Ranges;
use drover_core::{DEFAULT_DYNAMIC_PORTS, object::Key};
use k8s_openapi::{
    api::core::v1::{Pod, Service},
    apimachinery::pkg::version::Info,
};
use kube::api::{ListParams, PostParams};
use serde_json::{Value, json};

use super::{Check, Finding, some_of};
use crate::{
    Session,
    cluster::failure::is_access_denied,
    session::{Error, requests},
};

const OLDEST_MINOR: u32 = 33;
/// Where Linux takes the ports of outgoing connections from, unless it is told otherwise.
const EPHEMERAL_PORTS: RangeInclusive<u16> = 32768..=60999;

pub async fn version(session: &Session) -> Result<Finding, Error> {
    let info: Info = session.send(http::Request::get("/version").body(Vec::new())?).await?;
    Ok(judge_version(&info))
}

fn judge_version(Info { major, minor, git_version, .. }: &Info) -> Finding {
    // Hosted clusters end the number with a plus.
    let found = format!("Kubernetes is {git_version}");
    match major.parse::<u32>().ok().zip(minor.trim_end_matches('+').parse::<u32>().ok()) {
        Some(version) if version >= (1, OLDEST_MINOR) => Check::Version.ok(found),
        Some(_) => Check::Version.problem(
            found,
            "The chart does not install, and tasks could not restart in place.",
            format!("Upgrade the cluster to 1.{OLDEST_MINOR} or later."),
        ),
        None => Check::Version.unchecked(found),
    }
}

/// The API server does not tell its range of NodePorts, so this goes by the Services that have one.
pub async fn ports(session: &Session, dynamic: Option<Ranges>) -> Result<Finding, Error> {
    let dynamic = dynamic.unwrap_or_else(|| DEFAULT_DYNAMIC_PORTS.collect());
    let mut clashes = Vec::new();
    for service in session.list::<Service>(None, &ListParams::default()).await? {
        let ports = service.spec.iter().flat_map(|spec| spec.ports.iter().flatten());
        let taken =
            ports.filter_map(|port| port.node_port?.try_into().ok()).filter(|&port| dynamic.contains(port));
        clashes.extend(taken.map(|port| format!("{} ({port})", Key::of(&service.metadata))));
    }
    let remedy = "Choose other ports with the chart value controller.dynamicPorts, and give the cluster's own range as \
        controller.nodePortRange.";
    Ok(if !clashes.is_empty() {
        let found =
            format!("Services have NodePorts among the dynamic ports {dynamic}: {}", some_of(&clashes));
        Check::Ports.problem(
            found,
            "Such a Service takes the traffic of a pod that is given the same port.",
            remedy,
        )
    } else if dynamic.iter().any(|port| EPHEMERAL_PORTS.contains(&port)) {
        let found = format!("the dynamic ports {dynamic} reach into those of outgoing connections");
        Check::Ports.warning(found, "A task on the host's network can find its port in use.", remedy)
    } else {
        Check::Ports.ok(format!("no Service has a NodePort among the dynamic ports {dynamic}"))
    })
}

/// Dry runs show the cluster's defaults and other policies too, which the namespace's labels would not.
pub async fn pod_security(session: &Session) -> Result<Finding, Error> {
    let namespace = session.namespace();
    let relax = |level| {
        format!("kubectl label --overwrite namespace {namespace} pod-security.kubernetes.io/enforce={level}")
    };
    let trials = [
        (
            json!([]),
            "an ordinary pod",
            "A job runs here only if it sets a securityContext, which imported ones do not.",
        ),
        (
            json!([{"containerPort": 80, "hostPort": DEFAULT_DYNAMIC_PORTS.start()}]),
            "a pod with a host port",
            "Jobs with static or dynamic ports cannot run here, nor those with host volumes, exec or raw_exec.",
        ),
    ];
    for (ports, what, cost) in trials {
        if let Some(refusal) = refusal(session, ports).await? {
            let remedy = if refusal.contains("PodSecurity") {
                format!("If you trust who deploys here: {}", relax("privileged"))
            } else {
                "Change the policy or the quota that is named, or run jobs in another namespace.".to_owned()
            };
            return Ok(Check::PodSecurity.warning(
                format!("the namespace {namespace} refuses {what}: {refusal}"),
                cost,
                remedy,
            ));
        }
    }
    Ok(Check::PodSecurity.ok(format!("the namespace {namespace} admits pods with host ports")))
}

async fn refusal(session: &Session, ports: Value) -> Result<Option<String>, Error> {
    let container =
        json!({"name": "main", "image": "doctor", "ports": ports, "resources": super::trial::resources()});
    let pod = json!({"metadata": {"name": "drover-doctor"}, "spec": {"containers": [container]}});
    let params = PostParams { dry_run: true, ..PostParams::default() };
    let request = requests::<Pod>(Some(session.namespace())).create(&params, serde_json::to_vec(&pod)?)?;
    match session.send::<Pod>(request).await {
        Err(Error::Api(status)) if matches!(status.code, 400 | 403 | 422) && !is_access_denied(&status) => {
            Ok(Some(status.message))
        }
        result => result.map(|_| None),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::doctor::Verdict;

    #[test]
    fn a_version_is_judged_by_its_numbers() {
        for (minor, verdict) in
            [("33", Verdict::Ok), ("100+", Verdict::Ok), ("32+", Verdict::Problem), ("", Verdict::Unchecked)]
        {
            let info = Info { major: "1".to_owned(), minor: minor.to_owned(), ..Info::default() };
            assert_eq!(judge_version(&info).verdict, verdict, "{minor}");
        }
    }
}
