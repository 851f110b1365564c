//! What people would do once the faults are over: mend broken Jobs, and give up on dead nodes.

use drover_api::{Drain, Job, labels};
use drover_core::object::Key;
use drover_invariants::Disturbance;
use drover_testkit::secs;
use kube_core::ResourceExt;

use crate::{
    Sim,
    faults::USUAL_CPU,
    host::{BROKEN_IMAGE, CRASHING_IMAGE},
    store::FORBIDDEN_IMAGE,
};

impl Sim {
    pub fn repair(&mut self) {
        self.say("REPAIR");
        for host in 0..self.hosts.len() {
            if !self.hosts[host].runtime_up {
                self.set_runtime(host, true);
            }
            if self.fence && self.hosts[host].written_off {
                self.edit_node(host, |node| node.spec.force_down = true);
            }
        }
        for job in self.store.all::<Job>() {
            self.release_lost_data(&job);
            self.mend(&job);
        }
        // Only the status of the mended Jobs shows which nodes they wait for.
        self.run(secs(5));
        for job in self.store.all::<Job>() {
            self.drain_lost_nodes(&job);
            // Going back to a template is failed by a pod of it that was lost with a node that is not ready.
            if has_failed(&job) {
                self.mend(&job);
            }
        }
    }

    fn mend(&mut self, job: &Job) {
        let (name, group) = (job.name_any(), &job.spec.groups[0]);
        let container = &group.template.spec.containers[0];
        let cpu = container.resources.as_ref().and_then(|resources| resources.requests.as_ref()?.get("cpu"));
        if cpu.is_some_and(|cpu| cpu.0 != USUAL_CPU) {
            self.set_cpu(&name, USUAL_CPU);
        }
        // A sound version can miss a short deadline too, amid faults, and stays failed until it is edited.
        let may_have_failed = has_failed(job)
            || (group.update.healthy_deadline.is_some() && self.history.allowed == Disturbance::Any);
        let is_bad =
            matches!(container.image.as_deref(), Some(BROKEN_IMAGE | CRASHING_IMAGE | FORBIDDEN_IMAGE));
        if may_have_failed || is_bad {
            self.set_image(&name, &format!("mended-{}", self.now.as_secs()));
        }
    }

    /// A System instance that was taken down on a node that is lost for good holds up the others.
    fn drain_lost_nodes(&mut self, job: &Job) {
        if !job.spec.type_.is_per_node() {
            return;
        }
        let mut groups = job.status.iter().flat_map(|status| &status.groups);
        if groups.any(|group| !group.waiting.is_empty()) {
            for host in 0..self.hosts.len() {
                if self.hosts[host].written_off {
                    self.edit_node(host, |node| node.spec.drain = Some(Drain::default()));
                }
            }
        }
    }

    fn release_lost_data(&mut self, job: &Job) {
        let Some(group) = job.status.as_ref().and_then(|status| status.groups.first()) else { return };
        let is_lost = |node: &str| self.hosts.iter().any(|host| host.name == node && host.written_off);
        let mut releases = Vec::new();
        for home in group.homes.iter().filter(|home| is_lost(&home.node)) {
            for index in home.instances.iter() {
                let attempts =
                    group.attempts.iter().find(|attempts| attempts.instances.contains(index)).unwrap();
                releases.push(format!("{}/{index}={}", group.name, attempts.next));
            }
        }
        if !releases.is_empty() {
            let annotation = format!("{}:{}", job.uid().unwrap(), releases.join(","));
            self.store.edit(&Key::of(&job.metadata), |job: &mut Job| {
                job.annotations_mut().insert(labels::RELEASE.to_owned(), annotation);
            });
        }
    }
}

fn has_failed(job: &Job) -> bool {
    let deployment = job.status.as_ref().and_then(|status| status.deployment.as_ref());
    deployment.is_some_and(|deployment| deployment.failure.is_some())
}
