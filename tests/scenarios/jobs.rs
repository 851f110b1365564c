//! The life of a service Job on simulated nodes: scaling, replacement and deletion.

use std::sync::Arc;

use drover::api::labels;
use drover_lab::{Lab, eventually, secs};
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;

use crate::harness::{
    Cluster, Manifest, PATIENCE,
    user::{homes, uids},
};

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_job_scales_replaces_its_lost_pods_and_then_rests() {
    let cluster = Cluster::start(Lab::simulated(3)).await;
    let leader = cluster.leader("a", &[]).await;
    cluster.submit(Manifest::service("web", 1).job("spec: {count: null}")).await;
    let first = cluster.until_rolled_out("web").await;
    assert_eq!(first.len(), 1, "a Job without a count runs one instance");

    cluster.ctl("scale djob/web --replicas=6").await;
    let six = cluster.until_rolled_out("web").await;
    assert_eq!(homes(&six), ["n1", "n1", "n2", "n2", "n3", "n3"]);
    assert_eq!(six[0].uid(), first[0].uid());
    let scale = "get djob/web --subresource=scale -o jsonpath={.status.replicas},{.status.selector}";
    assert_eq!(cluster.ctl(scale).await, "6,drover.dev/job=web");

    cluster.ctl("scale djob/web --current-replicas=6 --replicas=4").await;
    let four = cluster.until_rolled_out("web").await;
    assert_eq!(uids(&four), uids(&six[..4]), "the highest indexes go");

    cluster.ctl(&format!("delete pod {}", four[0].name_any())).await;
    cluster.pod("default", &four[1].name_any()).evict();
    cluster.pod("default", &four[2].name_any()).finish(0);
    let after = eventually("three pods are replaced", PATIENCE, async || {
        let now = cluster.settle().await;
        let live: Vec<Arc<Pod>> = now.pods.iter().filter(|pod| now.is_live(pod)).cloned().collect();
        (live.len() == 4 && &uids(&live) & &uids(&four) == uids(&four[3..])).then_some(live)
    })
    .await;
    let reused = after.iter().filter(|new| four[..3].iter().any(|old| old.name_any() == new.name_any()));
    assert_eq!(reused.count(), 0, "a pod's name is used once");
    cluster.until_job_is("web", "Running").await;
    cluster.falls_silent(&leader, 12).await;

    cluster.ctl("scale djob/web --replicas=0").await;
    assert!(cluster.until_rolled_out("web").await.is_empty());
    assert!(cluster.settle().await.registrations.is_empty());

    cluster.submit(Manifest::service("own", 1).job("spec: {count: null}").group("count: 2")).await;
    let error = cluster.kubectl(&["scale", "djob/own", "--replicas=5"]).await.unwrap_err();
    assert!(format!("{error:#}").contains("count of its own"), "{error:#}");
    assert_eq!(cluster.until_rolled_out("own").await.len(), 2);

    let writer = Manifest::service("writer", 1).group("{singleWriter: true, disconnect: {replace: false}}");
    cluster.submit(&writer).await;
    let scaled = cluster.kubectl(&["scale", "djob/writer", "--replicas=2"]).await;
    let counted = cluster.apply(&writer.job("spec: {count: null}").group("count: 2").to_string()).await;
    for refusal in [scaled.unwrap_err(), counted.unwrap_err()] {
        assert!(format!("{refusal:#}").contains("allows one writer"), "{refusal:#}");
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_deleted_job_takes_all_that_it_owns_and_nothing_else() {
    let cluster = Cluster::start(Lab::simulated(2).controller_manager()).await;
    let leader = cluster.leader("a", &[]).await;
    cluster.run_foreign_pod("lookalike", "n1", "").await;
    cluster.ctl("label pod/lookalike drover.dev/job=web drover.dev/group=app drover.dev/index=0").await;
    let owned = async |job: &str| {
        let selector = format!("drover.dev/job={job},!{}", crate::invariants::FOREIGN);
        cluster.ctl(&format!("get pods,sreg,controllerrevisions -o name -l {selector}")).await.lines().count()
    };

    for cascade in ["background", "foreground"] {
        cluster.submit(Manifest::service("web", 2)).await;
        cluster.until_job_is("web", "Running").await;
        assert_eq!(owned("web").await, 5, "two pods, two registrations and a version");
        let mark = cluster.mark();
        cluster.ctl(&format!("delete djob/web --cascade={cascade} --timeout=90s")).await;
        eventually("all that it owned is gone", secs(90), async || owned("web").await == 0).await;
        assert!(!cluster.pod_verbs(&leader, mark).contains(&"create".to_owned()));
    }
    let left = cluster.pods("web").await;
    assert!(matches!(&left[..], [pod] if pod.name_any() == "lookalike"), "{left:?}");

    cluster.submit(Manifest::service("kept", 2)).await;
    let orphans = cluster.until_rolled_out("kept").await;
    cluster.ctl("delete djob/kept --cascade=orphan --timeout=90s").await;
    cluster.falls_silent(&leader, 6).await;
    let left = cluster.pods("kept").await;
    assert_eq!(uids(&left), uids(&orphans));
    assert!(
        left.iter().all(|pod| pod.owner_references().is_empty() && pod.metadata.deletion_timestamp.is_none())
    );

    // A new Job of the same name is another Job.
    cluster.submit(Manifest::service("kept", 1)).await;
    cluster.until_job_is("kept", "Running").await;
    let all = uids(&cluster.pods("kept").await);
    assert!(all.len() == 3 && all.is_superset(&uids(&orphans)), "{all:?}");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn long_and_similar_names_do_not_collide() {
    let cluster = Cluster::start(Lab::simulated(2)).await;
    let leader = cluster.leader("a", &[]).await;
    let label = "x".repeat(63);
    // The two longest names differ only where any shortening would cut them.
    let stem = format!("{label}.{label}.{label}.{}", "y".repeat(60));
    let (one, two) = (format!("{stem}1"), format!("{stem}2"));
    let dotted = format!("{}.z", "z".repeat(62));
    let jobs = [("a-b", "c"), ("a", "b-c"), (&label, &label), (&one, &label), (&two, &label), (&dotted, "c")];
    for (job, group) in jobs {
        let ports =
            format!("ports: [{{name: {label}, to: 80}}], services: [{{name: {label}, port: {label}}}]");
        cluster.submit(Manifest::service(job, 2).group(&format!("{{name: {group}, {ports}}}"))).await;
    }

    for (job, group) in jobs {
        for pod in cluster.until_rolled_out(job).await {
            assert_eq!((&*pod.owner_references()[0].name, &*pod.labels()[labels::GROUP]), (job, group));
        }
        cluster.until_event(job, "Running").await;
    }
    let settled = cluster.settle().await;
    assert_eq!((settled.pods.len(), settled.registrations.len()), (12, 12));
    cluster.falls_silent(&leader, 2).await;
}
