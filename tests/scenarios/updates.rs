//! Rolling updates, and updates that must not get far.

use drover_lab::{Lab, eventually, holds, secs};
use kube::ResourceExt;

use crate::{
    harness::{
        Cluster, Manifest, PATIENCE,
        user::{tries_template, uids},
    },
    invariants::is_passing,
};

const NEXT: &str = "image: example.test/app:2";

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn an_update_starts_each_new_pod_beside_the_old_and_halts_at_a_bad_version() {
    let cluster = Cluster::start(Lab::simulated(3)).await;
    let leader = cluster.leader("a", &[]).await;
    cluster.submit(Manifest::service("web", 2)).await;
    let two = cluster.until_rolled_out("web").await;

    let mark = cluster.mark();
    let web = Manifest::service("web", 3).group("services: [{name: web, port: http, tags: [blue]}]");
    cluster.submit(&web).await;
    let old = cluster.until_rolled_out("web").await;
    assert_eq!(uids(&old[..2]), uids(&two), "a change of count or tags restarts nothing");
    assert_eq!(cluster.pod_verbs(&leader, mark), ["create"]);
    assert!(cluster.registrations("web").await.iter().all(|registration| registration.spec.tags == ["blue"]));

    let mark = cluster.mark();
    cluster.submit(web.clone().container(NEXT)).await;
    eventually("the update ends", PATIENCE, async || {
        let passing =
            cluster.registrations("web").await.iter().filter(|registration| is_passing(registration)).count();
        assert!(passing >= 3, "only {passing} instances are in the catalog");
        cluster.condition("web", "Ready").await.is_ok_and(|condition| condition.status == "True")
    })
    .await;
    let good = cluster.until_rolled_out("web").await;
    assert!(uids(&good).is_disjoint(&uids(&old)));
    assert_eq!(cluster.pod_verbs(&leader, mark), ["create", "delete"].repeat(3));
    cluster.settle().await;

    let mark = cluster.mark();
    cluster.submit(web.clone().container("image: example.test/never-ready:3")).await;
    eventually("one new pod is registered", PATIENCE, async || cluster.registrations("web").await.len() == 4)
        .await;
    // The only timer left is `healthyDeadline`, which has five minutes to run.
    cluster.stays_silent(&leader, 5).await;
    assert_eq!(cluster.pod_verbs(&leader, mark), ["create"], "the update halts");
    assert_eq!(
        cluster.registrations("web").await.iter().filter(|registration| is_passing(registration)).count(),
        3
    );
    assert_eq!(cluster.condition("web", "Ready").await.unwrap().status, "False");

    cluster.submit(web.clone().container("image: example.test/missing:4")).await;
    cluster.until_job_says("web", "ContainerFailing", &["ImagePullBackOff"]).await;

    cluster.submit(web.container(NEXT)).await;
    assert_eq!(uids(&cluster.until_rolled_out("web").await), uids(&good), "going back restarts nothing");

    let labelled = ["get", "controllerrevisions", "-l", "drover.dev/job=web", "-o", "name"];
    cluster.run_kubectl(&["label", "controllerrevisions", "--all", "drover.dev/job-"]).await;
    eventually("the running version has its label back", PATIENCE, async || {
        cluster.run_kubectl(&labelled).await.lines().count() == 1
    })
    .await;
    assert_eq!(uids(&cluster.until_rolled_out("web").await), uids(&good));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn an_update_keeps_the_pace_that_its_group_sets_and_leaves_other_groups_alone() {
    let cluster = Cluster::start(Lab::simulated(2)).await;
    let leader = cluster.leader("a", &[]).await;
    let shop = |image: &str| {
        let template =
            |image| format!("template: {{spec: {{containers: [{{name: main, image: {image}}}]}}}}");
        Manifest::service("shop", 0).job(&format!(
            "spec: {{count: null, groups: [{{name: db, {}}}, \
             {{name: web, count: 4, update: {{maxParallel: 2, minHealthyTime: 4s}}, {}}}]}}",
            template("example.test/db"),
            template(image),
        ))
    };
    cluster.submit(shop("example.test/one")).await;
    let old = cluster.until_rolled_out("shop").await;

    let mark = cluster.mark();
    cluster.submit(shop("example.test/two")).await;
    let new = cluster.until_rolled_out("shop").await;
    assert_eq!(&uids(&new) & &uids(&old), uids(&old[..1]), "only the db stays");
    let writes = cluster.writes_by(leader.gateway.user(), mark);
    let creates: Vec<_> = writes
        .iter()
        .filter(|write| write.resource == "pods" && write.verb == "create" && !tries_template(write))
        .collect();
    assert_eq!(creates.len(), 4, "{creates:#?}");
    assert_eq!(cluster.pod_verbs(&leader, mark)[..3], ["create", "create", "delete"]);
    let pause = creates[2].time.duration_since(creates[0].time);
    assert!(pause.as_secs() >= 4, "the second pair came after {pause:?}");

    cluster.ctl(r#"patch djob/shop --type=json --patch=[{"op":"remove","path":"/spec/groups/1"}]"#).await;
    assert_eq!(uids(&cluster.until_rolled_out("shop").await), uids(&old[..1]));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn an_update_with_no_room_stops_the_old_pod_only_after_a_dry_run() {
    let cluster = Cluster::start(Lab::simulated(1)).await;
    let leader = cluster.leader("a", &[]).await;
    let web = Manifest::service("web", 1).group("ports: [{name: http, static: 8080}]");
    cluster.submit(&web).await;
    let old = cluster.until_rolled_out("web").await;

    let mark = cluster.mark();
    cluster.submit(web.clone().container("volumeMounts: [{name: nowhere, mountPath: /data}]")).await;
    cluster.until_job_says("web", "PodRefused", &["volumeMounts", "nowhere"]).await;
    cluster.submit(web.clone().container("resources: {requests: {cpu: '64'}}")).await;
    cluster.until_job_says("web", "Unplaceable", &["cpu"]).await;
    assert!(cluster.pod_verbs(&leader, mark).is_empty(), "a version that cannot run stops nothing");

    cluster.submit(web.container(NEXT)).await;
    let new = cluster.until_rolled_out("web").await;
    assert_ne!(new[0].name_any(), old[0].name_any());
    let mut verbs = cluster.pod_verbs(&leader, mark);
    verbs.dedup();
    assert_eq!(verbs, ["create", "delete", "create"], "the first create is the dry run");
    cluster.settle().await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_refused_pod_shows_its_reason_backs_off_and_leaves_the_running_version_alone() {
    let cluster = Cluster::start(Lab::simulated(2).controller_manager()).await;
    let leader = cluster.leader("a", &[]).await;
    let web = Manifest::service("web", 2);
    cluster.submit(&web).await;
    cluster.until_rolled_out("web").await;
    let before = cluster.settle().await;

    let mark = cluster.mark();
    cluster.submit(web.clone().container("resources: {limits: {cpu: 50m}}")).await;
    cluster.until_job_says("web", "PodRefused", &["resources.requests"]).await;
    cluster.ctl("wait --for=condition=Stalled djob/web --timeout=60s").await;
    assert_eq!(cluster.until_event("web", "PodRefused").await, "Warning");
    cluster.stays_as(&before, secs(4)).await;
    let tries = || {
        cluster.writes_by(leader.gateway.user(), mark).iter().filter(|write| write.resource == "pods").count()
    };
    let early = tries();
    holds("the retries slow down", secs(4), async || tries() <= early + 3).await;

    cluster.ctl("label namespace/default pod-security.kubernetes.io/enforce=baseline").await;
    cluster.submit(web.clone().group("ports: [{name: http, to: 8080, dynamic: true}]")).await;
    cluster.until_job_says("web", "PodRefused", &["PodSecurity", "hostPort"]).await;
    cluster.stays_as(&before, secs(2)).await;

    cluster.ctl("create quota small --hard=requests.cpu=250m").await;
    cluster.ctl("wait quota/small --for=jsonpath={.status.used.requests\\.cpu}=200m --timeout=60s").await;
    cluster.submit(web.container("resources: {requests: {cpu: '1'}}")).await;
    cluster.until_job_says("web", "PodRefused", &["exceeded quota"]).await;
    cluster.stays_as(&before, secs(3)).await;

    cluster.ctl("delete quota/small").await;
    assert!(uids(&cluster.until_rolled_out("web").await).is_disjoint(&uids(&before.pods)));
    assert_eq!(cluster.condition("web", "Stalled").await.unwrap().status, "False");

    // An update that stops first needs no headroom, but one that would outgrow the quota stops nothing.
    let sized = |memory: &str| {
        let resources =
            format!("resources: {{requests: {{memory: {memory}}}, limits: {{memory: {memory}}}}}");
        Manifest::service("web", 2).group("update: {order: StopFirst}").container(&resources)
    };
    cluster.submit(sized("64Mi")).await;
    let old = cluster.until_rolled_out("web").await;
    cluster.ctl("create quota full --hard=requests.memory=128Mi,limits.memory=128Mi,pods=2").await;
    cluster.ctl("wait quota/full --for=jsonpath={.status.used.limits\\.memory}=128Mi --timeout=60s").await;
    cluster.submit(sized("65Mi")).await;
    cluster.until_job_says("web", "PodRefused", &["exceeded quota"]).await;
    assert_eq!(uids(&cluster.pods("web").await), uids(&old));
    let next = sized("64Mi").container(NEXT);
    cluster
        .admin()
        .run_with(&["job", "plan", "-"], &next.to_string())
        .await
        .exits(0)
        .prints(&["2 to replace"]);
    cluster.submit(next).await;
    assert!(uids(&cluster.until_rolled_out("web").await).is_disjoint(&uids(&old)));
}
