//! The names that a task finds in its hosts file: those of Consul's DNS, and those that lead to its node.

use std::{collections::BTreeSet, sync::LazyLock};

use regex::Regex;

use super::{report::Report, scope::NODE_ADDRESS};
use crate::source::Span;

/// A name such as `standby.db.service.dc1.consul`: what stands before it, its tag and service, and its datacenter.
static CONSUL_NAME: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r"(?i)(\}?)((?:[\w-]+\.)?[\w-]*)\.service\.(?:([\w-]+)\.)?consul\b").ok());

pub fn line_for_node(name: &str) -> String {
    format!("{{{{ env \"{NODE_ADDRESS}\" }}}} {name}\n")
}

/// The lines of a template that lists the passing instances under each such name in the task's text.
pub fn consul_lines(report: &Report, task: &Span, text: &str) -> BTreeSet<String> {
    let mut lines = BTreeSet::new();
    for found in CONSUL_NAME.iter().flat_map(|pattern| pattern.captures_iter(text)) {
        let (whole, service) = (found[0].to_lowercase(), found[2].to_lowercase());
        if !found[1].is_empty() || service.starts_with('_') || service.ends_with('.') || service.is_empty() {
            let message = "this task computes a name of Consul's DNS, or asks it for ports, which its hosts file cannot answer";
            report.warn(
                task,
                message,
                "write the name out, or let the cluster's DNS forward .consul to a mirrored Consul",
            );
            continue;
        }
        let datacenter = found.get(3).map(|name| format!("@{}", name.as_str())).unwrap_or_default();
        lines.insert(format!(
            "{{{{ range service \"{service}{datacenter}\" }}}}{{{{ .Address }}}} {whole}\n{{{{ end }}}}"
        ));
    }
    lines
}
