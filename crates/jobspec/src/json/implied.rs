//! Removes what a job only repeats: settings that it would inherit anyway, and what the server adds to a
//! job that it stores.

use std::collections::BTreeMap;

use super::shown;
use crate::tree::{Block, Body};

type Settings = BTreeMap<String, String>;

const UPDATE: &str = "max_parallel=1 health_check=checks min_healthy_time=10s healthy_deadline=5m \
                      progress_deadline=10m stagger=30s canary=0 auto_revert=false auto_promote=false";
const MIGRATE: &str = "max_parallel=1 health_check=checks min_healthy_time=10s healthy_deadline=5m";
const RESTART: &str = "attempts=2 interval=30m delay=15s mode=fail render_templates=false";
const BATCH_RESTART: &str = "attempts=3 interval=24h delay=15s mode=fail render_templates=false";
const RESCHEDULE: &str =
    "attempts=0 interval=0s delay=30s delay_function=exponential max_delay=1h unlimited=true";
const BATCH_RESCHEDULE: &str =
    "attempts=1 interval=24h delay=5s delay_function=constant max_delay=0s unlimited=false";
const NO_RESCHEDULE: &str = "attempts=0 interval=0s delay=0s max_delay=0s unlimited=false";
const CHECK_RESTART: &str = "grace=1s";

/// The attributes on which the server constrains a job to clients that have the features it uses.
const FEATURES: [&str; 7] = [
    "${attr.consul.",
    "${attr.vault.",
    "${attr.nomad.service_discovery}",
    "${attr.nomad.version}",
    "${attr.nomad.bridge.",
    "${attr.os.signals}",
    "${attr.plugins.",
];

pub fn remove(job: &mut Block, is_stored: bool) {
    let id = job.labels.first().cloned();
    unset(job, "name", id.as_deref());
    if is_stored {
        // The server has merged it into each group, and keeps a summary whose zeros mean nothing.
        job.body.blocks.retain(|block| block.kind != "update" || setting(block, "health_check").is_some());
        remove_additions(job, None);
    }
    let (restart, reschedule) = match setting(job, "type").as_deref() {
        Some("batch") => (BATCH_RESTART, BATCH_RESCHEDULE),
        Some("sysbatch") => (BATCH_RESTART, NO_RESCHEDULE),
        Some("system") => (RESTART, NO_RESCHEDULE),
        _ => (RESTART, RESCHEDULE),
    };
    let kinds = [
        ("update", UPDATE),
        ("migrate", MIGRATE),
        ("restart", restart),
        ("reschedule", reschedule),
        ("check_restart", CHECK_RESTART),
    ];
    for (kind, defaults) in kinds {
        let defaults = defaults.split(' ').filter_map(|pair| pair.split_once('='));
        remove_inherited(job, kind, &defaults.map(|(name, value)| (name.into(), value.into())).collect());
    }
    for group in job.body.blocks.iter_mut().filter(|block| block.kind == "group") {
        // With a scaling block, the default is its minimum.
        if !group.body.blocks.iter().any(|block| block.kind == "scaling") {
            unset(group, "count", Some("1"));
        }
    }
}

fn setting(block: &Block, name: &str) -> Option<String> {
    shown(&block.body.attributes.iter().find(|attribute| attribute.name == name)?.value.data)
}

/// Removes an attribute if it has the value that it would have anyway.
fn unset(block: &mut Block, name: &str, implied: Option<&str>) {
    if implied.is_some() && setting(block, name).as_deref() == implied {
        block.body.attributes.retain(|attribute| attribute.name != name);
    }
}

/// Settings of this `kind` pass from a block to those within it, field by field.
fn remove_inherited(block: &mut Block, kind: &str, inherited: &Settings) {
    let mut passed_on = inherited.clone();
    for own in block.body.blocks.iter_mut().filter(|inner| inner.kind == kind) {
        own.body.attributes.retain(|attribute| {
            let Some(value) = shown(&attribute.value.data) else { return true };
            passed_on.insert(attribute.name.clone(), value.clone()) != Some(value)
        });
    }
    block.body.blocks.retain(|inner| inner.kind != kind || inner.body != Body::default());
    for inner in &mut block.body.blocks {
        remove_inherited(inner, kind, &passed_on);
    }
}

fn remove_additions(block: &mut Block, task: Option<&str>) {
    let starts = |block: &Block, name, prefixes: &[&str]| {
        setting(block, name).is_some_and(|value| prefixes.iter().any(|prefix| value.starts_with(prefix)))
    };
    block.body.blocks.retain(|inner| match inner.kind.as_str() {
        "constraint" => !starts(inner, "attribute", &FEATURES),
        "identity" => !starts(inner, "name", &["consul_", "consul-service_", "vault_"]),
        // The proxies of Connect, for which the service's own `connect` block stands.
        "task" => !starts(
            inner,
            "kind",
            &["connect-proxy:", "connect-ingress:", "connect-terminating:", "connect-mesh:"],
        ),
        "port" => !inner.labels.iter().any(|label| label.starts_with("connect-proxy-")),
        _ => true,
    });
    if block.kind == "service" {
        unset(block, "task", task);
        let name = format!("service: {:?} check", setting(block, "name").unwrap_or_default());
        let on_update = setting(block, "on_update").unwrap_or_else(|| "require_healthy".to_owned());
        for check in block.body.blocks.iter_mut().filter(|inner| inner.kind == "check") {
            unset(check, "name", Some(&name));
            unset(check, "on_update", Some(&on_update));
            unset(check, "task", task);
        }
    }
    let task = if block.kind == "task" { block.labels.first().map(String::as_str) } else { task };
    for inner in &mut block.body.blocks {
        remove_additions(inner, task);
    }
}
