//! What users do to Jobs, and to the objects that Drover makes for them.

use drover_api::{Job, ServiceRegistration};
use drover_core::object::{Key, Kind};
use drover_invariants::DELETED_BY_HAND;
use drover_testkit::secs;
use k8s_openapi::{api::core::v1::Pod, apimachinery::pkg::api::resource::Quantity};
use kube_core::ResourceExt;

use crate::{
    Sim,
    host::{BROKEN_IMAGE, CRASHING_IMAGE},
    store::FORBIDDEN_IMAGE,
};

pub const USUAL_CPU: &str = "100m";

impl Sim {
    pub(super) fn trouble_a_job(&mut self) {
        let name = self.pick_job();
        match self.rng.u8(..13) {
            0 | 1 => self.scale(&name),
            2..5 => {
                let images = ["v1", "v2", "v3", BROKEN_IMAGE, CRASHING_IMAGE, FORBIDDEN_IMAGE];
                let image = images[self.rng.usize(..images.len())];
                self.say(&format!("FAULT {name} gets the image {image}"));
                self.set_image(&name, image);
            }
            5 | 6 => {
                self.update(&name);
                let delay = self.up_to(secs(10));
                self.after(delay, move |sim| sim.scale(&name));
            }
            7 => self.resize(&name),
            8 => self.restart(&name),
            9 => {
                self.say(&format!("FAULT {name} gets a tag"));
                self.edit_job(&name, |job| job.spec.groups[0].services[0].tags.push("more".to_owned()));
            }
            10 => {
                self.for_a_while(&format!("{name} is suspended"), 30, move |sim, on| {
                    sim.edit_job(&name, |job| job.spec.suspend = on)
                });
            }
            _ => {
                // A Job that is made again is another Job, and at-most-one does not reach across that.
                let names = self.workload_names().into_iter().filter(|name| *name != "solo");
                let name = self.rng.choice(Vec::from_iter(names)).unwrap();
                self.say(&format!("FAULT {name} is made anew"));
                self.store.remove(Kind::Job, &Key::new("default", name));
                self.create_workload(name, 1);
            }
        }
    }

    pub(super) fn tamper_with_an_object(&mut self) {
        let kinds = [
            Kind::Pod,
            Kind::Pod,
            Kind::Pod,
            Kind::Registration,
            Kind::Service,
            Kind::Slice,
            Kind::ConfigMap,
        ];
        let kind = kinds[self.rng.usize(..kinds.len())];
        let ours = self.store.of_kind(kind).filter(|object| object.metadata().owner_references.is_some());
        let keys: Vec<_> = ours.map(|object| Key::of(object.metadata())).collect();
        let Some(key) = self.rng.choice(keys) else { return };
        self.say(&format!("FAULT someone meddles with the {kind:?} {key}"));
        if let Some(pod) = self.store.get::<Pod>(&key).filter(|_| kind == Kind::Pod).cloned() {
            match self.rng.u8(..4) {
                0 => self.delete_by_hand(&pod, false),
                1 => self.delete_by_hand(&pod, true),
                _ => self.fail_pod(self.host_of(&pod).unwrap(), pod.metadata.uid.as_ref().unwrap()),
            }
        } else if kind == Kind::Registration {
            self.store.edit_spec(&key, |registration: &mut ServiceRegistration| registration.spec.port = 1);
        } else {
            self.store.remove(kind, &key);
        }
    }

    pub fn delete_by_hand(&mut self, pod: &Pod, force: bool) {
        let key = Key::of(&pod.metadata);
        self.store.edit(&key, |pod: &mut Pod| {
            pod.labels_mut().insert(DELETED_BY_HAND.to_owned(), String::new());
        });
        self.store.delete_pod(&key, force);
    }

    pub fn set_cpu(&mut self, name: &str, cpu: &str) {
        self.edit_job(name, |job| {
            let resources = job.spec.groups[0].template.spec.containers[0].resources.get_or_insert_default();
            resources.requests = Some([("cpu".to_owned(), Quantity(cpu.to_owned()))].into());
        });
    }

    pub(super) fn pick_job(&mut self) -> String {
        let names: Vec<_> = self.store.iter::<Job>().map(|job| job.name_any()).collect();
        self.rng.choice(names).unwrap()
    }

    pub(super) fn scale(&mut self, name: &str) {
        let count = self.rng.u16(0..=self.most_instances(name));
        self.say(&format!("FAULT {name} is scaled to {count}"));
        self.edit_job(name, |job| job.spec.count = Some(count));
    }

    pub(super) fn update(&mut self, name: &str) {
        self.say(&format!("FAULT {name} is updated"));
        self.set_image(name, &format!("at-{}", self.now.as_secs()));
    }

    /// A node has 4 CPUs, so it has room for two such pods, for one or for none.
    pub(super) fn resize(&mut self, name: &str) {
        let cpu = ["1500m", "3", "100"][self.rng.usize(..3)];
        self.say(&format!("FAULT {name} asks for {cpu} of CPU"));
        self.set_cpu(name, cpu);
    }

    pub(super) fn restart(&mut self, name: &str) {
        self.say(&format!("FAULT {name} is restarted"));
        let request = self.now.as_secs();
        self.edit_job(name, |job| job.spec.restart_requests = [("app".to_owned(), request)].into());
    }
}
