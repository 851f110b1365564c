//! A task's directories: `local/`, `secrets/` and the group's `alloc/`.
//!
//! Each becomes an `emptyDir`.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::{Container, EmptyDirVolumeSource, PodSpec, Volume, VolumeMount};

use super::{names, reader::Spanned, scope::Scope, volumes};

/// A task that runs on the node itself has its directories under this, and not at the root. Only it sees them there.
pub const ON_THE_NODE: &str = "/run/drover";

#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum Root {
    Local,
    Secrets,
    Alloc,
    /// The rest of the task's directory, which a container sees only through a bind.
    Task,
}

impl Root {
    pub const MOUNTED: [Self; 3] = [Self::Local, Self::Secrets, Self::Alloc];

    pub fn name(self) -> &'static str {
        match self {
            Self::Local => "local",
            Self::Secrets => "secrets",
            Self::Alloc => "alloc",
            Self::Task => "task",
        }
    }

    pub fn variable(self) -> &'static str {
        match self {
            Self::Local | Self::Task => "NOMAD_TASK_DIR",
            Self::Secrets => "NOMAD_SECRETS_DIR",
            Self::Alloc => "NOMAD_ALLOC_DIR",
        }
    }

    pub fn place(self) -> Place {
        Place { root: self, rest: String::new() }
    }
}

/// A path within a task's directory.
#[derive(Clone, Debug, PartialEq)]
pub struct Place {
    pub root: Root,
    /// Without `.`, `..` or outer slashes.
    pub rest: String,
}

/// The parts of a path. `None` if it climbs above its start.
pub fn parts(path: &str) -> Option<Vec<&str>> {
    let mut parts = Vec::new();
    for part in path.split('/').filter(|part| !matches!(*part, "" | ".")) {
        if part == ".." {
            parts.pop()?;
        } else {
            parts.push(part);
        }
    }
    Some(parts)
}

pub fn join(directory: &str, rest: &str) -> String {
    if rest.is_empty() { directory.to_owned() } else { format!("{}/{rest}", directory.trim_end_matches('/')) }
}

/// What is left of `path` below `directory`.
pub fn below<'a>(path: &'a str, directory: &str) -> Option<&'a str> {
    let rest = path.strip_prefix(directory.trim_end_matches('/'))?;
    if rest.is_empty() || directory.is_empty() { Some(rest) } else { rest.strip_prefix('/') }
}

impl Place {
    /// An absolute path counts from the task's directory too, as in Nomad.
    pub fn parse(path: &str) -> Option<Self> {
        let path = below(path, ON_THE_NODE).map_or(path, |rest| below(rest, "task").unwrap_or(rest));
        let parts =
            parts(path.strip_prefix("../").filter(|rest| below(rest, "alloc").is_some()).unwrap_or(path))?;
        Some(match Root::MOUNTED.into_iter().find(|root| parts.first() == Some(&root.name())) {
            Some(root) => Self { root, rest: parts[1..].join("/") },
            None => Self { root: Root::Task, rest: parts.join("/") },
        })
    }

    pub fn read(scope: &Scope, text: &Spanned<String>) -> Option<Spanned<Self>> {
        let place = Self::parse(&scope.fixed(text)?);
        if place.is_none() {
            scope.report.refuse(
                &text.span,
                "this path leaves the task's directory",
                "use local/, secrets/ or alloc/",
            );
        }
        place.map(|place| Spanned::new(place, &text.span))
    }

    /// Where a container has it, if it has the root.
    pub fn path(&self) -> String {
        join(&format!("/{}", self.root.name()), &self.rest)
    }

    pub fn below(&self, other: &Self) -> Option<&str> {
        below(&self.rest, &other.rest).filter(|_| self.root == other.root)
    }

    pub fn file_name(&self) -> &str {
        self.rest.rsplit('/').next().unwrap_or_default()
    }
}

/// A part of the task's directory that the container has at another path.
pub struct Bind {
    pub place: Place,
    pub target: Spanned<String>,
    pub read_only: bool,
}

/// What a task has to do with its directories.
#[derive(Default)]
pub struct Layout {
    /// All of the task's strings, but those that only say where something is put.
    pub text: String,
    /// False for a task that Nomad runs with its directory as the root.
    pub is_container: bool,
    /// It runs on the node itself, with no container's root.
    pub is_on_node: bool,
    pub binds: Vec<Bind>,
    /// Where its artifacts go.
    pub downloads: Vec<Place>,
    /// Lines of a template for its hosts file.
    pub hosts: BTreeSet<String>,
    pub has_node_hostname: bool,
}

impl Layout {
    pub fn new(text: String, is_container: bool, is_on_node: bool) -> Self {
        Self { text, is_container, is_on_node, ..Self::default() }
    }

    /// Where the task has a place, apart from any bind.
    pub fn own_path(&self, place: &Place) -> String {
        match place.root {
            _ if !self.is_on_node => place.path(),
            Root::Alloc | Root::Task => format!("{ON_THE_NODE}{}", place.path()),
            Root::Local | Root::Secrets => format!("{ON_THE_NODE}/task{}", place.path()),
        }
    }

    /// `None` for a place outside its three directories that it has not bound.
    pub fn path_of(&self, place: &Place) -> Option<String> {
        if place.root != Root::Task {
            return Some(self.own_path(place));
        }
        self.binds.iter().find_map(|bind| Some(join(&bind.target, place.below(&bind.place)?)))
    }

    /// The same, for what must have a path. The task's whole directory is bound if need be.
    pub fn bound_path_of(&mut self, place: &Spanned<Place>) -> String {
        self.path_of(place).unwrap_or_else(|| {
            let target = Spanned::new(self.own_path(&Root::Task.place()), &place.span);
            self.binds.push(Bind { place: Root::Task.place(), target, read_only: false });
            self.own_path(place)
        })
    }

    pub fn mentions(&self, root: Root) -> bool {
        !self.mentioned(root).is_empty()
    }

    /// Where the text has the directory's variable, or its name as the start of a path: not `/usr/local/bin`.
    pub fn mentioned(&self, root: Root) -> Vec<Place> {
        if root == Root::Task {
            return Vec::new();
        }
        let is_inner = |c: char| c.is_alphanumeric() || matches!(c, '_' | '-' | '.');
        let starts_a_path = |at: usize, name: &str| {
            let (before, after) = (&self.text[..at], &self.text[at + name.len()..]);
            match before.strip_suffix('/') {
                Some(before) => {
                    !before.trim_end_matches('.').ends_with(is_inner) && !after.starts_with(is_inner)
                }
                None => !before.ends_with(is_inner) && after.starts_with('/'),
            }
        };
        let by_name = self.text.match_indices(root.name()).filter(|(at, name)| starts_a_path(*at, name));
        let place = |(at, name): (usize, &str)| {
            let after = self.text[at + name.len()..].trim_start_matches(['}', '"', ' ']);
            let path =
                after.strip_prefix('/').and_then(|rest| rest.split(|c| !is_inner(c) && c != '/').next());
            Place { root, rest: path.and_then(parts).unwrap_or_default().join("/") }
        };
        self.text.match_indices(root.variable()).chain(by_name).map(place).collect()
    }

    /// Whether the text names this directory of `alloc/`, which Nomad makes beforehand.
    pub fn mentions_shared(&self, name: &str) -> bool {
        ["alloc/", "ALLOC_DIR/", "ALLOC_DIR}/", "ALLOC_DIR\" }}/"]
            .iter()
            .any(|prefix| self.text.contains(&format!("{prefix}{name}")))
    }
}

/// Mounts a place of the task `owner`, unless the container has something at that path.
pub fn mount(
    pod: &mut PodSpec,
    container: &mut Container,
    owner: &str,
    place: &Place,
    target: &str,
    read_only: bool,
) {
    if container.volume_mounts.iter().flatten().any(|mount| mount.mount_path == target) {
        return;
    }
    let stem = match place.root {
        Root::Alloc => "alloc".to_owned(),
        root => format!("{}-{}", names::shortened(owner, names::LABEL - 8), root.name()),
    };
    let medium = (place.root == Root::Secrets).then(|| "Memory".to_owned());
    let empty_dir = Some(EmptyDirVolumeSource { medium, size_limit: None });
    container.volume_mounts.get_or_insert_default().push(VolumeMount {
        name: volumes::add(pod, &stem, Volume { empty_dir, ..Volume::default() }),
        mount_path: target.to_owned(),
        sub_path: Some(place.rest.clone()).filter(|rest| !rest.is_empty()),
        read_only: read_only.then_some(true),
        ..VolumeMount::default()
    });
}
