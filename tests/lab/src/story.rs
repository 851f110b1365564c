//! Drover's main job, told once for the demo and the tests: install it, run a web job, kill a node.
//!
//! The story sees Drover as a user does, through Helm, its resources and the pages that the job serves.

use std::{net::SocketAddr, path::Path, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use k8s_openapi::api::{coordination::v1::Lease, core::v1::Pod};
use kube::{Api, ResourceExt, api::ListParams};
use serde_json::Value;
use tokio::time::Instant;

use crate::{Builder, Image, Lab, Process, Replica, checkout, secs, wait::retry};

/// The image and the count in `examples/web.yaml`.
const WEB_IMAGE: &str = "busybox:1.37";
const INSTANCES: usize = 3;

/// The limit on any one step. The story measures how long they take, and leaves judging that to others.
const STEP_LIMIT: Duration = secs(120);

/// A lab in which Drover is installed.
pub struct Story {
    /// On simulated nodes, the processes that run in place of the chart's pods.
    stand_ins: Vec<(Replica, Process)>,
    pub lab: Lab,
}

/// A passing registration of the web job.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Instance {
    pub pod: String,
    pub node: String,
    pub address: SocketAddr,
    /// What the address served. A simulated pod serves nothing.
    pub page: Option<String>,
}

/// Which node to kill.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Victim {
    /// One that does not host Drover's leader.
    Worker,
    Leader,
}

/// What followed the death of a node, with the time from the kill until each step was seen.
#[derive(Clone, Debug)]
pub struct Recovery {
    pub down: Duration,
    pub collected: Duration,
    /// Until the kubelet reported it.
    pub running: Duration,
    /// Until its registration was passing, and the address answered.
    pub serving: Duration,
    pub replacement: Instance,
}

impl Story {
    /// Starts the lab and installs the chart, with an image of `binary`. Returns once a replica leads.
    pub async fn begin(builder: Builder, binary: &Path) -> Result<Self> {
        let lab = builder.controller_manager().scheduler().start().await?;
        let mut story = Self { stand_ins: Vec::new(), lab };
        story.install(binary).await.inspect_err(|_| story.lab.print_logs())?;
        Ok(story)
    }

    async fn install(&mut self, binary: &Path) -> Result<()> {
        let release = self.lab.release();
        release.import(binary).await;
        release.install().await?;
        if !self.lab.is_real() {
            for replica in release.replicas().await? {
                let process = release.stand_in(&replica, binary, &release.gateway(&replica).await);
                self.stand_ins.push((replica, process));
            }
        }
        retry("a replica leads", STEP_LIMIT, async || release.leader().await).await?;
        // Otherwise the job could be placed before Drover knows of every node.
        retry("every node is Ready", STEP_LIMIT, async || {
            for node in self.lab.nodes() {
                ensure!(self.phase(node.name()).await? == "Ready", "{} is not", node.name());
            }
            Ok(())
        })
        .await
    }

    /// Applies `examples/web.yaml`, and waits until all its instances serve.
    pub async fn run_web(&self) -> Result<Vec<Instance>> {
        if self.lab.is_real() {
            self.lab.import(Image::busybox(WEB_IMAGE)).await;
        }
        let manifest = checkout::root().join("examples/web.yaml");
        self.lab.kubectl(&["apply", "--filename", &manifest.to_string_lossy()]).await?;
        self.lab.kubectl(&["wait", "djob/web", "--for=condition=Ready", "--timeout=2m"]).await?;
        retry("every instance serves", STEP_LIMIT, async || {
            let mut instances = Vec::new();
            for registration in self.registrations().await? {
                instances.push(self.visit(&registration).await?);
            }
            ensure!(instances.len() == INSTANCES, "{instances:?}");
            Ok(instances)
        })
        .await
    }

    /// The instance whose node is to be killed.
    pub async fn choose<'a>(&self, victim: Victim, instances: &'a [Instance]) -> Result<&'a Instance> {
        let leader = self.lab.release().leader().await?;
        let fits = |instance: &&Instance| (instance.node == leader.node) == (victim == Victim::Leader);
        instances.iter().find(fits).with_context(|| format!("no such node has an instance: {instances:?}"))
    }

    /// Kills an instance's node just after a heartbeat, which is the worst moment, and times the recovery.
    pub async fn kill_node_of(&self, lost: &Instance) -> Result<Recovery> {
        let known: Vec<_> = self.pods().await?.iter().map(Pod::name_any).collect();
        self.next_heartbeat(&lost.node).await?;
        let start = Instant::now();
        for (_, process) in self.stand_ins.iter().filter(|(replica, _)| replica.node == lost.node) {
            process.kill();
        }
        let node = self.lab.node(&lost.node);
        tokio::join!(node.kill(), self.watch_recovery(lost, &known, start)).1
    }

    async fn watch_recovery(&self, lost: &Instance, known: &[String], start: Instant) -> Result<Recovery> {
        let is_new = |pod: &str| !known.iter().any(|name| name == pod);
        let mut times = [None; 3];
        retry("the job recovers", STEP_LIMIT, async || {
            // Effects are read before their causes, so that the times show no order that was not so.
            let registrations = self.registrations().await?;
            let fresh =
                registrations.iter().find(|registration| is_new(text(registration, "/spec/podRef/name")));
            let replacement = match fresh {
                Some(registration) => self.visit(registration).await.ok(),
                None => None,
            };
            let running = self.pods().await?.iter().any(|pod| is_new(&pod.name_any()) && is_running(pod));
            let collected =
                registrations.iter().all(|registration| text(registration, "/spec/nodeName") != lost.node);
            let down = self.phase(&lost.node).await? == "Down";

            let now = start.elapsed();
            for (time, seen) in times.iter_mut().zip([down, collected, running]) {
                *time = time.or(seen.then_some(now));
            }
            let ([Some(down), Some(collected), Some(running)], Some(replacement)) = (times, replacement)
            else {
                bail!("down: {down}, collected: {collected}, replacement running: {running}");
            };
            Ok(Recovery { down, collected, running, serving: now, replacement })
        })
        .await
    }

    async fn next_heartbeat(&self, node: &str) -> Result<()> {
        let leases = Api::<Lease>::namespaced(self.lab.client(), "kube-node-lease");
        let last = leases.get(node).await?.spec;
        retry("a heartbeat", STEP_LIMIT, async || {
            leases.get(node).await.is_ok_and(|lease| lease.spec != last)
        })
        .await
    }

    async fn visit(&self, registration: &Value) -> Result<Instance> {
        let field = |pointer| text(registration, pointer).to_owned();
        let (pod, node) = (field("/spec/podRef/name"), field("/spec/nodeName"));
        ensure!(field("/status/health") == "Passing", "{pod} is not passing");
        let port = registration["spec"]["port"].as_u64().context("a registration has no port")?;
        let address = SocketAddr::new(field("/spec/address").parse()?, port.try_into()?);
        if !self.lab.is_real() {
            return Ok(Instance { pod, node, address, page: None });
        }
        let page = self.lab.get(address, "/").await?;
        ensure!(page.status == 200, "{address} answered {}", page.status);
        Ok(Instance { pod, node, address, page: Some(page.body) })
    }

    async fn pods(&self) -> Result<Vec<Pod>> {
        let pods = Api::<Pod>::default_namespaced(self.lab.client());
        Ok(pods.list(&ListParams::default().labels("drover.dev/job=web")).await?.items)
    }

    async fn registrations(&self) -> Result<Vec<Value>> {
        let mut list = self.read("namespaces/default/serviceregistrations").await?;
        Ok(serde_json::from_value(list["items"].take())?)
    }

    async fn phase(&self, node: &str) -> Result<String> {
        Ok(text(&self.read(&format!("nodes/{node}")).await?, "/status/phase").to_owned())
    }

    async fn read(&self, path: &str) -> Result<Value> {
        let request = hyper::Request::get(format!("/apis/drover.dev/v1alpha1/{path}")).body(Vec::new())?;
        Ok(self.lab.client().request(request).await?)
    }
}

fn text<'a>(object: &'a Value, pointer: &str) -> &'a str {
    object.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
}

fn is_running(pod: &Pod) -> bool {
    pod.status.as_ref().is_some_and(|status| status.phase.as_deref() == Some("Running"))
}
