//! One run of the benchmark: places every Job on an empty cluster, then loses some nodes, one at a time.
//!
//! Timed are the Job planner, which renders each pod in full and derives the Job's registrations and
//! status, and the booking of each new pod in the world, as the controller does before it writes. Not
//! timed are all that stands in for the API server and the kubelets, and the planners of Nodes and of
//! EndpointSlices.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::Ipv4Addr,
    time::{Duration, Instant},
};

use drover_api::NodePhase;
use drover_core::{
    Settings,
    job::{self, Allowance},
    object::{Key, NodeName, Owner},
    time::Moment,
    world::{
        Link, Object, PodView, RegistrationView, RevisionView, Stage, Subject, World, finding::Findings,
    },
    writes::Write,
};
use serde::{Deserialize, Serialize};

use super::fleet::{self, Sizes};

const START: Moment = Moment(Duration::ZERO);

#[derive(Clone, Copy, Deserialize, Serialize)]
pub struct Trial {
    pub nodes: usize,
    pub sizes: Sizes,
    /// The most pods that one plan may create.
    pub allowance: usize,
    /// How many nodes are lost, once every pod is ready and registered.
    pub losses: usize,
}

#[derive(Deserialize, Serialize)]
pub struct Figures {
    pub placing: Duration,
    pub losses: Vec<Duration>,
    /// How far the process's peak resident memory rose, in MiB.
    pub memory: f64,
}

impl Trial {
    /// Panics unless the plans do what is asked of them.
    pub fn run(self) -> Figures {
        let before = peak_memory();
        let mut cluster = Cluster { world: World::default(), settings: drover_sim::settings(), objects: 0 };
        (0..self.nodes).flat_map(fleet::node).for_each(|object| cluster.world.put(object, START));
        let (mut placing, mut owners) = (Duration::ZERO, Vec::new());
        for (number, count) in self.sizes.counts().into_iter().enumerate() {
            let job = fleet::job(number, count);
            let owner = job.meta.as_owner();
            cluster.world.put(Object::Job(job), START);
            while cluster.world.pods.count(&Link::Owner(owner.clone())) < count.into() {
                let planned = cluster.plan(&owner, self.allowance);
                assert!(!planned.pods.is_empty(), "{} is not fully placed", owner.job);
                placing += planned.took;
                cluster.store(planned);
            }
            owners.push(owner);
        }
        cluster.check_room();
        let used = BTreeSet::from_iter(cluster.world.pods.iter().filter_map(|pod| pod.node.clone()));
        owners.iter().filter(|_| self.losses > 0).for_each(|owner| cluster.settle(owner));
        let lost = (0..self.losses).filter_map(|turn| used.iter().nth(turn * used.len() / self.losses));
        let losses = lost.map(|node| cluster.lose(node)).collect();
        Figures { placing, losses, memory: peak_memory() - before }
    }
}

fn peak_memory() -> f64 {
    let status = std::fs::read_to_string("/proc/self/status").expect("memory is read from Linux's /proc");
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    peak.trim().trim_end_matches(" kB").parse::<f64>().unwrap() / 1024.0
}

struct Cluster {
    world: World,
    settings: Settings,
    /// How many have been given a UID.
    objects: u32,
}

struct Planned {
    took: Duration,
    pods: Vec<Key>,
    others: Vec<Write>,
}

impl Cluster {
    fn plan(&mut self, owner: &Owner, allowance: usize) -> Planned {
        let start = Instant::now();
        let input = job::Input {
            world: &self.world,
            settings: &self.settings,
            refusals: &[],
            hidden: &[],
            findings: &Findings::new(),
            allowance: Allowance { urgent: allowance, bulk: allowance },
            hearing_since: START,
            now: &drover_core::time::at(START.0),
        };
        let (mut pods, mut others) = (Vec::new(), Vec::new());
        for action in job::plan(&input, owner).actions {
            if let Write::CreatePod(pod) = action.write {
                let pod = PodView::assumed(&pod, START);
                pods.push(pod.meta.key.clone());
                self.world.put(Object::Pod(pod), START);
            } else {
                others.push(action.write);
            }
        }
        self.world.take_touched();
        Planned { took: start.elapsed(), pods, others }
    }

    /// Plays the API server.
    fn store(&mut self, Planned { pods, others, .. }: Planned) {
        for key in pods {
            self.objects += 1;
            let uid = fleet::uid(self.objects.into()).into();
            self.edit_pod(&key, |pod| (pod.meta.uid, pod.stage) = (uid, Stage::Starting));
        }
        for write in others {
            let target = write.target();
            let object = match write {
                Write::CreateRevision(revision) => Object::Revision(RevisionView::new(*revision)),
                Write::SetJobStatus(job, status) => {
                    let mut job = self.world.jobs.get(&job.key).unwrap().clone();
                    job.status = Some(*status);
                    Object::Job(job)
                }
                Write::CreateRegistration(it) => {
                    Object::Registration(RegistrationView::new(it.metadata, Some(it.spec), None))
                }
                Write::SetHealth(meta, health) => {
                    let stored = self.world.registrations.get(&meta.key).unwrap().clone();
                    Object::Registration(RegistrationView { health: Some(health), ..stored })
                }
                Write::DeleteRegistration(_) | Write::DeletePod { .. } => {
                    self.world.remove(&target, START);
                    continue;
                }
                unexpected => panic!("{unexpected:?}"),
            };
            self.world.put(object, START);
        }
        self.world.take_touched();
    }

    fn edit_pod(&mut self, key: &Key, change: impl FnOnce(&mut PodView)) {
        let mut pod = self.world.pods.get(key).unwrap().clone();
        change(&mut pod);
        self.world.put(Object::Pod(pod), START);
    }

    /// Plays the kubelets, and plans until the Job is at rest with every instance ready and registered.
    fn settle(&mut self, owner: &Owner) {
        let link = || Link::Owner(owner.clone());
        let starting = self.world.pods.linked(link()).filter(|pod| pod.stage == Stage::Starting);
        for key in Vec::from_iter(starting.map(|pod| pod.meta.key.clone())) {
            self.objects += 1;
            let address = Some(Ipv4Addr::from_bits((10 << 24) + self.objects).into());
            let host_address = Some(Ipv4Addr::from_bits((11 << 24) + self.objects).into());
            self.edit_pod(&key, |pod| {
                (pod.stage, pod.address, pod.host_address) = (Stage::Ready, address, host_address);
            });
        }
        let is_at_rest = (0..10).any(|_| {
            let planned = self.plan(owner, usize::MAX);
            let is_empty = planned.pods.is_empty() && planned.others.is_empty();
            self.store(planned);
            is_empty
        });
        let status = self.world.job(owner).unwrap().status.as_ref().unwrap();
        assert!(is_at_rest && status.ready == status.desired, "{}: {status:?}", owner.job);
        assert_eq!(self.world.registrations.count(&link()), status.desired as usize);
    }

    /// The time from the Node being stored as Down until every Job that this touches has been planned.
    fn lose(&mut self, name: &NodeName) -> Duration {
        let instance = |pod: &PodView| (pod.owner.clone(), pod.instance.as_ref().map(|it| it.index));
        let lost: BTreeSet<_> = self.world.pods.linked(Link::Node(name.clone())).map(instance).collect();
        let mut node = self.world.node(name).unwrap().clone();
        node.status.phase = Some(NodePhase::Down);

        let start = Instant::now();
        self.world.put(Object::Node(node), START);
        let mut plans = Vec::new();
        for subject in self.world.take_touched().subjects {
            if let Subject::Job(owner) = subject {
                plans.push((self.plan(&owner, usize::MAX), owner));
            }
        }
        let took = start.elapsed();

        let new =
            plans.iter().flat_map(|(planned, _)| &planned.pods).filter_map(|key| self.world.pods.get(key));
        let replaced: BTreeSet<_> = new.filter(|pod| pod.node.as_ref() != Some(name)).map(instance).collect();
        assert!(!lost.is_empty() && replaced == lost, "the instances of {name} are not all replaced");
        for (planned, owner) in plans {
            self.store(planned);
            self.settle(&owner);
        }
        took
    }

    /// Sums the pods up afresh, rather than trust the usage that the planner went by.
    fn check_room(&self) {
        for machine in self.world.machines.iter() {
            let (mut used, mut ports) = (BTreeMap::new(), BTreeSet::new());
            for pod in self.world.pods.linked(Link::Node(machine.meta.key.node_name())) {
                assert!(pod.needs.ports.iter().all(|port| ports.insert(port)), "a host port is shared");
                for (resource, amount) in pod.needs.resources.iter() {
                    used.entry(resource).and_modify(|sum| *sum = amount.plus(*sum)).or_insert(amount);
                }
            }
            let has_room = used.iter().all(|(resource, sum)| *sum <= machine.facts.allocatable.get(resource));
            assert!(has_room, "{} is overfilled", machine.meta.key);
        }
    }
}
