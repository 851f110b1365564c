//! Makes a Job of an evaluated job file.
//!
//! Every block is read through a [`Reader`], which refuses what was not asked for. So each thing in a file
//! is translated, or has a finding. A translation goes on after a refusal, to find the others; its Job is
//! then of no use.

mod artifacts;
mod checks;
mod credentials;
mod directories;
mod driver;
mod env;
mod extensions;
mod files;
mod group;
mod hosts;
mod launch;
mod lifecycle;
mod limits;
mod names;
mod network;
mod placement;
mod policy;
mod reader;
mod report;
mod resources;
mod scope;
mod services;
mod stored_names;
mod task;
mod templates;
#[cfg(test)]
mod tests;
mod vault;
mod volumes;

use std::collections::BTreeMap;

use drover_api::{Job, JobSpec, JobType, build};

pub use self::stored_names::{fallback_name, keep_claims, keep_names, rename};
use self::{
    policy::Policies,
    reader::{Reader, Spanned},
    report::Report,
    scope::Scope,
};
use super::{Finding, Options, tree::Block};

const DEFAULT_PRIORITY: u32 = 50;
const TYPES: [(&str, JobType); 4] = [
    ("service", JobType::Service),
    ("system", JobType::System),
    ("batch", JobType::Batch),
    ("sysbatch", JobType::SysBatch),
];

/// What a job hands down to its groups.
struct JobContext<'a> {
    /// The Job's name.
    name: String,
    /// The job's ID in Nomad.
    id: String,
    type_: JobType,
    scope: Scope<'a>,
    policies: Policies,
    login: Option<vault::Login>,
}

pub fn job(tree: &Block, options: &Options) -> (Job, Vec<Finding>) {
    let report = Report::new(options);
    let job = read(Reader::new(&report, tree));
    (job, report.into_findings())
}

fn read(mut block: Reader) -> Job {
    let (report, span) = (block.report, block.span);
    let label = block.label();
    let id = block.text("id").unwrap_or(label);
    let name = if names::is_domain(&id) {
        id.value.clone()
    } else {
        names::choose_label(report, "job", &id, |_| false)
    };
    let title = block.text("name").unwrap_or_else(|| id.clone());
    if title.value != id.value {
        report.warn(&title.span, format!("a Job has one name, and this one's is {name}"), "remove `name`");
    }
    let namespace = block.text("namespace").map(|given| namespace(report, &given));
    let type_ = block.choice("type", &TYPES).map(|type_| type_.value).unwrap_or_default();

    let mut spec =
        build!(JobSpec { type_, nomad_name: Some(id.value.clone()), suspend: block.on("stop").is_some() });
    launch::read(&mut block, &mut spec);
    let mut scope = Scope::of_job(report, &name, &id, &title, namespace.as_deref());
    if id.value != name && (spec.periodic.is_some() || spec.parameterized.is_some()) {
        scope.constant("NOMAD_JOB_PARENT_ID", &id);
    }
    let entries = block.map("meta");
    let priority_class = extensions::read(report, &entries, &mut spec);
    spec.meta = meta(entries, &spec, &mut scope);
    spec.constraints = placement::datacenters_and_pool(&mut block, &scope);
    let rules = placement::read(&mut block, type_);
    spec.constraints.extend(rules.constraints);
    (spec.affinities, spec.spreads) = (rules.affinities, rules.spreads);
    let context = JobContext {
        name: name.clone(),
        id: id.value,
        type_,
        scope,
        policies: Policies::read(&mut block, type_),
        login: vault::read(&mut block, None),
    };
    read_unsupported(&mut block, priority_class.is_some());

    let (mut spans, mut payloads, mut single_writer) = (Vec::new(), Vec::new(), Vec::new());
    let groups = block.blocks("group").into_iter().map(group::Source::Group);
    let loose = block.blocks("task").into_iter().map(group::Source::Task);
    for source in groups.chain(loose) {
        let mut read = group::read(source, &context, &spec.groups);
        read.group.value.template.spec.priority_class_name.clone_from(&priority_class);
        spec.groups.push(read.group.value);
        spans.push(read.group.span);
        payloads.extend(read.payloads);
        single_writer.extend(read.single_writer);
    }
    for volume in &single_writer {
        volumes::check_single_writer(report, &spec, volume);
    }
    launch::place_payload(report, &mut spec, &payloads);
    match &mut spec.groups[..] {
        [] => report.refuse(span, "the job has no group", "add a `group` with a `task`"),
        // Here `kubectl scale` and an autoscaler can change it.
        [only] => spec.count = only.count.take(),
        _ => {}
    }
    drop(block);

    let mut job = Job::new(&name, spec);
    job.metadata.namespace = namespace;
    report.nomad_names.borrow().annotate(&mut job);
    // What is over a limit in a broken translation may not be so in the file.
    if !report.has_refused() {
        limits::check(report, &job, span, &spans);
    }
    job
}

/// A namespace bounds who reads whose secrets, so only the user may give it another name.
fn namespace(report: &Report, given: &Spanned<String>) -> String {
    let name = names::plain(given);
    if name != given.value {
        report.refuse_waivable(
            "namespace",
            &given.span,
            &format!("a namespace of Kubernetes cannot be named {:?}", given.value),
            "write the name of the one that stands for it, in lower-case letters, digits and dashes",
            &format!("the Job goes to {name}, beside those of any other namespace that is spelt so"),
        );
    }
    name
}

/// `spec.meta` is never interpolated, so a value with a reference becomes a variable of each task instead.
fn meta(
    entries: Vec<(String, Spanned<String>)>,
    spec: &JobSpec,
    scope: &mut Scope,
) -> BTreeMap<String, String> {
    let (computed, plain): (Vec<_>, Vec<_>) =
        entries.into_iter().partition(|(_, value)| scope::has_references(value));
    let mut meta: BTreeMap<_, _> =
        plain.into_iter().map(|(key, Spanned { value, .. })| (key, value)).collect();
    for (key, value) in &meta {
        scope.provide_meta(key, Some(value));
    }
    if let Some(parameterized) = &spec.parameterized {
        // Nomad gives an optional key that a dispatch leaves out an empty value.
        for key in &parameterized.meta_optional {
            meta.entry(key.clone()).or_default();
        }
        for key in parameterized.meta_required.iter().chain(&parameterized.meta_optional) {
            scope.provide_meta(key, None);
        }
    }
    scope.define_meta(computed);
    meta
}

/// What a Job has no field for.
fn read_unsupported(block: &mut Reader, has_priority_class: bool) {
    let report = block.report;
    if let Some(region) = block.text("region").filter(|region| region.value != "global") {
        let advice = "apply the Job to the cluster that stands for this region";
        report.warn(&region.span, "`region` is left out: a cluster is one region", advice);
    }
    if let Some(priority) = block
        .number("priority", 0..=32_767)
        .filter(|priority| priority.value != DEFAULT_PRIORITY && !has_priority_class)
    {
        let advice = "make a PriorityClass, and name it as drover_priority_class in the job's meta";
        report.warn(&priority.span, "`priority` is left out: Kubernetes ranks pods by class", advice);
    }
    block.leave_out(&["all_at_once"], "each instance is placed as soon as it fits", "remove it");
    block.leave_out(&["ui"], "the web page does not show it", "keep the text in an annotation of the Job");
    block.leave_out(&["vault_token", "consul_token"], "Drover needs no such token", "remove it");
    block.refuse_key("multiregion", "a Job runs in one cluster", "apply the Job to each region's cluster");
    integrations(block);
}

/// Blocks that a job, a group and a task may each have.
fn integrations(block: &mut Reader) {
    let advice = "read the values with `secret` or `nomadVar` in a template that has `env = true`";
    block.refuse_key("secret", "Drover has no secret providers", advice);
    if let Some(mut consul) = block.block("consul") {
        let is_not_default = |key| consul.text(key).is_some_and(|name| name.value != "default");
        if ["namespace", "partition", "cluster"].map(is_not_default).contains(&true) {
            block.report.refuse_waivable(
                "consul",
                consul.span,
                "Drover keeps services and keys apart by the Job's namespace, not by Consul's",
                "give the job a `namespace` instead",
                "they are in the Job's",
            );
        }
    }
}
