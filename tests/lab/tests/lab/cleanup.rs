//! A lab leaves the machine as it found it, even when its owner has no chance to clean up.

use std::{
    env, fs,
    io::{BufRead, BufReader, Read},
    os::unix::process::CommandExt,
    path::Path,
    process::{Command, Stdio},
};

use drover_lab::{Builder, Image, Lab, eventually, secs};
use rustix::process::{Pid, Signal, kill_process_group};
use serde_json::json;

/// Marks the environment of the owner, which nearly all that its lab runs inherits.
const OWNER: &str = "DROVER_LAB_OWNER";

#[tokio::test]
async fn a_simulated_lab_whose_owner_is_killed_leaves_nothing_behind() {
    kill_the_owner_of(Lab::simulated(1), "a_simulated_lab_whose_owner_is_killed_leaves_nothing_behind").await;
}

#[tokio::test]
#[ignore = "needs real nodes"]
async fn a_real_lab_whose_owner_is_killed_leaves_nothing_behind() {
    kill_the_owner_of(Lab::real(1), "a_real_lab_whose_owner_is_killed_leaves_nothing_behind").await;
}

/// Runs `test` again in a second process, which owns the lab and is killed.
async fn kill_the_owner_of(builder: Builder, test: &str) {
    if env::var_os(OWNER).is_some() {
        own_until_killed(builder).await;
    }
    let settings = host_settings();
    let id = format!("{}-{test}", std::process::id());
    let mut owner = Command::new(env::current_exe().unwrap())
        .args(["--exact", &format!("cleanup::{test}"), "--include-ignored", "--nocapture"])
        .env(OWNER, &id)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .process_group(0)
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(owner.stdout.take().unwrap()).lines().map(Result::unwrap);
    let dir = lines.find_map(|line| Some(line.split_once("lab in ")?.1.to_owned())).expect("no lab started");
    let dir = Path::new(&dir);
    let cgroups = fs::read_to_string(dir.join("cgroups")).unwrap_or_default();
    let marker = format!("{OWNER}={id}\0");
    // Four are the spare API server's: itself, etcd, the janitor and the group's leader.
    assert!(processes_with(&marker).len() > 4 + 3);
    assert_eq!(host_settings(), settings);

    // To the whole group, as a terminal sends Ctrl-C.
    kill_process_group(Pid::from_child(&owner), Signal::KILL).unwrap();
    owner.wait().unwrap();

    eventually("no process is left", secs(60), async || {
        let left = processes_with(&marker);
        left.is_empty().then_some(()).ok_or(format!("{left:?}"))
    })
    .await;
    assert!(!dir.exists());
    // A cgroup cannot go before its processes, so this covers the containers too.
    assert_eq!(cgroups.lines().find(|cgroup| Path::new(cgroup).exists()), None);
    assert!(!fs::read_to_string("/proc/self/mounts").unwrap().contains(dir.to_str().unwrap()));
    assert_eq!(host_settings(), settings);
}

async fn own_until_killed(builder: Builder) {
    // Its API server stays, and waits for another frugal lab.
    drop(Lab::simulated(0).frugal().start().await.unwrap());
    let lab = builder.start().await.unwrap();
    let container = json!({"name": "main", "image": Image::BUSYBOX, "command": ["sleep", "1000"]});
    let spec = json!({"nodeName": "n1", "containers": [container]});
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "sleeper"}, "spec": spec});
    lab.apply(&pod.to_string()).await.unwrap();
    eventually("the pod runs", secs(90), async || !lab.running().await.is_empty()).await;
    lab.node("n1").cut().await;
    println!("lab in {}", lab.dir().display());
    let _ = std::io::stdin().read(&mut [0]);
    panic!("the owner was not killed");
}

/// The names of the processes that have this text in their environment.
fn processes_with(marker: &str) -> Vec<String> {
    let named = fs::read_dir("/proc").unwrap().flatten().filter_map(|entry| {
        let environment = fs::read(entry.path().join("environ")).ok()?;
        let name = fs::read_to_string(entry.path().join("comm")).ok()?;
        String::from_utf8_lossy(&environment).contains(marker).then_some(name)
    });
    named.collect()
}

/// The host's routes, its firewall rules, and the sysctls that Kubernetes likes to set.
fn host_settings() -> Vec<String> {
    let files = [
        "net/route",
        "sys/net/ipv4/ip_forward",
        "sys/net/ipv4/conf/all/route_localnet",
        "sys/vm/overcommit_memory",
        "sys/vm/panic_on_oom",
        "sys/kernel/hostname",
        "sys/kernel/panic",
        "sys/kernel/panic_on_oops",
        "sys/kernel/keys/root_maxkeys",
        "sys/kernel/keys/root_maxbytes",
    ];
    let rules = Command::new("nft").args(["--stateless", "list", "ruleset"]).output();
    let rules = rules.map(|output| String::from_utf8_lossy(&output.stdout).into_owned());
    let contents = files.iter().map(|file| fs::read_to_string(Path::new("/proc").join(file)));
    contents.chain([rules]).map(Result::unwrap_or_default).collect()
}
