//! The names that a task finds in its hosts file: those of Consul's DNS, and those that lead to its node.

use std::{collections::BTreeSet, sync::LazyLock};

use regex::Regex;

use super::{
    reader::Spanned,
    scope::{NODE_ADDRESS, Scope},
};
use crate::{
    source::Span,
    tree::{Part, Text},
};

/// A name such as `standby.db.service.dc1.consul`: the end of a reference before it, its tag and service, its kind, and
/// its datacenter.
static CONSUL_NAME: LazyLock<Option<Regex>> = LazyLock::new(|| {
    Regex::new(r"(?i)(\}\.?|\$)?((?:[\w-]+\.)?[\w-]*)\.(service|node|query)\.(?:([\w-]+)\.)?consul\b").ok()
});

pub fn line_for_node(name: &str) -> String {
    format!("{{{{ env \"{NODE_ADDRESS}\" }}}} {name}\n")
}

/// The lines of a template that lists the passing instances, or the node, under each such name in the task's text.
pub fn consul_lines(scope: &Scope, task: &Span, text: &str, is_on_node: bool) -> BTreeSet<String> {
    let refuse = |message: &str, advice: &str| {
        let advice = format!("{advice}, or let DNS forward .consul to a mirrored Consul");
        scope.report.refuse_waivable("consul-dns", task, message, &advice, "the name is left to DNS");
    };
    let text = with_known_values(scope, task, text);
    let mut lines = BTreeSet::new();
    for found in CONSUL_NAME.iter().flat_map(|pattern| pattern.captures_iter(&text)) {
        let (whole, service) = (found[0].to_lowercase(), found[2].to_lowercase());
        // A bare domain, as in a list of search domains, names nothing.
        if found.get(1).is_none() && service.is_empty() {
            continue;
        }
        if is_on_node {
            let message = "this task has the node's own hosts file, which lacks the names of Consul's DNS";
            refuse(message, "look the service up in a template");
        } else if found.get(1).is_some() || service.ends_with('.') {
            let message = "this task computes a name of Consul's DNS, which its hosts file cannot list";
            refuse(message, "write the name out");
        } else if service.starts_with('_') || found[3].eq_ignore_ascii_case("query") {
            let message = "this task asks Consul's DNS for a port or a prepared query, which its hosts file cannot answer";
            refuse(message, "look it up in a template");
        } else {
            let datacenter = found.get(4).map(|name| format!("@{}", name.as_str())).unwrap_or_default();
            let line = format!("{{{{ .Address }}}} {whole}\n{{{{ end }}}}");
            lines.insert(if found[3].eq_ignore_ascii_case("node") {
                let nodes = if datacenter.is_empty() {
                    "nodes".to_owned()
                } else {
                    format!("nodes \"{datacenter}\"")
                };
                format!("{{{{ range {nodes} }}}}{{{{ if eq .Node \"{service}\" }}}}{line}{{{{ end }}}}")
            } else {
                format!("{{{{ range service \"{service}{datacenter}\" }}}}{line}")
            });
        }
    }
    lines
}

/// The lines that may hold such a name, with each variable written out that is the same for all pods.
fn with_known_values(scope: &Scope, task: &Span, text: &str) -> String {
    let mut known = String::new();
    for line in text.lines().filter(|line| line.to_lowercase().contains(".consul")) {
        for part in Text(line.to_owned()).parts() {
            match part {
                Part::Literal(literal) => known.push_str(literal),
                Part::Reference { name, written } => {
                    let reference = Spanned::new(written.to_owned(), task);
                    let value = if scope.knows(name) { scope.known(&reference) } else { None };
                    known.push_str(value.as_deref().unwrap_or(written));
                }
            }
        }
        known.push('\n');
    }
    known
}
