//! The catalog as Kubernetes Services and as rendered files.

mod containers;
mod files;
mod scrapers;
mod services;

use anyhow::ensure;
use drover_lab::{Identity, Release, eventually};

use crate::harness::{Cluster, Controller, PATIENCE, ROOT};

const SERVICES: &str = include_str!("../../../examples/services.yaml");
const FILES: &str = include_str!("../../../examples/files.yaml");

impl Cluster {
    /// Applies the chart's account and roles, and no replica.
    async fn apply_roles(&self, secret_namespaces: &str) {
        let values =
            format!("--set=replicaCount=0,fence.enabled=false,crds.install=false{secret_namespaces}");
        let chart = format!("{ROOT}/charts/drover");
        let manifests =
            self.helm(&["template", "drover", &chart, "-n", Release::NAMESPACE, &values]).await.unwrap();
        self.submit(format!("apiVersion: v1\nkind: Namespace\nmetadata: {{name: {}}}", Release::NAMESPACE))
            .await;
        self.submit(manifests).await;
    }

    /// A leader with no more rights than the chart gives.
    async fn leader_with_roles(&self, flags: &[&str]) -> Controller {
        self.apply_roles("").await;
        let identity = Identity::ServiceAccount { namespace: Release::NAMESPACE, name: "drover", pod: None };
        let flags = [&["--lease-namespace", Release::NAMESPACE], flags].concat();
        self.controller_through(self.gateway(identity).await, "a", &flags).await
    }

    /// Waits until the Job's condition has this reason, and returns its message.
    async fn until_condition(&self, job: &str, type_: &str, reason: &str) -> String {
        eventually(&format!("{type_} of job {job} is {reason}"), PATIENCE, async || {
            let condition = self.condition(job, type_).await?;
            ensure!(condition.reason == reason, "{}: {}", condition.reason, condition.message);
            Ok(condition.message)
        })
        .await
    }

    async fn until_prints(&self, line: &str, expected: &str) {
        eventually(&format!("`{line}` prints {expected:?}"), PATIENCE, async || {
            let printed = self.kubectl(&line.split_whitespace().collect::<Vec<_>>()).await?;
            ensure!(printed.trim() == expected, "it prints {printed:?}");
            Ok(())
        })
        .await;
    }
}
