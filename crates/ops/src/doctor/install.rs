//! Finds an install of Drover, and checks the parts that it has.

use drover_api::{Node, NodePhase};
use k8s_openapi::api::{
    admissionregistration::v1::{ValidatingAdmissionPolicy, ValidatingAdmissionPolicyBinding},
    apps::v1::Deployment,
    core::v1::PodSpec,
};
use kube::{ResourceExt, api::ListParams};

use super::{Check, Finding, trial::no_path};
use crate::{
    Session,
    leader::{self, DEFAULT_LEASE_NAME},
    session::Error,
};

const OURS: &str = "app.kubernetes.io/name=drover";

pub struct Install {
    pub namespace: String,
    name: String,
    pub pod: PodSpec,
    ready: i32,
}

impl Install {
    pub async fn find(session: &Session) -> Result<Option<Self>, Error> {
        let all = session.list::<Deployment>(None, &ListParams::default().labels(OURS)).await?;
        Ok(all.into_iter().find_map(|deployment| {
            Some(Self {
                namespace: deployment.namespace()?,
                name: deployment.name_any(),
                pod: deployment.spec?.template.spec?,
                ready: deployment.status.and_then(|status| status.ready_replicas).unwrap_or_default(),
            })
        }))
    }

    /// The value of one of the controller's flags. One that takes none has an empty one.
    pub fn flag(&self, name: &str) -> Option<&str> {
        let args = self.pod.containers.iter().flat_map(|container| container.args.iter().flatten());
        let flags = args
            .filter_map(|arg| arg.strip_prefix("--"))
            .map(|flag| flag.split_once('=').unwrap_or((flag, "")));
        flags.rev().find(|(own, _)| *own == name).map(|(_, value)| value)
    }

    pub fn lease_name(&self) -> &str {
        self.flag("lease-name").unwrap_or(DEFAULT_LEASE_NAME)
    }

    pub async fn controller(&self, session: &Session) -> Result<Finding, Error> {
        let (Self { namespace, name, ready, .. }, leader) =
            (self, leader::find(session, self.lease_name()).await?);
        let look = format!(
            "Look at `kubectl -n {namespace} describe pods` and `kubectl -n {namespace} logs deployment/{name}`."
        );
        Ok(match (leader.state, leader.holder) {
            (leader::State::Forbidden, _) => Check::Controller.unchecked("you may not read the leader's Lease"),
            (leader::State::Leading, Some(holder)) if *ready < 2 => Check::Controller.warning(
                format!("{holder} leads, and no standby is ready"),
                "If the leader's node dies, nothing fails over until Kubernetes has replaced that pod, minutes later.",
                format!("Keep replicaCount at 2 or more. {look}"),
            ),
            (leader::State::Leading, Some(holder)) => Check::Controller.ok(format!("{holder} leads, and {ready} replicas are ready")),
            _ => Check::Controller.problem("no replica leads", "Nothing is placed or replaced. What runs goes on running.", look),
        })
    }

    /// The controller's own account of its links.
    pub async fn links(&self, session: &Session) -> Result<Finding, Error> {
        if self.flag("node-links") == Some("false") {
            let cost = "A failover waits for the node's lease, 10 s or more, and no spare starts.";
            return Ok(Check::Kubelets.warning(
                "the links to the kubelets are turned off",
                cost,
                "Set controller.nodeLinks to true.",
            ));
        }
        let mut nodes = session.list::<Node>(None, &ListParams::default()).await?;
        nodes
            .retain(|node| node.status.as_ref().is_some_and(|status| status.phase == Some(NodePhase::Ready)));
        let unlinked =
            nodes.iter().filter(|node| node.status.as_ref().is_some_and(|status| status.link_down));
        Ok(match &Vec::from_iter(unlinked.map(Node::name_any))[..] {
            _ if nodes.is_empty() || self.ready == 0 => {
                Check::Kubelets.unchecked("no running controller has judged a node")
            }
            [] => Check::Kubelets
                .ok(format!("the leader has a link to each of the {} Ready nodes", nodes.len())),
            unlinked => no_path(unlinked),
        })
    }
}

pub async fn fence(session: &Session, is_installed: bool) -> Result<Finding, Error> {
    let ours = ListParams::default().labels(OURS);
    let policies = match session.list::<ValidatingAdmissionPolicy>(None, &ours).await {
        Err(error) if error.code() == Some(404) => None,
        result => Some(result?),
    };
    let cost =
        "A leader that has been deposed can still write, so an at-most-one instance could start twice.";
    let Some(policies) = policies else {
        let remedy =
            "Enable admissionregistration.k8s.io/v1 on the API server, or install with fence.enabled=false.";
        return Ok(Check::Fence.problem("the cluster has no ValidatingAdmissionPolicies", cost, remedy));
    };
    if !is_installed {
        return Ok(Check::Fence.ok("the cluster has ValidatingAdmissionPolicies"));
    }
    let bindings = session.list::<ValidatingAdmissionPolicyBinding>(None, &ours).await?;
    let is_bound = |name: &String| {
        bindings.iter().flat_map(|binding| &binding.spec).any(|spec| spec.policy_name.as_ref() == Some(name))
    };
    Ok(
        match policies
            .iter()
            .map(ResourceExt::name_any)
            .find(|name| name.ends_with("-fence") && is_bound(name))
        {
            Some(name) => Check::Fence.ok(format!("the policy {name} is bound")),
            None => {
                Check::Fence.warning("the fence is off", cost, "Upgrade the release with fence.enabled=true.")
            }
        },
    )
}
