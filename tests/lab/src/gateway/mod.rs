//! One client's own way to the API server, which can fail for that client alone.
//!
//! A gateway ends the client's TLS, so it sees requests, and passes them on under an identity of its
//! own, so the audit log tells its client from every other. It does not carry `exec` or `port-forward`.

mod faults;
mod proxy;

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::Result;
use serde_json::json;
use tokio::sync::watch;

pub use self::faults::{Fault, Requests};
use self::{
    faults::{Effect, Faults},
    proxy::Proxy,
};
use crate::{
    Lab,
    listener::Listener,
    pki::{self, MASTERS, random_hex},
};

/// Who the API server takes a gateway's client for. A plain name is an [`Identity::Admin`].
#[derive(Clone, Copy, Debug)]
pub enum Identity<'a> {
    /// A user that may do anything.
    Admin(&'a str),
    /// A user with only the rights that RBAC gives it.
    User(&'a str),
    /// A service account that exists. With `pod`, its token is bound to that pod, as a kubelet's would be.
    ServiceAccount { namespace: &'a str, name: &'a str, pod: Option<&'a str> },
}

impl<'a> From<&'a str> for Identity<'a> {
    fn from(name: &'a str) -> Self {
        Self::Admin(name)
    }
}

/// A way to the API server from the lab's network. It stays open as long as the lab does.
#[derive(Clone)]
pub struct Gateway {
    user: String,
    kubeconfig: PathBuf,
    listener: Arc<Listener>,
    faults: watch::Sender<Faults>,
}

impl Lab {
    /// Opens a gateway: `lab.gateway("alice")`, or with another [`Identity`].
    pub async fn gateway(&self, identity: impl Into<Identity<'_>>) -> Gateway {
        Gateway::open(self, identity.into()).await.expect("cannot open a gateway")
    }
}

impl Gateway {
    async fn open(lab: &Lab, identity: Identity<'_>) -> Result<Self> {
        let (site, authority) = (&lab.site, &lab.control_plane.server.authority);
        let (user, credential) = match identity {
            Identity::Admin(name) => {
                (name.to_owned(), authority.issue(site, name, Some(MASTERS), &[])?.as_user())
            }
            Identity::User(name) => (name.to_owned(), authority.issue(site, name, None, &[])?.as_user()),
            Identity::ServiceAccount { namespace, name, pod } => {
                let mut args = vec!["create", "token", name, "--namespace", namespace, "--duration=24h"];
                if let Some(pod) = pod {
                    args.extend(["--bound-object-kind=Pod", "--bound-object-name", pod]);
                }
                let token = lab.kubectl(&args).await?;
                (format!("system:serviceaccount:{namespace}:{name}"), json!({"token": token.trim()}))
            }
        };
        let upstream = authority.kubeconfig(site, lab.control_plane.server.host_address, credential)?;
        let anonymous = authority.kubeconfig(site, lab.control_plane.server.host_address, json!({}))?;
        let (upstream, anonymous) =
            (pki::client(site, &upstream).await?, pki::client(site, &anonymous).await?);

        let address = site.network.free_address()?;
        let certificate = authority.issue(site, "lab:gateway", None, &[address.ip().to_string()])?;
        let token = random_hex(16);
        let kubeconfig = authority.kubeconfig(site, address, json!({"token": token}))?;
        let faults = watch::Sender::default();
        let proxy = Proxy::new(&certificate, &token, upstream, anonymous, faults.clone())?;

        let _runtime = site.runtime.enter();
        let listener = Arc::new(site.network.listen(address)?);
        tokio::spawn(proxy.serve(listener.clone()));
        Ok(Self { user, kubeconfig, listener, faults })
    }

    /// The name that the audit log has for this gateway's client.
    pub fn user(&self) -> &str {
        &self.user
    }

    /// A kubeconfig that leads through this gateway. In a real lab it works only on the lab's network.
    pub fn kubeconfig(&self) -> &Path {
        &self.kubeconfig
    }

    /// Goes silent. New connections get no answer, open ones carry nothing, and nothing is reset.
    pub fn black_hole(&self) {
        self.listener.set_deaf(true).expect("cannot silence a gateway");
        self.faults.send_modify(|faults| faults.black_hole = true);
    }

    /// Ends the black hole and lifts every fault. Connections carry on where they stopped.
    pub fn heal(&self) {
        self.faults.send_modify(Faults::clear);
        self.listener.set_deaf(false).expect("cannot heal a gateway");
    }

    /// Heals, but leaves every connection that is open now silent for ever, as a firewall that has
    /// lost its state does.
    pub fn heal_new_connections(&self) {
        self.faults.send_modify(|faults| faults.era += 1);
        self.heal();
    }

    /// Answers with this status, and tells the API server nothing.
    pub fn refuse(&self, requests: Requests, status: u16) -> Fault {
        let status = status.try_into().expect("not an HTTP status");
        Fault::inject(&self.faults, requests, Effect::Refuse(status))
    }

    /// Lets the API server act, and then closes the connection in place of replying.
    pub fn lose_replies(&self, requests: Requests) -> Fault {
        Fault::inject(&self.faults, requests, Effect::LoseReply)
    }

    /// Keeps requests back until the fault is lifted, and then sends them, even if their client has gone.
    pub fn hold(&self, requests: Requests) -> Fault {
        Fault::inject(&self.faults, requests, Effect::Hold)
    }

    /// Keeps the bodies of replies back until the fault is lifted. Watches, open or new, go quiet and never end.
    pub fn freeze(&self, requests: Requests) -> Fault {
        Fault::inject(&self.faults, requests, Effect::Freeze)
    }

    /// Makes the bodies of replies late. Each event of a watch, open or new, lags by this much.
    pub fn delay(&self, requests: Requests, lag: Duration) -> Fault {
        Fault::inject(&self.faults, requests, Effect::Delay(lag))
    }
}
