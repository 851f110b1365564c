//! What keeps Drover from doing as it wants, and so gives Jobs a reason to wait.

use drover_api::Drain;
use drover_core::object::Kind;

use crate::{Sim, store::FORBIDDEN_IMAGE};

impl Sim {
    pub(super) fn refuse_for_a_while(&mut self) {
        match self.rng.u8(..3) {
            0 => {
                let limit = self.tight_quota();
                self.for_a_while(&format!("a quota of {limit} pods"), 60, move |sim, on| {
                    sim.store.pod_quota = on.then_some(limit)
                });
            }
            1 => {
                self.for_a_while("all pods are refused", 60, |sim, on| sim.store.refuses_pods = on);
            }
            _ => {
                let (host, minimum) = (self.rng.usize(..self.hosts.len()), self.tight_budget());
                self.for_a_while(
                    &format!("n{host} drains, with budgets of {minimum} pods"),
                    60,
                    move |sim, on| {
                        sim.store.min_available = if on { minimum } else { 0 };
                        sim.edit_node(host, |node| node.spec.drain = on.then(Drain::default));
                    },
                );
            }
        }
    }

    /// Sets up obstacles that last until they are lifted, and edits Jobs so that they run into them.
    pub fn obstruct_the_work(&mut self) {
        for _ in 0..self.rng.u8(1..=3) {
            self.add_obstacle();
            let name = self.pick_job();
            match self.rng.u8(..4) {
                0 => self.scale(&name),
                1 => self.update(&name),
                2 => self.restart(&name),
                _ => {}
            }
        }
    }

    pub fn lift_obstacles(&mut self) {
        self.say("the obstacles are lifted");
        (self.store.pod_quota, self.store.refuses_pods, self.store.min_available) = (None, false, 0);
        for host in 0..self.hosts.len() {
            if std::mem::take(&mut self.hosts[host].is_obstructed) {
                self.cordon(host, false);
                self.taint(host, false);
                self.edit_node(host, |node| node.spec = Default::default());
            }
        }
    }

    fn add_obstacle(&mut self) {
        let obstacle = self.rng.u8(..10);
        let name = self.pick_job();
        match obstacle {
            0 => self.store.pod_quota = Some(self.tight_quota()),
            1 => self.store.refuses_pods = true,
            2 => self.set_image(&name, FORBIDDEN_IMAGE),
            3 | 4 => self.resize(&name),
            5 => self.store.min_available = self.tight_budget(),
            _ => {}
        }
        let (quota, refuses, minimum) =
            (self.store.pod_quota, self.store.refuses_pods, self.store.min_available);
        self.say(&format!(
            "OBSTACLE {obstacle} for {name}; quota {quota:?}, refusals {refuses}, budgets of {minimum}"
        ));
        if obstacle < 5 {
            return;
        }
        // Some of the nodes are closed, or all.
        for host in 0..self.rng.usize(1..=self.hosts.len()) {
            if self.hosts[host].written_off {
                continue;
            }
            self.say(&format!("OBSTACLE {obstacle} on n{host}"));
            self.hosts[host].is_obstructed = true;
            match obstacle {
                5 | 6 => self.edit_node(host, |node| node.spec.drain = Some(Drain::default())),
                7 => self.cordon(host, true),
                8 => self.taint(host, true),
                _ => self.mark_as_bad(host, true),
            }
        }
    }

    /// One that is already exceeded, exactly full, or has room for one more pod.
    fn tight_quota(&mut self) -> usize {
        self.store.of_kind(Kind::Pod).count() + self.rng.usize(..3) - 1
    }

    /// For each Job, a budget that allows few evictions or none.
    fn tight_budget(&mut self) -> usize {
        self.rng.usize(1..=usize::from(self.most_instances("web")) + 1)
    }
}
