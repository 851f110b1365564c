//! `drover doctor`: checks a cluster, and the hidden command that its pod runs.

use std::{fs, net::SocketAddr, time::Duration};

use drover_api::Ranges;
use drover_ops::doctor::{self, Check, Finding, Options, Verdict};
use futures::future::join_all;
use tokio::{net::TcpStream, time::timeout};

use super::{
    Connect, Error, Exit,
    output::{Line, Output, Page, Tone},
};

pub const EXIT_CODES: &str = "\
Exit codes:
  0  no problem, though there may be warnings  2  a mistake in the arguments
  1  the cluster cannot be examined            3  a problem was found";

const CONNECT_LIMIT: Duration = Duration::from_secs(3);
const TERMINATION_MESSAGE: &str = "/dev/termination-log";

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Drover's image, of which one pod is run and deleted [default: the installed one]
    #[arg(long, value_name = "IMAGE")]
    image: Option<String>,

    /// The controller's --dynamic-ports [default: the installed ones, or 20000-29999]
    #[arg(long, value_name = "RANGES")]
    dynamic_ports: Option<Ranges>,

    #[command(flatten)]
    output: Output,
}

pub async fn run(Args { image, dynamic_ports, output }: Args, connect: &Connect) -> Result<Exit, Error> {
    let findings = doctor::examine(&connect.open().await?, Options { image, dynamic_ports }).await?;
    output.show(&findings[..], draw)?;
    Ok(if findings.iter().any(|finding| finding.verdict == Verdict::Problem) {
        Exit::Failed
    } else {
        Exit::Success
    })
}

fn draw(findings: &[Finding]) -> Page {
    let mut page = Page::default();
    for Finding { check, verdict, found, cost, remedy } in findings {
        let (tone, word) = match verdict {
            Verdict::Ok => (Tone::Good, "ok"),
            Verdict::Warning => (Tone::Warn, "warning"),
            Verdict::Problem => (Tone::Bad, "problem"),
            Verdict::Unchecked => (Tone::Plain, "unchecked"),
        };
        let name =
            if *check == Check::PodSecurity { "Pod Security".to_owned() } else { format!("{check:?}") };
        page.line(Line::toned(tone, format!("{word:<11}")).and(format!("{name}: {found}")));
        for (label, text) in [("Cost", cost), ("To mend", remedy)] {
            page.append(Page::from_iter(
                text.iter().map(|text| Line::from(format!("{:11}{label}: {text}", ""))),
            ));
        }
    }
    page
}

#[derive(Debug, clap::Args)]
pub struct Reach {
    addresses: Vec<SocketAddr>,
}

pub async fn reach(Reach { addresses }: Reach) -> Result<Exit, Error> {
    let silent = addresses.iter().map(async |address| {
        let is_reached = matches!(timeout(CONNECT_LIMIT, TcpStream::connect(address)).await, Ok(Ok(_)));
        (!is_reached).then(|| format!("{address}\n"))
    });
    let message = String::from_iter(join_all(silent).await.into_iter().flatten());
    fs::write(TERMINATION_MESSAGE, message)
        .map_err(|error| Error::new(format!("cannot write {TERMINATION_MESSAGE}: {error}")))?;
    Ok(Exit::Success)
}
