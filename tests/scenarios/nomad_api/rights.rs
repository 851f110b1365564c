//! The API in the cluster: who may do what, races, and crowds.

use std::{net::SocketAddr, time::Instant};

use anyhow::{Result, ensure};
use drover_lab::{Lab, eventually};
use futures::future::join_all;
use serde_json::{Value, json};

use crate::{
    consumers::http::{Exchange, Reply},
    harness::{Cluster, PATIENCE, user::homes},
};

const SECRET: &str = "correct-horse";

struct Caller<'a> {
    cluster: &'a Cluster,
    address: SocketAddr,
    token: String,
}

impl<'a> Caller<'a> {
    /// A service account with a role of these verbs on these resources, in one namespace or with `None` in all.
    async fn new(
        cluster: &'a Cluster,
        address: SocketAddr,
        name: &str,
        rules: &str,
        namespace: Option<&str>,
    ) -> Self {
        cluster.ctl(&format!("create serviceaccount {name}")).await;
        cluster.ctl(&format!("create clusterrole of-{name} {rules}")).await;
        let binding = namespace
            .map_or("clusterrolebinding".to_owned(), |namespace| format!("rolebinding -n {namespace}"));
        cluster
            .ctl(&format!(
                "create {binding} of-{name} --clusterrole=of-{name} --serviceaccount=default:{name}"
            ))
            .await;
        Self { cluster, address, token: cluster.ctl(&format!("create token {name}")).await.trim().to_owned() }
    }

    async fn administrator(cluster: &'a Cluster, address: SocketAddr) -> Self {
        let caller = Self::new(cluster, address, "administrator", "--verb=* --resource=*.*", None).await;
        eventually("it has its rights", PATIENCE, async || {
            caller.ask("GET /v1/nodes", &Value::Null).await.status == 200
        })
        .await;
        caller
    }

    async fn send(&self, request: &str, body: &Value) -> Exchange {
        let body = if body.is_null() { String::new() } else { body.to_string() };
        // `exec` needs the second header, and no other route looks at it.
        let headers = format!("{}\r\nSec-WebSocket-Key: a2V5", self.token);
        Exchange::start(self.cluster, self.address, request, ("X-Nomad-Token", &headers), &body)
            .await
            .unwrap()
    }

    async fn ask(&self, request: &str, body: &Value) -> Reply {
        self.send(request, body).await.reply().await.unwrap()
    }

    async fn first_id(&self, path: &str) -> String {
        eventually(&format!("{path} lists something"), PATIENCE, async || {
            self.ask(&format!("GET {path}"), &Value::Null).await.each("ID").into_iter().next()
        })
        .await
    }
}

fn job(id: &str, tag: u32) -> Value {
    let task =
        json!({"Name": "main", "Driver": "docker", "Config": {"image": format!("example.test/app:{tag}")}});
    json!({"ID": id, "TaskGroups": [{"Name": "app", "Update": {"MinHealthyTime": 1_000_000_000}, "Tasks": [task]}]})
}

/// What a route takes, by the least that kubectl would take for the same.
#[derive(Clone, Copy, PartialEq)]
enum Needs {
    AnyToken,
    Reading,
    More,
}

#[tokio::test]
async fn nobody_gets_more_from_any_route_than_kubectl_would_give_them() {
    use Needs::{AnyToken, More, Reading};
    let cluster = Cluster::start(Lab::simulated(1)).await;
    let address = cluster.free_address();
    let leader = cluster.leader("a", &[&format!("--nomad-api-listen={address}"), "--log-level=trace"]).await;
    let admin = Caller::administrator(&cluster, address).await;
    let readable = "--verb=get,list,watch --resource=jobs.drover.dev,pods,controllerrevisions,serviceregistrations.drover.dev";
    let reader = Caller::new(&cluster, address, "reader", readable, Some("default")).await;
    let deployer =
        Caller::new(&cluster, address, "deployer", "--verb=* --resource=*.*", Some("kube-public")).await;
    let [nobody, forger] = ["", "forged"].map(|token| Caller { token: token.to_owned(), ..admin });

    let submission = json!({"Job": job("web", 1), "Submission": {"Source": "job", "Format": "hcl2"}});
    assert_eq!(admin.ask("PUT /v1/jobs", &submission).await.status, 200);
    let mut launcher = job("launcher", 1);
    (launcher["Type"], launcher["ParameterizedJob"]) = ("batch".into(), json!({"Payload": "optional"}));
    launcher["TaskGroups"][0]["Update"].take();
    assert_eq!(admin.ask("PUT /v1/jobs", &json!({"Job": launcher})).await.status, 200);
    let variable = json!({"Items": {"password": SECRET}});
    assert_eq!(admin.ask("PUT /v1/var/kept", &variable).await.status, 200);
    cluster.until_job_is("web", "Running").await;
    let (alloc, node) = (admin.first_id("/v1/allocations").await, admin.first_id("/v1/nodes").await);
    let (deployment, evaluation) =
        (admin.first_id("/v1/deployments").await, admin.first_id("/v1/job/web/evaluations").await);

    let mut nightly = job("nightly", 1);
    (nightly["Type"], nightly["Periodic"]) = ("batch".into(), json!({"Enabled": true, "Spec": "0 3 29 2 *"}));
    nightly["TaskGroups"][0]["Update"].take();
    assert_eq!(admin.ask("PUT /v1/jobs", &json!({"Job": nightly})).await.status, 200);
    for (tag, state) in [(1, "Running"), (2, "AwaitingPromotion")] {
        let mut trial = job("trial", tag);
        (trial["TaskGroups"][0]["Count"], trial["TaskGroups"][0]["Update"]["Canary"]) = (3.into(), 1.into());
        assert_eq!(admin.ask("PUT /v1/jobs", &json!({"Job": trial})).await.status, 200);
        cluster.until_job_is("trial", state).await;
    }
    let trial = admin.first_id("/v1/job/trial/deployments").await;

    let (none, web) = (Value::Null, json!({"Job": job("web", 2)}));
    let reads = [
        "",
        "/summary",
        "/versions",
        "/submission?version=0",
        "/allocations",
        "/evaluations",
        "/deployments",
        "/deployment",
        "/scale",
    ];
    let mut routes =
        Vec::from_iter(reads.map(|rest| (format!("GET /v1/job/web{rest}"), none.clone(), Reading)));
    let mut add = |needs, requests: &[(&str, &Value)]| {
        routes.extend(requests.iter().map(|(request, body)| {
            let request = request.replace("ALLOC", &alloc).replace("NODE", &node);
            (request.replace("DEPLOYMENT", &deployment).replace("EVAL", &evaluation), (*body).clone(), needs)
        }));
    };
    add(
        AnyToken,
        &[("PUT /v1/jobs/parse", &json!({"JobHCL": "job \"a\" {}"})), ("PUT /v1/validate/job", &web)],
    );
    add(
        Reading,
        &[
            ("GET /v1/jobs", &none),
            ("PUT /v1/job/web/plan", &web),
            ("PUT /v1/job/web/evaluate", &none),
            ("GET /v1/deployments", &none),
            ("GET /v1/deployment/DEPLOYMENT", &none),
            ("GET /v1/deployment/allocations/DEPLOYMENT", &none),
            ("GET /v1/evaluations", &none),
            ("GET /v1/evaluation/EVAL", &none),
            ("GET /v1/evaluation/EVAL/allocations", &none),
            ("GET /v1/allocations", &none),
            ("GET /v1/allocation/ALLOC", &none),
            ("GET /v1/event/stream?topic=Job", &none),
            ("GET /v1/event/stream?topic=Allocation", &none),
        ],
    );
    add(
        More,
        &[
            (&format!("PUT /v1/deployment/pause/{trial}"), &json!({"Pause": true})),
            (&format!("PUT /v1/deployment/promote/{trial}"), &json!({"All": true})),
            (&format!("PUT /v1/deployment/fail/{trial}"), &none),
            ("PUT /v1/job/trial/revert", &json!({"JobVersion": 0})),
            ("PUT /v1/job/nightly/periodic/force", &none),
            ("GET /v1/client/allocation/ALLOC/exec?task=main&command=%5B%22id%22%5D", &none),
            ("GET /v1/nodes", &none),
            ("GET /v1/node/NODE", &none),
            ("GET /v1/node/NODE/allocations", &none),
            ("GET /v1/event/stream?topic=Node", &none),
            ("GET /v1/vars", &none),
            ("GET /v1/var/kept", &none),
            ("PUT /v1/var/kept", &variable),
            ("DELETE /v1/var/kept", &none),
            ("GET /v1/client/fs/logs/ALLOC?task=main&type=stdout", &none),
            ("PUT /v1/client/allocation/ALLOC/signal", &json!({"Signal": "SIGHUP"})),
            ("PUT /v1/client/allocation/ALLOC/restart", &none),
            ("PUT /v1/allocation/ALLOC/stop", &none),
            ("PUT /v1/job/web", &web),
            ("PUT /v1/jobs", &json!({"Job": job("another", 1)})),
            ("PUT /v1/job/web/scale", &json!({"Count": 2, "Target": {"Group": "app"}})),
            ("PUT /v1/job/launcher/dispatch", &none),
            ("PUT /v1/node/NODE/eligibility", &json!({"Eligibility": "ineligible"})),
            ("PUT /v1/node/NODE/drain", &json!({"DrainSpec": {"Deadline": 60_000_000_000_u64}})),
            ("DELETE /v1/job/web", &none),
        ],
    );

    let mut wrong = Vec::new();
    for (request, body, needs) in &routes {
        let callers = [
            ("nobody", &nobody, false),
            ("forger", &forger, false),
            ("deployer", &deployer, *needs == AnyToken),
            ("reader", &reader, *needs != More),
            ("admin", &admin, true),
        ];
        // A simulated kubelet runs nothing, so an administrator is tried on these in `pipeline`.
        let needs_kubelet = request.contains("/v1/client/");
        for (name, caller, is_allowed) in
            callers.into_iter().filter(|&(_, _, is_allowed)| !(is_allowed && needs_kubelet))
        {
            let status = caller.send(request, body).await.head().await.unwrap().status;
            if !(if is_allowed { 200..300 } else { 403..404 }).contains(&status) {
                wrong.push(format!("{name} got {status} from {request}"));
            }
        }
    }
    assert_eq!(wrong, [""; 0]);

    for path in ["jobs", "allocations", "deployments", "evaluations"] {
        assert_eq!(deployer.ask(&format!("GET /v1/{path}?namespace=*"), &none).await.body, "[]", "{path}");
    }
    assert!(!deployer.ask("GET /v1/namespaces", &none).await.body.contains("\"default\""));
    assert_eq!(deployer.ask("GET /v1/vars?namespace=*", &none).await.status, 403);
    let search = json!({"Prefix": "we", "Context": "all"});
    assert!(admin.ask("PUT /v1/search", &search).await.body.contains("web"));
    assert!(!deployer.ask("PUT /v1/search", &search).await.body.contains("web"));
    for secret in [&admin.token, &reader.token, SECRET] {
        assert!(!leader.log().contains(secret), "a secret is in the log");
    }
}

#[tokio::test]
async fn one_of_racing_submissions_wins_bad_input_is_named_and_a_crowd_shares_its_watches() -> Result<()> {
    let cluster = Cluster::start(Lab::simulated(8)).await;
    let address = cluster.free_address();
    let leader = cluster.leader("a", &[&format!("--nomad-api-listen={address}")]).await;
    let (admin, none) = (Caller::administrator(&cluster, address).await, Value::Null);

    let mut index = 0;
    for round in [10_u32, 20] {
        let submit = async |tag: u32| {
            admin
                .ask(
                    "PUT /v1/jobs",
                    &json!({"Job": job("web", round + tag), "EnforceIndex": true, "JobModifyIndex": index}),
                )
                .await
        };
        let (won, lost): (Vec<_>, Vec<_>) =
            join_all((0..4).map(submit)).await.into_iter().partition(|reply| reply.status == 200);
        assert!(
            won.len() == 1 && lost.iter().all(|reply| reply.body.starts_with("Enforcing job modify index")),
            "{lost:?}"
        );
        index = won[0].json()["JobModifyIndex"].as_u64().unwrap();
        cluster.until_job_is("web", "Running").await;
    }

    let reading = |expression: &str| json!({"JobHCL": format!("job \"a\" {{\n  meta {{\n    a = {expression}\n  }}\n}}")});
    for (request, body, cause) in [
        ("PUT /v1/jobs/parse", reading("file(\"/etc/passwd\")"), "file"),
        ("PUT /v1/jobs", json!({"Job": job("web", 1), "EvalPriority": 90}), "EvalPriority"),
        ("PUT /v1/job/web/scale", json!({"Count": 1, "Message": "a".repeat(5000)}), "Message is longer"),
        ("GET /v1/jobs?filter=Colour+==+red", none.clone(), "Colour"),
        ("GET /v1/allocations?shuffle=true", none.clone(), "shuffle"),
        ("GET /v1/operator/raft/configuration", none.clone(), "/v1/operator/raft"),
    ] {
        let reply = admin.ask(request, &body).await;
        assert!(
            reply.status >= 400 && reply.body.contains(cause) && !reply.body.contains("root:"),
            "{request}: {reply:?}"
        );
    }

    let mut elsewhere = job("elsewhere", 1);
    elsewhere["Namespace"] = "kube-system".into();
    assert_eq!(admin.ask("PUT /v1/jobs?namespace=kube-public", &json!({"Job": elsewhere})).await.status, 200);
    assert_eq!(admin.ask("GET /v1/jobs?namespace=kube-public", &none).await.each("ID"), ["elsewhere"]);

    // A new count is no success before it has been reached, and a revert does not undo it.
    cluster.until_job_is("web", "Running").await;
    let scale = |count: u16| json!({"Count": count, "Target": {"Group": "app"}});
    assert_eq!(admin.ask("PUT /v1/job/web/scale", &scale(60)).await.status, 200);
    assert_eq!(admin.ask("GET /v1/job/web/deployment", &none).await.json()["Status"], "running");
    assert_eq!(admin.ask("PUT /v1/job/web/scale", &scale(2)).await.status, 200);
    assert_eq!(admin.ask("PUT /v1/job/web/revert", &json!({"JobVersion": 0})).await.status, 200);
    assert_eq!(admin.ask("GET /v1/job/web", &none).await.json()["TaskGroups"][0]["Count"], 2);

    cluster.until_rolled_out("web").await;
    cluster.falls_silent(&leader, 2).await;
    let watches = async || -> Result<f64> {
        let metrics = cluster.kubectl(&["get", "--raw=/metrics"]).await?;
        let open = metrics
            .lines()
            .filter(|line| line.starts_with("apiserver_longrunning_requests{") && line.contains("WATCH"));
        Ok(open.filter_map(|line| line.rsplit(' ').next()?.parse::<f64>().ok()).sum())
    };
    let path = format!(
        "GET /v1/job/web/allocations?index={}",
        admin.ask("GET /v1/job/web/allocations", &none).await.index()
    );
    let (before, mut crowd) = (watches().await?, Vec::new());
    for _ in 0..500 {
        crowd.push(admin.send(&path, &none).await);
    }
    eventually("all of them wait", PATIENCE, async || {
        let blocked = cluster.metric(&leader, "drover_nomad_api_blocked_queries").await;
        ensure!(blocked == Some(500.0), "{blocked:?}");
        Ok(())
    })
    .await;
    assert!(watches().await? < before + 10.0);
    let (node, start) = (homes(&cluster.pods("web").await)[0].to_owned(), Instant::now());
    cluster.node(&node).kill().await;
    eventually("a third pod is made", PATIENCE, async || cluster.pods("web").await.len() > 2).await;
    println!("{node} had a replacement after {:?}", start.elapsed());
    for reply in join_all(crowd.into_iter().map(Exchange::reply)).await {
        assert_eq!(reply?.status, 200);
    }
    Ok(())
}
