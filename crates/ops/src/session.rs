//! One caller's requests to the API server. Each has a deadline, and fails in words that a user can act on.

use std::{
    collections::BTreeSet,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use drover_api::GoDuration;
use drover_core::object::Kind;
use http::{HeaderMap, HeaderValue, Method, header};
use http_body_util::BodyExt;
use k8s_openapi::{
    ClusterResourceScope, NamespaceResourceScope,
    api::authorization::v1::{ResourceAttributes, SelfSubjectAccessReview},
    apimachinery::pkg::apis::meta::v1::{ListMeta, ObjectMeta},
    jiff::{SignedDuration, Timestamp, fmt::rfc2822::DateTimeParser},
};
use kube::{
    Client, Config, Resource,
    api::{GetParams, ListParams, Patch, PatchParams, PostParams},
    client::Body,
    core::{Request, Status},
};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::value::RawValue;

use crate::{
    NotFound,
    cluster::{
        connection::{self, Connection},
        resource,
    },
};

/// Not the controller's name, so that `managedFields` tells a person's change from Drover's.
pub(crate) const FIELD_MANAGER: &str = "drover-cli";
const PAGE_SIZE: u32 = 500;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot use the credentials for {server}: {cause}")]
    Credentials { server: String, cause: String },
    #[error("cannot reach the API server at {server}: {cause}")]
    Unreachable { server: String, cause: String },
    #[error("no answer from the API server at {server} within {deadline}")]
    Timeout { server: String, deadline: GoDuration },
    #[error("the API server at {0} does not accept your credentials")]
    Unauthorized(String),
    #[error("Drover is not installed in this cluster: its resource definitions are missing")]
    NotInstalled,
    /// The API server's own words, which for a refusal name the user, the verb and the resource.
    #[error("{}", .0.message)]
    Api(Box<Status>),
    #[error(transparent)]
    NotFound(Box<NotFound>),
    #[error("cannot read {noun} {name}: {cause}")]
    Undecodable { noun: String, name: String, cause: serde_json::Error },
    #[error("malformed JSON: {0}")]
    Json(#[from] serde_json::Error),
    #[error(transparent)]
    Request(#[from] kube::core::request::Error),
}

impl Error {
    /// The HTTP status with which the API server refused.
    pub fn code(&self) -> Option<u16> {
        if let Self::Api(status) = self { Some(status.code) } else { None }
    }

    pub fn is_forbidden(&self) -> bool {
        self.code() == Some(403)
    }

    /// Whether an operation that is waiting for something should ask again.
    pub fn is_transient(&self) -> bool {
        matches!(self, Self::Unreachable { .. } | Self::Timeout { .. })
            || self.code().is_some_and(|code| code == 429 || code >= 500)
    }
}

impl From<NotFound> for Error {
    fn from(error: NotFound) -> Self {
        Self::NotFound(Box::new(error))
    }
}

impl From<http::Error> for Error {
    fn from(error: http::Error) -> Self {
        Self::Request(kube::core::request::Error::BuildRequest(error))
    }
}

/// Gives `None` for what the user may not read.
pub(crate) fn permitted<T>(result: Result<T, Error>) -> Result<Option<T>, Error> {
    match result {
        Err(error) if error.is_forbidden() => Ok(None),
        result => result.map(Some),
    }
}

/// A type of object in the API.
pub(crate) trait ApiObject: Resource<DynamicType = (), Scope: Namespacing> + DeserializeOwned {}
impl<K: Resource<DynamicType = (), Scope: Namespacing> + DeserializeOwned> ApiObject for K {}

pub(crate) trait Namespacing {
    const NAMESPACED: bool;
}

impl Namespacing for NamespaceResourceScope {
    const NAMESPACED: bool = true;
}

impl Namespacing for ClusterResourceScope {
    const NAMESPACED: bool = false;
}

/// Requests for a kind in one namespace, or with `None` in all. A kind that has no namespaces ignores it.
pub(crate) fn requests<K: ApiObject>(namespace: Option<&str>) -> Request {
    Request::new(K::url_path(&(), namespace.filter(|_| <K::Scope as Namespacing>::NAMESPACED)))
}

/// Whether an object could have this name. Other text must not become part of a URL or a selector.
pub(crate) fn is_name(text: &str) -> bool {
    let allowed = |c: char| c.is_ascii_alphanumeric() || matches!(c, '-' | '.');
    text.len() <= 253 && text.starts_with(|c: char| c.is_ascii_alphanumeric()) && text.chars().all(allowed)
}

/// A client with the caller's credentials, and the namespace in which names are looked up.
pub struct Session {
    connection: Arc<Connection>,
    /// Sent with each request, on a connection that has no credentials of its own.
    authorization: Option<HeaderValue>,
    server: String,
    /// The proxy's host.
    proxy: Option<String>,
    namespace: String,
    deadline: Duration,
    replies: Mutex<Replies>,
    on_warning: Box<dyn Fn(&str) + Send + Sync>,
}

/// What the replies so far have shown.
#[derive(Default)]
struct Replies {
    /// How far the API server's clock is ahead of ours.
    skew: Option<SignedDuration>,
    warnings: BTreeSet<String>,
}

#[derive(Deserialize)]
struct Named {
    metadata: ObjectMeta,
}

impl Session {
    /// This sends nothing yet. `deadline` limits each request. `on_warning` is told, once each, of the API
    /// server's warnings and of whatever a result has had to leave out.
    pub fn new(
        config: Config,
        deadline: Duration,
        on_warning: impl Fn(&str) + Send + Sync + 'static,
    ) -> Result<Self, Error> {
        let server = config.cluster_url.to_string().trim_end_matches('/').to_owned();
        let namespace = config.default_namespace.clone();
        let proxy = config.proxy_url.as_ref().and_then(|url| url.host()).map(str::to_owned);
        let connection = Connection::new(config)
            .map_err(|error| Error::Credentials { server: server.clone(), cause: error.to_string() })?;
        let (connection, on_warning) = (Arc::new(connection), Box::new(on_warning));
        let replies = Mutex::default();
        Ok(Self { connection, authorization: None, server, proxy, namespace, deadline, replies, on_warning })
    }

    /// A session on the same connections, for one of a server's callers. Its warnings are only kept. With a
    /// `token`, this session must have no credentials of its own, since a certificate would outrank that.
    pub fn for_caller(&self, token: Option<&str>, namespace: &str) -> Result<Self, Error> {
        let header = token.map(|token| HeaderValue::try_from(format!("Bearer {token}"))).transpose();
        let mut authorization = header.map_err(|_| Error::Unauthorized(self.server.clone()))?;
        authorization.iter_mut().for_each(|header| header.set_sensitive(true));
        Ok(Self {
            connection: self.connection.clone(),
            authorization,
            server: self.server.clone(),
            proxy: self.proxy.clone(),
            namespace: namespace.to_owned(),
            deadline: self.deadline,
            replies: Mutex::default(),
            on_warning: Box::new(|_| {}),
        })
    }

    /// A second session of the same caller, in the same namespace. Its warnings are only kept.
    pub fn fork(&self) -> Self {
        Self {
            connection: self.connection.clone(),
            authorization: self.authorization.clone(),
            server: self.server.clone(),
            proxy: self.proxy.clone(),
            namespace: self.namespace.clone(),
            deadline: self.deadline,
            replies: Mutex::new(Replies { skew: self.replies().skew, warnings: BTreeSet::new() }),
            on_warning: Box::new(|_| {}),
        }
    }

    pub fn set_namespace(&mut self, namespace: &str) {
        self.namespace = namespace.to_owned();
    }

    pub fn warnings(&self) -> Vec<String> {
        self.replies().warnings.iter().cloned().collect()
    }

    /// Asks the API server whether the user may do this in a namespace, or with `None` in all.
    pub async fn may(&self, verb: &str, kind: Kind, namespace: Option<&str>) -> Result<bool, Error> {
        let described = resource::describe(kind);
        let attributes = ResourceAttributes {
            verb: Some(verb.to_owned()),
            group: Some(described.group),
            resource: Some(described.plural),
            namespace: namespace.map(str::to_owned),
            ..ResourceAttributes::default()
        };
        let mut review = SelfSubjectAccessReview::default();
        review.spec.resource_attributes = Some(attributes);
        let request = requests::<SelfSubjectAccessReview>(None)
            .create(&PostParams::default(), serde_json::to_vec(&review)?)?;
        Ok(self.send::<SelfSubjectAccessReview>(request).await?.status.is_some_and(|status| status.allowed))
    }

    fn as_caller(&self, shared: Client) -> Client {
        let Some(authorization) = self.authorization.clone() else { return shared };
        let send = move |mut request: http::Request<Body>| {
            request.headers_mut().insert(header::AUTHORIZATION, authorization.clone());
            let shared = shared.clone();
            async move { shared.send(request).await }
        };
        Client::new(tower::service_fn(send), &self.namespace)
    }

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
        now.checked_add(self.replies().skew.unwrap_or_default()).unwrap_or(now)
    }

    /// The object, or an error that suggests near names.
    pub(crate) async fn get<K: ApiObject>(&self, namespace: &str, name: &str) -> Result<K, Error> {
        match self.find(namespace, name).await? {
            Some(object) => Ok(object),
            None => Err(self.not_found::<K>(namespace, name).await),
        }
    }

    pub(crate) async fn find<K: ApiObject>(&self, namespace: &str, name: &str) -> Result<Option<K>, Error> {
        self.find_as::<K, K>(namespace, name).await
    }

    /// Reads an object of kind `K` into another type.
    pub(crate) async fn find_as<K: ApiObject, T: DeserializeOwned>(
        &self,
        namespace: &str,
        name: &str,
    ) -> Result<Option<T>, Error> {
        if !is_name(name) {
            return Ok(None);
        }
        match self.fetch(requests::<K>(Some(namespace)).get(name, &GetParams::default())?).await {
            Ok(body) => serde_json::from_slice(&body).map_err(|cause| Error::Undecodable {
                noun: noun::<K>(),
                name: name.to_owned(),
                cause,
            }),
            Err(error) if error.code() == Some(404) => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// The error for a name that does not exist.
    pub(crate) async fn not_found<K: ApiObject>(&self, namespace: &str, name: &str) -> Error {
        let all = self.list_raw(&requests::<K>(Some(namespace)), &ListParams::default()).await;
        let known = all.iter().flatten().filter_map(|json| name_of(json));
        NotFound::new(&noun::<K>(), name, <K::Scope as Namespacing>::NAMESPACED.then_some(namespace), known)
            .into()
    }

    /// The objects in a namespace, or with `None` in all. One that cannot be read is left out, with a warning.
    pub(crate) async fn list<K: ApiObject>(
        &self,
        namespace: Option<&str>,
        filter: &ListParams,
    ) -> Result<Vec<K>, Error> {
        let mut objects = Vec::new();
        for json in self.list_raw(&requests::<K>(namespace), filter).await? {
            match serde_json::from_str(json.get()) {
                Ok(object) => objects.push(object),
                Err(error) => {
                    let name = name_of(&json).unwrap_or_default();
                    self.warn(format!("{} {name} cannot be read, and is left out: {error}", noun::<K>()));
                }
            }
        }
        Ok(objects)
    }

    /// Every page of a list, undecoded.
    pub(crate) async fn list_raw(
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
            params.continue_token = part.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                return Ok(all);
            }
        }
    }

    /// A merge patch. A `metadata.uid` or `metadata.resourceVersion` in it is a precondition.
    pub(crate) async fn patch<K: ApiObject>(
        &self,
        namespace: &str,
        name: &str,
        patch: &serde_json::Value,
    ) -> Result<K, Error> {
        let params = PatchParams { field_manager: Some(FIELD_MANAGER.to_owned()), ..PatchParams::default() };
        self.send(requests::<K>(Some(namespace)).patch(name, &params, &Patch::Merge(patch))?).await
    }

    /// Any request whose answer is JSON. The API server's warnings are passed on, each once.
    pub(crate) async fn send<T: DeserializeOwned>(
        &self,
        request: http::Request<Vec<u8>>,
    ) -> Result<T, Error> {
        Ok(serde_json::from_slice(&self.fetch(request).await?)?)
    }

    /// Anything else that needs the client, such as opening a stream.
    pub(crate) async fn call<T, F>(&self, request: impl FnOnce(Client) -> F) -> Result<T, Error>
    where
        F: Future<Output = Result<T, kube::Error>>,
    {
        let result = self
            .connection
            .call(self.deadline, |client| async { Ok(request(self.as_caller(client)).await?) })
            .await;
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
                self.read_headers(&head.headers);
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
        let names_nothing =
            |status: &Status| status.details.as_ref().is_none_or(|details| details.name.is_empty());
        let is_ours = request.uri().path().starts_with("/apis/drover.dev/");
        match result {
            Err(Error::Api(status)) if status.code == 404 && is_ours && names_nothing(&status) => {
                Err(Error::NotInstalled)
            }
            Err(Error::Api(status)) if request.method() != Method::GET => {
                Err(Error::Api(explain(status, &request)))
            }
            result => result,
        }
    }

    fn read_headers(&self, headers: &HeaderMap) {
        let date =
            headers.get(header::DATE).map(|value| DateTimeParser::new().parse_timestamp(value.as_bytes()));
        if let Some(Ok(date)) = date {
            // A date is cut to the second and takes time to arrive, so the greatest skew is the truest.
            let mut replies = self.replies();
            replies.skew = replies.skew.max(Some(date.duration_since(Timestamp::now())));
        }
        for warning in headers.get_all(header::WARNING) {
            let text = String::from_utf8_lossy(warning.as_bytes());
            let quoted = text.strip_prefix("299 - ").and_then(|json| serde_json::from_str(json).ok());
            self.warn(quoted.unwrap_or_else(|| text.into_owned()));
        }
    }

    /// For what a view can do without: a user who may not read it is warned, and gets the rest.
    pub(crate) fn optional<T>(&self, what: &str, result: Result<T, Error>) -> Result<Option<T>, Error> {
        let value = permitted(result)?;
        if value.is_none() {
            self.warn(format!("you may not read {what}"));
        }
        Ok(value)
    }

    /// Warns once, however often an operation asks again.
    pub(crate) fn warn(&self, message: String) {
        let is_new = self.replies().warnings.insert(message.clone());
        if is_new {
            (self.on_warning)(&message);
        }
    }

    fn replies(&self) -> MutexGuard<'_, Replies> {
        self.replies.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A proxy in front of the API server may answer with a page of its own.
fn refusal(code: http::StatusCode, body: &[u8]) -> kube::Error {
    let status = serde_json::from_slice::<Status>(body).ok().filter(|status| !status.message.is_empty());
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

fn noun<K: ApiObject>() -> String {
    K::kind(&()).to_lowercase()
}

fn name_of(json: &RawValue) -> Option<String> {
    serde_json::from_str::<Named>(json.get()).ok()?.metadata.name
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::ConfigMap;
    use kube::ResourceExt;

    use super::*;
    use crate::fixtures::session_with;

    #[tokio::test]
    async fn a_list_has_every_page_but_no_broken_object_and_sets_the_clock() {
        let session = session_with(|uri| {
            if uri.contains("continue=more") {
                "{metadata: {}, items: [{metadata: {name: c}}]}"
            } else {
                "{metadata: {continue: more}, items: [{metadata: {name: a}}, {metadata: {name: b}, data: 1}]}"
            }
        })
        .await;
        let all = session.list::<ConfigMap>(None, &ListParams::default()).await.unwrap();
        assert_eq!(all.iter().map(ResourceExt::name_any).collect::<Vec<_>>(), ["a", "c"]);
        assert!(session.now().to_string().starts_with("2001-09-09"));
    }
}
