//! A command's calls to the API server. Each has a deadline, and fails in words that a user can act on.

use std::{
    collections::BTreeSet,
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use axum::http::{self, HeaderMap, Method, header};
use drover_api::GoDuration;
use drover_ops::cluster::connection::{self, Connection};
use http_body_util::BodyExt;
use k8s_openapi::{
    ClusterResourceScope, NamespaceResourceScope,
    apimachinery::pkg::apis::meta::v1::{ListMeta, ObjectMeta},
    jiff::{SignedDuration, Timestamp, fmt::rfc2822::DateTimeParser},
};
use kube::{
    Client, Config, Resource,
    api::{GetParams, ListParams, Patch, PatchParams},
    client::Body,
    core::{Request, Status},
};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::value::RawValue;

use super::{Error, output};

/// Not the controller's name, so that `managedFields` tells a person's change from Drover's.
pub const FIELD_MANAGER: &str = "drover-cli";
const PAGE_SIZE: u32 = 500;

/// A type of object in the API.
pub trait Kind: Resource<DynamicType = (), Scope: Scope> + DeserializeOwned {}
impl<K: Resource<DynamicType = (), Scope: Scope> + DeserializeOwned> Kind for K {}

pub trait Scope {
    const NAMESPACED: bool;
}

impl Scope for NamespaceResourceScope {
    const NAMESPACED: bool = true;
}

impl Scope for ClusterResourceScope {
    const NAMESPACED: bool = false;
}

/// Requests for a kind in one namespace, or with `None` in all. A kind that has no namespaces ignores it.
pub fn requests<K: Kind>(namespace: Option<&str>) -> Request {
    Request::new(K::url_path(&(), namespace.filter(|_| <K::Scope as Scope>::NAMESPACED)))
}

/// Whether an object could have this name. Other text must not become part of a URL or a selector.
pub fn is_name(text: &str) -> bool {
    let allowed = |it: char| it.is_ascii_alphanumeric() || matches!(it, '-' | '.');
    text.len() <= 253 && text.starts_with(|it: char| it.is_ascii_alphanumeric()) && text.chars().all(allowed)
}

pub struct Session {
    connection: Connection,
    server: String,
    /// The proxy's host.
    proxy: Option<String>,
    namespace: String,
    deadline: Duration,
    heard: Mutex<Heard>,
}

#[derive(Default)]
struct Heard {
    /// How far the API server's clock is ahead of ours.
    skew: Option<SignedDuration>,
    warnings: BTreeSet<String>,
}

#[derive(Deserialize)]
struct Named {
    metadata: ObjectMeta,
}

impl Session {
    pub(super) fn new(config: Config, deadline: Duration) -> Result<Self, Error> {
        let server = config.cluster_url.to_string().trim_end_matches('/').to_owned();
        let namespace = config.default_namespace.clone();
        let proxy = config.proxy_url.as_ref().and_then(|url| url.host()).map(str::to_owned);
        let connection = Connection::new(config).map_err(|error| {
            let cause = error.to_string();
            // Why has been printed already, and kube's account of it is a dump of the process's output.
            let cause = if cause.starts_with("auth exec command") { "the plugin gave none" } else { &cause };
            Error::new(format!("cannot use the credentials for {server}: {cause}"))
        })?;
        Ok(Self { connection, server, proxy, namespace, deadline, heard: Mutex::default() })
    }

    /// The namespace of `--namespace`, of `NOMAD_NAMESPACE`, or else of the context.
    pub fn namespace(&self) -> &str {
        &self.namespace
    }

    pub fn server(&self) -> &str {
        &self.server
    }

    pub fn deadline(&self) -> Duration {
        self.deadline
    }

    /// The time on the API server's clock, once it has answered. Ages do not depend on the user's clock.
    pub fn now(&self) -> Timestamp {
        let now = Timestamp::now();
        now.checked_add(self.heard().skew.unwrap_or_default()).unwrap_or(now)
    }

    /// The object, or an error that suggests near names.
    pub async fn get<K: Kind>(&self, namespace: &str, name: &str) -> Result<K, Error> {
        match self.find(namespace, name).await? {
            Some(object) => Ok(object),
            None => Err(self.unknown::<K>(namespace, name).await),
        }
    }

    pub async fn find<K: Kind>(&self, namespace: &str, name: &str) -> Result<Option<K>, Error> {
        if !is_name(name) {
            return Ok(None);
        }
        match self.fetch(requests::<K>(Some(namespace)).get(name, &GetParams::default())?).await {
            Ok(body) => serde_json::from_slice(&body)
                .map_err(|error| Error::new(format!("cannot read {} {name}: {error}", noun::<K>()))),
            Err(error) if error.code() == Some(404) => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// The error for a name that does not exist.
    pub async fn unknown<K: Kind>(&self, namespace: &str, name: &str) -> Error {
        let all = self.list_raw(&requests::<K>(Some(namespace)), &ListParams::default()).await;
        let known = all.iter().flatten().filter_map(|it| name_of(it));
        Error::unknown(&noun::<K>(), name, <K::Scope as Scope>::NAMESPACED.then_some(namespace), known)
    }

    /// The objects in a namespace, or with `None` in all. One that cannot be read is left out, with a warning.
    pub async fn list<K: Kind>(&self, namespace: Option<&str>, filter: &ListParams) -> Result<Vec<K>, Error> {
        let all = self.list_raw(&requests::<K>(namespace), filter).await?;
        let read = all.iter().filter_map(|json| {
            let skip = |error: &_| {
                let name = name_of(json).unwrap_or_default();
                self.warn(format!("{} {name} cannot be read, and is left out: {error}", noun::<K>()));
            };
            serde_json::from_str(json.get()).inspect_err(skip).ok()
        });
        Ok(read.collect())
    }

    /// Every page of a list, undecoded.
    pub async fn list_raw(
        &self,
        requests: &Request,
        filter: &ListParams,
    ) -> Result<Vec<Box<RawValue>>, Error> {
        #[derive(Deserialize)]
        struct Part {
            metadata: ListMeta,
            items: Option<Vec<Box<RawValue>>>,
        }
        let (mut all, mut params) = (Vec::new(), filter.clone().limit(PAGE_SIZE));
        loop {
            let part: Part = self.send(requests.list(&params)?).await?;
            all.extend(part.items.into_iter().flatten());
            params.continue_token = part.metadata.continue_.filter(|it| !it.is_empty());
            if params.continue_token.is_none() {
                return Ok(all);
            }
        }
    }

    /// A merge patch. A `metadata.uid` or `metadata.resourceVersion` in it is a precondition.
    pub async fn patch<K: Kind>(
        &self,
        namespace: &str,
        name: &str,
        patch: &serde_json::Value,
    ) -> Result<K, Error> {
        let params = PatchParams { field_manager: Some(FIELD_MANAGER.to_owned()), ..PatchParams::default() };
        self.send(requests::<K>(Some(namespace)).patch(name, &params, &Patch::Merge(patch))?).await
    }

    /// Any request whose answer is JSON. The API server's warnings are shown, each once.
    pub async fn send<T: DeserializeOwned>(&self, request: http::Request<Vec<u8>>) -> Result<T, Error> {
        Ok(serde_json::from_slice(&self.fetch(request).await?)?)
    }

    /// Anything else that needs the client, such as opening a stream.
    pub async fn call<T, F>(&self, request: impl FnOnce(Client) -> F) -> Result<T, Error>
    where
        F: Future<Output = Result<T, kube::Error>>,
    {
        let result = self.connection.call(self.deadline, |client| async { Ok(request(client).await?) }).await;
        result.map_err(|error| {
            let server = match &self.proxy {
                Some(proxy) => format!("{} (through the proxy at {proxy})", self.server),
                None => self.server.clone(),
            };
            match error {
                connection::Error::Api(status) if status.code == 401 => Error::Unauthorized(server),
                connection::Error::Api(status) => Error::Api(status),
                connection::Error::Timeout => Error::Timeout { server, deadline: GoDuration(self.deadline) },
                connection::Error::Transport(cause) => Error::Unreachable { server, cause },
            }
        })
    }

    async fn fetch(&self, request: http::Request<Vec<u8>>) -> Result<Vec<u8>, Error> {
        let once = || {
            self.call(|client| async {
                let (head, body) = { client }.send(request.clone().map(Body::from)).await?.into_parts();
                self.hear(&head.headers);
                let body = Vec::from(body.collect().await?.to_bytes());
                if head.status.is_success() { Ok(body) } else { Err(refusal(head.status, &body)) }
            })
        };
        let result = match once().await {
            // A connection is given little time to be made, and a pooled one may have been closed.
            Err(Error::Unreachable { .. }) if request.method() == Method::GET => once().await,
            result => result,
        };
        // A missing object is named in the answer. A missing resource is not.
        let names_nothing = |status: &Status| status.details.as_ref().is_none_or(|it| it.name.is_empty());
        let is_ours = request.uri().path().starts_with("/apis/drover.dev/");
        match result {
            Err(Error::Api(it)) if it.code == 404 && is_ours && names_nothing(&it) => {
                Err(Error::NotInstalled)
            }
            Err(Error::Api(status)) if request.method() != Method::GET => {
                Err(Error::Api(explain(status, &request)))
            }
            result => result,
        }
    }

    fn hear(&self, headers: &HeaderMap) {
        let date = headers.get(header::DATE).map(|it| DateTimeParser::new().parse_timestamp(it.as_bytes()));
        if let Some(Ok(date)) = date {
            // A date is cut to the second and takes time to arrive, so the greatest skew is the truest.
            let mut heard = self.heard();
            heard.skew = heard.skew.max(Some(date.duration_since(Timestamp::now())));
        }
        for warning in headers.get_all(header::WARNING) {
            let text = String::from_utf8_lossy(warning.as_bytes());
            let quoted = text.strip_prefix("299 - ").and_then(|it| serde_json::from_str(it).ok());
            self.warn(quoted.unwrap_or_else(|| text.into_owned()));
        }
    }

    /// For what a view can do without: a user who may not read it is warned, and gets the rest.
    pub fn optional<T>(&self, what: &str, result: Result<T, Error>) -> Result<Option<T>, Error> {
        match result {
            Err(error) if error.code() == Some(403) => {
                self.warn(format!("you may not read {what}"));
                Ok(None)
            }
            result => result.map(Some),
        }
    }

    /// Warns once, however often a command asks again.
    pub fn warn(&self, message: String) {
        if self.heard().warnings.insert(message.clone()) {
            output::warn(message);
        }
    }

    fn heard(&self) -> MutexGuard<'_, Heard> {
        self.heard.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A proxy in front of the API server may answer with a page of its own.
fn refusal(code: http::StatusCode, body: &[u8]) -> kube::Error {
    let status = serde_json::from_slice::<Status>(body).ok().filter(|it| !it.message.is_empty());
    let status = status.unwrap_or_else(|| {
        let text: String = String::from_utf8_lossy(body).trim().chars().take(200).collect();
        Status::failure(&format!("the API server answered {code}: {text}"), "")
    });
    kube::Error::Api(status.with_code(code.as_u16()).boxed())
}

/// Adds the object and the causes to a refused write, where the message lacks them. Those of webhooks, of
/// size limits and of failed patches do.
fn explain(mut status: Box<Status>, request: &http::Request<Vec<u8>>) -> Box<Status> {
    for cause in status.details.iter().flat_map(|details| &details.causes) {
        if !status.message.contains(&cause.message) {
            status.message = format!("{}: {}", status.message, cause.message);
        }
    }
    let mut path = request.uri().path().rsplit('/');
    let name = match serde_json::from_slice::<Named>(request.body()) {
        Ok(Named { metadata }) if request.method() == Method::POST => {
            metadata.name.or(metadata.generate_name)
        }
        _ => path.next().map(str::to_owned),
    };
    if let (Some(name), Some(plural)) = (name, path.next())
        && !status.message.contains(&format!("\"{name}\""))
    {
        let noun = plural.trim_end_matches('s');
        status.message = format!("the change to {noun} \"{name}\" is refused: {}", status.message);
    }
    status
}

fn noun<K: Kind>() -> String {
    K::kind(&()).to_lowercase()
}

fn name_of(json: &RawValue) -> Option<String> {
    serde_json::from_str::<Named>(json.get()).ok()?.metadata.name
}
