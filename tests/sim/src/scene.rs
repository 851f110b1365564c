//! A world that a test moves by hand, one plan at a time: no engine, no faults, no kubelets.

use std::{sync::Arc, time::Duration};

use drover_api::{Job, JobStatus, Node, NodePhase, NodeStatus, build, labels};
use drover_core::{
    Settings,
    job::{Input, JobPlanner},
    object::Key,
    time::{Moment, at},
    world::{Object, VolumeClaim, World},
    writes::{Capacity, Denial, Outbox, Outcome, Plan, Refusal, Refusals, Write},
};
use drover_invariants::is_halted;
use drover_testkit::{machine, secs, yaml};
use k8s_openapi::api::core::v1::Pod;
use kube_core::ResourceExt;

use super::settings;
use crate::{
    host::{Report, has_ended, status},
    store::Store,
};

pub struct Scene {
    pub store: Store,
    pub settings: Settings,
    pub refusals: Vec<Refusal>,
    pub elapsed: Duration,
    /// How many dry runs of templates have been answered.
    pub dry_runs: usize,
    world: World,
    applied: usize,
}

fn empty_world() -> World {
    let mut world = World::default();
    world.answers_dry_runs = true;
    world
}

impl Scene {
    /// With Ready nodes `n1`, `n2` and so on.
    pub fn new(nodes: usize) -> Self {
        let (store, world) = (Store::default(), empty_world());
        let mut scene = Self {
            store,
            settings: settings(),
            refusals: Vec::new(),
            elapsed: Duration::ZERO,
            dry_runs: 0,
            world,
            applied: 0,
        };
        (1..=nodes).for_each(|number| scene.add_node(&format!("n{number}"), "{}", "{}"));
        scene
    }

    /// `patch` is merged into the Kubernetes node, and `spec` is the Drover Node's.
    pub fn add_node(&mut self, name: &str, patch: &str, spec: &str) {
        self.store.create(machine(name, patch)).unwrap();
        self.store.create(Node::new(name, yaml(spec))).unwrap();
        self.set_phase(name, NodePhase::Ready);
    }

    /// The store holds no claims, and nothing changes this one.
    pub fn add_claim(&mut self, claim: &str) {
        self.world.put(Object::VolumeClaim(VolumeClaim::new(yaml(claim))), Moment(self.elapsed));
    }

    pub fn set_phase(&mut self, name: &str, phase: NodePhase) {
        self.set_node_status(name, build!(NodeStatus { phase: Some(phase), ..NodeStatus::default() }));
    }

    pub fn set_node_status(&mut self, name: &str, status: NodeStatus) {
        self.store.edit(&Key::global(name), |node: &mut Node| node.status = Some(status));
    }

    /// Creates the Job or replaces its spec, and settles.
    pub fn apply(&mut self, job: Job) {
        if self.store.edit_spec(&Key::of(&job.metadata), |it: &mut Job| it.spec = job.spec.clone()).is_none()
        {
            self.store.create(job).unwrap();
        }
        self.settle();
    }

    pub fn world(&mut self) -> &World {
        let now = Moment(self.elapsed);
        for change in &self.store.log[std::mem::replace(&mut self.applied, self.store.log.len())..] {
            self.world.put(change.object.view(now), now);
            if change.deleted {
                self.world.remove(&change.object.view(now).target(), now);
            }
        }
        &self.world
    }

    /// Shows the planner an object that is not in the store.
    pub fn put(&mut self, object: Object) {
        self.world.put(object, Moment(self.elapsed));
    }

    /// Forgets all that is not stored, as a controller that has just started.
    pub fn restart_controller(&mut self) {
        (self.world, self.applied) = (empty_world(), self.store.log.len());
        self.refusals.clear();
        let now = Moment(self.elapsed);
        for stored in
            self.settings.watched_kinds().into_iter().rev().flat_map(|kind| self.store.of_kind(kind))
        {
            self.world.put(stored.view(now), now);
        }
    }

    /// The Job's plan, once the dry runs that it asks for have been answered.
    pub fn plan(&mut self, key: &Key) -> Plan {
        for _ in 0..10 {
            let (plan, answered) = (self.plan_once(key), self.dry_runs);
            for action in &plan.actions {
                let Write::DryRunPod(pod) = &action.write else { continue };
                self.dry_runs += 1;
                let outcome = Outcome::of_dry_run(pod, self.store.dry_run(pod));
                if let Some((sent, reply)) = &outcome.dry_run {
                    self.world.record_dry_run(sent, reply, Moment(self.elapsed));
                }
                self.refusals.retain(|refusal| refusal.attempt != action.attempt);
                if let Err(failure) = outcome.result {
                    self.refusals.push(Refusal {
                        target: action.write.target(),
                        attempt: action.attempt.clone(),
                        denial: Denial::from_message(failure.to_string()),
                        until: Moment(self.elapsed + secs(30)),
                    });
                }
            }
            if self.dry_runs == answered {
                return plan;
            }
        }
        panic!("the dry runs do not end");
    }

    /// Carries out only the write that stores the Job's version, which its pods wait for.
    pub fn store_version(&mut self, key: &Key) {
        let mut writes = self.plan_once(key).actions.into_iter().map(|action| action.write);
        self.store.execute(&writes.find(|write| matches!(write, Write::CreateRevision(_))).unwrap()).unwrap();
    }

    pub fn plan_once(&mut self, key: &Key) -> Plan {
        let Some(owner) = self.world().jobs.get(key).map(|job| job.meta.as_owner()) else {
            return Plan::default();
        };
        let (refusals, now) = (Refusals::new(&self.refusals), at(self.elapsed));
        let input = Input::new(&self.world, &self.settings, &refusals, &now);
        let mut outbox = Outbox::new(&self.world, &now, Capacity { urgent: 32, bulk: 32 });
        let wake = JobPlanner::default().plan(&input, &owner, &mut outbox).wake;
        Plan { actions: outbox.offered.actions, wake, checked: None }
    }

    /// Plans every Job and carries the plans out, until planning again changes nothing.
    pub fn settle(&mut self) {
        for _ in 0..50 {
            let before = self.store.log.len();
            for job in self.store.all::<Job>() {
                for action in self.plan(&Key::of(&job.metadata)).actions {
                    self.store.execute(&action.write).unwrap_or_else(|error| panic!("{error}: {action:?}"));
                }
            }
            if self.store.log.len() == before {
                return;
            }
        }
        panic!("planning does not come to rest");
    }

    pub fn wait(&mut self, duration: Duration) {
        self.world();
        self.elapsed += duration;
        self.settle();
    }

    /// The pods that are neither being deleted nor halted, by index and then in order of creation.
    pub fn pods(&self) -> Vec<Arc<Pod>> {
        let mut pods = self.store.all::<Pod>();
        pods.retain(|pod| {
            pod.metadata.deletion_timestamp.is_none()
                && !is_halted(pod)
                && pod.metadata.owner_references.is_some()
        });
        pods.sort_by_key(|pod| {
            (pod.labels()[labels::INDEX].parse::<u16>().ok(), pod.uid().unwrap()[4..].parse::<u32>().ok())
        });
        pods
    }

    /// Those pods as `index:image@node`.
    pub fn layout(&self) -> String {
        let describe = |pod: &Arc<Pod>| {
            let spec = pod.spec.as_ref().unwrap();
            let (image, node) =
                (spec.containers[0].image.as_ref().unwrap(), spec.node_name.as_deref().unwrap_or("?"));
            format!("{}:{image}@{node}", pod.labels()[labels::INDEX])
        };
        self.pods().iter().map(describe).collect::<Vec<_>>().join(" ")
    }

    /// Has the kubelet report on the pod at this position of [`Self::pods`], and settles.
    pub fn report(&mut self, position: usize, report: Report) {
        let key = Key::of(&self.pods()[position].metadata);
        self.store.edit(&key, |pod: &mut Pod| pod.status = Some(status(report)));
        self.settle();
    }

    /// Makes every pod that has not started ready, and settles.
    pub fn start_all(&mut self) {
        for pod in self.pods().into_iter().filter(|pod| pod.status.is_none()) {
            self.store
                .edit(&Key::of(&pod.metadata), |pod: &mut Pod| pod.status = Some(status(Report::Ready)));
        }
        self.settle();
    }

    /// Has the kubelets finish stopping the pods that are being deleted or halted, and settles.
    pub fn finish_deletions(&mut self) {
        for pod in self.store.all::<Pod>().into_iter().filter(|pod| is_halted(pod) && !has_ended(pod)) {
            self.store
                .edit(&Key::of(&pod.metadata), |pod: &mut Pod| pod.status = Some(status(Report::Failed)));
        }
        for pod in self.store.all::<Pod>().into_iter().filter(|pod| pod.metadata.deletion_timestamp.is_some())
        {
            self.store
                .edit(&Key::of(&pod.metadata), |pod: &mut Pod| pod.status = Some(status(Report::Succeeded)));
            self.store.delete_pod(&Key::of(&pod.metadata), true);
        }
        self.settle();
    }

    pub fn status(&self, job: &str) -> JobStatus {
        self.store.get::<Job>(&Key::new("default", job)).unwrap().status.clone().unwrap()
    }

    /// The Job's `Ready` condition as `reason: message`.
    pub fn summary(&self, job: &str) -> String {
        let ready = self.status(job).conditions.remove(0);
        format!("{}: {}", ready.reason, ready.message)
    }
}
