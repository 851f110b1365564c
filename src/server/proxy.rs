//! The server as `drover proxy` runs it: on loopback, with its user's own credentials.
//!
//! Any web page that the user visits can send requests to loopback, and so can the machine's other users. So it takes
//! only those that name a loopback host, come from no other site, and are the same user's or bring its token.

use std::{fs, io, net::SocketAddr, sync::Arc, time::Duration};

use axum::{
    extract::{Request, State},
    http::{
        HeaderMap, Uri,
        header::{HOST, ORIGIN},
        uri::Authority,
    },
    middleware::{Next, from_fn_with_state},
    response::Response,
};
use drover_core::{
    object::{Key, Kind},
    observe::cache::Update,
};
use drover_ops::{Session, cluster::connection::Connection, job::PlanOptions, session};
use prometheus::Registry;
use sha2::{Digest, Sha256};
use tokio::{
    net::TcpListener,
    sync::{mpsc, watch},
};

use super::{
    Lifetimes, Metrics,
    access::{Authorizer, Token},
    call::{Credentials, ImpliedNamespace, Operations},
    connections::{Ends, Limits, Server},
    endpoints::Api,
    mirror::Mirror,
    reply::{ApiError, ReplyBudget},
    routes,
    ui::{self, sign_in},
};
use crate::{catalog::Catalog, clock::Clock, watcher::Watcher};

const MOST_CONNECTIONS: usize = 1024;
const BATCH: usize = 1024;

pub struct Proxy {
    /// Lets in a connection that cannot be told to be the user's own.
    pub token: String,
    /// The namespace of a request that names none.
    pub namespace: String,
    /// Its user may not read the others.
    pub is_confined: bool,
    server: Server,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Session(#[from] session::Error),
    #[error("you may not list jobs in the namespace {0}: name another with --namespace")]
    Forbidden(String),
    #[error("cannot start: {0}")]
    Start(String),
}

struct Guard {
    token: String,
    namespace: String,
    is_confined: bool,
}

impl Proxy {
    pub async fn new(session: Session, watches: Connection, plan: PlanOptions) -> Result<Self, Error> {
        let namespace = session.namespace().to_owned();
        let is_confined =
            !(session.may("watch", Kind::Job, None).await? && session.may("watch", Kind::Pod, None).await?);
        if !session.may("list", Kind::Job, Some(&namespace)).await? && is_confined {
            return Err(Error::Forbidden(namespace));
        }
        let mut secret = [0; 16];
        getrandom::getrandom(&mut secret).map_err(|error| Error::Start(error.to_string()))?;
        let metrics = Metrics::new(&Registry::new()).map_err(|error| Error::Start(error.to_string()))?;
        let (token, clock, watches) = (hex::encode(secret), Clock::start(), Arc::new(watches));

        let only = is_confined.then(|| Key::new(&namespace, "").namespace());
        let (updates, mut heard) = mpsc::channel::<Update>(BATCH);
        for kind in [Kind::Job, Kind::Registration] {
            let (namespace, connection, updates) = (only.clone(), watches.clone(), updates.clone());
            tokio::spawn(
                Watcher { kind, namespace, connection, clock, updates, relist: Arc::default() }.run(),
            );
        }
        let (sender, catalog) = watch::channel(Catalog::default());
        tokio::spawn(async move {
            let mut batch = Vec::new();
            while heard.recv_many(&mut batch, BATCH).await > 0 {
                sender
                    .send_if_modified(|catalog| catalog.observe(&std::mem::take(&mut batch), clock.moment()));
            }
        });
        // The catalog holds only what the user may read.
        let lifetimes = Lifetimes { ttl: Duration::ZERO, grace: Duration::ZERO };
        let authorizer =
            Authorizer::new(vec!["*".to_owned()], lifetimes, watches.clone(), clock, metrics.clone());
        let operations = Operations::new(session, Credentials::Own, Mirror::new(watches, only, clock), plan);
        let reply_budget = ReplyBudget::default();
        let api = Api { catalog, authorizer, operations, clock, reply_budget, metrics: metrics.clone() };

        let guard = Arc::new(Guard { token: token.clone(), namespace: namespace.clone(), is_confined });
        let router = routes::router(Arc::new(api)).layer(from_fn_with_state(guard, admit));
        let server =
            Server { router, tls: None, limits: Limits::within_file_limit(MOST_CONNECTIONS), metrics };
        Ok(Self { token, namespace, is_confined, server })
    }

    pub async fn serve(self, listener: TcpListener) {
        self.server.serve(listener).await;
    }
}

async fn admit(
    State(guard): State<Arc<Guard>>,
    token: Option<Token>,
    mut request: Request,
    next: Next,
) -> Result<Response, ApiError> {
    check_site(request.headers())?;
    let is_page = ui::is_page(request.uri().path());
    let token = token.or_else(|| sign_in::token(request.headers()).filter(|_| is_page));
    // Digests, so that the time of the comparison tells nothing.
    let has_token = token.is_some_and(|token| Sha256::digest(token.secret()) == Sha256::digest(&guard.token));
    let is_admitted = has_token
        || ui::is_public(request.uri().path())
        || request.extensions().get().is_some_and(|&ends| is_own_user(ends).unwrap_or_default());
    if !is_admitted && is_page {
        return Ok(ui::ask_for_proxys_token(&request));
    }
    if !is_admitted {
        return Err(ApiError::Forbidden(
            "set NOMAD_TOKEN to the token that `drover proxy` has printed".to_owned(),
        ));
    }
    let uri = guard.with_namespace(request.uri())?;
    if uri != *request.uri() {
        request.extensions_mut().insert(ImpliedNamespace);
    }
    *request.uri_mut() = uri;
    Ok(next.run(request).await)
}

impl Guard {
    fn with_namespace(&self, uri: &Uri) -> Result<Uri, ApiError> {
        let query = uri.query().unwrap_or_default();
        let named = query
            .rsplit('&')
            .filter_map(|pair| pair.strip_prefix("namespace="))
            .find(|name| !name.is_empty());
        match named {
            Some(name) if !self.is_confined || name == self.namespace => Ok(uri.clone()),
            Some(name) if !matches!(name, "*" | "%2A") => Err(ApiError::Forbidden(format!(
                "this proxy serves only the namespace {}; for {name}, start one with --namespace",
                self.namespace
            ))),
            _ => format!("{}?{query}&namespace={}", uri.path(), self.namespace)
                .parse()
                .map_err(|_| ApiError::TooLong),
        }
    }
}

/// A page of another site gives itself away by its `Origin`, or by the name that it has pointed at loopback.
fn check_site(headers: &HeaderMap) -> Result<(), ApiError> {
    let text = |name: &str| headers.get(name).map(|value| value.to_str().unwrap_or_default());
    let host = text(HOST.as_str()).unwrap_or_default();
    let is_loopback = host.parse::<Authority>().is_ok_and(|authority| {
        let name = authority.host().trim_matches(['[', ']']);
        name == "localhost" || name.parse::<std::net::IpAddr>().is_ok_and(|address| address.is_loopback())
    });
    let is_own_origin =
        text(ORIGIN.as_str()).is_none_or(|origin| origin.strip_prefix("http://") == Some(host));
    // A link may lead here from anywhere, and shows its page to the user alone.
    let is_own_request = text("sec-fetch-site").is_none_or(|site| matches!(site, "same-origin" | "none"))
        || text("sec-fetch-dest") == Some("document");
    if is_loopback && is_own_origin && is_own_request {
        return Ok(());
    }
    Err(ApiError::Forbidden(
        "this proxy takes requests only for a loopback address, and from no other site".to_owned(),
    ))
}

/// Linux lists every socket with its user. Elsewhere there is no such file, and the token is needed.
fn is_own_user(ends: Ends) -> io::Result<bool> {
    let table = fs::read_to_string(if ends.peer.is_ipv4() { "/proc/net/tcp" } else { "/proc/net/tcp6" })?;
    Ok(user_of(&table, ends) == Some(rustix::process::geteuid().as_raw()))
}

fn user_of(table: &str, ends: Ends) -> Option<u32> {
    let (theirs, ours) = (as_listed(ends.peer), as_listed(ends.local));
    table.lines().find_map(|line| match line.split_whitespace().collect::<Vec<_>>()[..] {
        // A socket that its process has closed is listed as root's, with no inode.
        [_, local, remote, _, _, _, _, user, _, inode, ..]
            if local == theirs && remote == ours && inode != "0" =>
        {
            user.parse().ok()
        }
        _ => None,
    })
}

fn as_listed(address: SocketAddr) -> String {
    let octets = match address {
        SocketAddr::V4(address) => address.ip().octets().to_vec(),
        SocketAddr::V6(address) => address.ip().octets().to_vec(),
    };
    let words = octets.as_chunks().0.iter().map(|&word| format!("{:08X}", u32::from_ne_bytes(word)));
    format!("{}:{:04X}", words.collect::<String>(), address.port())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_request_for_loopback_and_from_no_other_site_is_taken() {
        for (headers, is_taken) in [
            ("host=127.0.0.1:4646", true),
            ("host=[::1]:4646 origin=http://[::1]:4646 sec-fetch-site=same-origin", true),
            ("host=localhost:4646 sec-fetch-site=cross-site sec-fetch-dest=document", true),
            ("host=rebound.example:4646", false),
            ("host=localhost:4646 origin=http://localhost:3000", false),
            ("host=localhost:4646 origin=null", false),
            ("host=localhost:4646 sec-fetch-site=same-site sec-fetch-dest=script", false),
            ("accept=*", false),
        ] {
            let pairs = headers.split(' ').filter_map(|pair| pair.split_once('='));
            let map = pairs.map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect();
            assert_eq!(check_site(&map).is_ok(), is_taken, "{headers}");
        }
    }

    #[test]
    #[cfg(target_os = "linux")]
    fn a_connection_is_its_users_only_while_it_is_open() {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let client = std::net::TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        let (_server, peer) = listener.accept().unwrap();
        let ends = Ends { local: listener.local_addr().unwrap(), peer };
        assert!(is_own_user(ends).unwrap());
        drop(client);
        assert!(!is_own_user(ends).unwrap());
    }
}
