//! Nomad's template language. A rendering reads nothing but the facts that it is handed.
//!
//! What a template needs is found by rendering it: each pass reports what it asked for, and is run again
//! until it has been handed all of that.
//!
//! The interpreter is our own because its guarantees cannot be added from outside: all work is paid for from
//! one budget (`limits`), and no error can quote a value (`fault`).

#![cfg_attr(not(test), warn(clippy::unwrap_used, clippy::expect_used, clippy::panic))]

mod check;
pub mod cron;
mod env_file;
mod eval;
mod fault;
mod functions;
mod lex;
mod limits;
mod parse;
pub mod pattern;
pub mod rendezvous;
pub mod spelling;
mod state;
#[cfg(test)]
mod tests;
mod tree;
mod value;

use std::{
    collections::{BTreeMap, BTreeSet},
    net::IpAddr,
    sync::Arc,
};

use serde::{Deserialize, Serialize};

pub use self::{env_file::variables, functions::url_encode, limits::QUERIES as MOST_QUERIES};
use self::{state::State, tree::Tree};

/// One instance of a service, as templates see it.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct ServiceInstance {
    pub id: String,
    pub namespace: String,
    pub service: String,
    pub address: IpAddr,
    pub port: u16,
    pub tags: Vec<String>,
    pub meta: BTreeMap<String, String>,
    pub is_passing: bool,
    /// It is of the reader's own group, so `nomadService` lists it whether or not it is passing.
    #[serde(default)]
    pub is_peer: bool,
    pub datacenter: String,
    pub node: Option<String>,
    pub node_id: String,
    pub job: Option<String>,
    pub alloc_id: String,
}

/// A node, as templates see it.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Node {
    pub name: String,
    pub id: String,
    pub address: Option<IpAddr>,
    pub datacenter: String,
    pub meta: BTreeMap<String, String>,
}

/// Something that a template asks for, in its pod's namespace.
///
/// Only a query that [is for the pod](Self::is_for_pod) can be made from a secret value, so such a query
/// must not be logged or quoted.
#[derive(Clone, Debug, Deserialize, Eq, Ord, PartialEq, PartialOrd, Serialize)]
pub enum Query {
    /// An environment variable of the container, or an attribute of its node.
    Env(String),
    /// The registrations of one service, passing or not.
    Service(String),
    /// All registrations.
    Services,
    /// The registrations of a service in another namespace. Without a namespace, in the one that has it.
    SharedService { namespace: Option<String>, name: String },
    /// The node with this name.
    Node(String),
    /// All nodes.
    Nodes,
    /// The Nomad variable at this path.
    Variable(String),
    /// A variable of another namespace.
    SharedVariable { namespace: String, path: String },
    /// The variables whose paths start with this.
    Variables(String),
    /// The Consul keys directly under this path.
    Keys(String),
    /// The Consul keys whose whole paths start with this, answered by those paths.
    Tree(String),
    /// A read of this path in Vault, or a write if there is data. The path may end in `?version=2`.
    Secret { path: String, data: BTreeMap<String, String> },
    /// The names under this path in Vault.
    SecretList(String),
    /// The content of a file in the pod.
    File(String),
    /// The seconds since 1970, as text.
    Time,
}

impl Query {
    /// Whether only the pod can answer it.
    pub fn is_for_pod(&self) -> bool {
        matches!(self, Self::Secret { .. } | Self::SecretList(_) | Self::File(_) | Self::Time)
    }
}

#[derive(Clone, Deserialize, PartialEq, Serialize)]
pub enum Answer {
    Text(String),
    /// Sorted by ID.
    Entries(Vec<ServiceInstance>),
    /// Sorted by name.
    Nodes(Vec<Node>),
    /// The paths of variables, each with those that it is shared with.
    Paths(BTreeMap<String, Vec<String>>),
    Variable {
        items: BTreeMap<String, String>,
        /// The jobs that may read it though it is not theirs.
        shared_with: Vec<String>,
    },
    Keys {
        items: BTreeMap<String, String>,
        /// The names of those items that come from a Secret.
        secret: BTreeSet<String>,
    },
    /// The whole body of Vault's reply.
    Json(serde_json::Value),
    /// There is no such variable or path.
    Absent,
    /// Why it cannot be known. A rendering that asks for it fails with these words.
    Unavailable(String),
}

/// Items may be secret, so they are never printed.
impl std::fmt::Debug for Answer {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Answer")
    }
}

pub type Facts = BTreeMap<Query, Arc<Answer>>;

/// What a function or a template may ask for, from the least sensitive to the most.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum Reads {
    NoSecrets,
    /// Consul keys, which may be in Secrets.
    Keys,
    /// Nomad variables, which always are.
    Variables,
}

/// Where a function looks.
#[derive(Clone, Copy, Eq, Ord, PartialEq, PartialOrd)]
enum Source {
    Environment,
    Catalog,
    Keys,
    Variables,
    Vault,
    /// The pod's own files, and its clock.
    Pod,
}

/// A template that parses.
#[derive(Clone)]
pub struct Template {
    tree: Arc<Tree>,
    options: Options,
}

#[derive(Clone, Copy)]
struct Options {
    error_on_missing_key: bool,
    consul_lookups: bool,
}

impl std::fmt::Debug for Template {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Template")
    }
}

#[derive(Debug, thiserror::Error)]
#[error("line {line}: {reason}")]
pub struct ParseError {
    line: usize,
    reason: String,
    missing: Option<MissingFeature>,
}

/// What a refused function needs, and Drover does not have.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum MissingFeature {
    ServiceMesh,
}

impl ParseError {
    fn at(line: usize, reason: impl std::fmt::Display) -> Self {
        Self { line, reason: reason.to_string(), missing: None }
    }

    /// Counted from 1.
    pub fn line(&self) -> usize {
        self.line
    }

    pub fn missing_feature(&self) -> Option<MissingFeature> {
        self.missing
    }
}

pub struct Pass {
    /// All that it asked for, handed or not.
    pub asked: BTreeSet<Query>,
    /// The content, or why there is none, in words that hold no secret value. It means nothing unless all
    /// that was asked for was among the facts.
    pub result: Result<String, String>,
}

impl Template {
    /// Takes time in proportion to the text. An empty delimiter stands for the usual one.
    pub fn parse(text: &str, left: &str, right: &str) -> Result<Self, ParseError> {
        let tree = parse::tree(lex::pieces(text, left, right)?)?;
        Ok(Self {
            tree: Arc::new(tree),
            options: Options { error_on_missing_key: true, consul_lookups: false },
        })
    }

    /// With `false`, an item that a map lacks is a zero value, as in Nomad by default. With `true`, which is
    /// how a template starts, it can be tested but not used.
    pub fn with_error_on_missing_key(mut self, error_on_missing_key: bool) -> Self {
        self.options.error_on_missing_key = error_on_missing_key;
        self
    }

    /// With `true`, `service` finds a name as Consul does: in any case, and in other namespaces if its own
    /// does not declare it. A template starts with `false`.
    pub fn with_consul_lookups(mut self, consul_lookups: bool) -> Self {
        self.options.consul_lookups = consul_lookups;
        self
    }

    /// Finds what parses but could not be rendered as Nomad would: a field that a result lacks, a malformed
    /// query, a bad regular expression. Only new templates should be held to this.
    pub fn check(&self) -> Result<(), ParseError> {
        check::check(&self.tree, self.options)
    }

    /// The namespaces that its literal paths of variables name.
    pub fn variable_namespaces(&self) -> BTreeSet<String> {
        let addresses =
            ["nomadVar", "nomadVarExists"].into_iter().flat_map(|name| self.literal_arguments(name));
        addresses
            .filter_map(|address| Some(functions::Address::parse(&address?).ok()?.namespace?.to_owned()))
            .collect()
    }

    /// The most sensitive thing that it may ask for, which decides where its content is kept.
    pub fn reads(&self) -> Reads {
        if self.tree.sources.contains(&Source::Variables) {
            Reads::Variables
        } else if self.tree.sources.contains(&Source::Keys) {
            Reads::Keys
        } else {
            Reads::NoSecrets
        }
    }

    pub fn reads_vault(&self) -> bool {
        self.tree.sources.contains(&Source::Vault)
    }

    pub fn reads_catalog(&self) -> bool {
        self.tree.sources.contains(&Source::Catalog)
    }

    /// Whether it calls a function that only the pod can answer.
    pub fn needs_pod(&self) -> bool {
        self.reads_vault() || self.tree.sources.contains(&Source::Pod)
    }

    /// Whether it looks up anything but the environment.
    pub fn can_change(&self) -> bool {
        self.tree.sources.iter().any(|source| *source != Source::Environment)
    }

    /// The first argument of each call of the function, or `None` where that is not a literal string.
    pub fn literal_arguments(&self, function: &str) -> Vec<Option<String>> {
        let calls = self.tree.calls.iter().filter(|call| call.function.name == function);
        calls.map(|call| Some(call.literals.first()?.as_ref()?.as_str()?.to_owned())).collect()
    }

    /// Blocks until it is done or has spent its steps.
    pub fn render(&self, facts: &Facts) -> Pass {
        let mut state = State::new(facts, self.options);
        let mut result = eval::render(&self.tree, &mut state);
        let asked = state.into_asked();
        // Content with holes in it must not pass for the file, whatever the caller checks.
        if !asked.iter().all(|query| facts.contains_key(query)) {
            result = Err("not all that the template asks for is known yet".to_owned());
        }
        Pass { asked, result }
    }
}
