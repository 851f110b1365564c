//! Seeded runs: a random cluster, random faults, and then the demand that it converges and goes quiet.

use std::{
    collections::BTreeSet,
    ops::Range,
    panic::catch_unwind,
    sync::{
        Mutex,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use drover_invariants::Disturbance;
use drover_testkit::secs;

use crate::Sim;

/// A long run goes on past a failure, since finding the next would take as long again.
const MOST_FAILURES: usize = 10;

/// What suffers in a run.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Target {
    /// The controller and the heartbeats. The work must not notice.
    ControlPlane,
    /// The network between the nodes and the replicas, briefly or in one direction. All that follows must be undone.
    Links,
    /// The controller, while batch work must run exactly once.
    Launches,
    /// The nodes and the Jobs. The controller always knows the truth, so it is held to the tightest limits.
    Work,
    Everything,
}

/// Plays the seeds on every core, and returns those that fail.
pub fn failures(seeds: Range<u64>) -> BTreeSet<u64> {
    let next = AtomicU64::new(seeds.start);
    let failed = Mutex::new(BTreeSet::new());
    let work = || loop {
        let seed = next.fetch_add(1, Ordering::Relaxed);
        if seed >= seeds.end || failed.lock().unwrap().len() >= MOST_FAILURES {
            return;
        }
        if catch_unwind(|| play(seed, false)).is_err() {
            println!("seed {seed} failed; replay it with `make sim SEED={seed}`");
            failed.lock().unwrap().insert(seed);
        }
    };
    let threads = std::thread::available_parallelism().map_or(1, usize::from);
    std::thread::scope(|scope| (0..threads).for_each(|_| drop(scope.spawn(work))));
    failed.into_inner().unwrap()
}

/// Plays one seed, and prints what happens in it.
pub fn replay(seed: u64) {
    play(seed, true);
}

fn play(seed: u64, trace: bool) -> Sim {
    if seed % 20 == 19 {
        return crate::full_cluster::play(seed, trace);
    }
    use Target::*;
    let target = [ControlPlane, Launches, Work, Links, Everything, Everything][(seed % 6) as usize];
    let mut choices = fastrand::Rng::with_seed(!seed);
    // The cost of a run grows faster than its cluster, and most faults need few nodes.
    let hosts = match choices.u16(..1000) {
        0..2 => choices.usize(101..=130),
        2..30 => choices.usize(10..=40),
        _ => choices.usize(3..=5),
    };
    let lease = secs(if choices.u8(..3) == 0 && hosts <= 40 { 8 } else { 40 });
    let mut sim = Sim::new(seed, hosts, lease);
    sim.trace = trace;
    if target != Links && choices.u8(..6) == 0 {
        sim.hosts.iter_mut().for_each(|host| host.accepts_links = choices.u8(..3) == 0);
    }
    sim.fence = choices.bool() || target == Launches;
    sim.say(&format!("{target:?} on {hosts} nodes with leases of {lease:?}; the fence is on: {}", sim.fence));
    if target == Launches {
        sim.launch_work_once();
        sim.converge();
    } else {
        sim.populate();
        sim.come_to_rest();
        assert_eq!(sim.kubelet_refusals, 0, "a kubelet had to refuse a pod although nothing had gone wrong");
        sim.allow(match target {
            ControlPlane => Disturbance::None,
            Links => Disturbance::Provisional,
            _ => Disturbance::Any,
        });
        sim.inflict_faults(target, choices.usize(3..16));
        sim.repair();
        if matches!(target, Work | Everything) && choices.u8(..3) == 0 {
            sim.obstruct_the_work();
            sim.expect_true_reasons();
            sim.lift_obstacles();
            sim.repair();
        }
        sim.come_to_rest();
    }
    sim.expect_quiet();
    sim
}

impl Sim {
    fn inflict_faults(&mut self, target: Target, count: usize) {
        let mut heartbeats_free_at = Duration::ZERO;
        for _ in 0..count {
            if target == Target::Links {
                let length = self.trouble_the_links();
                self.run(length);
            } else if target != Target::Work && self.rng.u8(..10) < 4 {
                self.trouble_the_controller();
            } else if target != Target::ControlPlane {
                self.trouble_the_work();
            } else if self.now >= heartbeats_free_at {
                heartbeats_free_at = self.now + self.trouble_the_heartbeats() + secs(25);
            } else {
                self.trouble_the_controller();
            }
            let longest_pause = secs(if self.rng.bool() { 2 } else { 25 });
            let pause = self.up_to(longest_pause);
            self.run(pause);
        }
        self.run(heartbeats_free_at.max(self.cuts_end).saturating_sub(self.now).max(secs(60)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `make sim` runs thousands.
    #[test]
    fn any_seed_converges_and_then_goes_quiet() {
        assert_eq!(failures(0..6), BTreeSet::new());
    }

    /// Each reaches a race that the 2,000 seeds of `make sim` miss. What is drawn changes with the simulation.
    #[test]
    fn the_seeds_of_rare_races_converge_too() {
        let catalog_is_listed_after_the_pods = 11_771;
        let instance_holds_room_and_preempts = 34_159;
        let job_of_a_victim_is_deleted = 39_299;
        let another_job_writes_the_awaited_pod = 42_599;
        let gap_that_fits_nowhere_waits_for_a_first_pod = 61_319;
        let node_drains_before_its_claim_is_stored = 66_845;
        let refused_eviction_is_forgotten = 43_502;
        for seed in [
            catalog_is_listed_after_the_pods,
            instance_holds_room_and_preempts,
            job_of_a_victim_is_deleted,
            another_job_writes_the_awaited_pod,
            gap_that_fits_nowhere_waits_for_a_first_pod,
            node_drains_before_its_claim_is_stored,
            refused_eviction_is_forgotten,
        ] {
            play(seed, false);
        }
    }

    #[test]
    fn a_seed_plays_the_same_every_time() {
        let outline = |sim: Sim| (sim.now, sim.writes, sim.store.log.len());
        assert_eq!(outline(play(7, false)), outline(play(7, false)));
    }
}
