//! What `drover-task` does for Nomad's job files, on real nodes and from the chart.

mod files;
mod nomad;
mod programs;
mod services;
mod vault;

use std::{fs, ops::Deref, path::PathBuf, sync::Arc};

use anyhow::{Result, ensure};
use drover::api::NodePhase;
use drover_lab::{Image, Lab, Process, Release, checkout, eventually};
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;

use crate::harness::{Cluster, ROOT};

/// A cluster with Drover's chart, DNS, and a web server for artifacts at `10.77.0.1:8000`.
struct Fleet {
    cluster: Cluster,
    _servers: [Process; 2],
}

impl Deref for Fleet {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        &self.cluster
    }
}

impl Fleet {
    async fn start(nodes: usize) -> Result<Self> {
        let binary = checkout::static_binary().await?;
        let cluster = Cluster::bare(Lab::real(nodes).kube_proxy()).await;
        cluster.release().import(&binary).await;
        cluster.import(Image::busybox("busybox:1.37")).await;
        cluster
            .release()
            .install_with("vault.address=http://10.77.0.1:8200,rbac.secretNamespaces={default}")
            .await?;
        for node in cluster.nodes() {
            cluster.until_node_is(node.name(), NodePhase::Ready).await;
        }
        let mut httpd = cluster.command("busybox");
        httpd.args(["httpd", "-f", "-p", "10.77.0.1:8000", "-h"]).arg(cluster.dir().join("downloads"));
        fs::create_dir(cluster.dir().join("downloads"))?;
        Ok(Self { _servers: [cluster.dns().await?, cluster.spawn("downloads", httpd)], cluster })
    }

    fn download(&self, name: &str) -> PathBuf {
        self.dir().join("downloads").join(name)
    }

    /// Runs a job file, and waits until it is healthy or has succeeded.
    async fn run_job(&self, job: &str, flags: &[&str]) {
        let file = job_file(job);
        self.admin().run_with(&[&["job", "run", &file], flags].concat(), "").await.exits(0);
    }

    /// Sets the key `DIRECTORY/NAME`, which is its directory's only one.
    async fn set_key(&self, key: &str, value: &str) {
        let (directory, name) = key.split_once('/').unwrap();
        self.submit(format!(
            "apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: {directory}, labels: {{drover.dev/files: source}}}}\n\
             data: {{{name}: '{value}'}}"
        ))
        .await;
    }

    async fn only_pod(&self, job: &str) -> Arc<Pod> {
        let mut pods = self.pods(job).await;
        assert_eq!(pods.len(), 1, "job {job} should have one pod");
        pods.remove(0)
    }

    /// What a line of shell prints in a task's container.
    async fn shell(&self, pod: &Pod, task: &str, script: &str) -> Result<String> {
        let (name, namespace) = (pod.name_any(), pod.namespace().unwrap_or_default());
        let printed =
            self.kubectl(&["exec", "-n", &namespace, &name, "-c", task, "--", "sh", "-c", script]).await?;
        Ok(printed.trim().to_owned())
    }

    async fn until_shell_prints(&self, pod: &Pod, task: &str, script: &str, expected: &str) {
        eventually(&format!("`{script}` prints {expected:?} in {task}"), self.patience(), async || {
            let printed = self.shell(pod, task, script).await?;
            ensure!(printed == expected, "it prints {printed:?}");
            Ok(())
        })
        .await;
    }

    async fn log(&self, pod: &Pod, task: &str) -> Result<String> {
        self.kubectl(&["logs", "-n", &pod.namespace().unwrap_or_default(), &pod.name_any(), "-c", task]).await
    }

    async fn until_logs(&self, pod: &Pod, task: &str, expected: &str) {
        eventually(&format!("task {task} logs {expected:?}"), self.patience(), async || {
            let log = self.log(pod, task).await?;
            ensure!(log.contains(expected), "{log}");
            Ok(())
        })
        .await;
    }

    /// The containers of the Job's only pod that have restarted, and how often. That pod must still be `pod`.
    async fn restarts(&self, pod: &Pod) -> Vec<String> {
        let now = self.only_pod(&pod.labels()[drover::api::labels::JOB]).await;
        assert_eq!(now.uid(), pod.uid(), "the pod has been replaced");
        let status = now.status.clone().unwrap_or_default();
        let all = status.init_container_statuses.into_iter().chain(status.container_statuses).flatten();
        let restarted = all.filter(|container| container.restart_count > 0);
        restarted.map(|container| format!("{} {}", container.name, container.restart_count)).collect()
    }

    fn was_refused_nothing(&self) {
        assert_eq!(self.forbidden_to(Release::USER), [""; 0]);
    }
}

fn job_file(job: &str) -> String {
    format!("{ROOT}/tests/scenarios/tasks/jobs/{job}.nomad.hcl")
}
