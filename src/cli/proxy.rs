//! `drover proxy`: Nomad's API and the web page on this machine.

use std::net::SocketAddr;

use drover_ops::{cluster::connection::Connection, job::RunOptions};
use tokio::net::TcpListener;

use super::{Connect, Error, Exit, output, placement::ControllerFlags};
use crate::server::proxy::Proxy;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// A loopback address; port 0 takes a free one
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:4646", value_parser = loopback)]
    listen: SocketAddr,

    #[command(flatten)]
    controller: ControllerFlags,
}

fn loopback(text: &str) -> Result<SocketAddr, &'static str> {
    let address = text.parse().ok().filter(|address: &SocketAddr| address.ip().is_loopback());
    address.ok_or("must be a loopback address and a port, since the proxy acts with your credentials")
}

pub async fn run(args: Args, connect: &Connect) -> Result<Exit, Error> {
    let Args { listen, controller } = args;
    let config = connect.config().await?;
    let (session, watches) = (connect.session(config.clone())?, Connection::new(config).map_err(Error::new)?);
    let server = session.server().to_owned();
    let plan = controller.into_options(RunOptions::default());
    let proxy = Proxy::new(session, watches, plan).await.map_err(Error::new)?;
    let cannot_listen = |error| Error::new(format!("cannot listen on {listen}: {error}"));
    let listener = TcpListener::bind(listen).await.map_err(cannot_listen)?;

    let reach = if proxy.is_confined { "only the namespace" } else { "by default the namespace" };
    output::note(format!("Serving Nomad's API for {server}, and {reach} {}, until Ctrl-C.", proxy.namespace));
    let address = listener.local_addr().map_err(cannot_listen)?;
    output::note(format!("The web page is at http://{address}/ui/"));
    output::print(format!("export NOMAD_ADDR=http://{address}"))?;
    output::print(format!("export NOMAD_TOKEN={}  # not needed by your own user on Linux", proxy.token))?;
    proxy.serve(listener).await;
    Ok(Exit::Success)
}
