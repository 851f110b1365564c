//! Waits for the cluster to become what is wanted, and then demands that it stays so in silence.

use std::{collections::BTreeSet, time::Duration};

use drover_api::{Job, NodePhase, ServiceRegistration, labels};
use drover_core::object::Kind;
use drover_invariants::{self as invariants, DryRuns, Unknown, Violation, has_ended, is_halted, is_passing};
use drover_testkit::secs;
use k8s_openapi::api::core::v1::{self as core, ConfigMap, Pod};
use kube_core::ResourceExt;

use crate::Sim;

/// A rollout may wait out a `healthyDeadline` of 5 minutes behind an instance that is down, before its own time.
const PATIENCE: Duration = Duration::from_secs(900 + 300);

impl Sim {
    /// Runs until every Job is Ready, every node's phase is true and the cluster has settled.
    #[track_caller]
    pub fn converge(&mut self) {
        self.run_until_ok("the cluster does not converge", Self::is_converged);
    }

    /// Converges, and does so again for as long as debounced files lead to more.
    #[track_caller]
    pub fn come_to_rest(&mut self) {
        for _ in 0..20 {
            self.converge();
            let writes = self.writes;
            self.run(secs(6));
            if self.writes == writes {
                return;
            }
        }
        panic!("the files do not settle");
    }

    /// Runs until all that does not run as wanted has a true reason to wait, and still has after a while.
    pub fn expect_true_reasons(&mut self) {
        for _ in 0..20 {
            self.run_until_ok("the Jobs' reasons do not explain the cluster", Self::is_settled);
            self.run(secs(10));
            if self.is_settled().is_ok() {
                return;
            }
        }
        panic!("the Jobs' reasons keep changing: {:?}", self.is_settled());
    }

    /// After a little while nothing more is written: not by timers, not by planning everything again,
    /// and not by a new leader that remembers nothing.
    pub fn expect_quiet(&mut self) {
        self.run(secs(30));
        self.say("QUIET");
        let writes = self.writes;
        self.run(secs(15));
        for pid in self.pids() {
            self.process(pid).engine.resync();
            self.step(pid);
        }
        self.run(secs(1));
        (0..2).for_each(|replica| self.start_replica(replica));
        self.run(secs(35));
        assert!(!self.leaders().is_empty(), "nobody leads");
        assert_eq!(self.writes, writes, "a settled cluster was written to");
        self.is_converged().unwrap();
    }

    /// The checker's word on the cluster, with the dry runs that it needs.
    pub fn settled(&self) -> Result<BTreeSet<Unknown>, Violation> {
        let mut dry_runs = DryRuns::default();
        for job in self.store.iter::<Job>() {
            for group in &job.spec.groups {
                let pod = Pod { spec: Some(group.template.spec.clone()), ..Pod::default() };
                let admitted = self.store.dry_run(&pod).ok().and_then(|pod| pod.spec);
                dry_runs.templates.insert((job.uid().unwrap(), group.name.clone()), admitted);
            }
        }
        for pod in self.store.iter::<Pod>() {
            dry_runs.evictions.insert(pod.uid().unwrap(), self.store.may_evict(pod).is_ok());
        }
        invariants::settled(self.history.cluster(), &dry_runs)
    }

    /// The simulation uses no rule that the checker cannot judge, so what is unknown has yet to pass.
    fn is_settled(&self) -> Result<(), String> {
        self.phases_are_true()?;
        match self.settled() {
            Ok(unknown) if unknown.is_empty() => Ok(()),
            Ok(unknown) => Err(format!("the checker cannot judge {unknown:?}")),
            Err(violation) => Err(violation.to_string()),
        }
    }

    fn is_converged(&self) -> Result<(), String> {
        for job in self.store.iter::<Job>() {
            let Some(ready) = job.status.as_ref().and_then(|status| status.conditions.first()) else {
                return Err(format!("{} has no status", job.name_any()));
            };
            if ready.status != "True" || (job.spec.type_.is_batch() && ready.reason == "Running") {
                return Err(format!("{} is {}: {}", job.name_any(), ready.reason, ready.message));
            }
        }
        self.is_settled()?;
        self.files_are_current()
    }

    #[track_caller]
    fn run_until_ok(&mut self, complaint: &str, check: fn(&Self) -> Result<(), String>) {
        let deadline = self.now + PATIENCE;
        self.propagate();
        while let Err(error) = check(self) {
            assert!(self.now < deadline, "{complaint}: {error}");
            self.run(secs(2));
        }
    }

    fn phases_are_true(&self) -> Result<(), String> {
        for (number, host) in self.hosts.iter().enumerate() {
            let is_well = host.alive && host.reaches_api && host.runtime_up;
            let expected = if is_well { NodePhase::Ready } else { NodePhase::Down };
            let is_true = match self.node(number).and_then(|node| node.status.as_ref()) {
                Some(status) => {
                    let is_link_true = !is_well || status.link_down != host.accepts_links;
                    status.phase == Some(expected) && !status.settling && is_link_true
                }
                None => self.store.get::<core::Node>(&host.key).is_none(),
            };
            if !is_true {
                return Err(format!(
                    "{} should be {expected}, not settling, and right about its link",
                    host.name
                ));
            }
        }
        Ok(())
    }

    /// Every `proxy` has the addresses of `web`, and no file outlives its pod.
    fn files_are_current(&self) -> Result<(), String> {
        let mut addresses = String::new();
        for registration in self.store.iter::<ServiceRegistration>() {
            if registration.spec.service == "web" && is_passing(registration) {
                addresses += &format!("{} ", registration.spec.address);
            }
        }
        let expected = Some(vec![addresses]);
        for pod in self.live_pods("proxy") {
            if self.files_of(pod) != expected {
                return Err(format!("{} has {:?}, not {expected:?}", pod.name_any(), self.files_of(pod)));
            }
        }
        let pods: BTreeSet<_> =
            self.store.of_kind(Kind::Pod).filter_map(|pod| pod.metadata().uid.as_ref()).collect();
        for file in self.store.iter::<ConfigMap>() {
            if file.owner_references().iter().any(|owner| !pods.contains(&owner.uid)) {
                return Err(format!("the file {} outlives its pod", file.name_any()));
            }
        }
        Ok(())
    }

    /// The Job's pods that have not ended, are not leaving and are not on a Down node.
    pub fn live_pods(&self, job: &str) -> impl Iterator<Item = &Pod> {
        self.store.iter::<Pod>().map(AsRef::as_ref).filter(move |pod| {
            let phase = || invariants::phase(self.node(self.host_of(pod)?)?);
            pod.labels().get(labels::JOB).is_some_and(|own| own == job)
                && pod.metadata.deletion_timestamp.is_none()
                && !(has_ended(pod) || is_halted(pod) || phase() == Some(NodePhase::Down))
        })
    }
}
