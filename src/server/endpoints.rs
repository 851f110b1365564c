//! The catalog's handlers that answer with one JSON document.

use std::{collections::BTreeSet, marker::PhantomData, rc::Rc, sync::Arc};

use axum::{
    extract::{Path, State},
    response::Response,
};
use drover_core::object::Kind;
use drover_template::spelling;
use serde::Serialize;
use tokio::sync::watch;

use super::{
    access::{AccessRequest, Authorizer, Token},
    blocking,
    call::Operations,
    filter::Filter,
    metrics::{GaugeGuard, Metrics},
    params::Params,
    reply::{self, ApiError, ReplyBudget},
    select, wire,
};
use crate::{
    catalog::{Catalog, Freshness, IndexedTable, Item, QueryScope, ServiceEntries, VersionedEntry},
    clock::Clock,
};

pub struct Api {
    pub catalog: watch::Receiver<Catalog>,
    pub authorizer: Authorizer,
    pub operations: Operations,
    pub clock: Clock,
    pub reply_budget: ReplyBudget,
    pub metrics: Metrics,
}

pub async fn services(
    State(api): State<Arc<Api>>,
    params: Params,
    token: Option<Token>,
) -> Result<Response, ApiError> {
    params.refuse_choose()?;
    let access = api.authorizer.admit(token, Kind::Registration, &params).await?;
    let (freshness, mut services) = api.read(Catalog::services, &access, &params, None).await?;
    let selection = Selection::of(&params)?;
    services.retain(|service| {
        service.name.starts_with(&params.prefix)
            && service.value.values().any(|instance| selection.admits(instance))
    });
    let (services, next) = select::page(services, &params.paging, qualified_name);
    let namespaces = services.chunk_by(|a, b| a.namespace == b.namespace).filter_map(|services| {
        let namespace = &services.first()?.namespace;
        let services = services.iter().map(|service| summary(service, &selection)).collect();
        Some(wire::NamespaceServices { namespace, services })
    });
    api.reply(&namespaces.collect::<Vec<_>>(), freshness, next, &params)
}

pub async fn service(
    State(api): State<Arc<Api>>,
    Path(name): Path<String>,
    params: Params,
    token: Option<Token>,
) -> Result<Response, ApiError> {
    let access = api.authorizer.admit(token, Kind::Registration, &params).await?;
    let name = spelling::exact(&name);
    let (freshness, services) = api.read(Catalog::services, &access, &params, Some(&name)).await?;
    let selection = Selection::of(&params)?;
    let instances = services.iter().flat_map(|service| service.value.values());
    let mut instances = instances.filter(|instance| selection.admits(instance)).cloned().collect();
    if let Some(choose) = &params.choose {
        instances = select::choose(instances, choose);
    }
    let (instances, next) = select::page(instances, &params.paging, |instance| instance.id.clone());
    let mut instances: Vec<_> = instances.iter().map(|instance| wire::Registration::of(instance)).collect();
    if params.is_like_prometheus {
        instances.iter_mut().for_each(wire::Registration::keep_traefik_away);
    }
    api.reply(&instances, freshness, next, &params)
}

/// This and [`job`] hold only what a router needs.
pub async fn jobs(api: &Api, params: Params, token: Option<Token>) -> Result<Response, ApiError> {
    params.refuse_filter()?;
    params.refuse_choose()?;
    let access = api.authorizer.admit(token, Kind::Job, &params).await?;
    let (freshness, mut jobs) = api.read(Catalog::jobs, &access, &params, None).await?;
    jobs.retain(|job| job.name.starts_with(&params.prefix));
    let (jobs, next) = select::page(jobs, &params.paging, qualified_name);
    api.reply(&jobs.iter().map(wire::JobSummary::of).collect::<Vec<_>>(), freshness, next, &params)
}

pub async fn job(api: &Api, name: &str, params: Params, token: Option<Token>) -> Result<Response, ApiError> {
    params.refuse_filter()?;
    params.refuse_choose()?;
    params.refuse_all_namespaces()?;
    let access = api.authorizer.admit(token, Kind::Job, &params).await?;
    let (freshness, jobs) = api.read(Catalog::jobs, &access, &params, Some(name)).await?;
    let job = jobs.first().ok_or(ApiError::NotFound("job not found"))?;
    api.reply(&wire::Job::of(job), freshness, None, &params)
}

impl Api {
    /// Whether the watches have fallen silent, so that the API server is not worth asking.
    pub fn is_cut_off(&self) -> bool {
        let freshness = self.catalog.borrow().jobs().freshness(QueryScope { namespace: None, name: None });
        freshness.is_some_and(|freshness| !freshness.is_live(self.clock.moment()))
    }

    /// Blocks if asked to. The caller's rights are judged as they are afterwards.
    async fn read<T>(
        &self,
        table: fn(&Catalog) -> &IndexedTable<T>,
        access: &AccessRequest,
        params: &Params,
        name: Option<&str>,
    ) -> Result<(Freshness, Vec<Item<T>>), ApiError> {
        if params.index.0 > 0 {
            // A bad filter is refused before the wait.
            Selection::of(params)?;
        }
        let scope = QueryScope { namespace: params.namespace.as_deref(), name };
        let freshness = |catalog: &Catalog| table(catalog).freshness(scope);
        let blocked = GaugeGuard::new(&self.metrics.blocked);
        blocking::wait(self.catalog.clone(), self.clock, params.index, params.wait, freshness).await?;
        drop(blocked);

        let (freshness, mut items) = {
            let catalog = self.catalog.borrow();
            (freshness(&catalog).ok_or(ApiError::Unsynced)?, table(&catalog).items(scope))
        };
        let namespaces = items.iter().map(|item| item.namespace.to_string()).collect();
        let readable = self.authorizer.readable(access, namespaces).await?;
        items.retain(|item| readable.contains(&*item.namespace));
        Ok((freshness, items))
    }

    fn reply(
        &self,
        value: &impl Serialize,
        freshness: Freshness,
        next: Option<String>,
        params: &Params,
    ) -> Result<Response, ApiError> {
        let body = self.reply_budget.encode(value, params.is_pretty)?.into();
        reply::with_next_token(reply::json(body, freshness, self.clock.moment()), next)
    }
}

/// Which instances a query is about.
struct Selection {
    filter: Option<Filter>,
    only_passing: bool,
    /// Not `Send`, so the compiler lets no request hold compiled patterns while it waits.
    _not_send: PhantomData<Rc<()>>,
}

impl Selection {
    fn of(params: &Params) -> Result<Self, ApiError> {
        let filter = params.filter.as_deref().map(Filter::of_instances).transpose()?;
        let only_passing = params.only_passing && !params.is_like_prometheus;
        Ok(Self { filter, only_passing, _not_send: PhantomData })
    }

    fn admits(&self, instance: &VersionedEntry) -> bool {
        (instance.entry.is_passing || !self.only_passing)
            && self.filter.as_ref().is_none_or(|filter| filter.admits_instance(instance))
    }
}

fn summary<'a>(service: &'a Item<ServiceEntries>, selection: &Selection) -> wire::ServiceSummary<'a> {
    let instances = service.value.values().filter(|instance| selection.admits(instance));
    let tags: BTreeSet<_> = instances.flat_map(|instance| &instance.entry.tags).map(String::as_str).collect();
    wire::ServiceSummary { service_name: &service.name, tags }
}

fn qualified_name<T>(item: &Item<T>) -> String {
    format!("{}.{}", item.namespace, item.name)
}
