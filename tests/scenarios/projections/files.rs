//! Rendered files on a real API server, under the chart's roles.

use drover_lab::{Lab, Release, eventually};
use kube::ResourceExt;

use super::FILES;
use crate::harness::{Cluster, Manifest, PATIENCE, user::uids};

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn files_need_the_grant_keep_their_last_good_content_and_tell_no_secret() {
    let cluster = Cluster::start(Lab::simulated(1)).await;
    let leader = cluster.leader_with_roles(&["--log-level=debug"]).await;
    cluster.submit(FILES).await;
    assert!(
        cluster
            .until_condition("client", "Rendered", "SecretsNotGranted")
            .await
            .contains("namespace default")
    );
    cluster.apply_roles(",rbac.secretNamespaces={default}").await;
    cluster.until_condition("client", "Rendered", "Rendered").await;
    // The first pod was made to read a ConfigMap, and gives way to one that reads a Secret.
    cluster.until_prints("get pods --selector=!drover.dev/secret-files -o name", "").await;
    let elsewhere = cluster
        .kubectl(&["auth", "can-i", "list", "secrets", "-n", "kube-system", "--as", Release::USER])
        .await;
    assert!(elsewhere.is_err());

    let pods = cluster.until_rolled_out("client").await;
    let pod = pods[0].name_any();
    let (token, settings) = (format!("secret/{pod}.token"), format!("secret/{pod}.settings"));
    let upstreams = format!("configmap/{pod}.upstreams");
    let is_intact = async || {
        cluster
            .until_prints(
                &format!("get {token} -o go-template={{{{.data.content|base64decode}}}}"),
                "open-sesame",
            )
            .await;
        let decoded = "go-template={{range.data}}{{.|base64decode}},{{end}}";
        cluster.until_prints(&format!("get {settings} -o {decoded}"), "calm,key-sesame,").await;
        cluster.until_prints(&format!("get {upstreams} -o jsonpath={{.data}}"), r#"{"content":""}"#).await;
    };
    is_intact().await;
    cluster.edit(&token, r#"{"stringData":{"content":"forged"},"immutable":true}"#).await;
    cluster.edit(&upstreams, r#"{"metadata":{"labels":null},"data":{"MORE":"x"}}"#).await;
    is_intact().await;
    cluster.ctl(&format!("delete {token} {settings} {upstreams}")).await;
    is_intact().await;

    // Without its label a Secret is not a source.
    cluster.ctl("label secret/client drover.dev/files-").await;
    assert!(
        cluster.until_condition("client", "Rendered", "RenderFailed").await.contains("nomad/jobs/client")
    );
    assert_eq!(cluster.until_event("client", "RenderFailed").await, "Warning");
    cluster.falls_silent(&leader, 1).await;
    is_intact().await;
    cluster.ctl("label secret/client drover.dev/files=source").await;
    cluster.until_condition("client", "Rendered", "Rendered").await;
    assert_eq!(uids(&cluster.pods("client").await), uids(&pods));

    let file = |name, template| {
        Manifest::service(name, 1).group(&format!("files: [{{name: f, path: /f, template: '{template}'}}]"))
    };
    cluster
        .submit(file("leaky", r#"{{ with nomadVar "nomad/jobs/client" }}{{ .token | parseInt }}{{ end }}"#))
        .await;
    cluster.submit(file("endless", "{{ range 1000000 }}{{ range 1000000 }}{{ end }}{{ end }}")).await;
    cluster.submit(file("nosy", r#"{{ file "/etc/hostname" }}"#)).await;
    assert!(cluster.until_condition("leaky", "Rendered", "FileMissing").await.contains("shared-with=leaky"));
    cluster.ctl("annotate secret/client drover.dev/shared-with=leaky").await;
    eventually("the shared variable is read", PATIENCE, async || {
        cluster.until_condition("leaky", "Rendered", "FileMissing").await.contains("parseInt")
    })
    .await;
    assert!(cluster.until_condition("endless", "Rendered", "FileMissing").await.contains("steps"));
    cluster
        .until_job_says(
            "nosy",
            "InvalidSpec",
            &["spec.groups[0].files[0]", "the pod renders this file itself"],
        )
        .await;

    cluster.edit("secret/client", r#"{"stringData":{"token":"close-sesame"}}"#).await;
    cluster.until_prints(&format!("get pod/{pod} {token} {settings} --ignore-not-found -o name"), "").await;
    cluster.until_rolled_out("client").await;
    cluster.falls_silent(&leader, 2).await;
    let public =
        cluster.ctl("get djob,pods,events,configmaps,controllerrevisions -o yaml").await + &leader.log();
    assert!(!public.contains("-sesame") && !public.contains("b3Blbi1zZXNhbWU"), "{public}");
}
