//! `drover controller`: flags, logging and the runtime.

use std::{
    io::{self, IsTerminal},
    net::{IpAddr, SocketAddr},
    path::PathBuf,
    time::Duration,
};

use drover_api::{GoDuration, Ranges};
use drover_core::{
    Binding, DEFAULT_DYNAMIC_PORTS, Replica, Settings, liveness::MIN_UNPROBED_LIMIT, object::Key,
};
use tracing_subscriber::EnvFilter;

use super::{catalog, tasks};
use crate::{
    controller::{self, Options},
    kubeconfig,
};

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum BindingFlag {
    /// Set `nodeName`, unless the pod needs kube-scheduler
    Direct,
    /// Pin every pod with node affinity, and let kube-scheduler bind it
    Scheduler,
}

#[derive(Debug, clap::Args)]
pub struct Args {
    /// This replica's name in the leader Lease [default: the host name and process id]
    #[arg(long, value_name = "NAME", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    identity: Option<String>,

    /// The namespace of the leader Lease [default: the kubeconfig's, or the pod's own]
    #[arg(long, value_name = "NS")]
    lease_namespace: Option<String>,

    /// The name of the leader Lease
    #[arg(long, value_name = "NAME", default_value = "drover")]
    lease_name: String,

    /// How long the Lease of a leader that has stopped renewing stays its own, in whole seconds
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = lease_duration)]
    lease_duration: Duration,

    /// Serve /healthz, /readyz and /metrics on this address; [::]:PORT is every IPv4 and IPv6 address
    #[arg(long, value_name = "ADDR")]
    listen: Option<SocketAddr>,

    /// The address at which other replicas reach --listen, to tell quickly that a leader is dead [default: that of --listen]
    #[arg(long, value_name = "IP", env = "DROVER_ADVERTISE_IP", requires = "listen")]
    advertise_ip: Option<IpAddr>,
    /// Keep a connection to each kubelet, to notice a dead node in about a second
    #[arg(long, value_name = "BOOL", default_value_t = true, action = clap::ArgAction::Set)]
    node_links: bool,
    /// Let an instance that fits nowhere stop Drover's pods of a lower PriorityClass
    #[arg(long)]
    preemption: bool,

    /// How pods get onto the nodes that Drover chooses
    #[arg(long, value_enum, default_value_t = BindingFlag::Direct)]
    binding: BindingFlag,

    /// How long a host that still answers may leave its lease unrenewed, or say that it is not ready, before it is Down
    #[arg(long, value_name = "DURATION", default_value = "90s", value_parser = max_silence)]
    max_silence: Duration,

    /// How long a pod may stay Terminating on a Down node before it is removed
    #[arg(long, value_name = "DURATION", default_value = "1h")]
    terminating_retention: GoDuration,

    /// The host ports that dynamic ports are picked from, outside --node-port-range
    #[arg(long, value_name = "RANGES", default_value_t = DEFAULT_DYNAMIC_PORTS.collect(), value_parser = ports)]
    dynamic_ports: Ranges,

    /// The cluster's NodePorts, as in the API server's --service-node-port-range
    #[arg(long, value_name = "RANGE", default_value = "30000-32767", value_parser = ports)]
    node_port_range: Ranges,

    /// A host path that holds the same data on every node, such as an NFS mount; may be repeated
    #[arg(long = "shared-path", value_name = "PATH", value_parser = absolute_path)]
    shared_paths: Vec<PathBuf>,

    /// The kubeconfig file [default: $KUBECONFIG, ~/.kube/config, then the pod's service account]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,

    /// The kubeconfig context [default: the current one]
    #[arg(long, value_name = "NAME")]
    context: Option<String>,

    /// The format of the log, which goes to standard error
    #[arg(long, value_enum, default_value_t = LogFormat::Text)]
    log_format: LogFormat,

    /// The least severe messages to log: error, warn, info, debug or trace
    #[arg(long, value_name = "LEVEL", default_value = "info")]
    log_level: tracing::Level,

    #[command(flatten)]
    tasks: tasks::Flags,
    #[command(flatten)]
    nomad_api: catalog::NomadApi,

    #[command(flatten)]
    consul: catalog::Consul,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot start the runtime: {0}")]
    Runtime(io::Error),
    #[error(transparent)]
    Flags(#[from] catalog::FlagError),
    #[error(
        "--dynamic-ports {dynamic} overlaps the NodePort range {node_ports}, where a Service could take a pod's \
         traffic: choose other ports, or give the cluster's own range as --node-port-range"
    )]
    PortsOverlap { dynamic: Ranges, node_ports: Ranges },
    #[error(transparent)]
    Config(#[from] kubeconfig::Error),
    #[error(transparent)]
    Controller(#[from] controller::Error),
}

fn duration(text: &str) -> Result<Duration, String> {
    text.parse::<GoDuration>().map(|parsed| parsed.0).map_err(|error| error.to_string())
}

fn lease_duration(text: &str) -> Result<Duration, String> {
    let duration = duration(text)?;
    if duration.subsec_nanos() != 0 || !(1..=60).contains(&duration.as_secs()) {
        return Err("must be a whole number of seconds, from 1s to 60s".to_owned());
    }
    Ok(duration)
}

fn max_silence(text: &str) -> Result<Duration, String> {
    let duration = duration(text)?;
    if duration < MIN_UNPROBED_LIMIT {
        let least = GoDuration(MIN_UNPROBED_LIMIT);
        return Err(format!("must be at least {least}, the limit for a host that cannot be probed"));
    }
    Ok(duration)
}

fn ports(text: &str) -> Result<Ranges, String> {
    let ports = text.parse::<Ranges>().map_err(|error| error.to_string())?;
    if ports.is_empty() || ports.contains(0) {
        Err("must hold ports from 1 to 65535".to_owned())
    } else {
        Ok(ports)
    }
}

pub fn absolute_path(text: &str) -> Result<PathBuf, &'static str> {
    Some(PathBuf::from(text)).filter(|path| path.is_absolute()).ok_or("must start with /")
}

pub fn run(args: Args) -> Result<(), Error> {
    if args.dynamic_ports.iter().any(|port| args.node_port_range.contains(port)) {
        return Err(Error::PortsOverlap { dynamic: args.dynamic_ports, node_ports: args.node_port_range });
    }
    let (nomad_api, consul) = (args.nomad_api.into_options()?, args.consul.into_options()?);
    start_logging(args.log_format, args.log_level);
    // Planning runs on this thread. The workers decode watches and renew the Lease, whatever it does.
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build();
    let runtime = runtime.map_err(Error::Runtime)?;
    let result = runtime.block_on(async {
        let config = kubeconfig::load(args.kubeconfig.as_deref(), args.context).await?;
        let identity = args.identity.unwrap_or_else(default_identity);
        let lease_namespace = args.lease_namespace.unwrap_or_else(|| config.default_namespace.clone());
        let replica =
            Replica { identity: identity.clone(), lease: Key::new(&lease_namespace, &args.lease_name) };
        let advertised =
            args.listen.map(|own| SocketAddr::new(args.advertise_ip.unwrap_or(own.ip()), own.port()));
        let options = Options {
            identity,
            lease_namespace,
            advertised: advertised.filter(|address| !address.ip().is_unspecified()),
            lease_name: args.lease_name,
            lease_duration: args.lease_duration,
            listen: args.listen,
            task_listen: args.tasks.task_listen,
            nomad_api,
            consul,
            settings: Settings {
                binding: match args.binding {
                    BindingFlag::Direct => Binding::Direct,
                    BindingFlag::Scheduler => Binding::Scheduler,
                },
                max_silence: args.max_silence,
                terminating_retention: args.terminating_retention.0,
                dynamic_ports: args.dynamic_ports,
                shared_paths: args.shared_paths,
                node_links: args.node_links,
                preemption: args.preemption,
                replica: Some(replica),
                tasks: args.tasks.into_settings(args.advertise_ip),
            },
        };
        Ok(controller::run(config, options).await?)
    });
    // A name lookup that hangs must not hold up the exit.
    runtime.shutdown_background();
    result
}

fn default_identity() -> String {
    let host = std::fs::read_to_string("/proc/sys/kernel/hostname").or_else(|_| std::env::var("HOSTNAME"));
    format!("{}-{}", host.as_deref().unwrap_or("drover").trim(), std::process::id())
}

/// Libraries report through their errors, so their own logs are only shown at the trace level.
fn start_logging(format: LogFormat, level: tracing::Level) {
    let filter = EnvFilter::new(if level == tracing::Level::TRACE {
        "debug".to_owned()
    } else {
        format!("off,drover={level}")
    });
    let log = tracing_subscriber::fmt().with_env_filter(filter).with_writer(io::stderr).with_target(false);
    match format {
        LogFormat::Text => {
            log.with_ansi(io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none()).init()
        }
        LogFormat::Json => log.json().flatten_event(true).init(),
    }
}
