//! The chart's admission policy, against processes that carry the tokens of the chart's pods.

use std::{collections::BTreeSet, ops::Deref};

use anyhow::{Error, Result, ensure};
use drover_lab::{Fault, Gateway, Lab, Mark, Process, Release, Replica, Requests, Write, eventually, secs};
use kube::ResourceExt;
use serde_json::json;

use crate::{
    harness::{Cluster, DROVER, Manifest, PATIENCE},
    invariants,
};

const REFUSAL: &str = "not the Drover leader";

/// One of the chart's pods, with two ways in: one for its controller, and one that no fault touches.
struct Seat {
    replica: Replica,
    gateway: Gateway,
    direct: Gateway,
}

struct Installed {
    cluster: Cluster,
    seats: [Seat; 2],
}

impl Deref for Installed {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        &self.cluster
    }
}

impl Installed {
    async fn start() -> Self {
        Self::install(Cluster::bare(Lab::simulated(2).controller_manager().scheduler()).await).await
    }

    async fn install(cluster: Cluster) -> Self {
        let release = cluster.release();
        release.install().await.expect("the chart should install");
        let replicas = release.replicas().await.expect("pods should list");
        let [a, b] = replicas.try_into().expect("two replicas should be ready");
        let seat = async |replica| Seat {
            gateway: release.gateway(&replica).await,
            direct: release.gateway(&replica).await,
            replica,
        };
        let seats = [seat(a).await, seat(b).await];
        Self { cluster, seats }
    }

    /// Starts a controller, and waits until the fence has let it in and shut the other pod out.
    async fn lead_from(&self, seat: &Seat) -> Process {
        let process = self.release().stand_in(&seat.replica, DROVER.as_ref(), &seat.gateway);
        for other in self.seats.iter().filter(|other| other.replica != seat.replica) {
            self.until_fenced(other).await;
        }
        self.until_admitted(seat).await;
        process
    }

    async fn until_fenced(&self, seat: &Seat) {
        eventually(&format!("{} is fenced", seat.replica.pod), PATIENCE, async || {
            is_fenced(self.try_a_pod(&seat.direct).await)
        })
        .await;
    }

    async fn until_admitted(&self, seat: &Seat) {
        let what = format!("{} may write", seat.replica.pod);
        eventually(&what, PATIENCE, async || self.try_a_pod(&seat.direct).await).await;
    }

    /// A dry run of creating a pod with Drover's label.
    async fn try_a_pod(&self, gateway: &Gateway) -> Result<String> {
        let args = ["run", "trial", "--image=example.test/app:1", "-l=drover.dev/job=x", "--dry-run=server"];
        self.kubectl_as(gateway, &args, "").await
    }

    async fn evict(&self, gateway: &Gateway, pod: &str) -> Result<String> {
        let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}});
        let path = format!("/api/v1/namespaces/default/pods/{pod}/eviction");
        self.kubectl_as(gateway, &["create", "--raw", &path, "-f", "-"], &eviction.to_string()).await
    }

    async fn kubectl_as(&self, gateway: &Gateway, args: &[&str], stdin: &str) -> Result<String> {
        let kubeconfig = format!("--kubeconfig={}", gateway.kubeconfig().display());
        self.kubectl_with_stdin(&[&[kubeconfig.as_str()], args].concat(), stdin).await
    }

    /// Each kind of request that the fence looks at, from someone who is not Drover.
    async fn others_can_write(&self, name: &str) -> Result<()> {
        let user = self.gateway(name).await;
        let run = ["run", name, "--image=example.test/app:1", "-l=drover.dev/job=x"];
        self.kubectl_as(&user, &run, "").await?;
        self.evict(&user, name).await?;
        self.kubectl_as(&user, &["apply", "-f", "-"], &Manifest::service(name, 0).to_string()).await?;
        self.kubectl_as(&user, &["delete", "djob", name], "").await.map(drop)
    }

    /// A failure would show as a reason to wait, a warning, or a later attempt.
    async fn assert_nothing_is_charged_to(&self, job: &str) -> Result<()> {
        for group in self.job(job).await?.status.expect("the Job should have a status").groups {
            assert_eq!(group.waiting, []);
            assert!(group.attempts.iter().all(|attempt| attempt.next <= 1), "{:?}", group.attempts);
        }
        let selector = format!("--field-selector=type=Warning,involvedObject.name={job}");
        assert_eq!(self.run_kubectl(&["get", "events", &selector, "--no-headers"]).await, "");
        Ok(())
    }
}

fn is_fenced(reply: Result<String>) -> Result<()> {
    ensure!(reply.as_ref().is_err_and(|error| error.to_string().contains(REFUSAL)), "{reply:?}");
    Ok(())
}

fn all_but_the_lease() -> Requests {
    Requests::writes().except_path("/leases")
}

#[tokio::test]
async fn a_paused_leaders_late_writes_are_refused_once_its_successor_leads() -> Result<()> {
    let cluster = Installed::start().await;
    let [old, new] = &cluster.seats;
    let deposed = cluster.lead_from(old).await;
    let job = |name, count| Manifest::service(name, count).group("services: null");
    for name in ["grows", "shrinks", "changes"] {
        cluster.submit(job(name, 1)).await;
        cluster.until_job_is(name, "Running").await;
    }
    let before = cluster.settle().await;

    let mut held: Vec<Fault> = Vec::new();
    for (requests, edit) in [
        (Requests::writes().method("POST").path("/pods"), job("grows", 2)),
        (Requests::writes().method("DELETE").path("/pods"), job("shrinks", 0)),
        (
            Requests::writes().path("/jobs/changes/status"),
            job("changes", 1).group("update: {maxParallel: 2}"),
        ),
    ] {
        let fault = old.gateway.hold(requests);
        cluster.submit(edit).await;
        eventually("the write is on its way", PATIENCE, async || fault.hits() > 0).await;
        held.push(fault);
    }
    deposed.pause();

    // The successor's own writes wait, so that the late ones would succeed but for the fence.
    let successors_writes = new.gateway.hold(all_but_the_lease());
    let _successor = cluster.lead_from(new).await;
    let mark = cluster.mark();
    held.iter().for_each(Fault::lift);
    let wanted = [("create", "pods"), ("delete", "pods"), ("update", "jobs")];
    eventually("the late writes are refused", PATIENCE, async || {
        let late = writes_of(&cluster, old, mark);
        let refused: BTreeSet<_> = late
            .iter()
            .filter(|write| write.code == 422)
            .map(|write| (&*write.verb, &*write.resource))
            .collect();
        ensure!(refused == wanted.into(), "{late:#?}");
        Ok(())
    })
    .await;
    let bystander = cluster.pods("changes").await[0].name_any();
    is_fenced(cluster.evict(&old.direct, &bystander).await)?;
    for (group, resource, label, mut object) in [
        ("api", "services", "drover.dev/service", json!({"spec": {"ports": [{"port": 1}]}})),
        ("apis/discovery.k8s.io", "endpointslices", "drover.dev/service", json!({"addressType": "IPv4"})),
        ("api", "configmaps", "drover.dev/job", json!({})),
    ] {
        object["metadata"] = json!({"name": "late", "labels": {label: "x"}});
        let create = ["create", "--raw", &format!("/{group}/v1/namespaces/default/{resource}"), "-f", "-"];
        is_fenced(cluster.kubectl_as(&old.direct, &create, &object.to_string()).await)?;
    }
    deposed.resume();
    invariants::undisturbed(&before, &cluster.snapshot().await?, invariants::Disturbance::None)
        .map_err(Error::msg)?;

    successors_writes.lift();
    cluster.until_job_is("grows", "Running").await;
    cluster.settle().await;
    for name in ["grows", "shrinks", "changes"] {
        cluster.assert_nothing_is_charged_to(name).await?;
    }
    let late = writes_of(&cluster, old, mark);
    assert!(late.iter().all(|write| !write.succeeded()), "{late:#?}");
    assert!(deposed.is_running(), "a deposed leader stands by");
    cluster.evict(&new.direct, &bystander).await.map(drop)
}

fn writes_of(cluster: &Cluster, seat: &Seat, since: Mark) -> Vec<Write> {
    cluster.writes(since).into_iter().filter(|write| write.user_pod == seat.replica.pod).collect()
}

#[tokio::test]
async fn a_leader_that_the_fence_refuses_tries_again_and_does_not_blame_the_job() -> Result<()> {
    let cluster = Installed::start().await;
    let seat = &cluster.seats[0];
    let _leader = cluster.lead_from(seat).await;
    cluster.submit(Manifest::service("web", 1)).await;
    cluster.until_job_is("web", "Running").await;

    // For pods, the API server now sees another holder, as it does while its cache of the Lease lags.
    let stale = json!({
        "apiVersion": "coordination.k8s.io/v1",
        "kind": "Lease",
        "metadata": {"name": "stale", "namespace": Release::NAMESPACE},
        "spec": {"holderIdentity": "predecessor"},
    });
    cluster.submit(stale).await;
    let consult = async |lease: &str| {
        let patch = json!({"spec": {"paramRef": {"name": lease}}}).to_string();
        let binding = "validatingadmissionpolicybinding/drover-fence-labelled";
        cluster.run_kubectl(&["patch", binding, "--type=merge", "--patch", &patch]).await;
    };
    consult("stale").await;
    cluster.until_fenced(seat).await;

    let mark = cluster.mark();
    cluster.submit(Manifest::service("web", 2)).await;
    let refused = || writes_of(&cluster, seat, mark).into_iter().filter(|write| write.code == 422);
    eventually("the create is tried several times", PATIENCE, async || refused().count() >= 4).await;
    cluster.assert_nothing_is_charged_to("web").await?;
    assert_eq!(cluster.condition("web", "Stalled").await?.status, "False");

    consult("drover").await;
    cluster.until_job_is("web", "Running").await;
    let pods: BTreeSet<_> = cluster.pods("web").await.iter().map(|pod| pod.name_any()).collect();
    assert!(refused().all(|write| pods.contains(&write.name)), "an attempt was spent: {pods:?}");
    cluster.assert_nothing_is_charged_to("web").await
}

#[tokio::test]
async fn a_missing_lease_or_a_half_removed_release_blocks_nobody_else() -> Result<()> {
    let cluster = Installed::start().await;
    let [leader, standby] = &cluster.seats;
    let delete = async |what: &[&str]| {
        cluster.run_kubectl(&[&["delete", "--namespace", Release::NAMESPACE], what].concat()).await;
    };

    let controller = cluster.lead_from(leader).await;
    cluster.others_can_write("while-held").await?;

    controller.terminate().await;
    cluster.until_fenced(leader).await;
    cluster.others_can_write("while-released").await?;

    delete(&["lease/drover"]).await;
    cluster.until_admitted(standby).await;
    cluster.others_can_write("without-the-lease").await?;

    drop(cluster.lead_from(leader).await);
    delete(&["validatingadmissionpolicy/drover-fence"]).await;
    cluster.until_admitted(standby).await;
    cluster.others_can_write("with-only-the-bindings").await
}

#[tokio::test]
async fn a_fence_that_outlives_its_namespace_blocks_nobody() -> Result<()> {
    let cluster = Installed::start().await;
    drop(cluster.lead_from(&cluster.seats[0]).await);
    cluster.run_kubectl(&["delete", "namespace", Release::NAMESPACE, "--timeout=90s"]).await;
    cluster.run_kubectl(&["get", "validatingadmissionpolicy/drover-fence"]).await;
    cluster.others_can_write("without-the-namespace").await
}

/// Without the chart's `fence-anchor`, the second fence would see the first release's holder for ever.
#[tokio::test]
async fn a_reinstalled_release_is_fenced_by_its_own_leader() -> Result<()> {
    let first = Installed::start().await;
    let controller = first.lead_from(&first.seats[0]).await;
    first.submit(Manifest::service("web", 1)).await;
    first.until_job_is("web", "Running").await;
    controller.terminate().await;
    first.release().uninstall().await?;
    let no_pods = async || first.release().replicas().await.is_ok_and(|pods| pods.is_empty());
    eventually("the release's pods are gone", PATIENCE, no_pods).await;
    // Nothing shows when the API server has dropped the policy. It looks for changes once a second.
    first.stays_as(&first.snapshot().await?, secs(3)).await;

    let second = Installed::install(first.cluster).await;
    for (seat, count) in second.seats.iter().zip(2..) {
        let controller = second.lead_from(seat).await;
        second.submit(Manifest::service("web", count)).await;
        second.until_job_is("web", "Running").await;
        controller.terminate().await;
    }
    Ok(())
}
