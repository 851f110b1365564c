//! Leadership changes hands cleanly, however often and however rudely.

use std::time::{Duration, Instant};

use anyhow::ensure;
use drover::api::NodePhase;
use drover_lab::{Lab, Mark, Requests, Write, eventually, secs};

use super::scene::{Scene, short_or_full};
use crate::{
    harness::{Controller, Manifest, PATIENCE},
    invariants,
};

fn renewals() -> Requests {
    Requests::writes().path("/leases")
}

#[derive(Clone, Copy)]
enum Blow {
    /// Only the Lease is out of reach, so nothing but the leader's own restraint stops its writes.
    RefuseRenewals,
    LosePackets,
    Pause,
}

struct Pair {
    replicas: [Controller; 2],
    scene: Scene,
}

impl Pair {
    /// Deposes the leader, and gives it back its health once the other replica holds the Lease.
    async fn flap(&self, blow: Blow, count: Option<u16>) {
        let holder =
            eventually("the Lease is held", PATIENCE, async || self.scene.lease_holder().await).await;
        let leader = self
            .replicas
            .iter()
            .find(|replica| replica.gateway.user() == holder)
            .expect("a replica holds it");
        match blow {
            Blow::RefuseRenewals => drop(leader.gateway.refuse(renewals(), 503)),
            Blow::LosePackets => leader.gateway.black_hole(),
            Blow::Pause => leader.pause(),
        }
        let has_moved = async || self.scene.lease_holder().await.is_some_and(|now| now != holder);
        eventually("the other replica takes over", PATIENCE, has_moved).await;
        // Work appears at the moment when both might think it theirs.
        if let Some(count) = count {
            self.scene.scale("web", count).await;
        }
        leader.resume();
        leader.gateway.heal();
    }

    /// Ten flaps. A pause or a black hole may deliver a write at any later time, which only the admission
    /// fence can stop, so those strike a leader that has nothing in flight.
    async fn round(&self) {
        use Blow::{LosePackets, Pause, RefuseRenewals};
        for blow in [Pause, LosePackets, Pause, LosePackets] {
            self.flap(blow, None).await;
        }
        self.flap(Pause, Some(4)).await;
        for count in [2, 4, 2, 4, 3] {
            self.flap(RefuseRenewals, Some(count)).await;
        }
        self.scene.until_all_ready(PATIENCE).await;
        self.scene.until_silent(&self.replicas.each_ref(), Duration::from_millis(300)).await;
    }

    /// Tasks, sockets and resident bytes, over both replicas.
    async fn holdings(&self) -> [f64; 3] {
        let mut sum = [0.0; 3];
        for replica in &self.replicas {
            let scrape = async || self.scene.metric(replica, "drover_tasks").await;
            let (tasks, usage) = (eventually("a scrape", PATIENCE, scrape).await, replica.usage());
            sum = [sum[0] + tasks, sum[1] + usage.sockets as f64, sum[2] + usage.rss_bytes as f64];
        }
        sum
    }

    /// The writes that a replica made after the other had taken the Lease and begun to write.
    fn writes_out_of_turn(&self) -> Vec<Write> {
        let mut writes = self.scene.writes(Mark::default());
        writes.retain(|write| self.replicas.iter().any(|replica| replica.gateway.user() == write.user));
        writes.sort_by_key(|write| write.time);
        let (mut holder, mut writer, mut strays) = (String::new(), String::new(), Vec::new());
        for write in writes {
            if write.resource == "leases" {
                if write.succeeded() {
                    holder = write.user;
                }
            } else if write.user == holder {
                writer = write.user;
            } else if write.user != writer {
                strays.push(write);
            }
        }
        strays
    }
}

/// nomad#6620: leadership flapped, the old leader never stepped down, and goroutines and sockets piled up.
/// nomad#3072: no leader lasted long enough to mark a dead node.
#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn two_leaders_never_write_at_once_and_nothing_leaks_however_often_leadership_flaps() {
    let scene = Scene::start(Lab::simulated(4).lease_seconds(20)).await;
    let flags = ["--lease-duration", "1s"];
    let pair = Pair { replicas: [scene.lone_leader(&flags).await, scene.replica("b", &flags).await], scene };
    let scene = &pair.scene;
    scene.deploy([Manifest::service("web", 3)]).await;

    let victim = invariants::node_of(&scene.pods("web").await[0]).to_owned();
    scene.node(&victim).kill().await;
    let killed = Instant::now();
    while scene.phase(&victim).await != Some(NodePhase::Down) {
        assert!(killed.elapsed() < secs(40), "the dead node is still not Down");
        pair.flap(Blow::RefuseRenewals, None).await;
    }
    println!("measured: node killed under flapping leadership, until Down: {:.1?}", killed.elapsed());
    scene.until_all_ready(PATIENCE).await;
    scene.until_silent(&pair.replicas.each_ref(), secs(1)).await;

    pair.round().await;
    pair.round().await;
    let (start, began, rounds) = (pair.holdings().await, Instant::now(), short_or_full(6, 20));
    for _ in 0..rounds {
        pair.round().await;
    }
    println!("measured: {} flaps in {:.0?}", rounds * 10, began.elapsed());

    assert_eq!(pair.writes_out_of_turn(), []);
    assert_eq!(scene.phase(&victim).await, Some(NodePhase::Down));
    // Idle connections are pooled for a while, so the counts may take time to fall.
    let end = eventually("tasks, sockets and memory are within 10%", 2 * PATIENCE, async || {
        let now = pair.holdings().await;
        ensure!(now.iter().zip(start).all(|(now, start)| *now <= start * 1.1), "{start:?} became {now:?}");
        Ok(now)
    })
    .await;
    println!("measured: tasks, sockets and bytes of both replicas went from {start:?} to {end:?}");
}

/// k8s#67651, where terms overlapped; kyverno#14984, where controllers outlived their leadership.
#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_deposed_leader_writes_no_more_and_what_it_had_in_flight_is_harmless() {
    let scene = Scene::start(Lab::simulated(3).lease_seconds(8)).await;
    let (a, b) = (scene.lone_leader(&[]).await, scene.replica("b", &[]).await);
    scene.deploy([Manifest::service("web", 3), Manifest::service("late", 1)]).await;

    let held_creates = a.gateway.hold(Requests::writes().path("/pods").method("POST"));
    let held_deletes = a.gateway.hold(Requests::writes().path("/pods"));
    scene.scale("web", 1).await;
    scene.submit(Manifest::service("late", 2)).await;
    let are_held = async || held_creates.hits() > 0 && held_deletes.hits() > 0;
    eventually("creates and deletes are in flight", PATIENCE, are_held).await;
    a.pause();
    scene.until_leading(&b).await;
    scene.until_all_ready(PATIENCE).await;

    // What the held writes would delete is wanted again, and what they would create is out of date.
    let update = Manifest::service("late", 2).container("image: example.test/app:2");
    scene.deploy([Manifest::service("web", 3), update]).await;
    let (before, mark) = (scene.settle().await, scene.mark());
    a.gateway.heal();
    eventually("the held writes arrive", PATIENCE, async || {
        scene.acts_on_work(&a, mark).len() >= held_creates.hits() + held_deletes.hits()
    })
    .await;
    a.resume();
    scene.until_silent(&[&a, &b], secs(3)).await;
    scene.remains(&before, secs(1)).await;
    assert!(!scene.leads(&a).await);

    b.gateway.refuse(renewals(), 503);
    scene.until_leading(&a).await;
    let mark = scene.mark();
    scene.deploy([Manifest::service("web", 5)]).await;
    assert_eq!(scene.acts_of(&b, mark), []);

    b.gateway.heal();
    a.terminate().await;
    scene.deploy([Manifest::service("web", 2)]).await;
    assert!(scene.leads(&b).await, "a deposed leader should be a standby");
}
