//! What only a real kubelet can show: logs, exec, use, and the answers when it dies.

use std::{fs, path::Path};

use drover::api::NodePhase;
use drover_lab::{Image, eventually};
use kube::ResourceExt;

use super::proxy::Proxy;
use crate::{
    harness::{Cluster, Manifest, PATIENCE},
    invariants::node_of,
};

/// Ends another scenario's story, to spare a lab: it needs a running controller, and kills a node.
/// `job` is a Ready Job in the namespace `default`, whose tasks have a shell.
pub async fn look_into_then_lose(cluster: &Cluster, job: &str) {
    let me = cluster.admin();
    let counter = "test -e /state/ran || { touch /state/ran; echo first run; exit 1; }; \
                   printf 'one\\n\\033[2Jtwo\\nthree\\n'; while sleep 1; do cat /state/news; done 2>&-";
    let tasks = format!(
        "{{volumes: [{{name: state, emptyDir: {{}}}}], containers: [
            {{name: talker, image: {image}, command: [sh, -c, {counter:?}], volumeMounts: [{{name: state, mountPath: /state}}]}},
            {{name: idler, image: {image}, command: [sleep, '3600']}}]}}",
        image = Image::BUSYBOX
    );
    cluster.submit(Manifest::service("chat", 1).pod(&tasks)).await;

    let shown = eventually("a task's use is measured", 2 * PATIENCE, async || {
        let shown = me.json(&format!("alloc status {job}")).await;
        let mut usage = shown["tasks"].as_array().unwrap().iter().map(|task| &task["usage"]);
        anyhow::ensure!(usage.any(|used| used["cpu"].is_string() && used["memory"].is_string()), "{shown}");
        Ok(shown)
    })
    .await;
    let main = shown["tasks"].as_array().unwrap().last().unwrap()["name"].as_str().unwrap();
    let id =
        me.run_with(&["alloc", "exec", "--task", main, job, "sh", "-c", "echo $NOMAD_ALLOC_ID"], "").await;
    assert_eq!(id.exits(0).stdout.trim(), shown["id"]);

    me.until_prints("alloc logs chat talker", &["one\n\x1b[2Jtwo\nthree\n"]).await;
    let pod = cluster.until_rolled_out("chat").await.remove(0);
    me.run("alloc logs chat").await.fails(&["several tasks", "talker, idler"]);
    assert_eq!(me.run("alloc logs chat talker --tail 1").await.exits(0).stdout, "three\n");
    assert_eq!(me.run("alloc logs chat --task talker --previous").await.exits(0).stdout, "first run\n");
    me.on_terminal("$DROVER alloc logs chat talker").await.exits(0).prints(&["\\u{1b}[2Jtwo"]);

    let exec = ["alloc", "exec", "--task", "idler", "chat"];
    let ran = me.run_with(&[&exec[..], &["sh", "-c", "cat; echo oops >&2; exit 7"]].concat(), "in\n").await;
    assert_eq!((ran.exits(7).stdout.as_str(), ran.stderr.as_str()), ("in\n", "oops\n"));
    let large = "0123456789abcde\n".repeat(1 << 18);
    let echoed = me.run_with(&[&exec[..], &["cat"]].concat(), &large).await;
    assert!(
        echoed.code == Some(0) && echoed.stdout == large,
        "{} bytes: {}",
        echoed.stdout.len(),
        echoed.stderr
    );
    me.run("alloc exec --task idler chat no-such-program").await.fails(&["no-such-program"]);
    let proxy = Proxy::start(cluster).await;
    let drover = format!("HTTPS_PROXY={} NO_PROXY=none $DROVER {}", proxy.address, proxy.server_flags);
    me.shell(&format!("echo hi | {drover} alloc exec --task idler chat cat")).await.exits(0).prints(&["hi"]);
    assert!(proxy.was_used());
    on_a_terminal(cluster).await;
    lose_the_node(cluster, &pod.name_any(), node_of(&pod)).await;
}

/// The node dies only once the streams are known to be open, and nothing else can end them.
async fn lose_the_node(cluster: &Cluster, name: &str, node: &str) {
    let me = cluster.admin();
    cluster.ctl("create role follower --verb=get,list --resource=pods,pods/log").await;
    cluster.ctl("create rolebinding follower --role=follower --user=follower").await;
    // This user cannot see that a node is Down, and has only its silence to go by.
    me.until_prints(&format!("alloc logs {name} talker --as follower"), &["three"]).await;
    let files = ["admin", "follower"].map(|user| cluster.dir().join(format!("followed-by-{user}")));
    let follow = async |flags: &str, file: &Path| {
        me.shell(&format!("$DROVER alloc logs {name} talker -f {flags} >{}", file.display())).await
    };
    let both_have = async |text| {
        let has = |file| fs::read_to_string(file).is_ok_and(|log| log.contains(text));
        eventually(&format!("both logs have {text}"), PATIENCE, async || files.iter().all(has)).await;
    };
    let entered = async {
        both_have("three").await;
        me.shell(&format!(
            "$DROVER alloc exec --task talker {name} sh -c 'echo news >/state/news; sleep 3600'"
        ))
        .await
    };
    let killed = async {
        both_have("news").await;
        cluster.node(node).kill().await;
        me.run(&format!("alloc status {name}")).await
    };
    let (followed, blindly, entered, status) =
        tokio::join!(follow("", &files[0]), follow("--as follower", &files[1]), entered, killed);
    let names_node = format!("node {node}");
    followed.fails(&[&names_node]);
    blindly.fails(&[&names_node]);
    entered.fails(&[&names_node]);
    status.exits(0).prints(&["Use is unknown", &names_node]);
    cluster.until_node_is(node, NodePhase::Down).await;
    me.run(&format!("alloc logs {name} talker")).await.fails(&["is Down"]);
}

/// The task sees each size of the terminal, which is raw meanwhile and as before afterwards.
async fn on_a_terminal(cluster: &Cluster) {
    let sized = |size| format!("until [ \"$(stty size)\" = \"{size}\" ]; do sleep 0.1; done");
    let remote = format!("{}; touch /tmp/sized; {}; exit 5", sized("30 100"), sized("40 120"));
    let script = format!(
        "stty rows 30 cols 100; before=$(stty -g)
         (until $DROVER alloc exec --task idler chat test -e /tmp/sized; do sleep 0.2; done
          stty -a </dev/tty; stty rows 40 cols 120 </dev/tty) &
         $DROVER alloc exec --task idler chat sh -c '{remote}'; echo exit $?
         [ $before = $(stty -g) ] && echo restored"
    );
    cluster.admin().on_terminal(&script).await.prints(&["-icanon", "exit 5", "restored"]);
}
