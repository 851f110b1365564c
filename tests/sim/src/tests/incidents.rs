//! Failures that users of Nomad, Consul and Kubernetes have reported, where exact timing says more than
//! a live cluster could. Each runs over several seeds, and so at several points of the heartbeat cycle.

use std::collections::BTreeSet;

use drover_api::NodePhase;
use drover_core::object::{Key, Kind};
use drover_invariants::Disturbance;
use drover_testkit::{job, millis, secs};
use k8s_openapi::api::core::v1::Pod;

use super::{STOCK, on_clusters};
use crate::Sim;

#[test]
fn a_dead_node_goes_down_at_its_ttl_or_with_a_link_once_it_has_also_been_unanswered_for_a_period() {
    for (lease, ttl, has_link) in
        [(STOCK, secs(15), true), (STOCK, secs(15), false), (secs(8), secs(3), true)]
    {
        on_clusters(3, lease, 3, "{}", |sim| {
            if !has_link {
                sim.hosts[1].accepts_links = false;
                (0..2).for_each(|replica| sim.start_replica(replica));
                sim.run(secs(15));
            }
            sim.kill(1);
            let took = sim.until_phase(1, NodePhase::Down, ttl + millis(200));
            let silence = sim.now - sim.hosts[1].last_renewal;
            assert!(silence >= ttl - millis(100), "{silence:?}");
            assert!(
                if has_link { took >= lease / 4 } else { silence < ttl + millis(200) },
                "{took:?}, {silence:?}"
            );
            sim.until_true("the replacement exists", millis(200), |sim| sim.live_pods("web").count() == 3);
        });
    }
}

#[test]
fn the_first_pods_wait_for_all_nodes_but_not_for_one_that_never_comes() {
    for seed in 0..8 {
        let mut sim = Sim::new(seed, 6, STOCK);
        sim.node_hold = Some(secs(2));
        sim.store.create(job("web", 6, "{}")).unwrap();
        sim.converge();
        let homes: BTreeSet<_> = sim.store.all::<Pod>().iter().map(|pod| sim.host_of(pod)).collect();
        assert_eq!(homes.len(), 6, "seed {seed}");

        sim.node_hold = Some(secs(3600));
        sim.add_host(STOCK);
        sim.run(secs(1));
        sim.store.create(job("late", 1, "{}")).unwrap();
        sim.until_true("the pod is placed", secs(10), |sim| sim.store.all::<Pod>().len() == 7);
    }
}

#[test]
fn a_silent_host_is_suspect_until_its_limit() {
    for (can_be_probed, limit) in [(true, 90), (false, 50)] {
        on_clusters(3, STOCK, 3, "{}", |sim| {
            if !can_be_probed {
                sim.hosts[1].answers_probes = false;
                (0..2).for_each(|replica| sim.start_replica(replica));
                sim.run(secs(30));
            }
            sim.hosts[1].reaches_api = false;
            sim.until_phase(1, NodePhase::Suspect, secs(16));
            assert_eq!(sim.passing(), 3);
            sim.until_phase(1, NodePhase::Down, secs(limit));
            let silence = sim.now - sim.hosts[1].last_renewal;
            assert!((secs(limit - 1)..secs(limit + 1)).contains(&silence), "{silence:?}");
        });
    }
}

/// nomad#3072: each new leader reset every timer, so dead nodes stayed ready.
#[test]
fn a_dead_node_goes_down_on_time_while_the_leader_changes_faster_than_the_ttl() {
    on_clusters(3, STOCK, 3, "{}", |sim| {
        sim.kill(1);
        let (start, mut terms) = (sim.now, 0);
        while sim.phase(1) != Some(NodePhase::Down) {
            // Stopping gracefully gives the Lease back, but this keeps both processes' memory.
            let leader = sim.leaders()[0];
            let pid = sim.pids()[leader];
            let now = sim.clock(pid);
            let release = sim.process(pid).election.call(false, &now);
            sim.serve_lease(0, release);
            sim.until_true("someone leads", secs(4), |sim| !sim.leaders().is_empty());
            sim.run(millis(200));
            terms += 1;
            assert!(sim.now - start < secs(18));
        }
        assert!(terms >= 2, "{terms}");
    });
}

/// Nomad takes 303 s for this.
#[test]
fn a_node_that_dies_with_the_leader_is_down_within_its_ttl() {
    on_clusters(3, STOCK, 3, "{}", |sim| {
        sim.crash(sim.leaders()[0]);
        sim.kill(1);
        let took = sim.until_true("the standby leads", secs(2), |sim| !sim.leaders().is_empty());
        sim.until_phase(1, NodePhase::Down, millis(15_200) - took);
    });
}

/// nomad#4666: clients kept calling a hung leader, and its successor expired them.
#[test]
fn a_failover_as_leases_near_expiry_marks_no_healthy_node() {
    on_clusters(3, STOCK, 3, "{}", |sim| {
        sim.allow(Disturbance::None);
        sim.hosts.iter_mut().for_each(|host| host.hiccup = millis(4500));
        for _ in 0..3 {
            let leader = sim.leaders()[0];
            sim.replicas[leader].paused_until = sim.now + secs(14);
            sim.run(secs(20));
            assert!((0..3).all(|host| sim.phase(host) == Some(NodePhase::Ready)));
        }
    });
}

/// consul#1212: healthy nodes flapped, and every flap reloaded the proxies.
#[test]
fn renewals_that_jitter_around_the_ttl_change_no_registration() {
    on_clusters(3, STOCK, 3, "{}", |sim| {
        sim.allow(Disturbance::None);
        let mut was_suspect = false;
        for _ in 0..150 {
            sim.hosts[1].hiccup = secs(3) + sim.up_to(secs(5));
            sim.run(secs(1));
            was_suspect |= sim.phase(1) == Some(NodePhase::Suspect);
        }
        assert!(was_suspect);
    });
}

/// k8s#80968: a node recovered between the controller's read and its write, and its pods stayed unready.
#[test]
fn a_node_that_recovers_between_our_read_and_our_write_is_soon_whole_again() {
    on_clusters(3, STOCK, 3, "{}", |sim| {
        let (original, host) = sim.first_pod();
        sim.slow_starts(secs(60));
        sim.cut(host, true);
        sim.until_phase(host, NodePhase::Down, secs(16));
        // The write of Down has just landed; the renewal is as good as simultaneous.
        sim.cut(host, false);
        sim.renew(host);
        sim.until_true("all is registered", secs(1), |sim| {
            sim.phase(host) == Some(NodePhase::Ready) && sim.passing() == 3
        });
        sim.converge();
        assert!(sim.keeps(&original));
    });
}

/// nomad#16983: one missed heartbeat deleted a service for good.
#[test]
fn a_registration_returns_with_its_node() {
    on_clusters(3, STOCK, 1, "{template: {spec: {nodeName: n1}}}", |sim| {
        let (original, _) = sim.first_pod();
        sim.cut(1, true);
        sim.until_true("it is withdrawn", secs(16), |sim| sim.passing() == 0);
        sim.cut(1, false);
        sim.until_true("it is back", secs(11), |sim| sim.passing() == 1);
        assert!(sim.keeps(&original));
    });
}

/// nomad#15144: a rebooted node was treated like one that had only been cut off.
#[test]
fn a_node_that_returns_with_dead_containers_does_not_cost_the_replacement() {
    on_clusters(3, STOCK, 1, "{}", |sim| {
        let (original, host) = sim.first_pod();
        sim.slow_starts(secs(30));
        sim.kill(host);
        sim.until_true("it is replaced", secs(16), |sim| sim.store.all::<Pod>().len() == 2);
        let replacement =
            sim.store.all::<Pod>().into_iter().find(|stored| stored.metadata != original.metadata).unwrap();
        sim.boot(host);
        sim.converge();
        assert!(sim.keeps(&replacement) && !sim.keeps(&original));
    });
}

/// nomad#6212: a replacement landed on the returning node, and collided with the old copy's port.
#[test]
fn a_host_port_stays_taken_until_its_pod_is_gone() {
    on_clusters(2, STOCK, 2, "{ports: [{name: http, static: 80}], disconnect: {lostAfter: 5s}}", |sim| {
        let (original, host) = sim.first_pod();
        sim.cut(host, true);
        sim.until_true("it is given up", secs(21), |sim| !sim.keeps(&original));
        // The node renews its lease and settles, but its kubelet is slow to stop the pod.
        sim.hosts[host].busy_until = sim.now + secs(60);
        sim.cut(host, false);
        sim.run(secs(55));
        assert_eq!(sim.store.all::<Pod>().len(), 2);
        sim.converge();
        assert_eq!(sim.kubelet_refusals, 0);
    });
}

/// nomad#5876: a site reconnected, and its working allocations were killed.
#[test]
fn originals_survive_when_every_eligible_node_is_cut_off_and_healed() {
    on_clusters(4, STOCK, 4, "{}", |sim| {
        let originals = sim.store.all::<Pod>();
        (0..4).for_each(|host| sim.cut(host, true));
        sim.run(secs(74));
        assert!((0..4).all(|host| sim.phase(host) == Some(NodePhase::Suspect)));
        let mut moments = Vec::new();
        for count in 1..=3 {
            sim.until_true("the next goes Down", secs(30), |sim| {
                (0..4).filter(|&host| sim.phase(host) == Some(NodePhase::Down)).count() >= count
            });
            moments.push(sim.now);
        }
        assert!(moments.windows(2).all(|pair| pair[1] - pair[0] > secs(9)), "{moments:?}");
        (0..4).for_each(|host| sim.cut(host, false));
        sim.converge();
        assert!(originals.iter().all(|pod| sim.keeps(pod)));
    });
}

/// k8s#48638: most of a cluster went NotReady, one node after another.
#[test]
fn the_brake_holds_before_the_first_node_of_a_wide_partition_goes_down() {
    on_clusters(20, STOCK, 5, "{}", |sim| {
        sim.allow(Disturbance::Provisional);
        (0..16).for_each(|host| sim.cut(host, true));
        sim.run(secs(60));
        (0..16).for_each(|host| sim.cut(host, false));
        sim.converge();
    });
}

/// The other nodes answer the moment that it ends, and must not count as witnesses against one whose
/// probes all fell within it.
#[test]
fn a_wide_partition_that_ends_just_before_a_nodes_ttl_costs_nothing() {
    for before_ttl in (0..=20).map(|tenths| millis(tenths * 100)) {
        on_clusters(4, STOCK, 1, "{}", |sim| {
            sim.allow(Disturbance::None);
            let first = sim.hosts.iter().map(|host| host.last_renewal).min().unwrap();
            (0..4).for_each(|host| sim.cut(host, true));
            sim.run(first + secs(15) - before_ttl - sim.now);
            (0..4).for_each(|host| sim.cut(host, false));
            sim.run(secs(20));
            sim.converge();
        });
    }
}

/// k8s#129795: with its cache far behind, a controller forgot what it had created and created more.
#[test]
fn pod_events_delayed_past_every_timeout_leave_the_count_exact() {
    on_clusters(3, STOCK, 1, "{}", |sim| {
        sim.replicas.iter_mut().for_each(|replica| replica.link.lag = [(Kind::Pod, secs(400))].into());
        sim.edit_job("web", |job| job.spec.count = Some(5));
        sim.run(secs(450));
        sim.converge();
        let pods = sim.store.log.iter().filter(|change| change.object.kind() == Kind::Pod);
        let created: std::collections::BTreeSet<_> =
            pods.map(|change| change.object.metadata().uid.clone()).collect();
        assert_eq!(created.len(), 5);
    });
}

#[test]
fn a_node_that_flaps_waits_longer_each_time_for_new_work() {
    on_clusters(3, secs(8), 1, "{}", |sim| {
        for expected in [10, 20, 40] {
            sim.cut(2, true);
            sim.until_phase(2, NodePhase::Down, secs(4));
            sim.cut(2, false);
            sim.until_phase(2, NodePhase::Ready, secs(3));
            let settled = |sim: &Sim| !sim.node(2).unwrap().status.as_ref().unwrap().settling;
            let took = sim.until_true("it settles", secs(60), settled);
            assert!((secs(expected - 1)..secs(expected + 1)).contains(&took), "{took:?}");
        }
    });
}

#[test]
fn a_replica_that_lists_leases_last_does_not_take_an_old_one_for_a_renewal() {
    on_clusters(3, STOCK, 1, "{}", |sim| {
        sim.kill(2);
        sim.store.edit_spec(&Key::global("n2"), |node: &mut drover_api::Node| node.spec.force_down = true);
        sim.replicas.iter_mut().for_each(|replica| replica.link.frozen = vec![Kind::Lease]);
        (0..2).for_each(|replica| sim.start_replica(replica));
        sim.run(secs(1));
        sim.replicas.iter_mut().for_each(|replica| replica.link.frozen.clear());
        sim.run(secs(30));
        assert!(sim.node(2).unwrap().status.as_ref().unwrap().confirmed_dead);
    });
}
