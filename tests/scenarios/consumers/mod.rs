//! The catalog as its consumers outside Kubernetes see it: through Nomad's API, and in Consul.

mod access;
mod blocking;
mod chart;
mod consul;
mod consul_agent;
mod crowds;
pub mod http;
mod programs;
mod queries;

use std::{net::SocketAddr, ops::Deref};

use drover_lab::{Lab, eventually};
use serde_json::Value;

use self::http::{Exchange, Reply};
use crate::harness::{Cluster, Controller, PATIENCE};

const ANONYMOUS: &str = "--nomad-api-anonymous=*";

/// One replica's Nomad API.
#[derive(Clone, Copy)]
struct Api<'a> {
    lab: &'a Lab,
    address: SocketAddr,
    token: &'a str,
}

impl<'a> Api<'a> {
    fn with_token(self, token: &'a str) -> Self {
        Self { token, ..self }
    }

    async fn send(self, path: &str) -> Exchange {
        let token = ("X-Nomad-Token", self.token);
        Exchange::start(self.lab, self.address, &format!("GET {path}"), token, "")
            .await
            .expect("it should connect")
    }

    async fn get(self, path: &str) -> Reply {
        self.send(path).await.reply().await.expect("it should answer")
    }

    /// Waits until the path lists just these IDs.
    async fn until_lists(self, path: &str, ids: &[&str]) -> Reply {
        eventually(&format!("{path} lists {ids:?}"), PATIENCE, async || {
            let reply = self.get(path).await;
            anyhow::ensure!(reply.status == 200 && reply.each("ID") == ids, "{reply:?}");
            Ok(reply)
        })
        .await
    }
}

/// A controller that serves the Nomad API.
struct Replica<'a> {
    controller: Controller,
    api: Api<'a>,
}

impl Deref for Replica<'_> {
    type Target = Controller;

    fn deref(&self) -> &Controller {
        &self.controller
    }
}

impl Cluster {
    async fn replica(&self, name: &str, flags: &[&str]) -> Replica<'_> {
        let address = self.free_address();
        let listen = format!("--nomad-api-listen={address}");
        let controller = self.controller(name, &[&[&*listen], flags].concat()).await;
        Replica { controller, api: Api { lab: self, address, token: "" } }
    }

    /// Applies a user's registration, given as `namespace/name`. `spec` is more YAML, on one line.
    async fn register(&self, path: &str, service: &str, spec: &str) {
        self.submit(registration(path, service, spec)).await;
    }

    async fn until_metric_is(&self, controller: &Controller, series: &str, value: u32) {
        eventually(&format!("{series} is {value}"), PATIENCE, async || {
            let now = self.metric(controller, series).await;
            anyhow::ensure!(now == Some(value.into()), "{now:?}");
            Ok(())
        })
        .await;
    }
}

fn registration(path: &str, service: &str, spec: &str) -> String {
    let (namespace, name) = path.split_once('/').expect("a namespace and a name");
    format!(
        "---\napiVersion: drover.dev/v1alpha1\nkind: ServiceRegistration\n\
         metadata: {{namespace: {namespace}, name: {name}}}\n\
         spec: {{service: {service}, address: 198.18.200.1, port: 80, {spec}}}\n"
    )
}

/// One text field of each object in a list.
fn each(list: &Value, field: &str) -> Vec<String> {
    let items = list.as_array().into_iter().flatten();
    items.map(|item| item[field].as_str().unwrap_or_default().to_owned()).collect()
}
