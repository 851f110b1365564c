//! Every decision that Drover makes. Nothing here has a client, a clock or a source of entropy.
//!
//! Data goes one way: [`observe`] fills the [`world`], the planners read it, and [`writes`] come out. The
//! [`engine`] runs them all, and planning a settled world again gives no write.

#![cfg_attr(not(test), warn(clippy::unwrap_used, clippy::expect_used, clippy::panic))]

pub mod catalog;
pub mod condition;
pub mod election;
pub mod engine;
pub mod files;
pub mod job;
pub mod liveness;
pub mod object;
pub mod observe;
pub mod preview;
mod reconcile;
pub mod schedule;
pub mod spec;
mod status;
pub mod task_env;
pub mod time;
pub mod world;
pub mod writes;

use std::{ops::RangeInclusive, path::PathBuf, time::Duration};

use drover_api::{
    Ranges,
    sidecar::{Services, VaultServer},
};

/// Below the NodePorts of a stock cluster, and below the ports of outgoing connections.
pub const DEFAULT_DYNAMIC_PORTS: RangeInclusive<u16> = 20000..=29999;

/// The operator's choices that decisions depend on.
#[derive(Clone, Debug)]
pub struct Settings {
    pub binding: Binding,
    /// How long a host that still answers may leave its lease unrenewed.
    pub max_silence: Duration,
    /// How long a pod stays Terminating on a Down node, holding its host ports and volumes.
    pub terminating_retention: Duration,
    pub dynamic_ports: Ranges,
    /// Host paths that hold the same data on every node.
    pub shared_paths: Vec<PathBuf>,
    /// Whether to keep a standing connection to each kubelet.
    pub node_links: bool,
    /// Whether an instance that fits nowhere may stop pods of lower priority.
    pub preemption: bool,
    /// `None` where no replica of Drover runs, as in a preview.
    pub replica: Option<Replica>,
    pub tasks: TaskSettings,
}

impl Settings {
    /// The kinds to watch in the whole cluster.
    pub fn watched_kinds(&self) -> Vec<object::Kind> {
        object::Kind::ALL.into_iter().chain(self.preemption.then_some(object::Kind::Budget)).collect()
    }
}

/// What `drover-task` needs in the pods that have it.
#[derive(Clone, Debug, Default)]
pub struct TaskSettings {
    /// The image that holds it.
    pub image: Option<String>,
    pub services: Services,
}

impl TaskSettings {
    /// For a preview, which cannot know the controller's own.
    pub fn stand_in() -> Self {
        let vault = VaultServer {
            address: String::new(),
            auth_mount: String::new(),
            audience: "vault.io".to_owned(),
        };
        Self {
            image: Some("drover".to_owned()),
            services: Services { vault: Some(vault), ..Services::default() },
        }
    }
}

/// Which of Drover's replicas this is.
#[derive(Clone, Debug)]
pub struct Replica {
    pub identity: String,
    /// The leader Lease, which it shares with the others.
    pub lease: object::Key,
}

/// How a pod gets onto the node that Drover chose.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Binding {
    /// Set `nodeName`, unless the pod needs kube-scheduler
    Direct,
    /// Pin every pod with node affinity, and let kube-scheduler bind it
    Scheduler,
}

#[cfg(test)]
mod tests {
    use std::{fs, path::Path};

    /// Each may use only those before it. The compiler sees to that between crates, but not between modules.
    const LAYERS: [&str; 17] = [
        "time",
        "condition",
        "object",
        "election",
        "spec",
        "world",
        "observe",
        "writes",
        "task_env",
        "liveness",
        "catalog",
        "files",
        "reconcile",
        "schedule",
        "status",
        "job",
        "engine",
    ];

    fn source(path: &Path) -> String {
        match fs::read_dir(path) {
            Ok(entries) => entries.map(|entry| source(&entry.unwrap().path())).collect(),
            Err(_) => fs::read_to_string(path.with_extension("rs")).unwrap(),
        }
    }

    /// The first name of each path that starts at the crate's root.
    fn used_modules(source: &str) -> Vec<String> {
        let mut used = Vec::new();
        for rest in source.split("crate::").skip(1) {
            let (mut depth, mut top_level) = (0, String::new());
            for character in rest.chars() {
                depth += i32::from(character == '{') - i32::from(character == '}');
                if depth <= 1 && !"{}".contains(character) {
                    top_level.push(character);
                }
                if depth == 0 && !character.is_alphanumeric() && character != '_' {
                    break;
                }
            }
            used.extend(
                top_level
                    .split(',')
                    .filter_map(|path| Some(path.trim().split([':', ';', ')']).next()?.to_owned())),
            );
        }
        used
    }

    #[test]
    fn the_modules_form_no_circle() {
        let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
        for (position, layer) in LAYERS.iter().enumerate() {
            // Links in comments may point anywhere.
            let source = source(&root.join(layer));
            let code: String = source.lines().filter(|line| !line.trim_start().starts_with("//")).collect();
            for used in used_modules(&code) {
                assert!(
                    !LAYERS[position + 1..].contains(&used.as_str()) && used != "preview",
                    "{layer} uses {used}"
                );
            }
        }
        assert_eq!(used_modules("use crate::{a::{b, c}, d}; crate::e::f()"), ["a", "d", "e"]);
    }
}
