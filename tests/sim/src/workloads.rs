//! The Jobs that a seed picks from, sized for its cluster.

use drover_api::{Job, JobType, ServiceRegistration};
use drover_invariants::FOREIGN;
use drover_testkit::{job, yaml};
use k8s_openapi::api::core::v1::Pod;

use crate::Sim;

/// Follows the addresses of `web` in a file that is updated in place.
pub const PROXY: &str = r#"{update: {minHealthyTime: 1s}, files: [{name: web, path: /etc/proxy/web, onChange: Update,
    template: '{{ range nomadService "web" }}{{ .Address }} {{ end }}'}]}"#;
/// Is restarted for the addresses of `web`, and for its own.
const RING: &str = r#"{update: {minHealthyTime: 1s}, files: [{name: peers, path: /peers, debounce: 2s,
    template: '{{ range nomadService "web" }}{{ .Address }} {{ end }}|{{ range nomadService "ring" }}{{ .Address }} {{ end }}'}]}"#;

/// Each Job's name, and how its group differs from the plain one.
const JOBS: [(&str, &str); 11] = [
    (
        "web",
        "{update: {maxParallel: 2, minHealthyTime: 2s}, shutdownDelay: 3s, migrate: {minHealthyTime: 2s}}",
    ),
    ("edge", "{ports: [{name: http, static: 80}], update: {minHealthyTime: 1s}}"),
    (
        "api",
        "{ports: [{name: http, to: 80, dynamic: true}], disconnect: {lostAfter: 20s}, reschedule: {delay: 5s, maxDelay: 20s}, \
         constraints: [{operator: distinct_hosts}, {attribute: meta.state, operator: '!=', value: bad}]}",
    ),
    (
        "shop",
        "{update: {canary: 1, autoPromote: true, autoRevert: true, minHealthyTime: 1s, healthyDeadline: 15s}}",
    ),
    ("agent", "{update: {minHealthyTime: 1s}}"),
    ("proxy", PROXY),
    ("ring", RING),
    (
        "queue",
        "{update: {order: StopFirst, minHealthyTime: 1s, healthyDeadline: 15s}, shutdownDelay: 1s, \
         migrate: {minHealthyTime: 1s}}",
    ),
    (
        "db",
        "{update: {minHealthyTime: 1s}, template: {spec: {volumes: [{name: data, hostPath: {path: /srv/db}}], \
         containers: [{name: main, image: v1, volumeMounts: [{name: data, mountPath: /data}]}]}}}",
    ),
    (
        "shard",
        "{update: {minHealthyTime: 1s}, template: {spec: {containers: [{name: main, image: v1, \
         args: ['$(NOMAD_ALLOC_INDEX)']}]}}}",
    ),
    ("solo", "{disconnect: {replace: false}, update: {minHealthyTime: 1s}}"),
];

/// One of the [`JOBS`].
pub fn workload(name: &str, count: u16) -> Job {
    thread_local! {
        static PARSED: [Job; JOBS.len()] = JOBS.map(|(name, group)| job(name, 1, group));
    }
    let position = JOBS.iter().position(|(known, _)| *known == name).unwrap();
    let mut job = PARSED.with(|parsed| parsed[position].clone());
    job.spec.count = Some(count);
    job.spec.type_ = if name == "agent" { JobType::System } else { JobType::Service };
    job
}

impl Sim {
    /// Creates `web`, some of the other Jobs, and objects that look like `web`'s and are not Drover's.
    pub fn populate(&mut self) {
        for name in self.workload_names() {
            if name == "web" || self.rng.u8(..4) == 0 {
                let count = self.rng.u16(1..=self.most_instances(name));
                self.create_workload(name, count);
            }
        }
        let labels = format!(
            "{{{FOREIGN}: 'yes', drover.dev/job: web, drover.dev/group: app, drover.dev/index: '0'}}"
        );
        let metadata = format!("{{name: web-app-0, namespace: default, labels: {labels}}}");
        let pod: Pod =
            yaml(&format!("{{metadata: {metadata}, spec: {{nodeName: n0, containers: [{{name: main}}]}}}}"));
        let mut registration =
            ServiceRegistration::new("", yaml("{service: web, address: 192.0.2.7, port: 80}"));
        registration.metadata = pod.metadata.clone();
        self.store.create(pod).unwrap();
        self.store.create(registration).unwrap();
    }

    /// At-most-one relies on the fence to stop a deposed leader's create.
    pub fn workload_names(&self) -> Vec<&'static str> {
        let names = JOBS.into_iter().map(|(name, _)| name);
        names.filter(|name| self.fence || !["db", "solo"].contains(name)).collect()
    }

    /// In a large cluster it is updated several instances at a time.
    pub fn create_workload(&mut self, name: &str, count: u16) {
        let mut job = workload(name, count);
        let update = &mut job.spec.groups[0].update;
        update.max_parallel = Some(update.max_parallel.unwrap_or(1) + self.hosts.len() as u16 / 10);
        self.store.create(job).unwrap();
    }

    /// The first hosts are never lost for good, so that there is always room for everything.
    pub fn survivors(&self) -> usize {
        if self.hosts.len() < 10 { 2 } else { self.hosts.len() * 3 / 4 }
    }

    pub fn most_instances(&self, job: &str) -> u16 {
        let survivors = self.survivors() as u16;
        match job {
            "web" | "queue" => (2 * survivors).min(60),
            // Each of their pods is rendered or restarted for each of `web`'s.
            "proxy" | "ring" => survivors.min(4),
            _ => survivors.min(20),
        }
    }
}
