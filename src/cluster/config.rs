//! Finds the cluster as kubectl does.

use std::{env, path::Path};

use kube::config::{Config, InClusterError, KubeConfigOptions, Kubeconfig, KubeconfigError};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot use the kubeconfig: {0}")]
    Kubeconfig(#[from] KubeconfigError),
    #[error("cannot use the pod's service account: {0}")]
    InCluster(#[from] InClusterError),
    #[error("no cluster is configured: pass --kubeconfig, set KUBECONFIG, or run in a pod")]
    Missing,
}

/// A kubeconfig that is named or present but unusable is an error, never a reason to try another cluster.
pub async fn load(path: Option<&Path>, context: Option<String>) -> Result<Config, Error> {
    let is_set = |name| env::var_os(name).is_some_and(|value| !value.is_empty());
    let at_home = env::home_dir().is_some_and(|home| home.join(".kube/config").exists());
    let kubeconfig = match path {
        Some(path) => Kubeconfig::read_from(path)?,
        None if is_set("KUBECONFIG") || at_home || context.is_some() => Kubeconfig::read()?,
        None if is_set("KUBERNETES_SERVICE_HOST") => return Ok(Config::incluster()?),
        None => return Err(Error::Missing),
    };
    let options = KubeConfigOptions { context, ..KubeConfigOptions::default() };
    Ok(Config::from_custom_kubeconfig(kubeconfig, &options).await?)
}
