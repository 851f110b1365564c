//! A task's `resources`, and its `user`.

use std::collections::BTreeMap;

use k8s_openapi::{
    api::core::v1::{Container, ResourceRequirements},
    apimachinery::pkg::api::resource::Quantity,
};

use super::{
    reader::{Reader, Spanned},
    report::Report,
    scope::Scope,
};

const DEFAULT_MHZ: u32 = 100;
const DEFAULT_MEBIBYTES: u32 = 300;
/// Above any machine, and far from overflow.
pub const MOST: u32 = 1 << 30;
/// Distributions agree on these.
const WELL_KNOWN_IDS: [(&str, u32); 3] = [("root", 0), ("nobody", NOBODY), ("nogroup", NOBODY)];
pub const NOBODY: u32 = 65_534;

/// What a task reserves, and what it may not exceed.
pub struct Resources {
    mhz: u64,
    millicores: u64,
    pub caps_cpu: bool,
    memory: u32,
    pub memory_limit: Option<u32>,
    memory_max: Option<u32>,
    devices: BTreeMap<String, u32>,
}

impl Resources {
    /// `is_confined` is false for a driver that enforces no memory limit.
    pub fn read(report: &Report, block: Option<Reader>, is_confined: bool) -> Self {
        let rate = u64::from(report.options.mhz_per_core.get());
        let (mut mhz, mut cores, mut memory, mut most, mut devices) =
            (None, None, None, None, BTreeMap::new());
        if let Some(mut block) = block {
            [mhz, cores, memory] = ["cpu", "cores", "memory"]
                .map(|key| block.number(key, 0..=MOST).filter(|amount| amount.value > 0));
            most = block.number("memory_max", -1..=i64::from(MOST)).filter(|most| most.value != 0);
            devices = block.blocks("device").into_iter().filter_map(device).collect();
            block.leave_out(&["disk", "iops"], "Nomad no longer reads it either", "remove it");
            block.leave_out(
                &["secrets"],
                "what /secrets holds counts as the task's memory",
                "add it to `memory`",
            );
            block.leave_out(
                &["numa"],
                "the kubelet's topology manager decides",
                "set its policy on the nodes",
            );
        }
        if let Some(cores) = &cores {
            let message = "the task gets this much processor time, but no cores of its own";
            report.warn(&cores.span, message, "give the kubelet the static CPU manager policy to pin it");
        }
        let memory = memory.map_or(DEFAULT_MEBIBYTES, |memory| memory.value);
        let memory_max = most.as_ref().and_then(|most| u32::try_from(most.value).ok());
        if let Some(most) = most.as_ref().filter(|_| memory_max.is_some_and(|max| max < memory)) {
            report.refuse(&most.span, "`memory_max` is below `memory`", "raise it");
        }
        let mhz = cores
            .as_ref()
            .map_or(mhz.map_or(DEFAULT_MHZ, |mhz| mhz.value).into(), |cores| u64::from(cores.value) * rate);
        Self {
            mhz,
            millicores: cores
                .as_ref()
                .map_or_else(|| (mhz * 1000).div_ceil(rate), |cores| u64::from(cores.value) * 1000),
            caps_cpu: cores.is_some(),
            memory,
            memory_limit: if most.is_some() { memory_max } else { is_confined.then_some(memory) },
            memory_max,
            devices,
        }
    }

    /// Nomad's variables for these, which Drover does not set.
    pub fn variables(&self) -> impl Iterator<Item = (&'static str, u64)> {
        let most = self.memory_max.map(|max| ("NOMAD_MEMORY_MAX_LIMIT", max.into()));
        [("NOMAD_CPU_LIMIT", self.mhz), ("NOMAD_MEMORY_LIMIT", self.memory.into())].into_iter().chain(most)
    }

    pub fn requirements(&self) -> ResourceRequirements {
        let cpu = match self.millicores % 1000 {
            0 => (self.millicores / 1000).to_string(),
            _ => format!("{}m", self.millicores),
        };
        let cpu = Quantity(cpu);
        let memory = |mebibytes: u32| Quantity(format!("{mebibytes}Mi"));
        let mut limits = BTreeMap::new();
        if self.caps_cpu {
            limits.insert("cpu".to_owned(), cpu.clone());
        }
        if let Some(limit) = self.memory_limit {
            limits.insert("memory".to_owned(), memory(limit.max(self.memory)));
        }
        for (name, count) in &self.devices {
            limits.insert(name.clone(), Quantity(count.to_string()));
        }
        ResourceRequirements {
            requests: Some([("cpu".to_owned(), cpu), ("memory".to_owned(), memory(self.memory))].into()),
            limits: Some(limits).filter(|limits| !limits.is_empty()),
            claims: None,
        }
    }
}

fn device(mut block: Reader) -> Option<(String, u32)> {
    let (name, count) = (block.label(), block.number("count", 0..=1024).map_or(1, |count| count.value));
    let advice = "select the nodes that have the right model, by their labels";
    block.leave_out(&["constraint", "affinity"], "devices of one kind are all alike", advice);
    let resource = match name.split('/').collect::<Vec<_>>()[..] {
        ["gpu"] | ["nvidia", "gpu", ..] => "nvidia.com/gpu",
        ["amd", "gpu", ..] => "amd.com/gpu",
        _ => {
            let advice = "add the resource of its device plugin to the container's limits";
            block.report.refuse_waivable(
                "device",
                block.span,
                "this device has no known name in Kubernetes",
                advice,
                "it is left out",
            );
            return None;
        }
    };
    let message = format!("{:?} becomes any {resource}", name.value);
    block.report.warn(block.span, message, "install the vendor's device plugin, which offers that resource");
    Some((resource.to_owned(), count))
}

/// The number of a user or a group, if it is written as one or the importer knows it.
fn known_id(report: &Report, name: &str) -> Option<i64> {
    let well_known = || WELL_KNOWN_IDS.iter().find(|(known, _)| *known == name).map(|(_, id)| *id);
    let number = name.parse().ok().or_else(|| report.options.ids.get(name).copied()).or_else(well_known);
    number.and_then(|number| i32::try_from(number).ok()).map(i64::from)
}

/// For the groups of `group_add`, which hold for the whole pod and so cannot be looked up in one image.
pub fn id(report: &Report, name: &Spanned<String>) -> Option<i64> {
    let number = known_id(report, name);
    if number.is_none() {
        let message = format!("Kubernetes takes a pod's groups by number, and {:?} is none", name.value);
        let advice = format!("look it up in the image, and pass --id {}=NUMBER", name.value);
        report.refuse_waivable("user", &name.span, &message, &advice, "it is left out");
    }
    number
}

/// Gives the container its user if that has a known number. Otherwise returns it, for `drover-task` to look up.
pub fn user(task: &mut Reader, scope: &Scope, is_on_node: bool, container: &mut Container) -> Option<String> {
    let text = task.text("user").and_then(|user| scope.fixed(&user))?.value;
    let (user, group) =
        text.split_once(':').map_or((text.as_str(), None), |(user, group)| (user, Some(group)));
    match (known_id(task.report, user), group.map(|group| known_id(task.report, group))) {
        (Some(user), group @ (None | Some(Some(_)))) if !is_on_node => {
            let context = container.security_context.get_or_insert_default();
            (context.run_as_user, context.run_as_group) = (Some(user), group.flatten());
            None
        }
        _ => Some(text),
    }
}
