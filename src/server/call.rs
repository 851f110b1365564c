//! One request that goes beyond the catalog. It acts with its caller's own credentials, and reads the shared
//! [`Fleet`] only after the API server has just said that the caller could list the same there.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use axum::{
    body::{Body, Bytes, to_bytes},
    extract::{FromRequestParts, OptionalFromRequestParts},
    http::request::Parts,
    response::Response,
};
use drover_core::object::Kind;
use drover_ops::{
    Session,
    fleet::{Fleet, Scope},
    job::{MOST_VALUES, PlanOptions, has_too_many_values},
};
use futures::future::try_join_all;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Map, Value};
use tokio::{
    runtime::Handle,
    sync::{OwnedSemaphorePermit, Semaphore, watch},
    time::timeout,
};

use super::{
    access::Token,
    endpoints::Api,
    filter::Filter,
    metrics::GaugeGuard,
    mirror::Mirror,
    params::Params,
    reply::{self, ApiError},
    select,
};

/// A job file of the largest size, and the job that was made of it.
pub const LARGEST_BODY: usize = 8 << 20;
/// As JSON. A note is kept in an annotation, and must leave room for the others.
const LARGEST_NOTE: usize = 4 << 10;
const BODIES_AT_ONCE: usize = 16;
/// Of requests with a body that wait for a job's pods to stop.
const WAITS_AT_ONCE: usize = 32;
const REVIEWS_AT_ONCE: usize = 32;
/// Parsing and planning each keep a core busy, and the controller needs one.
const COMPUTATIONS_AT_ONCE: usize = 2;
/// For a turn at any of those, and for a body to arrive.
const PATIENCE: Duration = Duration::from_secs(30);

/// Whose credentials a request is carried out with.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Credentials {
    /// The token that it brings.
    Callers,
    /// Those of the process, whose user alone gets this far.
    Own,
    /// None: tokens would travel in clear text.
    Refused,
}

/// What all calls share.
pub struct Operations {
    pub session: Session,
    pub credentials: Credentials,
    pub mirror: Mirror,
    pub plan: PlanOptions,
    bodies: Arc<Semaphore>,
    waits: Arc<Semaphore>,
    reviews: Semaphore,
    computations: Arc<Semaphore>,
}

impl Operations {
    pub fn new(session: Session, credentials: Credentials, mirror: Mirror, plan: PlanOptions) -> Self {
        let (bodies, reviews) = (Arc::new(Semaphore::new(BODIES_AT_ONCE)), Semaphore::new(REVIEWS_AT_ONCE));
        Self {
            session,
            credentials,
            mirror,
            plan,
            bodies,
            waits: Arc::new(Semaphore::new(WAITS_AT_ONCE)),
            reviews,
            computations: Arc::new(Semaphore::new(COMPUTATIONS_AT_ONCE)),
        }
    }
}

pub struct Call {
    pub api: Arc<Api>,
    pub session: Session,
    pub params: Params,
    /// Its client has named the namespace in the query.
    pub names_namespace: bool,
    /// Without this, each question about the caller's rights goes to the API server.
    pub known_rights: Option<Arc<KnownRights>>,
}

/// What the API server has lately said that one caller may do.
#[derive(Default)]
pub struct KnownRights(Mutex<BTreeMap<Right, bool>>);

/// A verb, a kind, and a namespace or all.
type Right = (&'static str, Kind, Option<String>);

impl KnownRights {
    /// Forgets what was allowed, and if asked also what was refused.
    pub fn forget(&self, refusals_too: bool) {
        self.answers().retain(|_, is_allowed| !*is_allowed && !refusals_too);
    }

    fn answers(&self) -> MutexGuard<'_, BTreeMap<Right, bool>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Marks a request whose namespace `drover proxy` has filled in.
#[derive(Clone, Copy)]
pub struct ImpliedNamespace;

/// The namespaces of a reply that its caller may see.
pub enum Readable {
    All,
    Only(BTreeSet<String>),
}

impl Readable {
    pub fn has(&self, namespace: &str) -> bool {
        match self {
            Self::All => true,
            Self::Only(namespaces) => namespaces.contains(namespace),
        }
    }
}

impl FromRequestParts<Arc<Api>> for Call {
    type Rejection = ApiError;

    async fn from_request_parts(request: &mut Parts, api: &Arc<Api>) -> Result<Self, ApiError> {
        let Ok(token) = <Token as OptionalFromRequestParts<_>>::from_request_parts(request, api).await;
        let mut call = Self::new(api, token.as_ref(), Params::from_request_parts(request, api).await?)?;
        call.names_namespace &= request.extensions.get::<ImpliedNamespace>().is_none();
        Ok(call)
    }
}

impl Call {
    pub fn new(api: &Arc<Api>, token: Option<&Token>, params: Params) -> Result<Self, ApiError> {
        let operations = &api.operations;
        let token = match operations.credentials {
            Credentials::Callers => Some(token.ok_or(ApiError::Denied)?.secret()),
            Credentials::Own => None,
            Credentials::Refused => {
                return Err(ApiError::Forbidden("without TLS, only the catalog is served".to_owned()));
            }
        };
        let namespace = params.namespace.as_deref().unwrap_or(operations.session.namespace());
        check_namespace(namespace)?;
        let session = operations.session.for_caller(token, namespace)?;
        Ok(Self {
            api: api.clone(),
            session,
            names_namespace: params.has("namespace"),
            params,
            known_rights: None,
        })
    }

    /// For work that takes a call with it.
    pub fn fork(&self) -> Self {
        let (api, session, params) = (self.api.clone(), self.session.fork(), self.params.clone());
        Self {
            api,
            session,
            params,
            names_namespace: self.names_namespace,
            known_rights: self.known_rights.clone(),
        }
    }

    pub fn mirror(&self) -> &Mirror {
        &self.api.operations.mirror
    }

    /// For a route that works in one namespace.
    pub fn namespace(&self) -> Result<String, ApiError> {
        self.params.refuse_all_namespaces()?;
        Ok(self.session.namespace().to_owned())
    }

    /// For a body that names its own namespace.
    pub fn move_to(&mut self, namespace: &str) -> Result<(), ApiError> {
        check_namespace(namespace)?;
        self.mirror().check_covers(namespace)?;
        self.session.set_namespace(namespace);
        Ok(())
    }

    /// Whether the caller may list all of these kinds in a namespace, or with `None` in all. It fails for a token that
    /// the API server does not know.
    pub async fn may_list(&self, kinds: &[Kind], namespace: Option<&str>) -> Result<bool, ApiError> {
        let answers = try_join_all(kinds.iter().map(|&kind| self.may("list", kind, namespace))).await?;
        Ok(!answers.contains(&false))
    }

    pub async fn may(
        &self,
        verb: &'static str,
        kind: Kind,
        namespace: Option<&str>,
    ) -> Result<bool, ApiError> {
        let right = (verb, kind, namespace.map(str::to_owned));
        if let Some(known) = self.known_rights.as_ref().and_then(|known| known.answers().get(&right).copied())
        {
            return Ok(known);
        }
        let _turn =
            timeout(PATIENCE, self.api.operations.reviews.acquire()).await.map_err(|_| ApiError::Busy)?;
        let is_allowed = self.session.may(verb, kind, namespace).await?;
        if let Some(known) = &self.known_rights {
            known.answers().insert(right, is_allowed);
        }
        Ok(is_allowed)
    }

    pub async fn authenticate(&self) -> Result<(), ApiError> {
        self.may_list(&[Kind::Job], None).await.map(drop)
    }

    /// Fails unless the caller may read the scope, or some of it if that is every namespace.
    pub async fn readable(&self, kinds: &[Kind], scope: &Scope) -> Result<Readable, ApiError> {
        let namespace = match scope {
            Scope::Job(key) => key.namespace.as_deref(),
            Scope::Namespace(namespace) => Some(namespace.as_str()),
            Scope::Everywhere | Scope::Node(_) | Scope::Nodes => None,
        };
        if self.may_list(kinds, namespace).await? {
            return Ok(Readable::All);
        }
        if namespace.is_some() || kinds.contains(&Kind::Node) {
            return Err(ApiError::Denied);
        }
        let all = self.mirror().current(&[Kind::Job]).await?.borrow().namespaces();
        self.readable_among(kinds, all).await
    }

    pub async fn readable_among(&self, kinds: &[Kind], all: BTreeSet<String>) -> Result<Readable, ApiError> {
        let allowed = try_join_all(all.iter().map(|namespace| self.may_list(kinds, Some(namespace)))).await?;
        Ok(Readable::Only(
            all.into_iter()
                .zip(allowed)
                .filter(|(_, is_allowed)| *is_allowed)
                .map(|(name, _)| name)
                .collect(),
        ))
    }

    /// The namespace that the query names, or all.
    pub fn scope(&self) -> Scope {
        self.params.namespace.clone().map_or(Scope::Everywhere, Scope::Namespace)
    }

    /// Finds something in the fleet before it is known whose it is. What is found must only choose a [`Scope`].
    pub async fn locate<T>(
        &self,
        kinds: &[Kind],
        find: impl FnOnce(&Fleet) -> Result<T, ApiError>,
    ) -> Result<T, ApiError> {
        self.authenticate().await?;
        find(&self.mirror().current(kinds).await?.borrow())
    }

    /// Checks the caller's rights, blocks if it has asked to, and checks them again.
    pub async fn look(
        &self,
        kinds: &[Kind],
        scope: &Scope,
    ) -> Result<(watch::Receiver<Fleet>, Readable), ApiError> {
        let mut readable = self.readable(kinds, scope).await?;
        let mut fleet = self.mirror().current(kinds).await?;
        let known = self.params.index.0;
        // An index beyond the latest is another replica's.
        if known > 0 && (fleet.borrow().index(scope)..=fleet.borrow().latest()).contains(&known) {
            let _blocked = GaugeGuard::new(&self.api.metrics.blocked);
            let _ = timeout(self.params.wait, fleet.wait_for(|fleet| fleet.index(scope) > known)).await;
            readable = self.readable(kinds, scope).await?;
        }
        Ok((self.mirror().current(kinds).await?, readable))
    }

    pub async fn read<T: Serialize>(
        &self,
        kinds: &[Kind],
        scope: Scope,
        view: impl FnOnce(&Fleet, &Readable) -> Result<T, ApiError>,
    ) -> Result<Response, ApiError> {
        let (fleet, readable) = self.look(kinds, &scope).await?;
        let fleet = fleet.borrow();
        self.reply(&view(&fleet, &readable)?, fleet.index(&scope))
    }

    /// As [`Self::read`], for a list that takes `prefix`, `filter` and paging.
    pub async fn list<T: Listed>(
        &self,
        kinds: &[Kind],
        scope: Scope,
        all: impl FnOnce(&Fleet) -> Vec<T>,
    ) -> Result<Response, ApiError> {
        self.params.filter.as_deref().map(Filter::parse).transpose()?;
        let (fleet, readable) = self.look(kinds, &scope).await?;
        let fleet = fleet.borrow();
        let mut items = all(&fleet);
        items.retain(|item| item.namespace().is_none_or(|namespace| readable.has(namespace)));
        self.page(items, Some(&fleet), fleet.index(&scope))
    }

    pub fn page<T: Listed>(
        &self,
        items: Vec<T>,
        fleet: Option<&Fleet>,
        index: u64,
    ) -> Result<Response, ApiError> {
        let filter = self.params.filter.as_deref().map(Filter::parse).transpose()?;
        let mut kept = Vec::new();
        for item in items.into_iter().filter(|item| item.id().starts_with(&self.params.prefix)) {
            let admits = |filter: &Filter| {
                let document = item.document(fleet);
                filter.admits(&|name| document.get(name).cloned())
            };
            if filter.as_ref().map_or(Ok(true), admits)? {
                kept.push(item);
            }
        }
        let place = |item: &T| format!("{}.{}", item.namespace().unwrap_or_default(), item.id());
        let (page, next) = select::page(kept, &self.params.paging, place);
        reply::with_next_token(self.reply(&page, index)?, next)
    }

    pub fn reply(&self, value: &impl Serialize, index: u64) -> Result<Response, ApiError> {
        Ok(reply::current(self.api.reply_budget.encode(value, self.params.is_pretty)?.into(), index))
    }

    pub async fn fields(&self, body: Body) -> Result<Fields, ApiError> {
        let (bytes, turn) = self.body(body).await?;
        Fields::parse(&bytes, turn)
    }

    /// Before a long wait, lets other requests' bodies pass.
    pub fn step_aside(&self, fields: &mut Fields) -> Result<(), ApiError> {
        fields.turn = self.api.operations.waits.clone().try_acquire_owned().map_err(|_| ApiError::Busy)?;
        Ok(())
    }

    /// No body is read for a caller who is nobody. The permit is to be held for as long as what is made of it.
    pub async fn body(&self, body: Body) -> Result<(Bytes, OwnedSemaphorePermit), ApiError> {
        self.authenticate().await?;
        let turn = timeout(PATIENCE, self.api.operations.bodies.clone().acquire_owned()).await;
        let turn = turn.ok().and_then(Result::ok).ok_or(ApiError::Busy)?;
        let bytes = timeout(PATIENCE, to_bytes(body, LARGEST_BODY)).await;
        let bytes = bytes.map_err(|_| ApiError::BadRequest("the body did not arrive in time".to_owned()))?;
        Ok((bytes.map_err(|_| ApiError::TooLarge)?, turn))
    }

    /// Runs work that keeps a processor busy on a thread of its own.
    pub async fn compute<T: Send + 'static>(
        self,
        work: impl AsyncFnOnce(Self) -> Result<T, ApiError> + Send + 'static,
    ) -> Result<T, ApiError> {
        let turn = timeout(PATIENCE, self.api.operations.computations.clone().acquire_owned()).await;
        let turn = turn.map_err(|_| ApiError::Busy)?;
        let done =
            tokio::task::spawn_blocking(move || (Handle::current().block_on(work(self)), turn).0).await;
        done.map_err(|_| ApiError::Failed("the request could not be worked out".to_owned()))?
    }
}

/// An item of a list.
pub trait Listed: Serialize {
    /// What `prefix` is the start of.
    fn id(&self) -> &str;

    fn namespace(&self) -> Option<&str>;

    /// What `filter` is about.
    fn document(&self, _: Option<&Fleet>) -> Value {
        serde_json::to_value(self).unwrap_or_default()
    }
}

/// It becomes part of an address at the API server.
fn check_namespace(name: &str) -> Result<(), ApiError> {
    let is_label = (1..=63).contains(&name.len())
        && name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'));
    let rule = || format!("{name:?} is no namespace: one has up to 63 lower-case letters, digits and dashes");
    if is_label { Ok(()) } else { Err(ApiError::BadRequest(rule())) }
}

/// A request's JSON object. Go's clients spell its keys in any case, and send every field, set or not.
pub struct Fields {
    given: Map<String, Value>,
    /// What is taken from here stays in memory until the request ends, and so counts until then.
    turn: OwnedSemaphorePermit,
}

impl Fields {
    fn parse(json: &[u8], turn: OwnedSemaphorePermit) -> Result<Self, ApiError> {
        if has_too_many_values(json) {
            return Err(ApiError::BadRequest(format!("the body has over {MOST_VALUES} commas and brackets")));
        }
        let object = if json.is_empty() { Ok(None) } else { serde_json::from_slice::<Option<_>>(json) };
        // The parser's own words could quote a variable's value.
        let malformed = |error: serde_json::Error| {
            ApiError::BadRequest(format!(
                "the body is no JSON object, at line {} column {}",
                error.line(),
                error.column()
            ))
        };
        Ok(Self { given: object.map_err(malformed)?.unwrap_or_default(), turn })
    }

    pub fn take<T: DeserializeOwned + Default>(&mut self, name: &str) -> Result<T, ApiError> {
        let key = self.given.keys().find(|key| key.eq_ignore_ascii_case(name)).cloned();
        match key.and_then(|key| self.given.remove(&key)) {
            None | Some(Value::Null) => Ok(T::default()),
            Some(value) => {
                T::deserialize(value).map_err(|_| ApiError::BadRequest(format!("{name} has the wrong type")))
            }
        }
    }

    /// Takes what a client says of a change, which is kept with the object.
    pub fn take_note<T: DeserializeOwned + Default + Serialize>(
        &mut self,
        name: &str,
    ) -> Result<T, ApiError> {
        let note = self.take(name)?;
        if serde_json::to_vec(&note).map_err(|_| ApiError::Encoding)?.len() > LARGEST_NOTE {
            return Err(ApiError::BadRequest(format!("{name} is longer than {LARGEST_NOTE} bytes")));
        }
        Ok(note)
    }

    /// Refuses any field that is set, but for those that only repeat the address or label the request.
    pub fn finish(&self, repeated: &[&str]) -> Result<(), ApiError> {
        if self.given.get("Region").is_some_and(|region| !is_unset(region) && region != "global") {
            return Err(ApiError::BadRequest("Region must be global, the only one".to_owned()));
        }
        let is_harmless = |key: &str| {
            ["Region", "Namespace", "SecretID", "Headers"]
                .iter()
                .chain(repeated)
                .any(|known| known.eq_ignore_ascii_case(key))
        };
        match self.given.iter().find(|(key, value)| !is_harmless(key) && !is_unset(value)) {
            Some((key, _)) => Err(ApiError::BadRequest(format!("Drover cannot honour the field {key}"))),
            None => Ok(()),
        }
    }
}

pub fn is_unset(value: &Value) -> bool {
    match value {
        Value::Null | Value::Bool(false) => true,
        Value::Bool(true) => false,
        Value::Number(number) => number.as_i64() == Some(0),
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(entries) => entries.values().all(is_unset),
    }
}
