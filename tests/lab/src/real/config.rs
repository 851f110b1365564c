//! Writes the files that a real node boots from.

use std::path::PathBuf;

use anyhow::{Context, Result};
use rustix::process::{Resource, getrlimit};
use serde_json::json;

use super::wiring::{self, POD_RANGE};
use crate::{Builder, NodeSpec, control_plane::ControlPlane, site::Site};

pub(super) const SANDBOX_IMAGE: &str = "example.test/sandbox:1";

/// Returns the node's directory.
pub(super) fn write(
    site: &Site,
    control_plane: &ControlPlane,
    options: &Builder,
    spec: &NodeSpec,
    number: u8,
) -> Result<PathBuf> {
    let relative = format!("node{number}");
    let dir = site.dir.join(&relative);
    let write = |name: &str, contents: String| site.write(&format!("{relative}/{name}"), contents);
    let authority = &control_plane.server.authority;

    let user = format!("system:node:{}", spec.name);
    let credential =
        authority.issue(site, &user, Some("system:nodes"), &[wiring::node_address(number).to_string()])?;
    std::fs::create_dir_all(&dir)?;
    std::fs::rename(
        authority.kubeconfig(site, control_plane.server.address, credential.as_user())?,
        dir.join("kubeconfig"),
    )?;

    let kubelet = json!({
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "authentication": {"x509": {"clientCAFile": authority.certificate}},
        "tlsCertFile": credential.certificate,
        "tlsPrivateKeyFile": credential.key,
        "containerRuntimeEndpoint": "unix:///run/containerd/containerd.sock",
        "nodeLeaseDurationSeconds": spec.lease_seconds.unwrap_or(options.lease_seconds),
        "registerWithTaints": spec.taints,
        "clusterDomain": "cluster.local",
        "clusterDNS": [wiring::DNS],
        "resolvConf": "",
        "volumePluginDir": "/var/lib/kubelet/volume-plugins",
        // The node borrows a machine that is not its own: it takes it as it is, and changes nothing.
        "cgroupDriver": "cgroupfs",
        "failCgroupV1": false,
        "failSwapOn": false,
        "protectKernelDefaults": true,
        "oomScoreAdj": 0,
        "maxOpenFiles": getrlimit(Resource::Nofile).maximum,
        // A full disk must not cost the images, which cannot be pulled again, nor evict pods.
        "imageGCHighThresholdPercent": 100,
        "evictionHard": {"memory.available": "50Mi"},
    });
    write("kubelet.json", kubelet.to_string())?;

    let network = json!({
        "cniVersion": "1.0.0",
        "name": "lab",
        "plugins": [
            {
                "type": "bridge",
                "bridge": "pods",
                "isDefaultGateway": true,
                "hairpinMode": true,
                "ipam": {"type": "host-local", "subnet": wiring::pod_subnet(number)},
            },
            {"type": "portmap", "capabilities": {"portMappings": true}},
        ],
    });
    write("cni/lab.conflist", network.to_string())?;

    // JSON's strings are TOML's too.
    let plugins = json!(site.tools.cni_dir().context("the CNI plugins are missing")?);
    let (networks, runc) = (json!(dir.join("cni")), json!(site.tools.path("runc")));
    let containerd = format!(
        r#"version = 2
        disabled_plugins = ["io.containerd.internal.v1.opt"]

        [plugins."io.containerd.grpc.v1.cri"]
        sandbox_image = "{SANDBOX_IMAGE}"
        disable_apparmor = true
        restrict_oom_score_adj = true
        cni = {{ bin_dir = {plugins}, conf_dir = {networks} }}

        [plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
        runtime_type = "io.containerd.runc.v2"
        options = {{ BinaryName = {runc} }}
        "#
    );
    write("containerd.toml", containerd)?;

    if options.kube_proxy {
        let proxy = json!({
            "apiVersion": "kubeproxy.config.k8s.io/v1alpha1",
            "kind": "KubeProxyConfiguration",
            "clientConnection": {"kubeconfig": control_plane.kubeconfig_for("system:kube-proxy", None)?},
            "clusterCIDR": POD_RANGE,
            "oomScoreAdj": 0,
            // The size of the connection table is the whole machine's.
            "conntrack": {"maxPerCore": 0},
        });
        write("kube-proxy.json", proxy.to_string())?;
    }
    write("init.sh", include_str!("init.sh").to_owned())?;
    Ok(dir)
}
