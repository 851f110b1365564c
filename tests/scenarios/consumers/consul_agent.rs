//! A real Consul that demands a token, and of Drover a client certificate too.

use std::{fs, net::SocketAddr, path::PathBuf};

use anyhow::{Result, ensure};
use drover_lab::{Lab, Process, Tools, eventually};
use serde_json::{Value, json};

use super::Exchange;
use crate::harness::PATIENCE;

const ROOT_TOKEN: &str = "root-token";
const SERVER_NAME: &str = "server.dc1.consul";
/// What `docs/consul.md` asks for, and one name that Drover may not register.
pub const RULES: &str = r#"
    node_prefix "drover-" { policy = "write" }
    service_prefix "" { policy = "write" }
    service "forbidden" { policy = "deny" }
"#;

pub struct Consul<'a> {
    lab: &'a Lab,
    config: PathBuf,
    /// The scenario's own way in.
    http: SocketAddr,
    pub https: SocketAddr,
    pub process: Option<Process>,
}

impl<'a> Consul<'a> {
    /// The lab must be isolated.
    pub async fn start(lab: &'a Lab) -> Result<Self> {
        let (http, https) = (lab.free_address(), lab.free_address());
        let (certificate, key) = lab.certificate(SERVER_NAME);
        let config = json!({
            "disable_update_check": true,
            "disable_anonymous_signature": true,
            // Nothing but writes may add to the Raft log.
            "disable_coordinates": true,
            "connect": {"enabled": false},
            "node_name": "server",
            "log_level": "warn",
            "ports": {"http": http.port(), "https": https.port(), "dns": -1, "grpc": -1},
            "acl": {"enabled": true, "default_policy": "deny", "tokens": {"master": ROOT_TOKEN, "agent": ROOT_TOKEN}},
            "ca_file": lab.authority(),
            "cert_file": certificate,
            "key_file": key,
            "verify_incoming_https": true,
        });
        let mut consul = Self { lab, config: lab.dir().join("consul.json"), http, https, process: None };
        fs::write(&consul.config, config.to_string())?;
        consul.restart().await?;
        Ok(consul)
    }

    /// Starts afresh, with an empty catalog, and puts a new token into the file that Drover reads.
    pub async fn restart(&mut self) -> Result<()> {
        self.process = None;
        let mut command = self.lab.command(Tools::consumer("consul").await?);
        command.args(["agent", "-dev", "-config-file"]).arg(&self.config).env("CHECKPOINT_DISABLE", "1");
        self.process = Some(self.lab.spawn("cluster-consul", command));
        self.grant("drover", RULES).await
    }

    /// Puts a token with these rules into the file that Drover reads.
    pub async fn grant(&self, name: &str, rules: &str) -> Result<()> {
        let policy = json!({"Name": name, "Rules": rules});
        eventually("Consul is up", PATIENCE, async || self.call("PUT /v1/acl/policy", &policy).await).await;
        let token = self.call("PUT /v1/acl/token", &json!({"Policies": [{"Name": name}]})).await?;
        Ok(fs::write(self.token_file(), format!("{}\n", token["SecretID"].as_str().unwrap_or_default()))?)
    }

    /// The flags of a controller that reaches Consul at this address.
    pub fn flags(&self, address: SocketAddr) -> Vec<String> {
        let (certificate, key) = self.lab.certificate("client.dc1.consul");
        let files = [
            ("token", &*self.token_file()),
            ("ca", self.lab.authority()),
            ("cert", &certificate),
            ("key", &key),
        ]
        .map(|(name, path)| format!("--consul-{name}-file={}", path.display()));
        let rest = [format!("--consul-url=https://{address}"), format!("--consul-server-name={SERVER_NAME}")];
        files.into_iter().chain(rest).collect()
    }

    pub async fn call(&self, request: &str, body: &Value) -> Result<Value> {
        let token = ("X-Consul-Token", ROOT_TOKEN);
        let reply =
            Exchange::start(self.lab, self.http, request, token, &body.to_string()).await?.reply().await?;
        ensure!(reply.status == 200, "{reply:?}");
        Ok(reply.json())
    }

    /// Grows with every write, even one that changes nothing.
    pub async fn log_length(&self) -> Result<Value> {
        let length =
            self.call("GET /v1/agent/self", &Value::Null).await?["Stats"]["raft"]["last_log_index"].take();
        ensure!(length.is_string(), "Consul does not say");
        Ok(length)
    }

    /// Each instance of a service as `node id:port status`, sorted.
    pub async fn instances(&self, service: &str) -> Result<Vec<String>> {
        let all = self.call(&format!("GET /v1/health/service/{service}"), &Value::Null).await?;
        let line = |entry: &Value| {
            let (node, service) = (&entry["Node"]["Node"], &entry["Service"]);
            format!("{node} {}:{} {}", service["ID"], service["Port"], entry["Checks"][0]["Status"])
                .replace('"', "")
        };
        let mut lines: Vec<_> = all.as_array().into_iter().flatten().map(line).collect();
        lines.sort();
        Ok(lines)
    }

    pub async fn until_holds(&self, service: &str, wanted: &[&str]) {
        let mut wanted = wanted.to_vec();
        wanted.sort_unstable();
        eventually(&format!("{service} is {wanted:?}"), PATIENCE, async || {
            let held = self.instances(service).await?;
            ensure!(held == wanted, "{held:?}");
            Ok(())
        })
        .await;
    }

    fn token_file(&self) -> PathBuf {
        self.lab.dir().join("consul-token")
    }
}
