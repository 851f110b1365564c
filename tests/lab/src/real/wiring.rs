//! The network of a real lab, all of it inside the lab's own namespace.
//!
//! That namespace is a router, with a link to each node and no way out. Every packet between nodes
//! passes through it, so a cut is a filter there, which outlasts the node's reboots.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use anyhow::Result;

use crate::{
    node::Cut,
    site::{Site, output},
};

pub(crate) const ROUTER: Ipv4Addr = Ipv4Addr::new(10, 77, 0, 1);

/// The address of the `kubernetes` Service. The router owns it, and the API server listens on the
/// Service's own port, so pods reach it without kube-proxy.
pub(crate) const API_SERVICE: Ipv4Addr = Ipv4Addr::new(10, 96, 0, 1);
pub(crate) const API_SERVER: SocketAddr = SocketAddr::new(IpAddr::V4(ROUTER), 443);
/// Where pods send their DNS queries. The router owns it too.
pub(crate) const DNS: Ipv4Addr = Ipv4Addr::new(10, 96, 0, 10);

pub(super) const KUBELET_PORT: u16 = 10250;
pub(super) const MAX_NODES: u8 = 200;
pub(super) const POD_RANGE: &str = "10.244.0.0/16";

pub(super) fn node_address(number: u8) -> Ipv4Addr {
    Ipv4Addr::new(10, 77, 1, number)
}

pub(super) fn pod_subnet(number: u8) -> String {
    format!("10.244.{number}.0/24")
}

/// Sets up the router. What no live node claims goes into `void`, so a dead node is silent, where a
/// missing route would be an instant error.
pub(crate) async fn lay_out(site: &Site) -> Result<()> {
    let script = format!(
        "link set lo up
        address add {ROUTER}/32 dev lo
        address add {API_SERVICE}/32 dev lo
        address add {DNS}/32 dev lo
        link add void type veth peer name void-end
        link set void arp off up
        link set void-end up
        route add 10.0.0.0/8 dev void src {ROUTER}\n"
    );
    on_router(site, "ip", &["-batch", "-"], &script).await?;
    on_router(site, "tee", &["/proc/sys/net/ipv4/ip_forward"], "1").await
}

/// Links the router to the network namespace of the process `pid`.
pub(super) async fn plug_in(site: &Site, number: u8, pid: u32) -> Result<()> {
    let (address, pods) = (node_address(number), pod_subnet(number));
    let router_side = format!(
        "link add node{number} type veth peer name eth0 netns {pid}
        address add {ROUTER}/32 dev node{number}
        link set node{number} up
        route add {address}/32 dev node{number} src {ROUTER}
        route add {pods} via {address} dev node{number} src {ROUTER}\n"
    );
    on_router(site, "ip", &["-batch", "-"], &router_side).await?;
    let node_side = format!(
        "link set lo up
        address add {address}/32 dev eth0
        link set eth0 up
        route add {ROUTER}/32 dev eth0
        route add default via {ROUTER}\n"
    );
    let mut command = site.host_command(site.tools.path("nsenter"));
    command.args(["--net", "--target", &pid.to_string(), "ip", "-batch", "-"]);
    output(command, &node_side).await.map(drop)
}

/// Removes a node's link, so that not even the closing of its sockets is heard.
pub(super) async fn unplug(site: &Site, number: u8) -> Result<()> {
    on_router(site, "ip", &["link", "delete", &format!("node{number}")], "").await
}

pub(super) async fn set_cut(site: &Site, number: u8, cut: Cut) -> Result<()> {
    let (from, to) = (format!("iifname node{number}"), format!("oifname node{number}"));
    let (api, port) = (format!("{{ {ROUTER}, {API_SERVICE} }}"), API_SERVER.port());
    let (incoming, outgoing) = match cut {
        Cut::Nothing => (String::new(), String::new()),
        Cut::Everything => (format!("{from} drop"), format!("{to} drop")),
        Cut::Percent(percent) => {
            let drop_some = format!("numgen random mod 100 offset 1 <= {percent} drop");
            (format!("{from} {drop_some}"), format!("{to} {drop_some}"))
        }
        Cut::ApiServer => (
            format!("{from} ip daddr {api} tcp dport {port} drop"),
            format!("{to} ip saddr {api} tcp sport {port} drop"),
        ),
        Cut::Probes => {
            (String::new(), format!("{to} ip daddr {} tcp dport {KUBELET_PORT} drop", node_address(number)))
        }
    };
    // One transaction. The table is declared first so that deleting it cannot fail.
    let rules = format!(
        "table ip cut{number}
        delete table ip cut{number}
        table ip cut{number} {{
            chain incoming {{
                type filter hook prerouting priority 0
                {incoming}
            }}
            chain outgoing {{
                type filter hook postrouting priority 0
                {outgoing}
            }}
        }}\n"
    );
    on_router(site, "nft", &["--file", "-"], &rules).await
}

/// Drops what the router's processes of one Unix group send to nodes and pods. `None` drops nothing.
pub(crate) async fn set_group_cut(site: &Site, group: Option<u32>) -> Result<()> {
    let rule = group.map(|group| format!(r#"meta skgid {group} oifname "node*" drop"#)).unwrap_or_default();
    let rules = format!(
        "table ip groupcut
        delete table ip groupcut
        table ip groupcut {{
            chain outgoing {{
                type filter hook output priority 0
                {rule}
            }}
        }}\n"
    );
    on_router(site, "nft", &["--file", "-"], &rules).await
}

async fn on_router(site: &Site, program: &str, args: &[&str], input: &str) -> Result<()> {
    assert!(site.network.is_isolated(), "the host's network is not ours to change");
    let mut command = site.command(site.tools.path(program));
    command.args(args);
    output(command, input).await.map(drop)
}
