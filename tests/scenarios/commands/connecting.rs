//! What all commands share: finding the cluster, and saying why they cannot.

use std::{env, fs, os::unix::fs::symlink, path::PathBuf};

use drover_lab::Identity;
use kube::config::Kubeconfig;
use serde_json::{Value, json};

use super::{Ran, proxy::Proxy};
use crate::harness::{Cluster, DROVER};

/// On a cluster that does not have Drover's definitions.
pub async fn before_the_install(cluster: &Cluster) {
    let me = cluster.admin();
    for line in ["status", "node status", "node drain n1", "service list", "alloc logs web"] {
        me.run(line).await.fails(&["Drover is not installed"]);
    }
    me.run("status --context elsewhere").await.fails(&["no context \"elsewhere\""]);
    let closed = cluster.free_address();
    me.run(&format!("status -s https://{closed}")).await.fails(&["cannot reach", &closed.to_string()]);
    me.run("status --token wrong").await.fails(&["does not accept your credentials"]);
    let gateway = cluster.gateway("unlucky").await;
    gateway.black_hole();
    cluster
        .user(gateway.kubeconfig())
        .run("status --request-timeout 1")
        .await
        .fails(&["no answer", "within 1s"]);

    me.run("completion bash").await.exits(0).prints(&["eligibility", "--kubeconfig"]);
    // The script is longer than a pipe holds.
    let cut_short = me.shell("($DROVER completion bash; echo $? >&2) | true").await;
    assert_eq!(cut_short.stderr, "0\n");
}

/// With the node `n1`, and the Job `web` in the namespace `default`.
pub async fn as_other_users(cluster: &Cluster) {
    let me = cluster.admin();
    let plugins = cluster.dir().join("plugins");
    fs::create_dir(&plugins).unwrap();
    symlink(DROVER, plugins.join("kubectl-drover")).unwrap();
    let kubectl = async |line: &str| {
        let mut command = me.command(cluster.tools().path("kubectl"));
        let path = format!("{}:{}", plugins.display(), env::var("PATH").unwrap());
        command.args(line.split(' ')).env("PATH", path).env("KUBERC", "off");
        Ran::of(command, "").await
    };
    kubectl("drover service list -n default").await.exits(0).prints(&["web 3/3"]);
    kubectl("drover node drain --help").await.exits(0).prints(&["Usage: kubectl drover node drain"]);

    let nobody = cluster.gateway(Identity::User("nobody")).await;
    cluster.user(nobody.kubeconfig()).run("status").await.fails(&["forbidden"]);
    me.run("--as nobody node eligibility n1 --disable").await.fails(&["forbidden", "\"nobody\""]);
    me.run("node status --as nobody --as-group system:masters").await.exits(0).prints(&["n1 Ready"]);

    let resources = "pods,jobs.drover.dev,serviceregistrations.drover.dev";
    cluster.ctl(&format!("create role reader --verb=get,list --resource={resources}")).await;
    cluster.ctl("create rolebinding reader --role=reader --serviceaccount=default:reader").await;
    cluster.ctl("create serviceaccount reader").await;
    let token = cluster.ctl("create token reader").await;
    let server =
        Kubeconfig::read_from(cluster.kubeconfig()).unwrap().clusters.remove(0).cluster.unwrap().server;
    // Flags alone, with no kubeconfig.
    let flags = format!("-s {} --insecure-skip-tls-verify --token {}", server.unwrap(), token.trim());
    let reader = cluster.user(&cluster.dir().join("empty"));
    fs::write(cluster.dir().join("empty"), "").unwrap();
    let fragments = ["Leader unknown", "Nodes unknown", "Jobs 1 Ready (in namespace default)"];
    reader.until_prints(&format!("{flags} status"), &fragments).await;
    reader
        .run(&format!("{flags} alloc status web"))
        .await
        .exits(0)
        .prints(&["Running", "may not get nodes/proxy"]);
    reader.run(&format!("{flags} alloc stop web.app[0]")).await.fails(&["forbidden"]);
}

/// With the Job `web`.
pub async fn through_a_proxy(cluster: &Cluster) {
    let (me, proxy) = (cluster.admin(), Proxy::start(cluster).await);
    let status = async |address, exemptions| {
        let environment = format!("HTTPS_PROXY=http://ann:hunter2@{address} NO_PROXY={exemptions}");
        me.shell(&format!("{environment} $DROVER {} job status", proxy.server_flags)).await
    };
    status(proxy.address, ",corp.test").await.exits(0).prints(&["web"]);
    assert!(proxy.was_used());
    let closed = cluster.free_address();
    status(closed, "corp.test")
        .await
        .fails(&["cannot reach", &format!("through the proxy at {})", closed.ip())]);
    assert!(!status(closed, "0.0.0.0").await.stderr.contains("proxy"));

    for scheme in ["http", "socks5"] {
        let url = format!("{scheme}://{}", proxy.address);
        let kubeconfig =
            edited_kubeconfig(cluster, |file| file["clusters"][0]["cluster"]["proxy-url"] = url.into());
        cluster.user(&kubeconfig).run("job status").await.exits(0).prints(&["web"]);
        assert!(proxy.was_used(), "{scheme}");
    }
}

/// With the service account `reader`, which may list the Job `web`.
pub async fn with_a_credential_plugin(cluster: &Cluster) {
    let api_version = "client.authentication.k8s.io/v1";
    let token = cluster.ctl("create token reader").await;
    let answer =
        json!({"apiVersion": api_version, "kind": "ExecCredential", "status": {"token": token.trim()}});
    let user = |script: &str| {
        let args = ["-c", &format!("{script}; echo '{answer}'")].map(str::to_owned);
        let plugin = json!({"exec": {"apiVersion": api_version, "command": "sh", "args": args}});
        cluster.user(&edited_kubeconfig(cluster, |file| file["users"][0]["user"] = plugin))
    };
    let hung = user("sleep 600").run("job status --request-timeout 300ms").await;
    assert!(hung.exits(1).stderr.contains("plugin sh gave no answer within 900ms"), "{hung}");
    assert!(!hung.stderr.contains("Output {"), "{hung}");
    user("cat >/dev/null")
        .shell("echo input | { $DROVER job status; cat; }")
        .await
        .exits(0)
        .prints(&["web", "input"]);

    // At a terminal, a login may ask for input and take longer than that deadline.
    let login =
        user("test -t 0 || exit 1; test -e \"$KUBECONFIG.in\" || { sleep 4; touch \"$KUBECONFIG.in\"; }");
    login.on_terminal("$DROVER job status --request-timeout 1").await.exits(0).prints(&["web"]);
}

fn edited_kubeconfig(cluster: &Cluster, edit: impl FnOnce(&mut Value)) -> PathBuf {
    let mut file = serde_saphyr::from_str(&fs::read_to_string(cluster.kubeconfig()).unwrap()).unwrap();
    edit(&mut file);
    let path = cluster.kubeconfig().with_extension("edited");
    fs::write(&path, file.to_string()).unwrap();
    path
}
