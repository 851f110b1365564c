//! One task's login to Vault, and the secrets that its templates read. It renews the token and the leases, and gets
//! new ones before those run out. While Vault is away, all that it has stays as it is.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, SystemTime},
};

use drover_api::sidecar::{Services, VaultServer, paths};
use drover_template::{Answer, Query};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use ureq::{Agent, http::Request};

use super::volumes::{self, Attributes};
use crate::{
    http::{self, Trust},
    uptime::{Uptime, uptime},
};

const PATIENCE: Duration = Duration::from_secs(10);
const RETRY: Duration = Duration::from_secs(3);
/// How long a secret that has no lease is used before it is read again, as in Nomad.
const WITHOUT_A_LEASE: Duration = Duration::from_secs(300);

pub struct Vault {
    /// The file in memory that keeps the token and the secrets over a restart of the sidecar, and whether it is behind.
    store: PathBuf,
    is_unsaved: bool,
    client: Client,
    login: drover_api::Vault,
    token: Option<Token>,
    secrets: BTreeMap<Query, Secret>,
    /// Why it has no token, or cannot keep it.
    failure: Option<String>,
    next_try: Uptime,
    /// When the first of the credentials that have been replaced runs out.
    replaced_expire: Option<Uptime>,
}

struct Client {
    agent: Agent,
    server: VaultServer,
    namespace: Option<String>,
}

#[derive(Deserialize, Serialize)]
struct Token {
    value: String,
    /// `None` for one that is left alone.
    lifetime: Option<Lifetime>,
}

#[derive(Deserialize, Serialize)]
struct Secret {
    /// The last good one, or why there has been none.
    answer: Result<Arc<Answer>, String>,
    /// Why the last good one is out of date.
    failure: Option<String>,
    lease_id: Option<String>,
    lifetime: Lifetime,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
struct Lifetime {
    /// When to renew it, or else to get a new one.
    due: Uptime,
    expires: Option<Uptime>,
    /// What a renewal grants until the maximum is near. `None` if it cannot be renewed any more.
    renews_for: Option<Duration>,
}

enum Failure {
    /// Vault has said no, and would say so again.
    Refused(String),
    Unavailable(String),
}

impl Failure {
    fn into_message(self) -> String {
        let (Self::Refused(message) | Self::Unavailable(message)) = self;
        message
    }
}

impl Lifetime {
    fn new(now: Uptime, length: Duration, is_renewable: bool) -> Self {
        let used_for = length.mul_f32(if is_renewable { 0.5 } else { 0.85 });
        Self { due: now + used_for, expires: Some(now + length), renews_for: is_renewable.then_some(length) }
    }

    /// Less than before means that the maximum is near. The rest of the time is for the task's turn to restart.
    fn renewed(self, now: Uptime, length: Duration) -> Self {
        match self.renews_for {
            Some(usual) if length >= usual.mul_f32(0.9) => Self::new(now, length, true),
            _ => Self { due: now + length / 2, expires: Some(now + length), renews_for: None },
        }
    }

    /// From a reply, or from its `auth`. `None` if it has no lease.
    fn of(lease: &Value, now: Uptime) -> Option<Self> {
        Some(Self::new(now, length_of(lease)?, lease["renewable"] == true))
    }
}

/// Vault's own limit is far lower, and a higher number could not be added to a time.
fn length_of(lease: &Value) -> Option<Duration> {
    lease["lease_duration"]
        .as_u64()
        .filter(|&seconds| seconds > 0)
        .map(|seconds| Duration::from_secs(seconds.min(1 << 32)))
}

impl Vault {
    pub fn new(task: &str, login: &drover_api::Vault, services: &Services) -> Option<Self> {
        let agent = http::agent(Trust::Authorities(services.authorities.as_deref()), PATIENCE);
        let store = Path::new("vault").join(task);
        let stored = fs::read(Path::new(paths::RUN).join(&store)).unwrap_or_default();
        let (token, secrets): (_, Vec<_>) = serde_json::from_slice(&stored).unwrap_or_default();
        Some(Self {
            store,
            is_unsaved: false,
            client: Client { agent, server: services.vault.clone()?, namespace: login.namespace.clone() },
            login: login.clone(),
            token,
            secrets: secrets.into_iter().collect(),
            failure: None,
            next_try: uptime(),
            replaced_expire: None,
        })
    }

    /// A failure costs no more than a new login after a restart.
    pub fn save(&mut self) {
        if std::mem::take(&mut self.is_unsaved) {
            let json = serde_json::to_vec(&(&self.token, Vec::from_iter(&self.secrets))).unwrap_or_default();
            let private = Attributes { mode: 0o600, ..Attributes::default() };
            let _ = volumes::replace(Path::new(paths::RUN), &self.store, &json, private);
        }
    }

    pub fn token(&self) -> Result<&str, String> {
        self.token
            .as_ref()
            .map(|token| token.value.as_str())
            .ok_or_else(|| self.failure.clone().unwrap_or_default())
    }

    /// The variables that a task gets beside its token.
    pub fn variables(&self) -> impl Iterator<Item = (&'static str, String)> {
        self.login.namespace.clone().map(|namespace| ("VAULT_NAMESPACE", namespace)).into_iter()
    }

    pub fn problem(&self) -> Option<String> {
        let outdated = self.secrets.values().find_map(|secret| secret.failure.as_ref());
        self.failure
            .clone()
            .or(outdated.map(|why| format!("cannot renew a secret from Vault, or read it again: {why}")))
    }

    /// Whether the task may hold credentials that no longer work, and there are new ones.
    pub fn has_replaced_expired(&self) -> bool {
        self.replaced_expire.is_some_and(|time| time <= uptime())
    }

    pub fn forget_replaced(&mut self) {
        self.replaced_expire = None;
    }

    /// Lets go of the secrets that no template asks for any more.
    pub fn keep_only(&mut self, is_wanted: impl Fn(&Query) -> bool) {
        self.secrets.retain(|query, _| is_wanted(query));
    }

    /// Logs in, or renews the token, if that is due.
    pub fn keep_token(&mut self) {
        let now = uptime();
        let is_due = self
            .token
            .as_ref()
            .is_none_or(|token| token.lifetime.is_some_and(|lifetime| lifetime.due <= now));
        if is_due && self.next_try <= now {
            self.is_unsaved = true;
            let failure = self.renew_token(now).or_else(|failure| match failure {
                Failure::Refused(_) => self.log_in(now),
                unavailable => Err(unavailable),
            });
            self.failure =
                failure.err().map(|failure| format!("cannot log in to Vault: {}", failure.into_message()));
            self.next_try = uptime() + if self.failure.is_some() { RETRY } else { Duration::ZERO };
        }
    }

    fn renew_token(&mut self, now: Uptime) -> Result<(), Failure> {
        let renewable = self.token.as_mut().and_then(|token| Some((token.lifetime?, token)));
        let Some((lifetime, token)) = renewable.filter(|(lifetime, _)| lifetime.renews_for.is_some()) else {
            return Err(Failure::Refused(String::new()));
        };
        let reply = self.client.call("POST", "auth/token/renew-self", Some(&token.value), Some(json!({})))?;
        token.lifetime = Some(lifetime.renewed(now, length_of(&reply["auth"]).unwrap_or_default()));
        Ok(())
    }

    fn log_in(&mut self, now: Uptime) -> Result<(), Failure> {
        let jwt = fs::read_to_string(format!("{}/vault", paths::TOKENS));
        let jwt =
            jwt.map_err(|error| Failure::Unavailable(format!("cannot read the pod's token: {error}")))?;
        let path = format!("auth/{}/login", self.client.server.auth_mount);
        let reply =
            self.client.call("POST", &path, None, Some(json!({ "jwt": jwt, "role": self.login.role })))?;
        let value = reply["auth"]["client_token"]
            .as_str()
            .ok_or(Failure::Unavailable("its reply has no token".to_owned()))?;
        let lifetime = Lifetime::of(&reply["auth"], now).filter(|_| !self.login.allow_token_expiration);
        let old = self.token.replace(Token { value: value.to_owned(), lifetime });
        self.note_replaced(old.and_then(|token| token.lifetime?.expires));
        // A lease ends with the token that it was given to.
        for secret in self.secrets.values_mut() {
            secret.lifetime = Lifetime { due: now, renews_for: None, ..secret.lifetime };
        }
        Ok(())
    }

    fn note_replaced(&mut self, expires: Option<Uptime>) {
        self.replaced_expire = self.replaced_expire.into_iter().chain(expires).min();
    }

    /// From memory, unless the secret is new or due.
    pub fn answer(&mut self, query: &Query) -> Result<Arc<Answer>, String> {
        let (now, token) = (uptime(), self.token()?.to_owned());
        let mut old = self.secrets.remove(query);
        let secret = match old.take_if(|secret| secret.lifetime.due > now) {
            Some(fresh) => fresh,
            None => self.refreshed(query, old, &token, now),
        };
        let answer = secret.answer.clone();
        self.secrets.insert(query.clone(), secret);
        answer
    }

    fn refreshed(&mut self, query: &Query, old: Option<Secret>, token: &str, now: Uptime) -> Secret {
        self.is_unsaved = true;
        let renewable = old.as_ref().filter(|secret| secret.lifetime.renews_for.is_some());
        let renewal = renewable.and_then(|secret| secret.lease_id.as_ref()).map(|id| {
            self.client.call("PUT", "sys/leases/renew", Some(token), Some(json!({ "lease_id": id })))
        });
        let failure = match (renewal, old) {
            (Some(Ok(reply)), Some(old)) => {
                let lifetime = old.lifetime.renewed(now, length_of(&reply).unwrap_or_default());
                return Secret { lifetime, failure: None, ..old };
            }
            (Some(Err(Failure::Unavailable(why))), old) => (why, old),
            (_, old) => match self.client.read(query, token) {
                Ok(reply) => {
                    self.note_replaced(old.and_then(|old| old.lifetime.expires));
                    return Secret::of(reply, now);
                }
                Err(failure) => (failure.into_message(), old),
            },
        };
        let due = uptime() + RETRY;
        match failure {
            (why, Some(old)) if old.answer.is_ok() => {
                Secret { failure: Some(why), lifetime: Lifetime { due, ..old.lifetime }, ..old }
            }
            (why, _) => {
                let lifetime = Lifetime { due, expires: None, renews_for: None };
                Secret { answer: Err(why), failure: None, lease_id: None, lifetime }
            }
        }
    }
}

impl Secret {
    fn of(reply: Value, now: Uptime) -> Self {
        let lease_id = reply["lease_id"].as_str().filter(|id| !id.is_empty()).map(str::to_owned);
        let unix_now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        // A certificate has no lease, and a static role's password says when it is next changed.
        let until_expiry = reply["data"]["expiration"].as_u64().and_then(|time| time.checked_sub(unix_now));
        let until_rotation = reply["data"].get("rotation_period").and(reply["data"]["ttl"].as_u64());
        let seconds = |count: u64| Duration::from_secs(count.clamp(1, 1 << 32));
        let lifetime = match (Lifetime::of(&reply, now), until_expiry, until_rotation) {
            (Some(leased), ..) if lease_id.is_some() => leased,
            (_, Some(left), _) => Lifetime::new(now, seconds(left), false),
            (.., Some(left)) => {
                Lifetime { due: now + seconds(left + 1), ..Lifetime::new(now, seconds(left), false) }
            }
            // Version 1 of KV only advises when to read again.
            (advised, ..) => {
                let due = advised.map_or(now + WITHOUT_A_LEASE.mul_f32(0.9), |advised| advised.due);
                Lifetime { due, expires: None, renews_for: None }
            }
        };
        Self { answer: Ok(Arc::new(Answer::Json(reply))), failure: None, lease_id, lifetime }
    }
}

impl Client {
    fn read(&self, query: &Query, token: &str) -> Result<Value, Failure> {
        match query {
            Query::Secret { path, data } => {
                let (path, is_versioned) = self.in_full(path, "data", token)?;
                let body = if is_versioned { json!({ "data": data }) } else { json!(data) };
                let (method, body) = if data.is_empty() { ("GET", None) } else { ("PUT", Some(body)) };
                self.call(method, &path, Some(token), body)
            }
            Query::SecretList(path) => {
                let path = format!("{}?list=true", self.in_full(path, "metadata", token)?.0);
                match self.call("GET", &path, Some(token), None) {
                    Err(Failure::Refused(why)) if why == NOT_FOUND => Ok(json!({ "data": { "keys": [] } })),
                    other => other,
                }
            }
            _ => Err(Failure::Refused("that is not Vault's to answer".to_owned())),
        }
    }

    /// Version 2 of KV has `part` after its mount, which a template may leave out. Also returns whether it is that.
    fn in_full(&self, path: &str, part: &str, token: &str) -> Result<(String, bool), Failure> {
        let path = path.trim_matches('/');
        let plain = path.split('?').next().unwrap_or(path);
        let mount = match self.call("GET", &format!("sys/internal/ui/mounts/{plain}"), Some(token), None) {
            Err(Failure::Refused(_)) => return Ok((path.to_owned(), false)),
            other => other?["data"].take(),
        };
        let start = mount["path"].as_str().unwrap_or_default().trim_end_matches('/');
        let rest = path.strip_prefix(start).filter(|_| mount["options"]["version"] == "2");
        Ok(match rest.map(|rest| rest.trim_start_matches('/')) {
            Some(rest) if !["data/", "metadata/"].iter().any(|own| rest.starts_with(own)) => {
                (format!("{start}/{part}/{rest}"), true)
            }
            other => (path.to_owned(), other.is_some()),
        })
    }

    /// Vault's own words are passed on only for a login. For a secret they could quote a path that holds another.
    fn call(
        &self,
        method: &str,
        path: &str,
        token: Option<&str>,
        body: Option<Value>,
    ) -> Result<Value, Failure> {
        let url = format!("{}/v1/{}", self.server.address.trim_end_matches('/'), path.replace(' ', "%20"));
        let mut request = Request::builder().method(method).uri(url);
        for (name, value) in [("x-vault-token", token), ("x-vault-namespace", self.namespace.as_deref())] {
            if let Some(value) = value {
                request = request.header(name, value);
            }
        }
        let request = request.body(body.map(|body| body.to_string()).unwrap_or_default());
        let request = request.map_err(|_| Failure::Refused("that is no valid path".to_owned()))?;
        let unavailable = |error: ureq::Error| {
            Failure::Unavailable(format!("{} does not answer: {error}", self.server.address))
        };
        let mut response = self.agent.run(request).map_err(unavailable)?;
        let text = response.body_mut().read_to_vec().map_err(unavailable)?;
        let (status, reply) = (response.status(), serde_json::from_slice::<Value>(&text).unwrap_or_default());
        let words = reply["errors"][0].as_str().filter(|_| token.is_none());
        let message =
            format!("it answered {status}{}", words.map(|words| format!(": {words}")).unwrap_or_default());
        match status.as_u16() {
            200..300 => Ok(reply),
            404 => Err(Failure::Refused(NOT_FOUND.to_owned())),
            400 | 403 | 405 => Err(Failure::Refused(message)),
            _ => Err(Failure::Unavailable(message)),
        }
    }
}

const NOT_FOUND: &str = "there is nothing at that path";

#[cfg(test)]
mod tests {
    use super::*;

    const fn seconds(count: u64) -> Duration {
        Duration::from_secs(count)
    }

    #[test]
    fn a_lease_is_renewed_at_half_its_time_and_replaced_before_its_maximum() {
        let start = uptime();
        let first = Lifetime::new(start, seconds(60), true);
        assert_eq!(first.due, start + seconds(30));
        let second = first.renewed(first.due, seconds(60));
        assert_eq!((second.due, second.renews_for), (start + seconds(60), Some(seconds(60))));
        let last = second.renewed(second.due, seconds(20));
        assert_eq!(
            last,
            Lifetime { due: start + seconds(70), expires: Some(start + seconds(80)), renews_for: None }
        );
    }

    #[test]
    fn a_secret_without_a_lease_is_read_again_and_never_expires() {
        let now = uptime();
        let lifetime = |reply| Secret::of(reply, now).lifetime;
        let versioned = lifetime(json!({ "lease_id": "", "lease_duration": 0, "data": { "data": {} } }));
        assert!(versioned.expires.is_none() && (seconds(255)..seconds(285)).contains(&(versioned.due - now)));
        let plain = lifetime(json!({ "lease_id": "", "lease_duration": 100, "data": { "ttl": "100s" } }));
        assert!(plain.expires.is_none() && (seconds(84)..seconds(95)).contains(&(plain.due - now)));
    }
}
