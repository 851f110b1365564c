//! What a Job's status remembers of each instance, since it cannot be read off the pods.

use std::collections::BTreeMap;

use drover_api::{Attempts, Claim, GroupStatus, Home, Instances, Outcomes, build};

use super::{GroupContext, InstanceId, homes};
use crate::object::NodeName;

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Outcome {
    Completed,
    Failed,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Record {
    /// It only goes up, so a pod's name is never used again.
    pub next_attempt: u32,
    /// The one node on which an at-most-one instance may be running.
    pub claim: Option<Box<Claim>>,
    /// The node that holds its data.
    pub home: Option<NodeName>,
    /// Drover stops it in order to replace it. It may have no pod to show for that, and still counts against
    /// `maxParallel` until it is healthy, so this is stored before the pod is stopped.
    pub is_taken_down: bool,
    /// The deployment has failed on it.
    pub is_failed_on: bool,
    /// How a batch instance has finished.
    pub outcome: Option<Outcome>,
}

impl Record {
    pub fn saw(&mut self, attempt: u32) {
        self.next_attempt = self.next_attempt.max(attempt.saturating_add(1));
    }

    pub fn has_seen(&self, attempt: u32) -> bool {
        self.next_attempt > attempt
    }
}

/// The records of a group's instances.
///
/// The index of a System or SysBatch instance lasts only as long as its pods, so what must outlast those is
/// kept by node.
#[derive(Clone, Debug, Default)]
pub struct Records {
    by_index: Vec<Record>,
    by_node: BTreeMap<NodeName, Record>,
}

impl Records {
    pub fn read(group: &GroupContext) -> Self {
        let mut records = Self::default();
        let Some(status) = group.status else { return records };
        for entry in &status.attempts {
            entry.instances.iter().for_each(|index| records.at(index).next_attempt = entry.next);
        }
        if group.target.is_none_or(|target| target.is_at_most_one(group.cx.settings)) {
            for claim in &status.claims {
                records.at(claim.instance).claim = Some(Box::new(claim.clone()));
            }
        }
        for home in &status.homes {
            let node = NodeName::from(home.node.as_str());
            home.instances.iter().for_each(|index| records.at(index).home = Some(node.clone()));
        }
        records.mark(&status.taken_down, |record| record.is_taken_down = true);
        if group.cx.deployment.has_failed {
            records.mark(&status.failed_on, |record| record.is_failed_on = true);
        }
        // The outcomes of another template say nothing of this one.
        let outcomes = status
            .outcomes
            .as_ref()
            .filter(|stored| group.target.is_some_and(|target| stored.template == *target.hash));
        if let Some(Outcomes { completed, completed_on, failed, failed_on, .. }) = outcomes.cloned() {
            records.mark(&build!(Instances { indexes: completed, nodes: completed_on }), |record| {
                record.outcome = Some(Outcome::Completed)
            });
            records.mark(&build!(Instances { indexes: failed, nodes: failed_on }), |record| {
                record.outcome = Some(Outcome::Failed)
            });
        }
        records
    }

    /// The records as they go on for an instance that has no pod and is not wanted.
    pub fn carried_over(&self, group: &GroupContext) -> Self {
        let mut records = self.clone();
        for (&index, departure) in group.cx.job.departures.get(group.name).into_iter().flatten() {
            records.at(index).saw(departure.attempt);
        }
        for (index, record) in (0..=u16::MAX).zip(&mut records.by_index) {
            record.home = homes::kept(group, index, record);
        }
        records.all_mut().for_each(|record| record.is_taken_down = false);
        records
    }

    pub fn get(&self, id: &InstanceId) -> Record {
        let numbered = self.by_index.get(usize::from(id.index)).cloned().unwrap_or_default();
        let Some(node) = &id.node else { return numbered };
        let Record { is_taken_down, is_failed_on, outcome, .. } =
            self.by_node.get(node).cloned().unwrap_or_default();
        Record { is_taken_down, is_failed_on, outcome, ..numbered }
    }

    pub fn set(&mut self, id: &InstanceId, record: &Record) {
        let numbered = self.at(id.index);
        let Some(node) = &id.node else { return numbered.clone_from(record) };
        numbered.next_attempt = numbered.next_attempt.max(record.next_attempt);
        numbered.claim.clone_from(&record.claim);
        let own = self.by_node.entry(node.clone()).or_default();
        own.is_taken_down |= record.is_taken_down;
        own.outcome = own.outcome.or(record.outcome);
    }

    pub fn numbered(&self) -> impl Iterator<Item = (u16, &Record)> {
        (0..=u16::MAX).zip(&self.by_index)
    }

    pub fn of_nodes(&self) -> impl Iterator<Item = (&NodeName, &Record)> {
        self.by_node.iter()
    }

    pub fn select(&self, is_wanted: impl Fn(&Record) -> bool) -> Instances {
        build!(Instances {
            indexes: self
                .numbered()
                .filter(|(_, record)| is_wanted(record))
                .map(|(index, _)| index)
                .collect(),
            nodes: self
                .of_nodes()
                .filter(|(_, record)| is_wanted(record))
                .map(|(node, _)| node.to_string())
                .collect(),
        })
    }

    /// Instances from `unused` up are all given the highest of their attempts, so that a group which has been
    /// scaled down keeps one entry for them.
    pub fn write(&self, unused: u16, status: &mut GroupStatus) {
        let folded =
            self.by_index.iter().skip(unused.into()).map(|record| record.next_attempt).max().unwrap_or(0);
        let (mut attempts, mut homes) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::<_, Vec<_>>::new());
        for (index, record) in self.numbered() {
            if record.next_attempt > 0 {
                attempts
                    .entry(if index < unused { record.next_attempt } else { folded })
                    .or_default()
                    .push(index);
            }
            if let Some(node) = &record.home {
                homes.entry(node).or_default().push(index);
            }
            status.claims.extend(record.claim.as_deref().cloned());
        }
        for (next, indexes) in attempts {
            status.attempts.push(build!(Attempts { instances: indexes.into_iter().collect(), next }));
        }
        for (node, indexes) in homes {
            status
                .homes
                .push(build!(Home { node: node.to_string(), instances: indexes.into_iter().collect() }));
        }
        status.taken_down = self.select(|record| record.is_taken_down);
    }

    fn at(&mut self, index: u16) -> &mut Record {
        let index = usize::from(index);
        if self.by_index.len() <= index {
            self.by_index.resize_with(index + 1, Record::default);
        }
        &mut self.by_index[index]
    }

    fn all_mut(&mut self) -> impl Iterator<Item = &mut Record> {
        self.by_index.iter_mut().chain(self.by_node.values_mut())
    }

    fn mark(&mut self, instances: &Instances, mark: impl Fn(&mut Record)) {
        instances.indexes.iter().for_each(|index| mark(self.at(index)));
        instances.nodes.iter().for_each(|node| mark(self.by_node.entry(node.as_str().into()).or_default()));
    }
}
