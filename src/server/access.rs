//! Who may read what. Kubernetes decides: a caller may read here what RBAC lets it list there.

use std::{collections::BTreeSet, convert::Infallible, sync::Arc};

use axum::{
    extract::OptionalFromRequestParts,
    http::{header::AUTHORIZATION, request::Parts},
};
use drover_core::{object::Kind, time::Moment};
use drover_ops::cluster::connection::Connection;
use futures::future::try_join_all;
use k8s_openapi::api::authentication::v1::UserInfo;
use sha2::{Digest, Sha256};

use super::{
    Metrics,
    params::Params,
    reply::ApiError,
    review::{REVIEWS_IN_FLIGHT, Reviewer},
    review_cache::{Lifetimes, RENEWAL_WAIT, ReviewCache},
};
use crate::clock::Clock;

pub const TOKEN_HEADER: &str = "x-nomad-token";
const MAX_TOKENS: usize = 4096;
const MAX_DECISIONS: usize = 16 * 1024;

type Fingerprint = [u8; 32];

/// Kept no longer than its request and its review, and never printed.
#[derive(Clone)]
pub struct Token {
    secret: String,
    fingerprint: Fingerprint,
}

impl<S: Sync> OptionalFromRequestParts<S> for Token {
    type Rejection = Infallible;

    async fn from_request_parts(request: &mut Parts, _: &S) -> Result<Option<Self>, Infallible> {
        let text = |name: &str| request.headers.get(name)?.to_str().ok().filter(|text| !text.is_empty());
        let bearer = || {
            let (scheme, token) = text(AUTHORIZATION.as_str())?.split_once(' ')?;
            scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
        };
        Ok(text(TOKEN_HEADER).or_else(bearer).map(Self::new))
    }
}

impl Token {
    pub fn new(secret: &str) -> Self {
        Self { secret: secret.to_owned(), fingerprint: Sha256::digest(secret).into() }
    }

    pub fn secret(&self) -> &str {
        &self.secret
    }
}

/// A caller, and what it asks to read.
pub struct AccessRequest {
    pub token: Option<Token>,
    pub kind: Kind,
    /// `None` for whichever the caller may read.
    pub namespace: Option<String>,
}

pub struct Authorizer {
    anonymous: BTreeSet<String>,
    users: ReviewCache<Fingerprint, Arc<UserInfo>>,
    decisions: ReviewCache<(Fingerprint, Kind, Option<String>), ()>,
    reviewer: Arc<Reviewer>,
    clock: Clock,
}

impl Authorizer {
    pub fn new(
        anonymous: Vec<String>,
        lifetimes: Lifetimes,
        connection: Arc<Connection>,
        clock: Clock,
        metrics: Metrics,
    ) -> Self {
        Self {
            anonymous: anonymous.into_iter().collect(),
            users: ReviewCache::new(lifetimes, MAX_TOKENS),
            decisions: ReviewCache::new(lifetimes, MAX_DECISIONS),
            reviewer: Arc::new(Reviewer::new(connection, metrics)),
            clock,
        }
    }

    /// Checks a new request. What it returns can be checked again after a wait.
    pub async fn admit(
        &self,
        token: Option<Token>,
        kind: Kind,
        params: &Params,
    ) -> Result<AccessRequest, ApiError> {
        let access = AccessRequest { token, kind, namespace: params.namespace.clone() };
        self.check(&access).await?;
        Ok(access)
    }

    /// Fails if the caller may not make this request at all.
    pub async fn check(&self, access: &AccessRequest) -> Result<(), ApiError> {
        self.readable(access, BTreeSet::new()).await.map(drop)
    }

    /// As [`Self::check`], and keeps those of the reply's namespaces that the caller may see.
    pub async fn readable(
        &self,
        access: &AccessRequest,
        namespaces: BTreeSet<String>,
    ) -> Result<BTreeSet<String>, ApiError> {
        // One wait for all the renewals, however many namespaces there are.
        let deadline = self.clock.moment() + RENEWAL_WAIT;
        if self.may_read(access, access.namespace.as_deref(), deadline).await? {
            return Ok(namespaces);
        }
        if access.namespace.is_some() || (access.token.is_none() && self.anonymous.is_empty()) {
            return Err(ApiError::Denied);
        }
        let namespaces = Vec::from_iter(namespaces);
        let mut readable = BTreeSet::new();
        for batch in namespaces.chunks(REVIEWS_IN_FLIGHT) {
            let decisions =
                try_join_all(batch.iter().map(|namespace| self.may_read(access, Some(namespace), deadline)))
                    .await?;
            for (namespace, is_allowed) in batch.iter().zip(decisions) {
                if is_allowed {
                    readable.insert(namespace.clone());
                }
            }
        }
        Ok(readable)
    }

    /// A token is not looked at where none is needed, so a client may keep sending its old Nomad token.
    async fn may_read(
        &self,
        access: &AccessRequest,
        namespace: Option<&str>,
        deadline: Moment,
    ) -> Result<bool, ApiError> {
        if self.anonymous.contains("*")
            || namespace.is_some_and(|namespace| self.anonymous.contains(namespace))
        {
            return Ok(true);
        }
        let Some(token) = &access.token else { return Ok(false) };
        let clock = self.clock;
        let now = move || clock.moment();
        let ask = |is_renewal| self.reviewer.clone().authenticate(token.secret.clone(), is_renewal);
        let user = self.users.get(token.fingerprint, deadline, now, ask).await?.ok_or(ApiError::Denied)?;
        let namespace = namespace.map(str::to_owned);
        let key = (token.fingerprint, access.kind, namespace.clone());
        let ask = |is_renewal| self.reviewer.clone().authorize(user, access.kind, namespace, is_renewal);
        Ok(self.decisions.get(key, deadline, now, ask).await?.is_some())
    }
}
