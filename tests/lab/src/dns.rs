//! Cluster DNS for the pods of a real lab.

use anyhow::{Result, ensure};

use crate::{Lab, Process, Tools, pki::MASTERS, real::wiring::DNS};

impl Lab {
    /// Runs CoreDNS until the process is dropped. It answers for `cluster.local` alone.
    pub async fn dns(&self) -> Result<Process> {
        ensure!(self.is_real(), "DNS needs real nodes");
        let kubeconfig = self.control_plane.kubeconfig_for("lab:coredns", Some(MASTERS))?;
        let kubeconfig = kubeconfig.display();
        let config =
            format!("cluster.local {{\n bind {DNS}\n kubernetes {{\n kubeconfig {kubeconfig}\n }}\n}}\n");
        let mut command = self.command(Tools::consumer("coredns").await?);
        command.arg("-conf").arg(self.site.write("Corefile", config)?);
        Ok(self.spawn("coredns", command))
    }
}
