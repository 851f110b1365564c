//! Turns a request into a reply.

use std::{collections::BTreeSet, marker::PhantomData, rc::Rc, sync::Arc};

use drover_core::object::Kind;
use http_body_util::{BodyExt, Full};
use hyper::{Method, Response, http::request::Parts};
use serde::Serialize;
use tokio::sync::watch;

use super::{
    access::{Gate, Pass, Token},
    filter::Filter,
    params::Params,
    reply::{self, Body, Outbox, Problem},
    select, stream, wait, wire,
};
use crate::{
    catalog::{
        Directory, Metrics,
        directory::{Instance, Instances},
        metrics::Counted,
        shelf::{Item, Scope, Shelf, Stamp},
    },
    cluster::clock::Clock,
};

pub struct Api {
    pub directory: watch::Receiver<Directory>,
    pub gate: Gate,
    pub clock: Clock,
    pub outbox: Outbox,
    pub metrics: Metrics,
}

#[derive(Clone, Copy)]
enum Endpoint<'a> {
    Services,
    Service(&'a str),
    Jobs,
    Job(&'a str),
    Events,
}

impl<'a> Endpoint<'a> {
    fn at(path: &'a str) -> Option<Self> {
        let path = path.strip_prefix("/v1/")?;
        match path.split_once('/') {
            None if path == "services" => Some(Self::Services),
            None if path == "jobs" => Some(Self::Jobs),
            Some((_, name)) if name.is_empty() || name.contains('/') => None,
            Some(("service", name)) => Some(Self::Service(name)),
            Some(("job", name)) => Some(Self::Job(name)),
            Some(("event", "stream")) => Some(Self::Events),
            _ => None,
        }
    }

    fn label(self) -> &'static str {
        match self {
            Self::Services => "services",
            Self::Service(_) => "service",
            Self::Jobs => "jobs",
            Self::Job(_) => "job",
            Self::Events => "events",
        }
    }

    fn kind(self) -> Kind {
        if matches!(self, Self::Jobs | Self::Job(_)) { Kind::Job } else { Kind::Registration }
    }

    /// To pass over one of these would answer another question than was asked.
    fn refuse_unsupported(self, params: &Params) -> Result<(), Problem> {
        let name = match self {
            Self::Jobs | Self::Job(_) | Self::Events if params.filter.is_some() => "filter",
            Self::Services | Self::Jobs | Self::Job(_) | Self::Events if params.choose.is_some() => "choose",
            Self::Job(_) if params.namespace.is_none() => "namespace=*",
            _ => return Ok(()),
        };
        Err(Problem::BadRequest(format!("this endpoint does not take {name}")))
    }
}

impl Api {
    pub async fn answer(self: Arc<Self>, request: Parts) -> Response<Body> {
        let endpoint = Endpoint::at(request.uri.path());
        let result = match endpoint {
            None => Err(Problem::NotFound("Drover serves only Nomad's services, jobs and event stream")),
            Some(endpoint) => self.route(endpoint, &request).await,
        };
        let response = result.unwrap_or_else(Problem::into_response);
        let (endpoint, status) = (endpoint.map_or("other", Endpoint::label), response.status());
        self.metrics.requests.with_label_values(&[endpoint, status.as_str()]).inc();
        response
    }

    async fn route(
        self: &Arc<Self>,
        endpoint: Endpoint<'_>,
        request: &Parts,
    ) -> Result<Response<Body>, Problem> {
        if request.method != Method::GET {
            return Err(Problem::Method);
        }
        let mut params = Params::parse(request.uri.query().unwrap_or_default())?;
        endpoint.refuse_unsupported(&params)?;
        // A router must not be sent to a Critical instance, but a scraper must keep it, or `up == 0` never
        // holds. Prometheus cannot be told to pass a parameter and does not name itself, so it is known by
        // its query, and by not using Nomad's own header for its token.
        params.is_like_prometheus &= !request.headers.contains_key("x-nomad-token");
        let token = Token::of(&request.headers);
        let pass = Pass { token, kind: endpoint.kind(), namespace: params.namespace.clone() };
        self.gate.check(&pass).await?;
        match endpoint {
            Endpoint::Services => self.services(&pass, &params).await,
            Endpoint::Service(name) => {
                self.service(&pass, &params, &drover_template::spelling::exact(name)).await
            }
            Endpoint::Jobs => self.jobs(&pass, &params).await,
            Endpoint::Job(name) => self.job(&pass, &params, name).await,
            Endpoint::Events => stream::open(self.clone(), pass, &params).await,
        }
    }

    async fn services(&self, pass: &Pass, params: &Params) -> Result<Response<Body>, Problem> {
        let (stamp, mut services) = self.read(Directory::services, pass, params, None).await?;
        let shown = Shown::of(params)?;
        services
            .retain(|it| it.name.starts_with(&params.prefix) && it.value.values().any(|it| shown.admits(it)));
        let (services, next) = select::page(services, &params.paging, qualified_name);
        let namespaces = services.chunk_by(|a, b| a.namespace == b.namespace).filter_map(|services| {
            let namespace = &services.first()?.namespace;
            let services = services.iter().map(|service| summary(service, &shown)).collect();
            Some(wire::NamespaceServices { namespace, services })
        });
        self.reply(&namespaces.collect::<Vec<_>>(), stamp, next, params)
    }

    async fn service(&self, pass: &Pass, params: &Params, name: &str) -> Result<Response<Body>, Problem> {
        let (stamp, services) = self.read(Directory::services, pass, params, Some(name)).await?;
        let shown = Shown::of(params)?;
        let instances = services.iter().flat_map(|service| service.value.values());
        let mut instances = instances.filter(|it| shown.admits(it)).cloned().collect();
        if let Some(choose) = &params.choose {
            instances = select::choose(instances, choose);
        }
        let (instances, next) = select::page(instances, &params.paging, |it| it.id.clone());
        let mut instances: Vec<_> = instances.iter().map(|it| wire::Registration::of(it)).collect();
        if params.is_like_prometheus {
            instances.iter_mut().for_each(wire::Registration::keep_traefik_away);
        }
        self.reply(&instances, stamp, next, params)
    }

    async fn jobs(&self, pass: &Pass, params: &Params) -> Result<Response<Body>, Problem> {
        let (stamp, mut jobs) = self.read(Directory::jobs, pass, params, None).await?;
        jobs.retain(|job| job.name.starts_with(&params.prefix));
        let (jobs, next) = select::page(jobs, &params.paging, qualified_name);
        self.reply(&jobs.iter().map(wire::JobSummary::of).collect::<Vec<_>>(), stamp, next, params)
    }

    async fn job(&self, pass: &Pass, params: &Params, name: &str) -> Result<Response<Body>, Problem> {
        let (stamp, jobs) = self.read(Directory::jobs, pass, params, Some(name)).await?;
        let job = jobs.first().ok_or(Problem::NotFound("job not found"))?;
        self.reply(&wire::Job::of(job), stamp, None, params)
    }

    /// Blocks if asked to. The caller's rights are judged as they are afterwards.
    async fn read<T>(
        &self,
        shelf: fn(&Directory) -> &Shelf<T>,
        pass: &Pass,
        params: &Params,
        name: Option<&str>,
    ) -> Result<(Stamp, Vec<Item<T>>), Problem> {
        if params.index.0 > 0 {
            // A bad filter is refused before the wait.
            Shown::of(params)?;
        }
        let scope = Scope { namespace: params.namespace.as_deref(), name };
        let stamp = |directory: &Directory| shelf(directory).stamp(scope);
        let blocked = Counted::new(&self.metrics.blocked);
        wait::for_change(self.directory.clone(), self.clock, (params.index, params.wait), stamp).await?;
        drop(blocked);

        let (stamp, mut items) = {
            let directory = self.directory.borrow();
            (stamp(&directory).ok_or(Problem::Unsynced)?, shelf(&directory).items(scope))
        };
        let namespaces = items.iter().map(|item| item.namespace.to_string()).collect();
        let readable = self.gate.readable(pass, namespaces).await?;
        items.retain(|item| readable.contains(&*item.namespace));
        Ok((stamp, items))
    }

    fn reply(
        &self,
        value: &impl Serialize,
        stamp: Stamp,
        next: Option<String>,
        params: &Params,
    ) -> Result<Response<Body>, Problem> {
        let body = Full::new(self.outbox.encode(value, params.is_pretty)?).boxed_unsync();
        let mut response = reply::json(body, stamp, self.clock.moment());
        if let Some(next) = next {
            response
                .headers_mut()
                .insert("x-nomad-nexttoken", next.try_into().map_err(|_| Problem::Encoding)?);
        }
        Ok(response)
    }
}

/// Which instances a query is about.
struct Shown {
    filter: Option<Filter>,
    only_passing: bool,
    /// Not `Send`, so the compiler lets no request hold compiled patterns while it waits.
    _brief: PhantomData<Rc<()>>,
}

impl Shown {
    fn of(params: &Params) -> Result<Self, Problem> {
        let filter = params.filter.as_deref().map(Filter::parse).transpose()?;
        let only_passing = params.only_passing && !params.is_like_prometheus;
        Ok(Self { filter, only_passing, _brief: PhantomData })
    }

    fn admits(&self, instance: &Instance) -> bool {
        (instance.entry.is_passing || !self.only_passing)
            && self.filter.as_ref().is_none_or(|it| it.admits(instance))
    }
}

fn summary<'a>(service: &'a Item<Instances>, shown: &Shown) -> wire::ServiceSummary<'a> {
    let instances = service.value.values().filter(|it| shown.admits(it));
    let tags: BTreeSet<_> = instances.flat_map(|it| &it.entry.tags).map(String::as_str).collect();
    wire::ServiceSummary { service_name: &service.name, tags }
}

fn qualified_name<T>(item: &Item<T>) -> String {
    format!("{}.{}", item.namespace, item.name)
}
