//! A plan as Nomad's. Its differences are named by the Job's own fields.

use std::collections::BTreeMap;

use drover_core::preview::{Change, Step};
use drover_ops::{
    fleet::group_name,
    job::{Difference, Plan},
};
use serde::Serialize;
use serde_json::Value;

use super::{evaluation::Failure, job::nomad_group};

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct PlanReply {
    job_modify_index: u64,
    diff: JobDiff,
    annotations: Annotations,
    #[serde(rename = "FailedTGAllocs")]
    failures: Option<BTreeMap<String, Failure>>,
    warnings: String,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct JobDiff {
    type_: &'static str,
    #[serde(rename = "ID")]
    id: String,
    fields: Vec<FieldDiff>,
    task_groups: Vec<GroupDiff>,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct GroupDiff {
    type_: &'static str,
    name: String,
    fields: Vec<FieldDiff>,
    updates: BTreeMap<&'static str, usize>,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct FieldDiff {
    type_: &'static str,
    name: String,
    old: String,
    new: String,
}

#[derive(Serialize)]
struct Annotations {
    #[serde(rename = "DesiredTGUpdates")]
    updates: BTreeMap<String, Updates>,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "PascalCase")]
struct Updates {
    place: usize,
    stop: usize,
    destructive_update: usize,
    canary: usize,
}

impl PlanReply {
    pub fn of(id: &str, plan: &Plan, warnings: String) -> Self {
        let spec = &plan.job.spec;
        // What one run would do is not what storing the job does.
        let rollout = plan.rollout.as_ref().filter(|rollout| !rollout.is_one_run);
        let mut updates: BTreeMap<_, _> =
            spec.groups.iter().map(|group| (group_name(group).to_owned(), Updates::default())).collect();
        for step in rollout.iter().flat_map(|rollout| &rollout.steps) {
            updates.entry(nomad_group(spec, &step.group).to_owned()).or_default().count(step);
        }
        let mut failures = BTreeMap::new();
        for blocked in rollout.iter().flat_map(|rollout| &rollout.blocked) {
            let group = nomad_group(spec, &blocked.group).to_owned();
            // Nomad counts what it would place, whether or not that fits.
            updates.entry(group.clone()).or_default().place += 1;
            failures.insert(group, Failure::new(format!("{}: {}", blocked.reason, blocked.message), 0));
        }
        // Without a rollout, a pipeline that goes by the exit code must still hear of a change.
        if plan.rollout.is_none() && !plan.diff.is_empty() {
            updates.values_mut().for_each(|group| group.destructive_update += 1);
        }
        let mut diff = JobDiff::of(id, if plan.is_new { &[] } else { &plan.diff }, |name| {
            nomad_group(spec, name).to_owned()
        });
        for (name, counts) in &updates {
            let group = diff.group(name.clone());
            let all = [
                ("create", counts.place),
                ("destroy", counts.stop),
                ("create/destroy update", counts.destructive_update),
                ("canary", counts.canary),
            ];
            group.updates = all.into_iter().filter(|(_, count)| *count > 0).collect();
            group.type_ = if plan.is_new { "Added" } else { group.type_ };
        }
        diff.type_ = if plan.is_new { "Added" } else { diff.type_ };
        let failures = Some(failures).filter(|all| !all.is_empty());
        Self {
            job_modify_index: plan.check_index,
            diff,
            annotations: Annotations { updates },
            failures,
            warnings,
        }
    }
}

impl Updates {
    fn count(&mut self, step: &Step) {
        *match step.change {
            _ if step.canary => &mut self.canary,
            Change::Create => &mut self.place,
            Change::Replace => &mut self.destructive_update,
            Change::Stop => &mut self.stop,
        } += 1;
    }
}

impl JobDiff {
    pub fn of(id: &str, differences: &[Difference], group_in_nomad: impl Fn(&str) -> String) -> Self {
        let type_ = if differences.is_empty() { "None" } else { "Edited" };
        let mut diff = Self { type_, id: id.to_owned(), fields: Vec::new(), task_groups: Vec::new() };
        for Difference { field, old, new } in differences {
            let text = |value: &Option<Value>| {
                value
                    .as_ref()
                    .map(|value| value.as_str().map_or_else(|| value.to_string(), str::to_owned))
                    .unwrap_or_default()
            };
            let type_ = match (old, new) {
                (None, _) => "Added",
                (_, None) => "Deleted",
                _ => "Edited",
            };
            let named =
                |name: &str| FieldDiff { type_, name: name.to_owned(), old: text(old), new: text(new) };
            match field.strip_prefix("spec.groups[").and_then(|rest| rest.split_once("].")) {
                Some((group, rest)) => {
                    let group = diff.group(group_in_nomad(group));
                    group.type_ = "Edited";
                    group.fields.push(named(rest));
                }
                None => diff.fields.push(named(field.trim_start_matches("spec."))),
            }
        }
        diff
    }

    fn group(&mut self, name: String) -> &mut GroupDiff {
        let position = self.task_groups.iter().position(|group| group.name == name).unwrap_or_else(|| {
            self.task_groups.push(GroupDiff {
                type_: "None",
                name,
                fields: Vec::new(),
                updates: BTreeMap::new(),
            });
            self.task_groups.len() - 1
        });
        &mut self.task_groups[position]
    }
}
