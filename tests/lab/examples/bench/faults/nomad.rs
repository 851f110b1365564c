//! Three Nomad servers and `raw_exec` clients.
//!
//! Nomad calls out by default. It runs where there is no route out, and is told not to try.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use drover_lab::{Hosts, Node, Process, Router, Tools, eventually, secs};
use http_body_util::{BodyExt, Full};
use hyper::body::Bytes;
use hyper::{Method, Request};
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use tokio::time::{Instant, timeout};

use super::beacons::Beacons;
use super::task::Task;
use super::{Cluster, Contender, Heartbeat, LIMIT, NODES};
use crate::{Bench, poll};

/// Each server's HTTP port. Its RPC and gossip ports follow it.
const SERVERS: [u16; 3] = [4646, 5646, 6646];
const CLIENT_PORT: u16 = 4646;

const SILENCE_FILE: &str = "silence.hcl";

/// Nomad draws each period from between this minimum and twice as much, so it is 2 s on average. With
/// the grace, a node may be silent for 3 s on average, as under Drover.
const FAST_TIMERS: &str = r#"
    min_heartbeat_ttl = "1333ms"
    heartbeat_grace = "1s""#;

pub struct Nomad {
    hosts: Hosts,
    program: PathBuf,
    servers: Vec<Process>,
    /// The HTTP port of a server that is alive.
    asked_port: u16,
    nodes: Vec<Node>,
}

impl Cluster for Nomad {
    async fn start(_: &Bench, contender: Contender) -> Result<Self> {
        let (program, hosts) = (Tools::consumer("nomad").await?, Hosts::start().await?);
        let silence = hosts.write(SILENCE_FILE, &silence(hosts.dir()))?;
        let mut servers = Vec::new();
        for port in SERVERS {
            hosts.write(&format!("server{port}.hcl"), &server(port, hosts.dir(), contender))?;
            servers.push(start_server(&hosts, &program, port)?);
        }
        let config = hosts.write("client.hcl", &client())?;
        let script = format!(
            r#"unset GOGC; exec {program:?} agent -config {silence:?} -config {config:?} -node "$NODE_NAME" -bind "$NODE_ADDRESS""#
        );
        let nomad = Self {
            nodes: hosts.boot(NODES, &script).await?,
            hosts,
            program,
            servers,
            asked_port: SERVERS[0],
        };
        eventually("Nomad has its clients", secs(120), async || nomad.is_whole().await).await;
        Ok(nomad)
    }

    fn nodes(&self) -> Vec<Node> {
        self.nodes.clone()
    }

    fn router(&self) -> Router {
        self.hosts.router()
    }

    fn servers(&self) -> Vec<&Process> {
        self.servers.iter().collect()
    }

    async fn submit(&self, Task { job, home, service, .. }: &Task) -> Result<()> {
        let task = json!({
            "Name": "task",
            "Driver": "raw_exec",
            "Config": {"command": "busybox", "args": ["sh", "-c", Beacons::script(job)]},
            "Resources": {"CPU": 20, "MemoryMB": 16},
        });
        let mut group = json!({"Name": "app", "Tasks": [task]});
        if let Some(service) = service {
            group["Networks"] = json!([{"DynamicPorts": [{"Label": "http"}]}]);
            group["Services"] = json!([{"Name": service, "Provider": "nomad", "PortLabel": "http"}]);
        }
        let at_home =
            json!({"LTarget": "${node.unique.name}", "Operand": "=", "RTarget": home.name(), "Weight": 100});
        let job = json!({"ID": job, "Affinities": [at_home], "TaskGroups": [group]});
        self.ask_server(Method::POST, "/v1/jobs", json!({"Job": job})).await.map(drop)
    }

    async fn is_placed(&self, job: &str) -> Result<()> {
        let allocations =
            self.ask_server(Method::GET, &format!("/v1/job/{job}/allocations"), json!({})).await?;
        ensure!(allocations[0]["NodeID"].is_string(), "there is no allocation");
        Ok(())
    }

    /// Nomad has no address for a service, so this is the time at which its catalog drops the instance.
    async fn time_outage<T>(
        &self,
        task: &Task,
        _: &Node,
        failover: impl Future<Output = Result<T>>,
    ) -> Result<(T, Instant)> {
        ensure!(self.is_registered_at_home(task).await?, "{} is not registered", task.job);
        let is_gone = async || self.is_registered_at_home(task).await.is_ok_and(|is_there| !is_there);
        tokio::try_join!(failover, poll::time_of("the instance is deregistered", LIMIT, is_gone))
    }

    async fn kill_leader(&mut self) -> Result<Instant> {
        let leader = self.ask_server(Method::GET, "/v1/status/leader", json!({})).await?;
        let index = SERVERS.iter().position(|port| leader == format!("{}:{}", Router::ADDRESS, port + 1));
        let index = index.with_context(|| format!("{leader} is not one of the servers"))?;
        self.asked_port = SERVERS[(index + 1) % SERVERS.len()];
        let killed = Instant::now();
        self.servers[index].kill();
        Ok(killed)
    }

    async fn replace_killed_leader(&mut self) -> Result<()> {
        for (server, port) in self.servers.iter_mut().zip(SERVERS) {
            if !server.is_running() {
                *server = start_server(&self.hosts, &self.program, port)?;
            }
        }
        eventually("three servers are healthy", LIMIT, async || {
            let health = self.ask_server(Method::GET, "/v1/operator/autopilot/health", json!({})).await?;
            ensure!(health["FailureTolerance"] == 1, "{health}");
            Ok(())
        })
        .await;
        Ok(())
    }

    async fn remove(&self, job: &str) -> Result<()> {
        self.ask_server(Method::DELETE, &format!("/v1/job/{job}"), json!({})).await.map(drop)
    }

    /// A client waits out the whole TTL that it was last given.
    async fn heartbeat(&self, node: &Node) -> Result<Heartbeat> {
        let agent =
            self.ask((node.address(), CLIENT_PORT).into(), Method::GET, "/v1/agent/self", json!({})).await?;
        let read = |key: &str| duration(agent["stats"]["client"][key].as_str().unwrap_or_default());
        let period = read("heartbeat_ttl")?;
        ensure!(!period.is_zero(), "{} has not registered", node.name());
        Heartbeat::new(read("last_heartbeat")?, period)
    }

    async fn is_whole(&self) -> Result<()> {
        let nodes = self.ask_server(Method::GET, "/v1/nodes", json!({})).await?;
        let is_ready =
            |node: &&Value| node["Status"] == "ready" && node["Drivers"]["raw_exec"]["Healthy"] == true;
        let ready = nodes.as_array().into_iter().flatten().filter(is_ready).count();
        ensure!(ready == usize::from(NODES), "{ready} clients are ready");
        Ok(())
    }

    async fn cordon(&self, _: &Node, _: bool) -> Result<()> {
        bail!("Nomad's nodes are killed one at a time")
    }
}

impl Nomad {
    async fn is_registered_at_home(&self, task: &Task) -> Result<bool> {
        let path = format!("/v1/service/{}", task.service.as_ref().context("no service")?);
        let instances = self.ask_server(Method::GET, &path, json!({})).await?;
        let home = task.home.address().to_string();
        Ok(instances.as_array().into_iter().flatten().any(|instance| instance["Address"] == home))
    }

    async fn ask_server(&self, method: Method, path: &str, body: Value) -> Result<Value> {
        self.ask((Router::ADDRESS, self.asked_port).into(), method, path, body).await
    }

    async fn ask(&self, agent: SocketAddr, method: Method, path: &str, body: Value) -> Result<Value> {
        let exchange = async {
            let stream = TokioIo::new(self.hosts.router().connect(agent).await?);
            let (mut sender, connection) = hyper::client::conn::http1::handshake(stream).await?;
            tokio::spawn(connection);
            let request = Request::builder().method(method).uri(path).header("host", agent.to_string());
            let response = sender.send_request(request.body(Full::<Bytes>::from(body.to_string()))?).await?;
            let status = response.status();
            let body = response.into_body().collect().await?.to_bytes();
            ensure!(status.is_success(), "{status}: {}", String::from_utf8_lossy(&body));
            Ok(serde_json::from_slice(&body)?)
        };
        timeout(secs(10), exchange).await?.with_context(|| format!("asking {agent} for {path}"))
    }
}

fn start_server(hosts: &Hosts, program: &Path, port: u16) -> Result<Process> {
    let name = format!("server{port}");
    let mut command = hosts.command(program);
    command.arg("agent").arg("-config").arg(hosts.dir().join(SILENCE_FILE));
    command.arg("-config").arg(hosts.dir().join(format!("{name}.hcl")));
    // The lab's setting would cost it memory.
    command.env_remove("GOGC");
    hosts.spawn(&name, command)
}

/// Reads a duration as Go prints it.
fn duration(text: &str) -> Result<Duration> {
    let span: k8s_openapi::jiff::SignedDuration =
        text.parse().with_context(|| format!("{text:?} is no duration"))?;
    Ok(span.unsigned_abs())
}

/// For every agent: no update check, no Consul, no Docker.
fn silence(dir: &Path) -> String {
    format!(
        r#"disable_update_check = true
        consul {{
            auto_advertise = false
            server_auto_join = false
            client_auto_join = false
        }}
        plugin "docker" {{
            config {{ endpoint = "unix://{}/no-docker.sock" }}
        }}
        "#,
        dir.display()
    )
}

fn server(port: u16, dir: &Path, contender: Contender) -> String {
    let (address, rpc, serf) = (Router::ADDRESS, port + 1, port + 2);
    let peers = SERVERS.map(|port| format!("{address}:{}", port + 2));
    let timers = if contender.is_fast() { FAST_TIMERS } else { "" };
    format!(
        r#"name = "server{port}"
        data_dir = "{}/server{port}"
        bind_addr = "{address}"
        ports {{
            http = {port}
            rpc = {rpc}
            serf = {serf}
        }}
        server {{
            enabled = true
            bootstrap_expect = 3
            server_join {{
                retry_join = {peers:?}
                retry_interval = "1s"
            }}
            {timers}
        }}
        "#,
        dir.display()
    )
}

fn client() -> String {
    let servers = SERVERS.map(|port| format!("{}:{}", Router::ADDRESS, port + 1));
    format!(
        r#"data_dir = "/var/lib/nomad"
        client {{
            enabled = true
            servers = {servers:?}
            network_interface = "eth0"
            # A virtual machine may not tell its clock rate.
            cpu_total_compute = 4000
            options {{
                "fingerprint.denylist" = "env_aws,env_azure,env_digitalocean,env_gce,consul,vault"
            }}
        }}
        plugin "raw_exec" {{
            config {{ enabled = true }}
        }}
        "#
    )
}
