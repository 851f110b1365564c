//! Deployments and a drain as clients feel them, on real nodes and under the chart's RBAC and fence.

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet},
    convert::Infallible,
    net::SocketAddr,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use drover::api::{NodePhase, ServiceRegistration};
use drover_lab::{Image, Lab, Mark, Release, checkout, eventually, secs};
use kube::{Api, ResourceExt, api::ListParams};
use tokio::time::{Instant, error::Elapsed, sleep};

use crate::{
    harness::{
        Cluster, Manifest, PATIENCE,
        user::{homes, uids},
    },
    invariants::{is_passing, node_of},
};

/// Each service of the examples, and its count.
const SERVICES: [(&str, usize); 3] = [("shop", 3), ("api", 2), ("front", 3)];

/// Like a load balancer, the client goes on using addresses for a while after it has read them.
const CATALOG_AGE: Duration = Duration::from_millis(1500);

/// The examples' `shutdownDelay`: an address must serve for this long after it was last in the catalog.
const SHUTDOWN_DELAY: Duration = secs(5);

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs real nodes"]
async fn no_request_fails_through_an_update_a_revert_a_promotion_and_a_drain() -> Result<()> {
    let binary = checkout::static_binary().await?;
    let cluster = Cluster::bare(Lab::real(3)).await;
    cluster.release().import(&binary).await;
    cluster.import(Image::busybox("busybox:1.37")).await;
    cluster.release().install().await?;
    for node in cluster.nodes() {
        cluster.until_node_is(node.name(), NodePhase::Ready).await;
    }
    // On a busy machine a good release can need more than the example's 30 s.
    let shop = include_str!("../../../examples/rollout.yaml");
    cluster.submit(shop.replace("healthyDeadline: 30s", "healthyDeadline: 110s")).await;
    cluster.submit(include_str!("../../../examples/canary.yaml")).await;
    cluster.submit(include_str!("../../../examples/drain.yaml")).await;
    for (job, _) in SERVICES {
        cluster.until_rolled_out(job).await;
    }

    let client = Client::default();
    let operator = async {
        client.until_served("shop", &["live: shop 1"]).await;
        tokio::join!(update_and_revert(&cluster, &client), async {
            promote(&cluster, &client).await;
            run_periodic(&cluster).await;
            dispatch(&cluster).await;
        });
        drain(&cluster, &client).await;
    };
    tokio::select! {
        Err(error) = client.run(&cluster) => panic!("{error:#}"),
        () = operator => {}
    }
    each_pod_outlived_its_registration(&cluster, &client);
    assert_eq!(cluster.forbidden_to(Release::USER), [""; 0]);
    Ok(())
}

/// The API server's own record shows this, however slow the client or the pods were.
fn each_pod_outlived_its_registration(cluster: &Cluster, client: &Client) {
    let mut writes = cluster.writes_by(Release::USER, Mark::default());
    writes.retain(|write| write.succeeded() && (write.verb == "delete" || write.subresource == "eviction"));
    // The last, since an eviction is first tried in a dry run.
    let removed = |name: &str| writes.iter().rfind(|write| write.name == name).map(|write| write.time);
    let mut stopped_pods = 0;
    for (registration, pod) in client.pods.borrow().iter() {
        let Some(stopped) = removed(pod) else { continue };
        let delay = removed(registration).map(|withdrawn| stopped.duration_since(withdrawn).as_secs_f64());
        assert!(
            delay >= Some(SHUTDOWN_DELAY.as_secs_f64()),
            "{pod} outlived its registration by {delay:?} s"
        );
        stopped_pods += 1;
    }
    assert!(stopped_pods > 3 + 2, "two updates and a drain stopped only {stopped_pods} pods");
}

async fn update_and_revert(cluster: &Cluster, client: &Client) {
    cluster.edit("djob/shop", r#"{"spec": {"meta": {"release": "2"}}}"#).await;
    let good = cluster.until_rolled_out("shop").await;
    client.until_served("shop", &["live: shop 2"]).await;

    let broken = r#"[
        {"op": "replace", "path": "/spec/meta/release", "value": "broken"},
        {"op": "replace", "path": "/spec/groups/0/update/healthyDeadline", "value": "20s"}
    ]"#;
    cluster.run_kubectl(&["patch", "djob/shop", "--type=json", "--patch", broken]).await;
    cluster.until_job_says("shop", "Reverted", &["version 3 failed", "version 2 runs instead"]).await;
    eventually("only the good pods are left", cluster.patience(), async || {
        uids(&cluster.pods("shop").await) == uids(&good)
    })
    .await;
    client.until_served("shop", &["live: shop 2"]).await;
    assert_eq!(cluster.job("shop").await.unwrap().spec.meta["release"], "broken");
}

async fn promote(cluster: &Cluster, client: &Client) {
    cluster.edit("djob/api", r#"{"spec": {"meta": {"release": "2"}}}"#).await;
    cluster.until_job_says("api", "AwaitingPromotion", &[]).await;
    client.until_served("api", &["canary: api 2", "live: api 1"]).await;
    cluster.ctl("annotate djob/api drover.dev/promote=2").await;
    cluster.until_rolled_out("api").await;
    client.until_served("api", &["live: api 2"]).await;
}

async fn drain(cluster: &Cluster, client: &Client) {
    let node = node_of(&cluster.pods("front").await[0]).to_owned();
    let mark = cluster.mark();
    cluster.edit(&format!("dnode/{node}"), r#"{"spec": {"drain": {}}}"#).await;
    // If it has all three of the shop's instances, they move in turn, each in 15 s and a pod's start.
    cluster.ctl(&format!("wait dnode/{node} --for=condition=Drained --timeout=5m")).await;
    let running = cluster.node(&node).running().await;
    assert!(running.iter().all(|pod| pod.namespace != "default"), "{running:?}");
    for (job, count) in SERVICES {
        // A pod's object outlasts its containers.
        eventually(&format!("{job} is whole on the other nodes"), PATIENCE, async || {
            let pods = cluster.pods(job).await;
            ensure!(pods.len() == count && !homes(&pods).contains(&&*node), "{:?}", homes(&pods));
            Ok(())
        })
        .await;
    }
    let writes = cluster.writes_by(Release::USER, mark);
    assert!(writes.iter().any(|write| write.subresource == "eviction" && write.succeeded()), "{writes:#?}");
    client.until_served("front", &["live: front"]).await;
    client.until_served("shop", &["live: shop 2"]).await;
}

fn batch(name: &str, script: &str) -> Manifest {
    Manifest::service(name, 1)
        .job("spec: {type: Batch}")
        .group("{ports: null, services: null, update: null}")
        .container(&format!("{{image: 'busybox:1.37', command: [sh, -c, '{script}']}}"))
}

async fn run_periodic(cluster: &Cluster) {
    // The history is long, so that the run is still there when its log is read.
    let schedule =
        "spec: {periodic: {crons: ['*/5 * * * * * *'], prohibitOverlap: true, completedHistory: 255}}";
    cluster.submit(batch("tick", "echo tock").job(schedule)).await;
    let run = eventually("a run completes", cluster.patience(), async || {
        let complete = "--field-selector=status.result=Complete";
        let runs = cluster.ctl(&format!("get djob -l drover.dev/parent=tick {complete} -o name")).await;
        Some(runs.lines().last()?.rsplit('/').next()?.to_owned())
    })
    .await;
    cluster.edit("djob/tick", r#"{"spec": {"suspend": true}}"#).await;
    assert_eq!(log_of(cluster, &run).await, "tock");
}

async fn dispatch(cluster: &Cluster) {
    let parameters = "spec: {parameterized: {payload: Required, metaRequired: [customer]}}";
    cluster
        .submit(batch("bill", r#"echo "$NOMAD_META_customer owes $(cat /local/payload)""#).job(parameters))
        .await;
    let run = "apiVersion: drover.dev/v1alpha1\nkind: Job\nmetadata: {name: bill-ada}\n\
               spec: {type: Batch, dispatch: {job: bill, meta: {customer: Ada}, payload: '12 €'}}";
    cluster.kubectl_with_stdin(&["create", "--filename=-"], run).await.unwrap();
    cluster.until_job_says("bill-ada", "Complete", &[]).await;
    assert_eq!(log_of(cluster, "bill-ada").await, "Ada owes 12 €");
}

async fn log_of(cluster: &Cluster, job: &str) -> String {
    let pods = cluster.pods(job).await;
    assert_eq!(pods.len(), 1, "{job} runs once");
    cluster.ctl(&format!("logs {}", pods[0].name_any())).await.trim().to_owned()
}

/// Asks every passing address for its page, over and over.
#[derive(Default)]
struct Client {
    /// The service, and the tag and page, of each answer in the latest round.
    answers: RefCell<Vec<(String, String)>>,
    /// The pod behind each registration that has been passing, by the registration's name.
    pods: RefCell<BTreeMap<String, String>>,
}

impl Client {
    /// Ends at the first request that fails by Drover's fault, or when a service is short of addresses.
    async fn run(&self, cluster: &Cluster) -> Result<Infallible> {
        let catalog = Api::<ServiceRegistration>::default_namespaced(cluster.client());
        loop {
            // The list shows some moment after this one, however late its reply is read.
            let listed = Instant::now();
            let list = async || catalog.list(&ListParams::default()).await;
            let mut passing = eventually("the catalog is listed", PATIENCE, list).await.items;
            passing.retain(is_passing);
            for (service, count) in SERVICES {
                let addresses = passing.iter().filter(|entry| entry.spec.service == service).count();
                ensure!(addresses >= count, "{service} has only {addresses} passing addresses");
            }
            for entry in &passing {
                let pod = entry.spec.pod_ref.as_ref().context("a registration names no pod")?;
                self.pods.borrow_mut().insert(entry.name_any(), pod.name.clone());
            }
            loop {
                self.ask_each(cluster, &passing, listed).await?;
                sleep(Duration::from_millis(100)).await;
                if listed.elapsed() >= CATALOG_AGE {
                    break;
                }
            }
        }
    }

    /// One round. A busy machine can void it in two ways: the list grows older than the shutdown delay, or a
    /// pod is too slow to answer. An address that never answers voids every round, which fails `until_served`.
    async fn ask_each(
        &self,
        cluster: &Cluster,
        passing: &[ServiceRegistration],
        listed: Instant,
    ) -> Result<()> {
        let mut answers = Vec::new();
        for entry in passing {
            let address = SocketAddr::new(entry.spec.address, entry.spec.port);
            let outcome = cluster.get(address, "/").await;
            let age = listed.elapsed();
            let what = format!("{} at {address}, listed {age:.1?} ago", entry.name_any());
            let page = match outcome {
                Err(error) if age >= SHUTDOWN_DELAY || error.is::<Elapsed>() => {
                    println!("not counted: {what}: {error:#}");
                    return Ok(());
                }
                outcome => outcome.context(what.clone())?,
            };
            ensure!(page.status == 200, "{what} answered {}", page.status);
            let tag = entry.spec.tags.first().map_or("live", String::as_str);
            answers.push((entry.spec.service.clone(), format!("{tag}: {}", page.body.trim())));
        }
        self.answers.replace(answers);
        Ok(())
    }

    /// Waits for a new round in which the service gives these answers and no others.
    async fn until_served(&self, service: &str, wanted: &[&str]) {
        self.answers.take();
        eventually(&format!("{service} serves {wanted:?}"), PATIENCE, async || {
            let answers = self.answers.borrow();
            let seen: BTreeSet<_> =
                answers.iter().filter(|answer| answer.0 == service).map(|answer| &*answer.1).collect();
            ensure!(seen.iter().eq(wanted), "{seen:?}");
            Ok(())
        })
        .await;
    }
}
