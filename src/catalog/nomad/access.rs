//! Who may read what. Kubernetes decides: a caller may read here what RBAC lets it list there.

use std::{collections::BTreeSet, sync::Arc};

use drover_core::{object::Kind, time::Moment};
use drover_ops::cluster::connection::Connection;
use futures::future::try_join_all;
use hyper::{HeaderMap, header::AUTHORIZATION};
use k8s_openapi::api::authentication::v1::UserInfo;
use sha2::{Digest, Sha256};

use super::{
    memo::{Lifetimes, Memo, RENEWAL_WAIT},
    reply::Problem,
    review::{REVIEWS_IN_FLIGHT, Reviewer},
};
use crate::{catalog::Metrics, cluster::clock::Clock};

const MAX_TOKENS: usize = 4096;
const MAX_DECISIONS: usize = 16 * 1024;

type Fingerprint = [u8; 32];

/// Kept no longer than its request and its review, and never printed.
pub struct Token {
    secret: String,
    fingerprint: Fingerprint,
}

impl Token {
    pub fn of(headers: &HeaderMap) -> Option<Self> {
        let text = |name: &str| headers.get(name)?.to_str().ok().filter(|it| !it.is_empty());
        let bearer = || {
            let (scheme, token) = text(AUTHORIZATION.as_str())?.split_once(' ')?;
            scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
        };
        let secret = text("x-nomad-token").or_else(bearer)?;
        Some(Self { secret: secret.to_owned(), fingerprint: Sha256::digest(secret).into() })
    }
}

/// A caller, and what it asks to read.
pub struct Pass {
    pub token: Option<Token>,
    pub kind: Kind,
    /// `None` for whichever the caller may read.
    pub namespace: Option<String>,
}

pub struct Gate {
    anonymous: BTreeSet<String>,
    users: Memo<Fingerprint, Arc<UserInfo>>,
    decisions: Memo<(Fingerprint, Kind, Option<String>), ()>,
    reviewer: Arc<Reviewer>,
    clock: Clock,
}

impl Gate {
    pub fn new(
        anonymous: Vec<String>,
        lifetimes: Lifetimes,
        connection: Connection,
        clock: Clock,
        metrics: Metrics,
    ) -> Self {
        Self {
            anonymous: anonymous.into_iter().collect(),
            users: Memo::new(lifetimes, MAX_TOKENS),
            decisions: Memo::new(lifetimes, MAX_DECISIONS),
            reviewer: Arc::new(Reviewer::new(connection, metrics)),
            clock,
        }
    }

    /// Fails if the caller may not make this request at all.
    pub async fn check(&self, pass: &Pass) -> Result<(), Problem> {
        self.readable(pass, BTreeSet::new()).await.map(drop)
    }

    /// As [`Self::check`], and keeps those of the reply's namespaces that the caller may see.
    pub async fn readable(
        &self,
        pass: &Pass,
        namespaces: BTreeSet<String>,
    ) -> Result<BTreeSet<String>, Problem> {
        // One wait for all the renewals, however many namespaces there are.
        let latest = self.clock.moment() + RENEWAL_WAIT;
        if self.may(pass, pass.namespace.as_deref(), latest).await? {
            return Ok(namespaces);
        }
        if pass.namespace.is_some() || (pass.token.is_none() && self.anonymous.is_empty()) {
            return Err(Problem::Denied);
        }
        let (namespaces, mut readable) = (Vec::from_iter(namespaces), BTreeSet::new());
        for batch in namespaces.chunks(REVIEWS_IN_FLIGHT) {
            let verdicts = try_join_all(batch.iter().map(|it| self.may(pass, Some(it), latest))).await?;
            readable.extend(batch.iter().zip(verdicts).filter(|(_, may)| *may).map(|(it, _)| it.clone()));
        }
        Ok(readable)
    }

    /// A token is not looked at where none is needed, so a client may keep sending its old Nomad token.
    async fn may(&self, pass: &Pass, namespace: Option<&str>, latest: Moment) -> Result<bool, Problem> {
        if self.anonymous.contains("*") || namespace.is_some_and(|it| self.anonymous.contains(it)) {
            return Ok(true);
        }
        let Some(token) = &pass.token else { return Ok(false) };
        let clock = self.clock;
        let now = move || clock.moment();
        let ask = |is_renewal| self.reviewer.clone().authenticate(token.secret.clone(), is_renewal);
        let user = self.users.get(token.fingerprint, latest, now, ask).await?.ok_or(Problem::Denied)?;
        let namespace = namespace.map(str::to_owned);
        let question = (token.fingerprint, pass.kind, namespace.clone());
        let ask = |is_renewal| self.reviewer.clone().authorize(user, pass.kind, namespace, is_renewal);
        Ok(self.decisions.get(question, latest, now, ask).await?.is_some())
    }
}
