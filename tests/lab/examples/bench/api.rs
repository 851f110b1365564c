//! The API server as an administrator sees it, at little cost to the machine that is being measured.

use std::pin::pin;
use std::time::Duration;

use anyhow::{Context, Result};
use drover_lab::Lab;
use futures::{AsyncBufReadExt, StreamExt, TryStreamExt, stream};
use hyper::{Method, Request};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use tokio::time::{Instant, timeout};

pub const PODS: &str = "/api/v1/namespaces/default/pods";
pub const DEPLOYMENTS: &str = "/apis/apps/v1/namespaces/default/deployments";
pub const JOBS: &str = "/apis/drover.dev/v1alpha1/namespaces/default/jobs";
pub const REGISTRATIONS: &str = "/apis/drover.dev/v1alpha1/namespaces/default/serviceregistrations";
/// A second tenant's namespace is `other`.
pub const OTHER_PODS: &str = "/api/v1/namespaces/other/pods";
pub const OTHER_JOBS: &str = "/apis/drover.dev/v1alpha1/namespaces/other/jobs";
pub const DROVER_NODES: &str = "/apis/drover.dev/v1alpha1/nodes";

/// The API server takes pods no faster over more connections than this.
const CONNECTIONS: usize = 64;

#[derive(Clone)]
pub struct Api(kube::Client);

/// The few fields that are watched, of any kind of object.
#[derive(Deserialize)]
pub struct Object {
    pub metadata: Metadata,
    #[serde(default)]
    pub spec: Spec,
    #[serde(default)]
    pub status: Status,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Metadata {
    pub name: String,
    resource_version: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    pub node_name: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Status {
    pub phase: String,
    pub health: String,
}

/// The changes to a collection, each with the time at which it was heard of.
pub struct Watch {
    changes: mpsc::UnboundedReceiver<Result<(Instant, Object)>>,
    task: JoinHandle<()>,
}

impl Api {
    pub fn of(lab: &Lab) -> Self {
        Self(lab.client())
    }

    pub async fn get(&self, path: &str) -> Result<Value> {
        Ok(serde_json::from_str(&self.send(Method::GET, path, Vec::new()).await?)?)
    }

    pub async fn post(&self, path: &str, object: &Value) -> Result<()> {
        self.send(Method::POST, path, object.to_string().into()).await.map(drop)
    }

    pub async fn post_all(&self, path: &str, objects: &[Value]) -> Result<()> {
        stream::iter(objects)
            .map(Ok)
            .try_for_each_concurrent(CONNECTIONS, |object| self.post(path, object))
            .await
    }

    pub async fn create_other_namespace(&self) -> Result<()> {
        self.post("/api/v1/namespaces", &json!({"metadata": {"name": "other"}})).await
    }

    pub async fn put(&self, path: &str, object: &Value) -> Result<()> {
        self.send(Method::PUT, path, object.to_string().into()).await.map(drop)
    }

    /// Each object comes with its path.
    pub async fn put_all(&self, objects: &[(String, Value)]) -> Result<()> {
        stream::iter(objects)
            .map(Ok)
            .try_for_each_concurrent(CONNECTIONS, |(path, object)| self.put(path, object))
            .await
    }

    pub async fn delete(&self, path: &str) -> Result<()> {
        self.send(Method::DELETE, path, Vec::new()).await.map(drop)
    }

    /// Watches from now on. `selector` is a query parameter, or empty.
    pub async fn watch(&self, path: &str, selector: &str) -> Result<Watch> {
        let list = self.get(&format!("{path}?limit=1")).await?;
        let version =
            list["metadata"]["resourceVersion"].as_str().context("a list has no version")?.to_owned();
        let (sender, changes) = mpsc::unbounded_channel();
        let (api, url) = (self.clone(), format!("{path}?watch=true&{selector}"));
        let task = tokio::spawn(async move {
            let ended =
                api.follow(&url, version, |object| drop(sender.send(Ok((Instant::now(), object))))).await;
            let _ = sender.send(ended.map(|never| match never {}).with_context(|| format!("watching {url}")));
        });
        Ok(Watch { changes, task })
    }

    async fn follow(
        &self,
        url: &str,
        mut version: String,
        hear: impl Fn(Object),
    ) -> Result<std::convert::Infallible> {
        #[derive(Deserialize)]
        struct Event {
            object: Object,
        }
        loop {
            let request = Request::get(format!("{url}&resourceVersion={version}")).body(Vec::new())?;
            let mut lines = pin!(self.0.request_stream(request).await?.lines());
            while let Some(line) = lines.try_next().await? {
                let Event { object } = serde_json::from_str(&line).with_context(|| format!("{line:.300}"))?;
                version.clone_from(&object.metadata.resource_version);
                hear(object);
            }
        }
    }

    async fn send(&self, method: Method, path: &str, body: Vec<u8>) -> Result<String> {
        let request = Request::builder().method(&method).uri(path).header("content-type", "application/json");
        self.0.request_text(request.body(body)?).await.with_context(|| format!("{method} {path}"))
    }
}

impl Watch {
    /// Waits for the first change that is wanted.
    pub async fn until(
        &mut self,
        what: &str,
        limit: Duration,
        mut is_wanted: impl FnMut(&Object) -> bool,
    ) -> Result<(Instant, Object)> {
        let search = async {
            loop {
                let (time, object) = self.changes.recv().await.context("the watch has ended")??;
                if is_wanted(&object) {
                    return Ok((time, object));
                }
            }
        };
        timeout(limit, search).await.with_context(|| format!("waited {limit:?} in vain for \"{what}\""))?
    }

    /// Waits until so many different objects have been wanted, and returns the time of the last.
    pub async fn count(
        &mut self,
        what: &str,
        limit: Duration,
        count: usize,
        is_wanted: impl Fn(&Object) -> bool,
    ) -> Result<Instant> {
        let mut names = std::collections::HashSet::new();
        let last = self.until(what, limit, |object| {
            is_wanted(object) && names.insert(object.metadata.name.clone()) && names.len() == count
        });
        Ok(last.await.with_context(|| format!("saw {} of {count}", names.len()))?.0)
    }

    /// The changes that have been heard of and not yet looked at.
    pub fn drain(&mut self) -> Result<Vec<Object>> {
        std::iter::from_fn(|| self.changes.try_recv().ok()).map(|change| Ok(change?.1)).collect()
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        self.task.abort();
    }
}
