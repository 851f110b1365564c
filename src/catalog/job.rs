//! What consumers of the catalog are told of a Job: the services that it declares, running or not.

use drover_api::{JobType, Service};
use drover_core::world::JobView;

/// It leaves out the pod templates, which are large and may hold secrets.
#[derive(Debug, Default, PartialEq)]
pub struct JobOutline {
    pub type_: JobType,
    pub is_suspended: bool,
    pub has_ended: bool,
    /// None if the spec cannot be read.
    pub groups: Vec<GroupOutline>,
}

#[derive(Debug, PartialEq)]
pub struct GroupOutline {
    pub name: String,
    pub count: u16,
    pub services: Vec<Service>,
}

impl JobOutline {
    pub fn of(job: &JobView) -> Self {
        let has_ended = job.result().is_some();
        let Ok(parsed) = &job.parsed else { return Self { has_ended, ..Self::default() } };
        let groups = parsed.groups.iter().map(|group| GroupOutline {
            name: group.spec.name.clone(),
            count: group.count,
            services: group.spec.services.clone(),
        });
        Self {
            type_: parsed.spec.type_,
            is_suspended: parsed.spec.suspend,
            has_ended,
            groups: groups.collect(),
        }
    }
}
