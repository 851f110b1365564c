//! Runs one pod of Drover's image, as a Job's pod would pull it, and has it connect to the kubelets.

use std::{collections::BTreeMap, net::SocketAddr, time::Duration};

use drover_api::{Node, NodePhase};
use drover_core::object::Machine;
use k8s_openapi::api::core::v1::{self as core, ContainerState, Pod};
use kube::{
    ResourceExt,
    api::{DeleteParams, ListParams, PostParams},
};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::{Check, Finding, some_of};
use crate::{
    Session,
    session::{Error, requests},
};

/// `drover reach ADDRESS...` leaves those that take no connection as its termination message.
pub const REACH_COMMAND: &str = "reach";
/// That message holds 4 KiB.
const MOST_KUBELETS: usize = 64;
const PATIENCE: Duration = Duration::from_secs(90);
const POLL: Duration = Duration::from_millis(500);
const PULL_FAILURES: [&str; 4] =
    ["ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName"];

/// The findings about the image, and about the path to the kubelets.
pub async fn run(session: &Session, image: Option<&str>) -> (Finding, Finding) {
    let unchecked = |why: String| (Check::Image.unchecked(&why), Check::Kubelets.unchecked(why));
    let Some(image) = image else {
        return unchecked("name Drover's image with --image, and a pod of it will try".to_owned());
    };
    let tried = async {
        let kubelets = kubelets(session).await?;
        Ok::<_, Error>((run_pod(session, image, &kubelets).await?, kubelets))
    };
    let ((node, state), kubelets) = match tried.await {
        Ok(tried) => tried,
        Err(error) => return unchecked(error.to_string()),
    };
    let waiting = state.waiting.unwrap_or_default();
    match (state.terminated, waiting.reason) {
        (Some(end), _) if end.exit_code == 0 => {
            let named = end.message.iter().flat_map(|message| message.split_whitespace());
            let silent =
                Vec::from_iter(named.filter_map(|address| kubelets.get(&address.parse().ok()?)).cloned());
            let reached =
                || Check::Kubelets.ok(format!("a pod on {node} reaches each of {} kubelets", kubelets.len()));
            (
                Check::Image.ok(format!("a pod on {node} runs {image}")),
                if silent.is_empty() { reached() } else { no_path(&silent) },
            )
        }
        (Some(end), _) => {
            let found = format!(
                "{image} ends with {} on {node}: {}",
                end.exit_code,
                end.message.unwrap_or_default().trim()
            );
            let remedy =
                "Use an image that `make image` has built for these nodes' architecture, of this version.";
            (
                Check::Image.problem(found, "The controller and drover-task may not run.", remedy),
                Check::Kubelets.unchecked("the pod failed"),
            )
        }
        (None, Some(reason)) if PULL_FAILURES.contains(&&*reason) => {
            let finding = Check::Image.problem(
                format!("a pod on {node} cannot pull {image}: {}", waiting.message.unwrap_or(reason)),
                "Jobs with signals, writable files, hooks or Vault do not start, since their pods take drover-task from it.",
                "Push it where nodes can pull it without the chart's imagePullSecrets, and name that copy in tasks.image.",
            );
            (finding, Check::Kubelets.unchecked("the pod did not start"))
        }
        (None, reason) => {
            let stage = reason.unwrap_or_else(|| "not scheduled".to_owned());
            unchecked(format!("after {} s its pod is still {stage}", PATIENCE.as_secs()))
        }
    }
}

pub fn no_path(nodes: &[String]) -> Finding {
    Check::Kubelets.warning(
        format!("there is no path to the kubelet of {}", some_of(nodes)),
        "If such a node dies, its work moves after 50 s where it could after 2 s.",
        "Let Drover's pods connect to the kubelets' port, 10250, in the nodes' firewall and in any NetworkPolicy.",
    )
}

/// A quota demands these.
pub fn resources() -> Value {
    json!({"requests": {"cpu": "10m", "memory": "32Mi"}, "limits": {"cpu": "500m", "memory": "128Mi"}})
}

/// Some of the ready nodes, evenly picked, by their kubelets' addresses.
async fn kubelets(session: &Session) -> Result<BTreeMap<SocketAddr, String>, Error> {
    let all = session.list::<core::Node>(None, &ListParams::default()).await?;
    let step = all.len().div_ceil(MOST_KUBELETS).max(1);
    let ready = all.into_iter().map(Machine::new).filter(|machine| machine.facts.ready == Some(true));
    Ok(ready
        .step_by(step)
        .filter_map(|machine| Some((machine.kubelet()?, machine.meta.key.name.to_string())))
        .collect())
}

/// Kubernetes is slower than Drover to give a dead node up, and its scheduler could send the pod there.
async fn away_from_unwell_nodes(session: &Session) -> Option<Value> {
    // Before the install there are no Nodes.
    let nodes = session.list::<Node>(None, &ListParams::default()).await.ok()?;
    let is_unwell = |node: &&Node| {
        node.status.as_ref().is_some_and(|status| status.phase.is_some_and(|phase| phase != NodePhase::Ready))
    };
    let shun =
        |node: &Node| json!({"key": "metadata.name", "operator": "NotIn", "values": [node.name_any()]});
    let fields = Vec::from_iter(nodes.iter().filter(is_unwell).map(shun));
    let selector = json!({"nodeSelectorTerms": [{"matchFields": fields}]});
    (!fields.is_empty())
        .then(|| json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": selector}}))
}

/// Returns its node, and its container's last state.
async fn run_pod(
    session: &Session,
    image: &str,
    kubelets: &BTreeMap<SocketAddr, String>,
) -> Result<(String, ContainerState), Error> {
    let args = Vec::from_iter(
        [REACH_COMMAND.to_owned()].into_iter().chain(kubelets.keys().map(SocketAddr::to_string)),
    );
    let confined = json!({
        "runAsNonRoot": true, "runAsUser": 65532, "allowPrivilegeEscalation": false,
        "capabilities": {"drop": ["ALL"]}, "seccompProfile": {"type": "RuntimeDefault"},
    });
    let container = json!({
        "name": "main", "image": image, "command": ["/drover"], "args": args, "resources": resources(),
        "securityContext": confined, "terminationMessagePolicy": "FallbackToLogsOnError",
    });
    let spec = json!({
        "containers": [container], "restartPolicy": "Never", "automountServiceAccountToken": false,
        "activeDeadlineSeconds": 2 * PATIENCE.as_secs(), "terminationGracePeriodSeconds": 1,
        "affinity": away_from_unwell_nodes(session).await,
    });
    let (namespace, pod) =
        (session.namespace(), json!({"metadata": {"generateName": "drover-doctor-"}, "spec": spec}));
    let pods = requests::<Pod>(Some(namespace));
    let name = session
        .send::<Pod>(pods.create(&PostParams::default(), serde_json::to_vec(&pod)?)?)
        .await?
        .name_any();
    let start = Instant::now();
    let follow = async {
        loop {
            sleep(POLL).await;
            let pod: Pod = session.get(namespace, &name).await?;
            let state =
                pod.status.and_then(|status| status.container_statuses?.pop()?.state).unwrap_or_default();
            let reason = state.waiting.as_ref().and_then(|waiting| waiting.reason.as_deref());
            if state.terminated.is_some()
                || reason.is_some_and(|reason| PULL_FAILURES.contains(&reason))
                || start.elapsed() > PATIENCE
            {
                return Ok((pod.spec.and_then(|spec| spec.node_name).unwrap_or_default(), state));
            }
        }
    };
    let outcome = follow.await;
    if let Err(error) = session.send::<Value>(pods.delete(&name, &DeleteParams::default())?).await {
        session.warn(format!("the pod {name} is left behind: {error}"));
    }
    outcome
}
