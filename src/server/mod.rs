//! Nomad's API and the web page, on every replica and in `drover proxy`.
//!
//! In a replica it has a thread of its own, so that no number of clients can delay a renewal of the Lease or a watch.

mod access;
mod blocking;
mod call;
mod connections;
mod endpoints;
mod filter;
mod hangup;
mod metrics;
mod mirror;
mod nomad;
mod params;
pub mod proxy;
mod reply;
mod review;
mod review_cache;
mod routes;
mod select;
mod stream;
mod tls;
mod ui;
mod wire;
mod write_timeout;

use std::{io, net::SocketAddr, sync::Arc, thread};

use drover_ops::{Session, cluster::connection::Connection, job::PlanOptions};
use tokio::{
    runtime::{Builder, Handle},
    sync::{oneshot, watch},
};

use self::{
    access::Authorizer,
    call::{Credentials, Operations},
    connections::{Limits, Server},
    endpoints::Api,
    mirror::Mirror,
    reply::ReplyBudget,
    tls::Certificate,
};
pub use self::{metrics::Metrics, review_cache::Lifetimes};
use crate::{
    catalog::Catalog,
    clock::Clock,
    listen,
    pem::{self, KeyPairFiles},
};

/// Room for every client of a replica that has just stopped to arrive at once.
const BACKLOG: u32 = 4096;

#[derive(Debug)]
pub struct Options {
    pub listen: SocketAddr,
    pub tls: Option<KeyPairFiles>,
    /// The namespaces that need no token. `*` stands for all.
    pub anonymous: Vec<String>,
    /// Tokens reach it in a way that nobody can read along.
    pub is_private: bool,
    pub lifetimes: Lifetimes,
    pub max_connections: usize,
}

/// What callers' own requests are carried out with.
pub struct Callers {
    /// It must have no credentials.
    pub session: Session,
    pub plan: PlanOptions,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot listen on {0}: {1}")]
    Listen(SocketAddr, io::Error),
    #[error(transparent)]
    Tls(#[from] pem::Error),
    #[error("cannot start its thread: {0}")]
    Thread(io::Error),
}

/// Serves until the process ends. Returns the thread's runtime, and a future that ends if the thread does.
pub fn start(
    options: Options,
    catalog: watch::Receiver<Catalog>,
    connection: Connection,
    callers: Callers,
    clock: Clock,
    metrics: Metrics,
) -> Result<(Handle, impl Future<Output = ()>), Error> {
    let certificate = options.tls.map(Certificate::load).transpose()?;
    let tls = certificate.clone().map(Certificate::acceptor).transpose()?;
    let socket = listen::bind(options.listen).map_err(|error| Error::Listen(options.listen, error))?;
    let connection = Arc::new(connection);
    let authorizer =
        Authorizer::new(options.anonymous, options.lifetimes, connection.clone(), clock, metrics.clone());
    let credentials = if options.is_private { Credentials::Callers } else { Credentials::Refused };
    let api = Arc::new(Api {
        catalog,
        authorizer,
        operations: Operations::new(
            callers.session,
            credentials,
            Mirror::new(connection, None, clock),
            callers.plan,
        ),
        clock,
        reply_budget: ReplyBudget::default(),
        metrics: metrics.clone(),
    });
    let server = Server {
        router: routes::router(api),
        tls,
        limits: Limits::within_file_limit(options.max_connections),
        metrics,
    };

    let runtime = Builder::new_current_thread().enable_all().build().map_err(Error::Thread)?;
    let handle = runtime.handle().clone();
    let (alive, ended) = oneshot::channel::<()>();
    if let Some(certificate) = certificate {
        runtime.spawn(certificate.follow_files());
    }
    let serve = async move {
        let _alive = alive;
        match socket.listen(BACKLOG) {
            Ok(listener) => server.serve(listener).await,
            Err(error) => tracing::error!(%error, "the Nomad API cannot listen"),
        }
    };
    let thread = thread::Builder::new().name("nomad-api".to_owned());
    thread.spawn(move || runtime.block_on(serve)).map_err(Error::Thread)?;
    Ok((handle, async move { drop(ended.await) }))
}
