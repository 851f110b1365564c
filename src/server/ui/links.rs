//! The addresses of the views. Those of jobs, allocations, nodes and variables are Nomad's.

use drover_ops::fleet::{AllocRecord, Fleet, JobRecord};
use maud::{Markup, html};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

pub fn escaped(text: &str) -> String {
    utf8_percent_encode(text, ESCAPED).to_string()
}

pub fn job(fleet: &Fleet, record: &JobRecord) -> String {
    job_named(&record.key.namespace(), &fleet.nomad_id(record))
}

/// By its ID in Nomad or its name in Kubernetes.
pub fn job_named(namespace: &str, name: &str) -> String {
    format!("/ui/jobs/{}@{namespace}", escaped(name))
}

pub fn alloc(record: &AllocRecord) -> String {
    format!("/ui/allocations/{}", escaped(record.id()))
}

pub fn node(name: &str) -> String {
    format!("/ui/clients/{}", escaped(name))
}

pub fn service(namespace: &str, name: &str) -> String {
    format!("/ui/services/{}@{namespace}", escaped(name))
}

pub fn variable(namespace: &str, path: &str) -> String {
    format!("/ui/variables/var/{}@{namespace}", escaped(path))
}

/// A name for a list that mixes namespaces.
pub fn qualified(namespace: &str, name: &str) -> String {
    if namespace == "default" { name.to_owned() } else { format!("{name} @{namespace}") }
}

pub fn to_job(fleet: &Fleet, record: &JobRecord) -> Markup {
    html! { a href=(job(fleet, record)) { (fleet.nomad_id(record)) } }
}

pub fn to_node(name: Option<&str>) -> Markup {
    html! { @if let Some(name) = name { a href=(node(name)) { (name) } } @else { "–" } }
}
