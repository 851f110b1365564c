//! kubectl and helm, run as an administrator in the caller's working directory.

use anyhow::Result;

use crate::{Lab, site::output};

impl Lab {
    /// Returns what kubectl printed, or an error that quotes its complaint.
    pub async fn kubectl(&self, args: &[&str]) -> Result<String> {
        self.tool("kubectl", args, "").await
    }

    pub async fn kubectl_with_stdin(&self, args: &[&str], stdin: &str) -> Result<String> {
        self.tool("kubectl", args, stdin).await
    }

    /// `kubectl apply` of one or more YAML or JSON documents.
    pub async fn apply(&self, manifests: &str) -> Result<String> {
        // A custom resource gets the same patch either way, but only after kubectl has had the API server
        // build its whole OpenAPI document, which takes seconds.
        self.tool("kubectl", &["apply", "--openapi-patch=false", "--filename=-"], manifests).await
    }

    /// Returns what helm printed, or an error that quotes its complaint.
    pub async fn helm(&self, args: &[&str]) -> Result<String> {
        self.tool("helm", args, "").await
    }

    async fn tool(&self, name: &str, args: &[&str], stdin: &str) -> Result<String> {
        let mut command = self.site.host_command(self.tools().path(name));
        // Helm's variables can name another cluster, and outrank a kubeconfig.
        for (variable, _) in
            std::env::vars_os().filter(|(key, _)| key.as_encoded_bytes().starts_with(b"HELM_"))
        {
            command.env_remove(variable);
        }
        for variable in ["KUBECACHEDIR", "HELM_CACHE_HOME", "HELM_CONFIG_HOME", "HELM_DATA_HOME"] {
            command.env(variable, self.dir().join("cache"));
        }
        command.args(args).env("KUBECONFIG", self.kubeconfig()).env("KUBERC", "off");
        output(command, stdin).await
    }
}
