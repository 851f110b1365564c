//! The real Nomad and Consul, holding what `world.json` says.

use std::{fs, path::PathBuf};

use anyhow::{Context, Result, bail, ensure};
use drover_lab::{Lab, Process, Tools, eventually};
use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

use super::ours::World;
use crate::{
    consumers::http::{Exchange, Reply},
    harness::{PATIENCE, ROOT},
};

/// The lab's network is its own, so the usual ports are free.
const NOMAD: u16 = 4646;
const CONSUL: u16 = 8500;

pub struct Agents<'a> {
    lab: &'a Lab,
    allocations: PathBuf,
    env: Value,
    _processes: Vec<Process>,
}

impl<'a> Agents<'a> {
    /// The lab must be isolated.
    pub async fn start(lab: &'a Lab, world: &World) -> Result<Self> {
        let allocations = lab.dir().join("allocations");
        let mut agents = Self { lab, allocations, env: json!(world.env), _processes: Vec::new() };
        agents.start_consul(world).await?;
        agents.start_nomad(world).await?;
        Ok(agents)
    }

    async fn start_consul(&mut self, world: &World) -> Result<()> {
        let mut command = self.lab.command(Tools::consumer("consul").await?);
        command.args(["agent", "-dev", "-node=n1", "-log-level=warn", "-hcl=disable_update_check=true"]);
        self._processes.push(self.lab.spawn("consul", command));
        for (path, value) in &world.keys {
            eventually("Consul takes a key", PATIENCE, async || {
                self.put(CONSUL, &format!("/v1/kv/{path}"), value).await
            })
            .await;
        }
        for instance in &world.consul {
            let node = world.machine(&instance.node);
            let entry = json!({
                "Node": node.name, "Address": node.address, "NodeMeta": node.meta,
                "TaggedAddresses": {"lan": node.address},
                "Service": {
                    "ID": instance.id, "Service": instance.service, "Address": node.address,
                    "Port": instance.port, "Tags": instance.tags, "Meta": instance.meta,
                },
                "Check": {
                    "CheckID": instance.id, "Name": "up", "ServiceID": instance.id,
                    "Status": if instance.passing { "passing" } else { "critical" },
                },
            });
            self.put(CONSUL, "/v1/catalog/register", &entry).await?;
        }
        Ok(())
    }

    async fn start_nomad(&mut self, world: &World) -> Result<()> {
        // As root, Nomad would leave mounts and cgroups behind.
        let mut command = self.lab.command("unshare");
        command.args(["--user", "--map-user=1000", "--map-group=1000"]).arg(Tools::consumer("nomad").await?);
        command.args([
            "agent",
            "-dev",
            &format!("-config={ROOT}/tests/scenarios/language/fixtures/agent.hcl"),
        ]);
        command.arg("-alloc-dir").arg(&self.allocations).env("TMPDIR", self.lab.dir());
        self._processes.push(self.lab.spawn("nomad", command));
        for (path, items) in &world.variables {
            let variable = json!({"Items": items});
            eventually("Nomad takes a variable", PATIENCE, async || {
                self.put(NOMAD, &format!("/v1/var/{path}"), &variable).await
            })
            .await;
        }
        let (mut ports, mut services) = (Vec::new(), Vec::new());
        for instance in &world.nomad {
            let label = format!("p{}", instance.port);
            ports.push(json!({"Label": label, "Value": instance.port}));
            services.push(json!({"Name": instance.service, "Provider": "nomad", "PortLabel": label, "Tags": instance.tags}));
        }
        let mut group = self.group("provider", "text");
        (group["Networks"], group["Services"]) = (json!([{"ReservedPorts": ports}]), json!(services));
        self.submit("provider", vec![group]).await?;
        for instance in &world.nomad {
            eventually("Nomad has the service", PATIENCE, async || {
                let reply = self.send(NOMAD, &format!("GET /v1/service/{}", instance.service), "").await?;
                ensure!(reply.status == 200 && !reply.each("ID").is_empty(), "{reply:?}");
                Ok(())
            })
            .await;
        }
        Ok(())
    }

    async fn send(&self, port: u16, request: &str, body: impl ToString) -> Result<Reply> {
        let (address, header) = (([127, 0, 0, 1], port).into(), ("Host", "127.0.0.1"));
        Exchange::start(self.lab, address, request, header, &body.to_string()).await?.reply().await
    }

    async fn put(&self, port: u16, path: &str, body: impl ToString) -> Result<()> {
        let reply = self.send(port, &format!("PUT {path}"), body).await?;
        ensure!(reply.status == 200, "{path}: {reply:?}");
        Ok(())
    }

    async fn submit(&self, job: &str, groups: Vec<Value>) -> Result<()> {
        self.put(NOMAD, "/v1/jobs", json!({"Job": {"ID": job, "Type": "batch", "TaskGroups": groups}})).await
    }

    /// Its second template waits for ever, so the task is never run.
    fn group(&self, name: &str, template: &str) -> Value {
        json!({
            "Name": name,
            "RestartPolicy": {"Attempts": 0, "Mode": "fail"},
            "ReschedulePolicy": {"Attempts": 0, "Unlimited": false},
            "EphemeralDisk": {"SizeMB": 101},
            "Tasks": [{
                "Name": "t", "Driver": "raw_exec", "Config": {"command": "/bin/true"}, "Env": self.env,
                "LogConfig": {"Disabled": true}, "Resources": {"CPU": 1, "MemoryMB": 10},
                "Templates": [
                    {"EmbeddedTmpl": template, "DestPath": "local/out"},
                    {"EmbeddedTmpl": "{{ key `never` }}", "DestPath": "local/never"},
                ],
            }],
        })
    }

    /// The content of each template, or the events of the task that it failed.
    pub async fn render(&self, job: &str, templates: &[&str]) -> Result<Vec<Result<String, String>>> {
        let groups = templates.iter().enumerate().map(|(index, text)| self.group(&index.to_string(), text));
        self.submit(job, groups.collect()).await?;
        let rendered = eventually("Nomad has rendered or failed each template", PATIENCE, async || {
            let reply = self.send(NOMAD, &format!("GET /v1/job/{job}/allocations"), "").await?;
            let allocations: Vec<Value> = serde_json::from_str(&reply.body)?;
            (0..templates.len())
                .map(|index| self.outcome(&allocations, &index.to_string()))
                .collect::<Result<Vec<_>>>()
        });
        Ok(rendered.await)
    }

    fn outcome(&self, allocations: &[Value], group: &str) -> Result<Result<String, String>> {
        let allocation =
            allocations.iter().find(|allocation| allocation["TaskGroup"] == group).context("not placed")?;
        if allocation["ClientStatus"] == "failed" {
            let events = allocation["TaskStates"]["t"]["Events"].to_string();
            if !events.contains("Template failed") {
                bail!("the task failed for another reason: {events}");
            }
            return Ok(Err(events));
        }
        let directory = self.allocations.join(allocation["ID"].as_str().unwrap_or_default());
        Ok(Ok(fs::read_to_string(directory.join("t/local/out"))?))
    }

    /// `None` if Nomad refuses the pattern.
    pub async fn regex_replace(
        &self,
        text: &str,
        pattern: &str,
        replacement: &str,
    ) -> Result<Option<String>> {
        let arguments = [text, pattern, replacement].map(|text| json!(text).to_string().replace("${", "$${"));
        let file = format!("job \"j\" {{\nmeta {{\nout = regex_replace({})\n}}\n}}", arguments.join(", "));
        let reply = self.send(NOMAD, "PUT /v1/jobs/parse", json!({"JobHCL": file})).await?;
        if reply.status != 200 {
            return Ok(None);
        }
        Ok(reply.json()["Meta"]["out"].as_str().map(str::to_owned))
    }

    /// `None` if Nomad refuses the line, or would never launch.
    pub async fn next_launch(&self, line: &str, zone: &str) -> Result<Option<Timestamp>> {
        let periodic = json!({"Enabled": true, "Specs": [line], "SpecType": "cron", "TimeZone": zone});
        let job = json!({"ID": "cron", "Type": "batch", "Periodic": periodic, "TaskGroups": [self.group("g", "text")]});
        let reply = self.send(NOMAD, "PUT /v1/job/cron/plan", json!({"Job": job})).await?;
        if reply.status != 200 {
            return Ok(None);
        }
        Ok(reply.json()["NextPeriodicLaunch"].as_str().map(str::parse).transpose()?)
    }
}
