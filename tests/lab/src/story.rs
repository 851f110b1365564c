//! Drover's main job, told once for the demo and the tests: install it, run a web job, kill a node.
//!
//! The story sees Drover as a user does, through Helm, its resources and the pages that the job serves.

use std::{net::SocketAddr, path::Path, time::Duration};

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::{coordination::v1::Lease, core::v1::Pod};
use kube::{Api, ResourceExt, api::ListParams};
use serde_json::Value;
use tokio::time::{Instant, sleep};

use crate::{Builder, Image, Lab, Process, Replica, Traffic, checkout, secs, wait::retry};

/// The image and the count in `examples/web.yaml`.
const WEB_IMAGE: &str = "busybox:1.37";
const INSTANCES: usize = 3;

/// The limit on any one step. The story measures how long they take, and leaves judging that to others.
const STEP_LIMIT: Duration = secs(120);

/// The pause between two looks at a recovery, whose first steps are tenths of a second apart.
const LOOK_PERIOD: Duration = Duration::from_millis(80);

const SPARE_LABEL: &str = "drover.dev/spare";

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
    /// `None` if the node was Down before it was seen to be Suspect.
    pub suspect: Option<Duration>,
    /// Until the node had no passing registration.
    pub withdrawn: Duration,
    /// Until the kubelet reported that the replacement runs.
    pub running: Duration,
    /// Until its registration was passing, and the address answered.
    pub serving: Duration,
    pub down: Duration,
    /// Until the node had no registration at all.
    pub collected: Duration,
    pub replacement: Instance,
    /// The replacement began as a spare.
    pub was_spare: bool,
    /// `None` on simulated nodes, whose pods serve nothing.
    pub requests: Option<Requests>,
}

/// The requests that another node sent to the job's Service, from before the kill until the recovery was over.
#[derive(Clone, Copy, Debug)]
pub struct Requests {
    pub service: SocketAddr,
    pub sent: usize,
    pub failed: usize,
    /// From the kill until the last request to fail was sent.
    pub last_failure: Option<Duration>,
}

impl Story {
    /// Starts the lab and installs the chart, with an image of `binary`. Returns once a replica leads.
    pub async fn begin(builder: Builder, binary: &Path) -> Result<Self> {
        let builder = if builder.real { builder.kube_proxy() } else { builder };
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
        let traffic = self.send_requests(lost).await?;
        self.next_heartbeat(&lost.node).await?;
        let start = Instant::now();
        for (_, process) in self.stand_ins.iter().filter(|(replica, _)| replica.node == lost.node) {
            process.kill();
        }
        let node = self.lab.node(&lost.node);
        let mut recovery = tokio::join!(node.kill(), self.watch_recovery(lost, &known, start)).1?;
        if let Some(traffic) = traffic {
            let service = traffic.service;
            let tally = traffic.stop().await?;
            let last_failure = tally.last_failure.map(|sent| sent.saturating_duration_since(start));
            recovery.requests =
                Some(Requests { service, sent: tally.sent, failed: tally.failed, last_failure });
        }
        Ok(recovery)
    }

    async fn send_requests(&self, lost: &Instance) -> Result<Option<Traffic>> {
        if !self.lab.is_real() {
            return Ok(None);
        }
        let survivor = self.lab.nodes().into_iter().find(|node| node.name() != lost.node);
        self.lab.send_requests(&survivor.context("no node would survive")?, "web").await.map(Some)
    }

    async fn watch_recovery(&self, lost: &Instance, known: &[String], start: Instant) -> Result<Recovery> {
        let is_new = |pod: &str| !known.iter().any(|name| name == pod);
        let is_lost = |registration: &&Value| text(registration, "/spec/nodeName") == lost.node;
        let mut times = [None; 6];
        let mut replacement = None;
        let mut was_spare = false;
        loop {
            // Effects are read before their causes, so that the times show no order that was not so.
            let registrations = self.registrations().await?;
            let fresh =
                registrations.iter().find(|registration| is_new(text(registration, "/spec/podRef/name")));
            if let (None, Some(registration)) = (&replacement, fresh) {
                replacement = self.visit(registration).await.ok();
            }
            let mut new_pods = self.pods().await?;
            new_pods.retain(|pod| is_new(&pod.name_any()));
            was_spare |= new_pods.iter().any(|pod| pod.labels().contains_key(SPARE_LABEL));
            let phase = self.phase(&lost.node).await?;

            let seen = [
                phase == "Suspect",
                !registrations.iter().filter(is_lost).any(is_passing),
                new_pods.iter().any(is_running),
                replacement.is_some(),
                phase == "Down",
                !registrations.iter().any(|registration| is_lost(&registration)),
            ];
            let now = start.elapsed();
            for (time, is_seen) in times.iter_mut().zip(seen) {
                if is_seen {
                    time.get_or_insert(now);
                }
            }
            if let [suspect, Some(withdrawn), Some(running), Some(serving), Some(down), Some(collected)] =
                times
                && let Some(replacement) = replacement
            {
                return Ok(Recovery {
                    suspect,
                    withdrawn,
                    running,
                    serving,
                    down,
                    collected,
                    replacement,
                    was_spare,
                    requests: None,
                });
            }
            ensure!(
                now < STEP_LIMIT,
                "the job did not recover. Suspect, withdrawn, running, serving, Down and collected: {times:?}"
            );
            sleep(LOOK_PERIOD).await;
        }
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
        ensure!(is_passing(registration), "{pod} is not passing");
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
        let mut list =
            self.read("namespaces/default/serviceregistrations?fieldSelector=spec.service=web").await?;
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

fn is_passing(registration: &Value) -> bool {
    text(registration, "/status/health") == "Passing"
}

fn is_running(pod: &Pod) -> bool {
    pod.status.as_ref().is_some_and(|status| status.phase.as_deref() == Some("Running"))
}
