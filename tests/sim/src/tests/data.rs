//! An instance with data on its node, through all that could move it. The invariants do the judging.

use drover_api::Node;
use drover_core::object::{Key, Kind};
use drover_invariants::node_of;
use drover_testkit::{secs, yaml};
use k8s_openapi::api::core::v1::Pod;

use crate::{Sim, workloads::workload};

#[test]
fn an_instance_stays_with_its_data_and_is_its_only_writer() {
    let name = "db";
    let mut sim = Sim::new(4, 3, secs(40));
    sim.fence = true;
    sim.store.create(workload(name, 1)).unwrap();
    sim.converge();
    let host = sim.host_of(&sim.store.all::<Pod>()[0]).unwrap();
    let home = sim.hosts[host].name.clone();

    sim.store.remove(Kind::Job, &Key::new("default", name));
    sim.store.create(workload(name, 1)).unwrap();
    sim.converge();
    for is_on in [true, false] {
        sim.cut(host, is_on);
        sim.run(secs(90));
    }
    for drain in ["{deadline: 20s}", "null"] {
        sim.store.edit_spec(&Key::global(&home), |node: &mut Node| node.spec.drain = yaml(drain));
        sim.set_image(name, "v2");
        sim.run(secs(90));
    }
    sim.converge();
    assert_eq!(node_of(&sim.store.all::<Pod>()[0]), home);
    sim.expect_quiet();
}
