//! Seeded runs on a cluster that is too small for its Jobs, with preemption on.
//!
//! Priorities are read from the names of classes here, so that the checks share nothing with the planner.

use std::collections::{BTreeMap, BTreeSet};

use drover_api::{Job, WaitReason, labels, quantity::Amount};
use drover_core::object::{Key, Kind};
use drover_invariants::{has_ended, node_of};
use drover_testkit::{job, secs, yaml};
use k8s_openapi::api::{
    core::v1::{Pod, PodSpec},
    policy::v1::PodDisruptionBudget,
    scheduling::v1::PriorityClass,
};
use kube_core::ResourceExt;

use crate::{Sim, store::Stored};

/// Each is `POLICY.VALUE`.
const CLASSES: [&str; 5] = ["may.-10", "may.0", "may.10", "never.50", "may.100"];
const SIZES: [&str; 5] = ["500m", "1", "1500m", "2", "3"];
const NODE_CPU: Amount = Amount::units(4);
/// What a Job's name starts with, and what is particular to its group.
const GROUPS: [(&str, &str); 8] = [
    ("plain", ""),
    ("plain", ""),
    ("plain", "shutdownDelay: 3s,"),
    ("plain", "disconnect: {spares: false},"),
    ("apart", "constraints: [{operator: distinct_hosts}],"),
    ("port", "ports: [{name: http, static: 80}],"),
    ("safe", "disconnect: {replace: false},"),
    ("safe", "reschedule: {attempts: 0},"),
];

fn priority(spec: &PodSpec) -> i32 {
    spec.priority_class_name.as_ref().and_then(|name| name.split_once('.')?.1.parse().ok()).unwrap()
}

fn cpu(spec: &PodSpec) -> Amount {
    spec.containers[0].resources.as_ref().unwrap().requests.as_ref().unwrap()["cpu"].0.parse().unwrap()
}

fn is_leaving(pod: &Pod) -> bool {
    pod.metadata.deletion_timestamp.is_some()
}

fn is_protected(pod: &Pod) -> bool {
    pod.labels()[labels::JOB].starts_with("safe")
}

fn cluster(seed: u64, hosts: usize) -> Sim {
    let mut sim = Sim::new(seed, hosts, secs(40));
    (sim.fence, sim.preemption) = (true, true);
    (0..2).for_each(|replica| sim.start_replica(replica));
    for name in CLASSES {
        let (policy, value) = name.split_once('.').unwrap();
        let policy = if policy == "never" { "Never" } else { "PreemptLowerPriority" };
        let class = format!("{{metadata: {{name: '{name}'}}, value: {value}, preemptionPolicy: {policy}}}");
        sim.store.create::<PriorityClass>(yaml(&class)).unwrap();
    }
    sim
}

pub fn play(seed: u64, trace: bool) -> Sim {
    let mut sim = cluster(seed, 3 + (seed / 20 % 3) as usize);
    sim.trace = trace;
    let is_stormy = sim.rng.u8(..3) == 0;
    for step in 0..sim.rng.u8(6..14) {
        let start = sim.store.log.len();
        sim.change_the_demand(step);
        if is_stormy {
            sim.trouble_the_controller();
            let pause = sim.up_to(secs(10));
            sim.run(pause);
        } else {
            sim.expect_true_reasons();
            sim.expect_no_preemption_in_vain(start);
            sim.expect_nothing_left_to_preempt();
        }
    }
    // The last fault can take over a minute, and a claim that has lost its room is released 90 s after that.
    sim.run(secs(240));
    sim.expect_true_reasons();
    sim.expect_nothing_left_to_preempt();
    sim.expect_only_lower_priorities_preempted();
    // A circle would never end.
    let pods = |sim: &Sim| {
        Vec::from_iter(sim.store.iter::<Pod>().filter(|pod| !is_leaving(pod)).map(|pod| pod.uid()))
    };
    let settled = pods(&sim);
    (0..2).for_each(|replica| sim.start_replica(replica));
    sim.run(secs(90));
    assert_eq!(pods(&sim), settled, "pods come and go on a cluster that nothing changes");
    sim
}

impl Sim {
    fn change_the_demand(&mut self, step: u8) {
        let jobs = self.store.all::<Job>();
        let chosen = self.rng.choice(&jobs).filter(|_| step > 3).map(|job| job.name_any());
        let (count, host) = (self.rng.u16(1..=4), self.rng.usize(1..self.hosts.len()));
        match (chosen, self.rng.u8(..10)) {
            (Some(name), 0 | 1) => {
                self.say(&format!("{name} is scaled to {count}"));
                self.edit_job(&name, |job| job.spec.count = Some(count));
            }
            (Some(name), 2) => {
                self.say(&format!("{name} is deleted"));
                self.store.remove(Kind::Job, &Key::new("default", &name));
            }
            (Some(name), 3) => self.set_image(&name, &format!("v{step}")),
            (Some(_), 4 | 5) if self.hosts[host].alive => self.kill(host),
            (Some(_), 4 | 5) => self.boot(host),
            _ => self.add_job(step, count),
        }
    }

    fn add_job(&mut self, step: u8, count: u16) {
        let (kind, group) = self.rng.choice(GROUPS).unwrap();
        let (class, size) = (self.rng.choice(CLASSES).unwrap(), self.rng.choice(SIZES).unwrap());
        let name = format!("{kind}{step}");
        self.say(&format!("{name} asks for {count} of {size} at {class}, with {group}"));
        let container = format!("{{name: main, image: v1, resources: {{requests: {{cpu: '{size}'}}}}}}");
        let template = format!("{{spec: {{priorityClassName: '{class}', containers: [{container}]}}}}");
        let update = "{minHealthyTime: 1s, progressDeadline: 0s}";
        self.store
            .create(job(&name, count, &format!("{{{group} update: {update}, template: {template}}}")))
            .unwrap();
        if self.rng.u8(..3) == 0 {
            let selector = format!("{{matchLabels: {{{}: {name}}}}}", labels::JOB);
            let budget =
                format!("{{metadata: {{name: {name}, namespace: default}}, spec: {{selector: {selector}}}}}");
            self.store.create::<PodDisruptionBudget>(yaml(&budget)).unwrap();
        }
    }

    /// Each pod that was stopped as a victim from this place in the log on, with the place at which it was chosen, and the
    /// spec of its preemptor.
    fn victims_since(&self, start: usize) -> Vec<(usize, &Pod, &PodSpec)> {
        let (mut named, mut stopped, mut spares) = (BTreeMap::new(), BTreeMap::new(), BTreeSet::new());
        for (position, change) in self.store.log.iter().enumerate().skip(start) {
            match &change.object {
                Stored::Job(job) => {
                    let groups = job.status.iter().flat_map(|status| &status.groups);
                    let victims = groups.flat_map(|group| &group.preemptions).flat_map(|own| &own.victims);
                    // A spare may be kept, or leave its name to a later pod, so it is a victim only while it is listed.
                    named.retain(|victim, (_, by): &mut (usize, &Job)| {
                        by.uid() != job.uid() || !spares.contains(victim)
                    });
                    for victim in victims {
                        named.entry(victim.clone()).or_insert((position, job));
                    }
                }
                Stored::Pod(pod) if pod.labels().contains_key(labels::SPARE) => {
                    spares.insert(Key::of(&pod.metadata).to_string());
                }
                Stored::Pod(pod) if is_leaving(pod) => {
                    if let Some(&(position, by)) = named.get(&Key::of(&pod.metadata).to_string()) {
                        stopped.entry(pod.uid()).or_insert((
                            position,
                            &**pod,
                            &by.spec.groups[0].template.spec,
                        ));
                    }
                }
                _ => {}
            }
        }
        stopped.into_values().collect()
    }

    fn expect_only_lower_priorities_preempted(&self) {
        for (_, victim, preemptor) in self.victims_since(0) {
            let is_lower = priority(victim.spec.as_ref().unwrap()) < priority(preemptor);
            let may = preemptor.priority_class_name.as_ref().is_some_and(|class| class.starts_with("may"));
            assert!(is_lower && may && !is_protected(victim), "{} must not be preempted", victim.name_any());
        }
    }

    /// A pod of at least its preemptor's priority has come to each victim's node.
    fn expect_no_preemption_in_vain(&self, start: usize) {
        for (position, victim, preemptor) in self.victims_since(start) {
            let node = node_of(victim);
            let mut later = self.store.log[position..].iter().filter_map(|change| match &change.object {
                Stored::Pod(pod) if pod.status.is_none() && node_of(pod) == node => pod.spec.as_ref(),
                _ => None,
            });
            assert!(
                later.any(|new| priority(new) >= priority(preemptor)),
                "{} was preempted in vain",
                victim.name_any()
            );
        }
    }

    fn expect_nothing_left_to_preempt(&self) {
        for job in self.store.iter::<Job>().filter(|job| job.name_any().starts_with("plain")) {
            let (spec, group) = (&job.spec.groups[0].template.spec, &job.status.as_ref().unwrap().groups[0]);
            assert!(group.preemptions.is_empty(), "{} holds room at rest", job.name_any());
            let lacks_room = group.replicas < group.desired
                && group.waiting.iter().any(|wait| wait.reason == WaitReason::Unplaceable);
            if !lacks_room
                || spec.priority_class_name.as_ref().is_some_and(|class| class.starts_with("never"))
            {
                continue;
            }
            for host in self.hosts.iter().filter(|host| host.alive) {
                let pods = self.store.pods_on(&host.name);
                let stay = pods.iter().filter(|pod| !has_ended(pod)).filter_map(|pod| {
                    pod.spec.as_ref().filter(|own| is_protected(pod) || priority(own) >= priority(spec))
                });
                assert!(
                    stay.map(cpu).fold(cpu(spec), Amount::plus) > NODE_CPU,
                    "{} could preempt on {}",
                    job.name_any(),
                    host.name
                );
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failover_does_not_start_in_the_room_that_a_higher_one_is_about_to_hold() {
        for seed in 0..8 {
            let mut sim = cluster(seed, 2);
            // The second node is left with two cores, and `low` would fit there.
            for (name, class, size, node) in
                [("low", "may.0", "1", "n1"), ("high", "may.100", "3", "n1"), ("other", "may.-10", "2", "n0")]
            {
                let container =
                    format!("{{name: main, image: v1, resources: {{requests: {{cpu: '{size}'}}}}}}");
                let spec = format!("{{priorityClassName: '{class}', containers: [{container}]}}");
                let near = format!("[{{attribute: node.unique.name, value: {node}, weight: 100}}]");
                sim.store
                    .create(job(name, 1, &format!("{{affinities: {near}, template: {{spec: {spec}}}}}")))
                    .unwrap();
                sim.run(secs(20));
            }
            assert_eq!(sim.store.pods_on("n1").len(), 2);
            let start = sim.store.log.len();
            sim.kill(1);
            sim.run(secs(120));
            let victims = Vec::from_iter(
                sim.victims_since(start).iter().map(|(_, pod, _)| pod.labels()[labels::JOB].clone()),
            );
            assert_eq!(victims, ["other"], "seed {seed}");
        }
    }

    #[test]
    fn the_seeds_do_preempt() {
        let victims = (0..4).map(|run| play(19 + 20 * run, false).victims_since(0).len());
        assert!(victims.sum::<usize>() > 0);
    }
}
