//! The seeded run in which work must happen exactly once: batch instances, scheduled runs and dispatches,
//! while only the controller suffers.

use std::collections::{BTreeMap, BTreeSet};

use drover_api::{Job, JobType, labels};
use drover_core::object::Key;
use drover_invariants::node_of;
use drover_testkit::{job, secs, yaml};
use kube_core::ResourceExt;

use crate::{Sim, host::FINITE_IMAGE, store::Stored};

/// Finished pods are collected soon, though not before the slowest request has landed.
fn batch_job(name: &str, type_: JobType) -> Job {
    let mut job = job(name, 2, "{ports: [], services: [], reschedule: {unlimited: true}}");
    job.spec.groups[0].template.spec.containers[0].image = Some(FINITE_IMAGE.to_owned());
    (job.spec.type_, job.spec.retention) = (type_, yaml("{pods: 12s}"));
    job
}

impl Sim {
    pub fn launch_work_once(&mut self) {
        let mut periodic = batch_job("cron", JobType::Batch);
        periodic.spec.periodic = Some(yaml("{crons: ['*/30 * * * * * *'], completedHistory: 1}"));
        periodic.spec.count = Some(1);
        let mut template = batch_job("report", JobType::Batch);
        template.spec.parameterized = Some(yaml("{}"));
        for job in [periodic, template] {
            self.store.create(job).unwrap();
        }
        for round in 0..self.rng.usize(2..7) {
            self.trouble_the_controller();
            let type_ = if self.rng.bool() { JobType::Batch } else { JobType::SysBatch };
            self.store.create(batch_job(&format!("batch{round}"), type_)).unwrap();
            let mut dispatch = batch_job(&format!("dispatch{round}"), JobType::Batch);
            dispatch.spec = yaml(&format!(
                "{{type: Batch, dispatch: {{job: report, idempotencyKey: k{}}}}}",
                self.rng.u8(..2)
            ));
            self.store.create(dispatch).unwrap();
            let pause = self.up_to(secs(20));
            self.run(pause);
        }
        self.run(secs(60));
        self.edit_job("cron", |job| job.spec.suspend = true);
        self.until_true("all work is done", secs(300), |sim| {
            let is_done = |job: &Job| {
                job.status.as_ref().is_some_and(|status| {
                    status.result.is_some()
                        || status.schedule.as_ref().is_some_and(|schedule| schedule.next.is_none())
                })
            };
            sim.store.iter::<Job>().all(|job| job.spec.parameterized.is_some() || is_done(job))
        });

        let mut incarnations = BTreeMap::<_, BTreeSet<_>>::new();
        for change in &self.store.log {
            let work = match &change.object {
                Stored::Job(job) => job.name_any(),
                Stored::Pod(pod) => {
                    let job = &pod.labels()[labels::JOB];
                    let owner = self.store.get::<Job>(&Key::new("default", job));
                    let is_per_node = owner.is_some_and(|owner| owner.spec.type_.is_per_node());
                    format!(
                        "{job}[{}]",
                        if is_per_node { node_of(pod) } else { &pod.labels()[labels::INDEX] }
                    )
                }
                _ => continue,
            };
            incarnations.entry(work).or_default().insert(change.object.metadata().uid.clone());
        }
        assert!(incarnations.keys().any(|work| work.starts_with("dispatch") && work.ends_with("[1]")));
        incarnations.retain(|_, uids| uids.len() > 1);
        assert!(incarnations.is_empty(), "some work ran twice: {incarnations:?}");
    }
}
