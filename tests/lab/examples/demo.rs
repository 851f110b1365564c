//! `make demo`: tells [`drover_lab::story`] on a terminal.

use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use clap::Parser;
use drover_lab::story::{Instance, Recovery, Requests, Story, Victim};
use drover_lab::{Image, Lab, Result, checkout, eventually, real_nodes_possible, secs};

const NODES: usize = 3;

/// Runs a web job on a local cluster, kills a node while requests flow, and times the recovery.
#[derive(Parser)]
#[command(name = "demo")]
struct Options {
    /// Leave the cluster up until Ctrl-C
    #[arg(long)]
    keep: bool,

    /// The kubelets' nodeLeaseDurationSeconds
    #[arg(long, value_name = "SECONDS", default_value_t = 40, value_parser = clap::value_parser!(u32).range(4..=120))]
    lease: u32,

    /// Kill the node that hosts Drover's leader
    #[arg(long)]
    kill_leader: bool,

    /// Save a picture of the web page after the recovery
    #[arg(long, value_name = "FILE")]
    screenshot: Option<PathBuf>,
}

#[tokio::main]
async fn main() -> ExitCode {
    match run(Options::parse()).await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("The demo failed: {error:#}");
            ExitCode::FAILURE
        }
    }
}

async fn run(options: Options) -> Result<()> {
    let (builder, kind) = match real_nodes_possible() {
        Ok(()) => (Lab::real(NODES), "real"),
        Err(reason) => {
            println!("Using simulated nodes, since {reason}.");
            println!("Their pods run nothing, so Drover runs beside the cluster, and no page is fetched.");
            (Lab::simulated(NODES), "simulated")
        }
    };
    println!("Building a static drover for the image");
    let binary = checkout::static_binary().await?;
    println!("Starting {NODES} {kind} nodes with {} s leases, and installing the chart", options.lease);
    let story = Story::begin(builder.lease_seconds(options.lease), &binary).await?;

    let victim = if options.kill_leader { Victim::Leader } else { Victim::Worker };
    if options.screenshot.is_some() {
        run_other_jobs(&story.lab).await?;
    }
    // It starts now, so that the failover can be watched.
    let page = if options.keep { Some(serve_page(&story.lab, &binary)?) } else { None };
    tell(&story, victim).await.inspect_err(|_| story.lab.print_logs())?;
    if let Some(file) = &options.screenshot {
        take_screenshot(&story.lab, &binary, file).await?;
    }

    if let Some((address, _proxy)) = page {
        let lab = &story.lab;
        println!("\nThe web page is at {address}");
        println!("The cluster stays up until you press Ctrl-C. In another terminal:");
        println!("  export KUBECONFIG={}", lab.kubeconfig().display());
        println!("  export PATH={}:$PATH", lab.tools().bin_dir().display());
        println!("  kubectl get drover,pods -o wide");
        tokio::signal::ctrl_c().await?;
    }
    Ok(())
}

/// Runs `drover proxy` on the host's own network, where the user's browser is. Returns the page's address.
fn serve_page(lab: &Lab, binary: &Path) -> Result<(String, tokio::process::Child)> {
    let free =
        TcpListener::bind("127.0.0.1:4646").or_else(|_| TcpListener::bind("127.0.0.1:0"))?.local_addr()?;
    let mut proxy = tokio::process::Command::new(binary);
    proxy.args(["proxy", &format!("--listen={free}")]).env("KUBECONFIG", lab.kubeconfig());
    let proxy = proxy.stdout(std::process::Stdio::null()).kill_on_drop(true).spawn()?;
    Ok((format!("http://{free}/ui/"), proxy))
}

async fn run_other_jobs(lab: &Lab) -> Result<()> {
    lab.import(Image::busybox("busybox:1.37")).await;
    let jobs = checkout::root().join("tests/lab/examples/screenshot.yaml");
    lab.kubectl(&["apply", "--filename", &jobs.to_string_lossy()]).await?;
    lab.kubectl(&["wait", "djob", "--all", "--for=condition=Ready", "--timeout=2m"]).await.map(drop)
}

async fn take_screenshot(lab: &Lab, binary: &Path, file: &Path) -> Result<()> {
    let (mut proxy, address) = (lab.command(binary), lab.free_address());
    proxy.args(["proxy", &format!("--listen={address}")]).env("KUBECONFIG", lab.inner_kubeconfig("viewer")?);
    let (_proxy, browser) = (lab.spawn("proxy", proxy), lab.browser().await?);
    eventually("the proxy listens", secs(60), async || lab.accepts(address).await == Some(true)).await;
    browser.resize(1180, 600).await?;
    browser.open(&format!("http://{address}/ui/")).await?;
    browser.until_shown("body", &["Live", "Leader", "Serving again after"]).await;
    browser.screenshot(file).await
}

async fn tell(story: &Story, victim: Victim) -> Result<()> {
    let leader = story.lab.release().leader().await?;
    println!("  {} leads, on {}", leader.pod, leader.node);

    println!("Applying examples/web.yaml");
    let instances = story.run_web().await?;
    instances.iter().for_each(show);

    let lost = story.choose(victim, &instances).await?;
    let node = &lost.node;
    println!("Killing {node} just after its next heartbeat, the worst moment");
    let recovery = story.kill_node_of(lost).await?;
    println!("  {:4.1} s  {node} is killed", 0.0);
    for (time, event) in timeline(lost, &recovery) {
        println!("  {:4.1} s  {event}", time.as_secs_f64());
    }
    show(&recovery.replacement);
    if let Some(Requests { service, sent, failed, .. }) = recovery.requests {
        println!("{failed} of {sent} requests to the Service at http://{service}/ failed");
    }
    Ok(())
}

fn timeline(lost: &Instance, recovery: &Recovery) -> Vec<(Duration, String)> {
    let Instance { node, address, .. } = lost;
    let successor = if recovery.was_spare { "spare" } else { "replacement" };
    let mut events = Vec::new();
    if let Some(time) = recovery.suspect {
        events.push((time, format!("{node} is Suspect")));
    }
    events.extend([
        (recovery.withdrawn, format!("{address} is withdrawn from the Service")),
        (recovery.running, format!("a {successor} is running on {}", recovery.replacement.node)),
        (recovery.serving, format!("the {successor} is registered and serving")),
        (recovery.down, format!("{node} is Down")),
        (recovery.collected, format!("the registration of {address} is collected")),
    ]);
    if let Some(time) = recovery.requests.and_then(|requests| requests.last_failure) {
        events.push((time, "the last request to fail is sent".to_owned()));
    }
    events.sort_by_key(|(time, _)| *time);
    events
}

fn show(Instance { pod, node, address, page }: &Instance) {
    match page {
        Some(page) => println!("  GET http://{address}/ ({node}): {}", page.trim()),
        None => println!("  {address} ({node}): {pod}"),
    }
}
