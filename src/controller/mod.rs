//! Observe, plan, write: starts the controller's tasks, supervises them, and stops them in order.

mod driver;
mod election;
mod event;
mod health;
mod kubelet_tls;
mod links;
mod metrics;
mod preflight;
mod probe;
mod reports;
mod request;
mod secrets;
mod writer;

use std::{collections::BTreeMap, io, net::SocketAddr, sync::Arc, time::Duration};

use drover_core::{
    Settings,
    election::{Election, Leadership},
    engine::Engine,
};
use drover_ops::{
    Session,
    cluster::connection::{self, Connection},
    job::{PlanOptions, RunOptions},
    session,
};
use kube::Config;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::{
    signal::unix::{SignalKind, signal},
    sync::{Notify, Semaphore, mpsc, oneshot, watch},
    task::JoinSet,
};

use self::{
    driver::Driver, election::Candidate, health::LoopStatus, links::Links, metrics::Metrics,
    secrets::SecretWatches, writer::Writer,
};
use crate::{catalog::Catalog, clock::Clock, consul, listen, server, watcher::Watcher};

/// How long a request that is made for a caller of the Nomad API may take.
const CALLERS_DEADLINE: Duration = Duration::from_secs(10);

pub struct Options {
    pub identity: String,
    pub lease_namespace: String,
    pub lease_name: String,
    pub lease_duration: Duration,
    pub listen: Option<SocketAddr>,
    /// Where the other replicas reach `listen`.
    pub advertised: Option<SocketAddr>,
    /// Where pods' sidecars send their reports.
    pub task_listen: Option<SocketAddr>,
    pub nomad_api: Option<server::Options>,
    pub consul: Option<consul::Options>,
    pub settings: Settings,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot use the kubeconfig: {0}")]
    Client(connection::Error),
    #[error(transparent)]
    Callers(session::Error),
    #[error("the CustomResourceDefinition {0} is not installed: run `drover crds | kubectl apply -f -`")]
    MissingCrd(&'static str),
    #[error(
        "the definitions are older than this controller: upgrade them with `drover crds | kubectl apply -f -`"
    )]
    OutdatedCrds,
    #[error("cannot use the API server at {0}: {1}")]
    Rejected(String, connection::Error),
    #[error("cannot listen on {0}: {1}")]
    Listen(SocketAddr, io::Error),
    #[error("cannot serve the Nomad API: {0}")]
    NomadApi(#[from] server::Error),
    #[error("cannot mirror to Consul: {0}")]
    Consul(#[from] consul::Error),
    #[error("cannot handle signals: {0}")]
    Signals(io::Error),
    #[error("cannot set up metrics: {0}")]
    Metrics(#[from] prometheus::Error),
    #[error("cannot set up TLS for connections to the kubelets: {0}")]
    Links(#[from] tokio_rustls::rustls::Error),
    #[error("a background task has stopped")]
    TaskStopped,
}

/// Runs until SIGTERM or SIGINT.
pub async fn run(config: Config, mut options: Options) -> Result<(), Error> {
    let mut stopped = std::pin::pin!(termination().map_err(Error::Signals)?);
    let clock = Clock::start();
    raise_file_limit();
    let mut metrics = Metrics::new()?;
    let connect = |counters| {
        Connection::new(config.clone())
            .map(|connection| connection.with_metrics(counters))
            .map_err(Error::Client)
    };
    let watches = Arc::new(connect(metrics.for_connection("watch"))?);
    let writes = Arc::new(connect(metrics.for_connection("write"))?);
    let lease = connect(metrics.for_connection("lease"))?;

    let mut tasks = JoinSet::new();
    let loop_status = watch::Sender::new(LoopStatus::default());
    if let Some(address) = options.listen {
        let listener = listen::bind(address).and_then(|socket| socket.listen(health::BACKLOG));
        let listener = listener.map_err(|error| Error::Listen(address, error))?;
        tasks.spawn(health::serve(listener, metrics.registry.clone(), loop_status.subscribe(), clock));
    }
    let catalog = watch::Sender::new(Catalog::default());
    if let Some(api) = options.nomad_api.take() {
        let reviews = connect(metrics.for_connection("catalog"))?;
        let mut anonymous = config.clone();
        anonymous.auth_info = Default::default();
        let Settings { dynamic_ports, shared_paths, preemption, .. } = options.settings.clone();
        let callers = server::Callers {
            session: Session::new(anonymous, CALLERS_DEADLINE, |_| {}).map_err(Error::Callers)?,
            plan: PlanOptions { run: RunOptions::default(), dynamic_ports, shared_paths, preemption },
        };
        let (runtime, ended) =
            server::start(api, catalog.subscribe(), reviews, callers, clock, metrics.server.clone())?;
        metrics.runtimes.push(runtime);
        tasks.spawn(ended);
    }
    if let Some(consul) = &options.consul {
        consul.check()?;
    }
    let server = config.cluster_url.to_string();
    tokio::select! {
        checked = preflight::check(&watches, &server, &options) => checked?,
        () = &mut stopped => return Ok(()),
    }
    tracing::info!(version = env!("CARGO_PKG_VERSION"), identity = options.identity, server, "starting");

    let (sender, updates) = mpsc::channel(driver::BATCH);
    let relist: BTreeMap<_, _> =
        options.settings.watched_kinds().into_iter().map(|kind| (kind, Arc::new(Notify::new()))).collect();
    for (&kind, relist) in &relist {
        tasks.spawn(
            Watcher {
                kind,
                namespace: None,
                connection: watches.clone(),
                clock,
                updates: sender.clone(),
                relist: relist.clone(),
            }
            .run(),
        );
    }

    let leadership = watch::Sender::new(Leadership::default());
    let fit_until = watch::Sender::new(None);
    if let Some(options) = options.consul {
        let mirror = consul::Mirror {
            options,
            catalog: catalog.subscribe(),
            leadership: leadership.subscribe(),
            fit_until: fit_until.subscribe(),
            connection: connect(metrics.for_connection("catalog"))?,
            clock,
            metrics: metrics.consul.clone(),
        };
        tasks.spawn(mirror.run());
    }
    let (engine, reports) = mpsc::channel(reports::IN_FLIGHT);
    if let Some(address) = options.task_listen {
        let listener = listen::bind(address).and_then(|socket| socket.listen(health::BACKLOG));
        let reception = reports::Reception {
            reviews: connect(metrics.for_connection("catalog"))?,
            leadership: leadership.subscribe(),
            clock,
            engine,
            places: Semaphore::new(reports::IN_FLIGHT),
        };
        tasks.spawn(reports::serve(listener.map_err(|error| Error::Listen(address, error))?, reception));
    }
    let identity = options.identity.as_str().into();
    let writer = Writer { connection: writes, clock, leadership: leadership.subscribe(), identity };
    let candidate = Candidate {
        election: Election::new(options.identity, options.advertised, options.lease_duration),
        connection: lease,
        clock,
        namespace: options.lease_namespace,
        name: options.lease_name,
        fit_until: fit_until.subscribe(),
        leadership,
    };
    let (resign, resigned) = oneshot::channel();
    let mut election = tokio::spawn(candidate.run(resigned));
    let engine = Engine::new(options.settings);
    let leadership = writer.leadership.clone();
    let secrets = SecretWatches::new(watches.clone(), clock, sender.clone());
    let kubelet_tls = kubelet_tls::KubeletTls::new()?;
    let driver = Driver {
        engine,
        clock,
        writer,
        metrics,
        updates,
        reports,
        relist,
        secrets,
        links: Links::new(clock, kubelet_tls.clone()),
        kubelet_tls,
        leadership,
        fit_until,
        loop_status,
        catalog,
    };

    // Leaving this drops the driver, which cancels its writes, before the Lease is given back.
    let result = tokio::select! {
        () = stopped => Ok(()),
        _ = driver.run() => Err(Error::TaskStopped),
        _ = tasks.join_next() => Err(Error::TaskStopped),
        _ = &mut election => return Err(Error::TaskStopped),
    };
    tracing::info!("stopping");
    // The mirror writes too.
    tasks.abort_all();
    drop(resign);
    election.await.map_err(|_| Error::TaskStopped).and(result)
}

/// Each node's link is an open file, and container runtimes often leave the soft limit at 1,024.
fn raise_file_limit() {
    let limit = getrlimit(Resource::Nofile);
    if let Err(error) = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit }) {
        tracing::warn!(%error, "cannot raise the limit on open files");
    }
}

fn termination() -> io::Result<impl Future<Output = ()>> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}
