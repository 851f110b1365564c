//! Checks a cluster, before Drover is installed on it or after. Each finding says what it costs, and how to mend it.
//!
//! The only thing that it stores is one short-lived pod, since only a pod can tell what pods can pull and reach.

mod cluster;
mod install;
mod rights;
mod trial;

use drover_api::Ranges;
use serde::Serialize;

use self::install::Install;
pub use self::trial::REACH_COMMAND;
use crate::{Session, session::Error};

#[derive(Clone, Debug)]
pub struct Options {
    /// The image to try. Once Drover is installed, it defaults to the one that pods get `drover-task` from.
    pub image: Option<String>,
    /// The controller's flag. Once Drover is installed, it defaults to what the controller has.
    pub dynamic_ports: Option<Ranges>,
}

#[derive(Debug, Serialize)]
pub struct Finding {
    pub check: Check,
    pub verdict: Verdict,
    pub found: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub remedy: Option<String>,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq, Serialize)]
pub enum Check {
    Version,
    Controller,
    Rights,
    Kubelets,
    Ports,
    PodSecurity,
    Fence,
    Image,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq, Serialize)]
pub enum Verdict {
    Ok,
    /// Drover works, and less well than it could.
    Warning,
    /// Drover, or something that most users need of it, does not work.
    Problem,
    Unchecked,
}

impl Check {
    fn ok(self, found: impl Into<String>) -> Finding {
        Finding { check: self, verdict: Verdict::Ok, found: found.into(), cost: None, remedy: None }
    }

    fn unchecked(self, why: impl Into<String>) -> Finding {
        Finding { verdict: Verdict::Unchecked, ..self.ok(why) }
    }

    fn warning(self, found: impl Into<String>, cost: &str, remedy: impl Into<String>) -> Finding {
        Finding {
            verdict: Verdict::Warning,
            cost: Some(cost.to_owned()),
            remedy: Some(remedy.into()),
            ..self.ok(found)
        }
    }

    fn problem(self, found: impl Into<String>, cost: &str, remedy: impl Into<String>) -> Finding {
        Finding { verdict: Verdict::Problem, ..self.warning(found, cost, remedy) }
    }

    /// A check that cannot be made does not hide the others.
    fn or_unchecked(self, result: Result<Finding, Error>) -> Finding {
        result.unwrap_or_else(|error| self.unchecked(error.to_string()))
    }
}

/// Fails only if the user cannot tell whether Drover is installed, since most checks depend on that.
pub async fn examine(session: &Session, options: Options) -> Result<Vec<Finding>, Error> {
    let (version, install) = (cluster::version(session).await?, Install::find(session).await?);
    let install = install.as_ref();
    let image = options.image.or_else(|| install?.flag("task-image").map(str::to_owned));
    let dynamic_ports = options.dynamic_ports.or_else(|| install?.flag("dynamic-ports")?.parse().ok());
    let (image, reach) = trial::run(session, image.as_deref()).await;
    let (controller, rights, kubelets) = match install {
        Some(install) => (
            install.controller(session).await,
            rights::of_controller(session, install).await,
            install.links(session).await,
        ),
        None => (
            Ok(Check::Controller.ok("Drover is not installed yet")),
            rights::to_install(session).await,
            Ok(reach),
        ),
    };
    Ok(vec![
        version,
        Check::Controller.or_unchecked(controller),
        Check::Rights.or_unchecked(rights),
        Check::Kubelets.or_unchecked(kubelets),
        Check::Ports.or_unchecked(cluster::ports(session, dynamic_ports).await),
        Check::PodSecurity.or_unchecked(cluster::pod_security(session).await),
        Check::Fence.or_unchecked(install::fence(session, install.is_some()).await),
        image,
    ])
}

/// The first few, and how many more there are.
fn some_of(all: &[String]) -> String {
    const NAMED: usize = 5;
    match all.split_at_checked(NAMED) {
        Some((named, more @ [_, ..])) => format!("{} and {} more", named.join(", "), more.len()),
        _ => all.join(", "),
    }
}
