//! The service account by which Vault knows a Job. Vault's policies go by its name, so no other Job may use it.

use drover_api::labels;
use k8s_openapi::api::core::v1::ServiceAccount;

use crate::{
    object::{Owner, names},
    reconcile::JobContext,
    spec::TaskGroup,
    world::JobView,
    writes::Account,
};

/// The Job whose account this Job's pods use. Periodic runs and dispatches count as their parent.
pub fn owner(cx: &JobContext) -> Owner {
    let dispatch = cx.job.parsed.as_ref().ok().and_then(|parsed| parsed.spec.dispatch.as_ref());
    let template = dispatch.and_then(|dispatch| cx.world.jobs.get(&cx.owner.job.sibling(&dispatch.job)));
    template.map(|job| job.meta.as_owner()).or(cx.job.parent.clone()).unwrap_or_else(|| cx.owner.clone())
}

/// What must be made or checked before a pod of the template is created.
pub fn of(cx: &JobContext, template: &TaskGroup) -> Option<Box<Account>> {
    let owner = owner(cx);
    if template.uses_vault() {
        let mut metadata = owner.job.to_metadata();
        metadata.labels = Some([(labels::JOB.to_owned(), names::job_label(&owner.job.name))].into());
        metadata.owner_references = Some(vec![owner.to_reference()]);
        let account =
            ServiceAccount { metadata, automount_service_account_token: Some(false), ..Default::default() };
        return Some(Box::new(Account::Own(Box::new(account))));
    }
    let spec = &template.spec.template.spec;
    let name = spec.service_account_name.as_ref().or(spec.service_account.as_ref())?;
    let uses_vault =
        |job: &&JobView| job.parsed.iter().flat_map(|parsed| &parsed.groups).any(TaskGroup::uses_vault);
    let namesake = cx.world.jobs.get(&cx.owner.job.sibling(name)).filter(uses_vault)?.meta.as_owner();
    (namesake != owner).then(|| Box::new(Account::NotOf(namesake)))
}
