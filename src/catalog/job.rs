//! What consumers of the catalog are told of a Job: the services that it declares, running or not.

use crate::{
    api::{JobType, Service},
    plan::world::JobView,
};

/// It leaves out the pod templates, which are large and may hold secrets.
#[derive(Debug, Default, PartialEq)]
pub struct Outline {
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

impl Outline {
    pub fn of(job: &JobView) -> Self {
        let has_ended = job.result().is_some();
        let Ok(recipe) = &job.recipe else { return Self { has_ended, ..Self::default() } };
        let groups = recipe.groups.iter().map(|it| GroupOutline {
            name: it.group.name.clone(),
            count: it.count,
            services: it.group.services.clone(),
        });
        Self {
            type_: recipe.spec.type_,
            is_suspended: recipe.spec.suspend,
            has_ended,
            groups: groups.collect(),
        }
    }
}
