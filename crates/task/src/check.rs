//! The checks that a kubelet's probe cannot make. What this prints becomes the probe's Event.

use std::net::IpAddr;

use anyhow::{Context, Result, ensure};
use drover_api::sidecar::{CheckRequest, HttpCheck, POD_ADDRESS_VARIABLE};
use ureq::http::Request;

use crate::{
    http::{self, Trust},
    order::Order,
    task_directory::TaskDirectory,
};

pub fn run(request: CheckRequest) -> Result<()> {
    match request {
        CheckRequest::Http(check) => request_page(check),
        CheckRequest::Script { command, timeout } => {
            let run = Order::Run { command, timeout }.send(&TaskDirectory::own())?;
            run.map(drop).context("the task is not running")
        }
    }
}

/// As a kubelet does, it verifies no certificate.
fn request_page(check: HttpCheck) -> Result<()> {
    let host = check.host.map_or_else(|| std::env::var(POD_ADDRESS_VARIABLE), Ok)?;
    let host = if let Ok(IpAddr::V6(_)) = host.parse() { format!("[{host}]") } else { host };
    let scheme = if check.is_tls { "https" } else { "http" };
    let url = format!("{scheme}://{host}:{}/{}", check.port, check.path.trim_start_matches('/'));
    let mut request = Request::builder().method(check.method.as_str()).uri(url);
    for (name, value) in &check.headers {
        request = request.header(name, value);
    }
    let status = http::agent(Trust::Anyone, check.timeout).run(request.body(check.body)?)?.status();
    ensure!(status.is_success(), "{} {} was answered with {status}", check.method, check.path);
    Ok(())
}
