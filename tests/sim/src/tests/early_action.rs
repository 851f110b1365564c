//! What Drover does about a node that is unreachable and not yet Down, and how it takes that back.

use std::{collections::BTreeSet, sync::Arc};

use drover_api::{Job, NodePhase, ServiceRegistration, labels};
use drover_core::object::{Key, Kind};
use drover_invariants::{Disturbance, is_passing, is_ready, is_spare};
use drover_testkit::{job, millis, secs, yaml};
use k8s_openapi::{api::core::v1::Pod, jiff::Timestamp};
use kube_core::ResourceExt;

use super::{STOCK, on_clusters};
use crate::{Sim, store::Storable, workloads::workload};

const LARGE: &str =
    "{template: {spec: {containers: [{name: main, image: v1, resources: {requests: {cpu: '3'}}}]}}}";

impl Sim {
    fn spares(&self) -> Vec<Arc<Pod>> {
        self.store.iter::<Pod>().filter(|pod| is_spare(pod)).cloned().collect()
    }

    fn spares_ever(&self) -> usize {
        let pods = self.store.log.iter().filter_map(|change| Pod::unwrap(&change.object));
        BTreeSet::from_iter(pods.filter(|pod| is_spare(pod)).map(|pod| pod.uid())).len()
    }

    fn passing_on(&self, host: usize) -> usize {
        let is_here =
            |entry: &ServiceRegistration| entry.spec.node_name.as_ref() == Some(&self.hosts[host].name);
        self.store.iter::<ServiceRegistration>().filter(|entry| is_here(entry) && is_passing(entry)).count()
    }

    fn until_a_spare_is_ready(&mut self) -> Arc<Pod> {
        self.until_true("a spare is ready", secs(5), |sim| sim.spares().iter().any(|pod| is_ready(pod)));
        self.spares().remove(0)
    }
}

#[test]
fn a_failover_with_no_spare_is_timed_until_the_replacement_is_ready_and_is_kept_at_the_next() {
    on_clusters(3, STOCK, 1, "{}", |sim| {
        let (_, host) = sim.first_pod();
        sim.kill(host);
        sim.until_phase(host, NodePhase::Down, secs(20));
        sim.converge();
        let first = sim.node(host).unwrap().status.clone().unwrap().last_failover.unwrap();
        assert!(first.serving >= first.down && first.displaced.is_empty(), "{first:?}");
        sim.boot(host);
        sim.until_phase(host, NodePhase::Ready, secs(20));
        sim.kill(host);
        sim.until_phase(host, NodePhase::Down, secs(60));
        let status = sim.node(host).unwrap().status.clone().unwrap();
        assert_eq!((status.earlier_failovers, status.last_failover.unwrap().serving), (vec![first], None));
    });
}

#[test]
fn a_pod_on_a_node_that_died_earlier_does_not_end_a_failover() {
    on_clusters(3, STOCK, 1, "{}", |sim| {
        let (original, first) = sim.first_pod();
        let successor =
            |sim: &Sim| sim.store.all::<Pod>().into_iter().find(|pod| pod.uid() != original.uid());
        sim.slow_starts(secs(5));
        sim.kill(first);
        sim.until_true("it has a successor", secs(20), |sim| successor(sim).is_some());
        let second = sim.host_of(&successor(sim).unwrap()).unwrap();
        sim.kill(second);
        sim.until_phase(second, NodePhase::Down, secs(120));
        sim.converge();
        let failover = |host| sim.node(host).unwrap().status.clone().unwrap().last_failover.unwrap();
        assert!(failover(first).serving > failover(second).down, "{:?}", failover(first));
        assert_eq!(failover(second).serving, None, "nothing ever served there");
    });
}

#[test]
fn a_dead_nodes_instance_is_withheld_and_has_a_spare_within_a_second_which_is_kept_at_down() {
    on_clusters(3, STOCK, 3, "{}", |sim| {
        let (original, host) = sim.first_pod();
        sim.kill(host);
        sim.until_true("it is acted on", secs(1), |sim| sim.passing_on(host) == 0 && sim.spares().len() == 1);
        let spare = sim.until_a_spare_is_ready();
        assert!(sim.keeps(&original) && sim.phase(host) == Some(NodePhase::Suspect));
        sim.run(secs(1));
        assert!(
            sim.condition("web", "Ready").ends_with("1 with a spare"),
            "{}",
            sim.condition("web", "Ready")
        );
        sim.until_phase(host, NodePhase::Down, secs(15));
        sim.converge();
        assert!(sim.keeps(&spare) && !sim.keeps(&original) && sim.spares_ever() == 1);
        let times = sim.node(host).unwrap().status.clone().unwrap().last_failover.unwrap();
        assert!(
            times.spare_running <= times.serving && times.serving < times.down && times.displaced.is_empty()
        );
        let times =
            [times.last_answer, times.withdrawn, times.spare_running, times.down].map(|time| time.unwrap().0);
        let is_early = |time: &Timestamp| (0.3..1.2).contains(&time.duration_since(times[0]).as_secs_f64());
        assert!(
            times[1..3].iter().all(is_early) && times[3].duration_since(times[0]).as_secs() >= 10,
            "{times:?}"
        );
    });
}

#[test]
fn the_last_instance_is_withheld_once_its_spare_passes_even_with_no_kubernetes_service() {
    on_clusters(3, STOCK, 1, "{disconnect: {spares: true}}", |sim| {
        sim.edit_job("web", |job| job.spec.groups[0].services[0].expose = yaml("None"));
        sim.converge();
        // So the first health of the spare's registration is Passing.
        sim.slow_starts(secs(0));
        let (_, host) = sim.first_pod();
        sim.kill(host);
        sim.until_a_spare_is_ready();
        sim.until_true("it is withheld", secs(1), |sim| sim.passing_on(host) == 0);
    });
}

#[test]
fn a_cut_of_nine_seconds_ends_nothing_at_any_point_of_the_heartbeat() {
    for after_renewal in (0..20).map(|halves| millis(halves * 500)) {
        on_clusters(3, STOCK, 3, "{}", |sim| {
            sim.store.create(job("single", 1, "{template: {spec: {nodeName: n1}}}")).unwrap();
            sim.converge();
            let before = sim.hosts[1].last_renewal;
            sim.until_true("it renews", secs(11), |sim| sim.hosts[1].last_renewal != before);
            sim.run(after_renewal);
            sim.allow(Disturbance::Provisional);
            sim.cut(1, true);
            sim.run(secs(9));
            assert_eq!(sim.spares_ever(), 1);
            sim.cut(1, false);
            sim.run(secs(20));
            sim.converge();
            let job = sim.store.get::<Job>(&Key::new("default", "web")).unwrap();
            let attempts = &job.status.as_ref().unwrap().groups[0].attempts;
            assert!(
                attempts.iter().all(|attempts| attempts.next == 1),
                "a spare was an attempt: {attempts:?}"
            );
        });
    }
}

#[test]
fn only_groups_that_may_run_a_copy_get_a_spare() {
    let indexed = "template: {spec: {containers: [{name: main, image: v1, args: [$(NOMAD_ALLOC_INDEX)]}]}}";
    let socket = "template: {spec: {volumes: [{name: run, hostPath: {path: /run/a.sock}}], \
                  containers: [{name: main, image: v1, volumeMounts: [{name: run, mountPath: /a}]}]}}";
    for (count, group, spares) in [
        (1, "{}", 0),
        (1, "{disconnect: {spares: true}}", 1),
        (2, "{}", 1),
        (2, "{disconnect: {spares: false}}", 0),
        (2, "{disconnect: {replace: false}}", 0),
        (2, &format!("{{{indexed}}}"), 0),
        (2, &format!("{{{indexed}, disconnect: {{spares: true}}}}"), 1),
        (2, &format!("{{{socket}}}"), 0),
    ] {
        on_clusters(3, STOCK, count, group, |sim| {
            sim.kill(sim.first_pod().1);
            sim.run(secs(5));
            assert_eq!(sim.spares_ever(), spares, "{count} of {group}");
        });
    }
}

#[test]
fn a_service_keeps_its_last_passing_instance_and_half_when_several_nodes_are_accused() {
    for (hosts, count, dead, passing) in
        [(7, 1, 1, 1), (7, 2, 2, 2), (7, 3, 2, 3), (7, 4, 2, 2), (3, 2, 1, 1)]
    {
        on_clusters(hosts, STOCK, count, "{disconnect: {spares: false}}", |sim| {
            for pod in &sim.store.all::<Pod>()[..dead] {
                sim.kill(sim.host_of(pod).unwrap());
            }
            sim.run(secs(2));
            assert_eq!(sim.passing(), passing, "{dead} of {count}");
        });
    }
}

#[test]
fn a_blip_updates_a_proxys_file_and_restarts_no_consumer() {
    on_clusters(4, STOCK, 3, "{}", |sim| {
        for name in ["proxy", "ring"] {
            sim.store.create(workload(name, 2)).unwrap();
        }
        sim.come_to_rest();
        sim.allow(Disturbance::Provisional);
        let web = sim.live_pods("web").next().unwrap().clone();
        let (host, address) = (sim.host_of(&web).unwrap(), web.status.unwrap().pod_ip.unwrap() + " ");
        sim.cut(host, true);
        sim.until_true("the proxies drop it", secs(9), |sim| {
            sim.live_pods("proxy")
                .all(|pod| sim.files_of(pod).is_some_and(|files| !files[0].contains(&address)))
        });
        sim.cut(host, false);
        sim.run(secs(30));
        sim.come_to_rest();
    });
}

#[test]
fn a_link_that_flaps_makes_no_stream_of_spares() {
    on_clusters(3, STOCK, 3, "{}", |sim| {
        sim.allow(Disturbance::Provisional);
        for _ in 0..60 {
            for is_cut in [true, false] {
                sim.cut(1, is_cut);
                sim.renew(1);
                sim.run(secs(4));
            }
        }
        assert!(
            sim.node(1).unwrap().status.as_ref().unwrap().link_down,
            "nothing says that only its lease counts"
        );
        sim.converge();
        assert!((2..=7).contains(&sim.spares_ever()), "{}", sim.spares_ever());
    });
}

#[test]
fn a_node_that_only_the_leader_cannot_reach_gets_one_round_of_spares_and_then_shows_that_it_has_no_link() {
    on_clusters(3, STOCK, 3, "{}", |sim| {
        sim.allow(Disturbance::Provisional);
        sim.replicas.iter_mut().for_each(|replica| replica.link.cut_from = [1].into());
        sim.run(secs(120));
        assert!(sim.spares_ever() <= 2 && sim.spares().is_empty() && sim.passing() == 3);
        assert!(sim.node(1).unwrap().status.as_ref().unwrap().link_down);
        sim.replicas.iter_mut().for_each(|replica| replica.link.cut_from.clear());
        sim.until_true("the link is back", secs(4), |sim| {
            !sim.node(1).unwrap().status.as_ref().unwrap().link_down
        });
    });
}

#[test]
fn a_restart_of_the_kubelet_starts_no_spare_and_a_healthy_node_is_never_probed() {
    on_clusters(3, STOCK, 3, "{}", |sim| {
        sim.allow(Disturbance::None);
        sim.run(secs(1300));
        assert_eq!(sim.probes, 0);
        (sim.hosts[1].accepts_links, sim.hosts[1].reaches_api) = (false, false);
        sim.run(secs(20));
        (sim.hosts[1].accepts_links, sim.hosts[1].reaches_api) = (true, true);
        sim.converge();
    });
}

#[test]
fn when_two_of_three_nodes_die_the_third_takes_over_within_the_ttl() {
    on_clusters(3, STOCK, 3, "{}", |sim| {
        sim.slow_starts(millis(500));
        (0..2).for_each(|host| sim.kill(host));
        sim.until_true("only the third serves", secs(15), |sim| sim.passing() == 3 && sim.passing_on(2) == 3);
        assert!((0..2).all(|host| sim.phase(host) == Some(NodePhase::Suspect)));
        sim.converge();
    });
}

#[test]
fn many_dead_nodes_go_down_within_the_ttl_whatever_their_names_and_the_brake_stays_off() {
    let mut sim = Sim::new(0, 700, STOCK);
    sim.converge();
    let mut by_name = Vec::from_iter(0..700);
    by_name.sort_by_key(|&host| sim.hosts[host].name.clone());
    by_name[..315].iter().for_each(|&host| sim.kill(host));
    sim.until_true("they are Down", millis(15_500), |sim| {
        let mut processes = sim.replicas.iter().flat_map(|replica| &replica.process);
        assert!(!processes.any(|process| process.engine.monitor().is_braked()));
        by_name[..315].iter().all(|&host| sim.phase(host) == Some(NodePhase::Down))
    });
}

#[test]
fn a_spare_yields_its_room_and_its_quota_to_an_instance_with_no_pod_and_is_not_made_again() {
    for (hosts, quota) in [(3, None), (4, Some(3))] {
        on_clusters(hosts, STOCK, 2, LARGE, |sim| {
            sim.store.pod_quota = quota;
            sim.cut(sim.first_pod().1, true);
            sim.until_true("there is a spare", secs(1), |sim| sim.spares().len() == 1);
            sim.store.create(job("new", 1, LARGE)).unwrap();
            sim.until_true("the new Job has a pod", secs(7), |sim| sim.live_pods("new").count() == 1);
            sim.run(secs(1));
            assert_eq!((sim.spares().len(), sim.spares_ever(), sim.kubelet_refusals), (0, 1, 0));
        });
    }
}

#[test]
fn a_spare_that_fails_or_is_refused_is_no_failure_of_its_instance() {
    for is_refused in [false, true] {
        on_clusters(3, STOCK, 3, "{}", |sim| {
            let host = sim.first_pod().1;
            sim.store.refuses_pods = is_refused;
            sim.kill(host);
            if !is_refused {
                let spare = sim.until_a_spare_is_ready();
                sim.fail_pod(sim.host_of(&spare).unwrap(), &spare.uid().unwrap());
            }
            sim.run(secs(4));
            sim.store.refuses_pods = false;
            assert!(sim.spares().is_empty() && sim.condition("web", "Ready").starts_with("Running"));
            sim.until_phase(host, NodePhase::Down, secs(15));
            sim.until_true("it is replaced at once", millis(200), |sim| sim.live_pods("web").count() == 3);
            assert_eq!(sim.store.of_kind(Kind::Pod).count(), 4);
        });
    }
}

#[test]
fn a_spare_whose_own_node_dies_is_followed_by_another() {
    on_clusters(7, STOCK, 2, "{}", |sim| {
        sim.kill(sim.first_pod().1);
        let first = sim.until_a_spare_is_ready();
        sim.kill(sim.host_of(&first).unwrap());
        sim.until_true("there is another", secs(2), |sim| sim.spares_ever() >= 2 && !sim.keeps(&first));
        sim.converge();
    });
}

#[test]
fn spares_outlast_a_reboot_under_the_brake() {
    on_clusters(3, STOCK, 3, "{}", |sim| {
        (0..2).for_each(|host| sim.kill(host));
        sim.run(secs(30));
        // Their kernels answer before their kubelets run.
        for host in &mut sim.hosts[..2] {
            (host.alive, host.reaches_api) = (true, false);
        }
        sim.run(secs(10));
        assert_eq!((sim.passing(), sim.passing_on(2)), (3, 3));
        for host in 0..2 {
            sim.hosts[host].reaches_api = true;
            sim.boot(host);
        }
        sim.run(secs(10));
        assert_eq!(sim.passing_on(2), 3);
        sim.converge();
    });
}

#[test]
fn a_neighbours_blip_does_not_delay_a_dead_nodes_verdict() {
    on_clusters(3, STOCK, 3, "{}", |sim| {
        (0..3).for_each(|host| sim.renew(host));
        sim.kill(0);
        sim.run(secs(1));
        sim.cut(1, true);
        sim.run(secs(6));
        sim.cut(1, false);
        // Were its lease to run late too, two nodes of three would rightly turn the brake on.
        sim.renew(1);
        sim.until_phase(0, NodePhase::Down, millis(8200));
    });
}

#[test]
fn a_node_whose_link_has_stopped_working_goes_down_at_its_ttl() {
    on_clusters(3, STOCK, 3, "{}", |sim| {
        sim.hosts[1].accepts_links = false;
        sim.run(secs(45));
        sim.kill(1);
        sim.until_phase(1, NodePhase::Down, millis(15_200));
    });
}

#[test]
fn an_update_says_that_it_waits_for_the_verdict_and_a_spare_stops_on_request() {
    on_clusters(4, STOCK, 2, "{update: {maxParallel: 2}}", |sim| {
        sim.kill(sim.first_pod().1);
        let spare = sim.until_a_spare_is_ready();
        sim.set_image("web", "v2");
        sim.run(secs(1));
        assert!(sim.condition("web", "Ready").contains("once its node answers again, or is Down"));
        sim.store.edit(&Key::of(&spare.metadata), |pod: &mut Pod| {
            pod.annotations_mut().insert(labels::STOP.to_owned(), "true".to_owned());
        });
        sim.until_true("it is stopped", secs(1), |sim| !sim.keeps(&spare));
        sim.converge();
    });
}
