//! One request for a view: who asks, what they may read, and what their open page has learnt so far.

use std::{collections::BTreeSet, sync::Arc};

use axum::{
    body::Body,
    extract::{FromRequestParts, OptionalFromRequestParts},
    http::request::Parts,
    response::{IntoResponse, Response},
};
use drover_core::object::Kind;
use drover_ops::{
    Session, alloc,
    event::Event,
    fleet::{Fleet, Scope},
    job,
    leader::Leader,
    node,
};
use k8s_openapi::jiff::Timestamp;
use tokio::sync::watch;

use super::{
    form::Form,
    page::Problem,
    polled::Polled,
    sign_in::{self, Wanted},
};
use crate::server::{
    access::Token,
    call::{Call, Credentials, ImpliedNamespace, KnownRights, Readable},
    endpoints::Api,
    params::Params,
    reply::ApiError,
};

/// Lasts for one request, or for as long as one page is followed.
#[derive(Default)]
pub struct Memory {
    pub rights: Arc<KnownRights>,
    pub leader: Polled<Leader, 5>,
    pub events: Polled<Vec<Event>>,
    pub versions: Polled<Vec<job::Version>>,
    pub source: Polled<job::Source>,
    pub alloc: Polled<alloc::Detail>,
    pub node: Polled<node::Detail, 5>,
    pub variables: Polled<Vec<super::variables::Outline>, 5>,
}

pub struct Visit {
    pub call: Call,
    pub memory: Arc<Memory>,
    /// Without a namespace that the visitor has not named.
    pub query: Form,
}

impl FromRequestParts<Arc<Api>> for Visit {
    type Rejection = Response;

    async fn from_request_parts(request: &mut Parts, api: &Arc<Api>) -> Result<Self, Response> {
        match Self::new(request, api).await {
            Err(ApiError::Denied) if api.operations.credentials == Credentials::Callers => {
                Err(sign_in::page(&request.headers, &request.uri, Wanted::KubernetesToken).into_response())
            }
            result => result.map_err(|error| Problem(error).into_response()),
        }
    }
}

impl Visit {
    async fn new(request: &mut Parts, api: &Arc<Api>) -> Result<Self, ApiError> {
        // A sign-on proxy in front of this server gives the token as a header.
        let Ok(token) = <Token as OptionalFromRequestParts<_>>::from_request_parts(request, api).await;
        let token = token.or_else(|| sign_in::token(&request.headers));
        let mut call = Call::new(api, token.as_ref(), Params::from_request_parts(request, api).await?)?;
        let memory = request.extensions.get::<Arc<Memory>>().cloned().unwrap_or_default();
        call.known_rights = Some(memory.rights.clone());
        call.authenticate().await?;
        let mut query = Form::parse(request.uri.query().unwrap_or_default().as_bytes())?;
        if request.extensions.get::<ImpliedNamespace>().is_some() || query.get("namespace") == "*" {
            query.set("namespace", "");
        }
        Ok(Self { call, memory, query })
    }

    pub fn now(&self) -> Timestamp {
        self.call.session.now()
    }

    pub fn namespace(&self) -> &str {
        self.call.session.namespace()
    }

    /// For a request that may outlast this one.
    pub fn session(&self) -> Session {
        self.call.session.fork()
    }

    pub async fn form(&self, body: Body) -> Result<Form, Problem> {
        let (bytes, turn) = self.call.body(body).await?;
        Ok(Form::parse(&bytes)?.holding(turn))
    }

    /// Takes an address in Nomad's form, `NAME@NAMESPACE`. Moves to that namespace, and returns the name.
    pub fn enter<'a>(&mut self, address: &'a str) -> Result<&'a str, Problem> {
        let Some((name, namespace)) = address.rsplit_once('@') else { return Ok(address) };
        self.call.move_to(namespace)?;
        Ok(name)
    }

    /// The fleet, for a visitor who may list these kinds in a namespace, or with `None` in the cluster.
    pub async fn fleet(
        &self,
        kinds: &[Kind],
        namespace: Option<&str>,
    ) -> Result<watch::Receiver<Fleet>, Problem> {
        match self.lacks("list", kinds, namespace).await? {
            Some(why) => Err(ApiError::Forbidden(why).into()),
            None => Ok(self.call.mirror().current(kinds).await?),
        }
    }

    /// The fleet, and the namespaces in which the visitor may list these kinds.
    pub async fn readable_fleet(
        &self,
        kinds: &[Kind],
    ) -> Result<(watch::Receiver<Fleet>, Readable), Problem> {
        let readable = self.call.readable(kinds, &Scope::Everywhere).await?;
        Ok((self.call.mirror().current(kinds).await?, readable))
    }

    pub async fn readable_among(&self, kind: Kind, all: BTreeSet<String>) -> Result<Readable, Problem> {
        if self.call.may_list(&[kind], None).await? {
            return Ok(Readable::All);
        }
        Ok(self.call.readable_among(&[kind], all).await?)
    }

    /// The right that the visitor lacks, in words.
    pub async fn lacks(
        &self,
        verb: &'static str,
        kinds: &[Kind],
        namespace: Option<&str>,
    ) -> Result<Option<String>, Problem> {
        for &kind in kinds {
            if !self.call.may(verb, kind, namespace).await? {
                let place = namespace.map(|name| format!(" in the namespace {name}")).unwrap_or_default();
                return Ok(Some(format!("You may not {verb} {}{place}.", kind.resource())));
            }
        }
        Ok(None)
    }
}
