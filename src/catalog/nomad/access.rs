//! Who may read what. Kubernetes decides: a caller may read here what RBAC lets it list there.

use std::{
    collections::BTreeSet,
    fmt::Debug,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use futures::future::try_join_all;
use hyper::{HeaderMap, header::AUTHORIZATION};
use k8s_openapi::api::{
    authentication::v1::{TokenReview, TokenReviewSpec, UserInfo},
    authorization::v1::{ResourceAttributes, SubjectAccessReview, SubjectAccessReviewSpec},
};
use kube::{Api, Resource, api::PostParams};
use serde::{Serialize, de::DeserializeOwned};
use sha2::{Digest, Sha256};
use tokio::{sync::Semaphore, time::timeout};

use super::{
    memo::{Lifetimes, Memo, Verdict},
    reply::Problem,
};
use crate::{
    catalog::Metrics,
    cluster::{clock::Clock, connection::Connection},
    plan::world::Kind,
};

const MAX_TOKENS: usize = 4096;
const MAX_DECISIONS: usize = 16 * 1024;
/// In each of two lanes, so that a flood of unknown tokens cannot keep a known one from being rechecked.
const REVIEWS_IN_FLIGHT: usize = 8;
/// For a turn in the lane, and again for the answer.
const REVIEW_DEADLINE: Duration = Duration::from_secs(3);

type Fingerprint = [u8; 32];

/// Kept no longer than its request, and never printed.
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
    newcomers: Semaphore,
    renewals: Semaphore,
    has_warned: AtomicBool,
    connection: Connection,
    clock: Clock,
    metrics: Metrics,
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
            newcomers: Semaphore::new(REVIEWS_IN_FLIGHT),
            renewals: Semaphore::new(REVIEWS_IN_FLIGHT),
            has_warned: AtomicBool::new(false),
            connection,
            clock,
            metrics,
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
        if self.may(pass, pass.namespace.as_deref()).await? {
            return Ok(namespaces);
        }
        if pass.namespace.is_some() || (pass.token.is_none() && self.anonymous.is_empty()) {
            return Err(Problem::Denied);
        }
        let (namespaces, mut readable) = (Vec::from_iter(namespaces), BTreeSet::new());
        for batch in namespaces.chunks(REVIEWS_IN_FLIGHT) {
            let verdicts = try_join_all(batch.iter().map(|it| self.may(pass, Some(it)))).await?;
            readable.extend(batch.iter().zip(verdicts).filter(|(_, may)| *may).map(|(it, _)| it.clone()));
        }
        Ok(readable)
    }

    /// A token is not looked at where none is needed, so a client may keep sending its old Nomad token.
    async fn may(&self, pass: &Pass, namespace: Option<&str>) -> Result<bool, Problem> {
        if self.anonymous.contains("*") || namespace.is_some_and(|it| self.anonymous.contains(it)) {
            return Ok(true);
        }
        let Some(token) = &pass.token else { return Ok(false) };
        let now = || self.clock.moment();
        let user = self.users.get(token.fingerprint, now, |is_renewal| self.authenticate(token, is_renewal));
        let user = user.await?.ok_or(Problem::Denied)?;
        let question = (token.fingerprint, pass.kind, namespace.map(str::to_owned));
        let ask = |is_renewal| self.authorize(&user, pass.kind, namespace, is_renewal);
        Ok(self.decisions.get(question, now, ask).await?.is_some())
    }

    async fn authenticate(&self, token: &Token, is_renewal: bool) -> Option<Verdict<Arc<UserInfo>>> {
        let spec = TokenReviewSpec { token: Some(token.secret.clone()), audiences: None };
        let status = self.review(TokenReview { spec, ..TokenReview::default() }, is_renewal).await?.status?;
        Some(status.user.filter(|_| status.authenticated == Some(true)).map(Arc::new))
    }

    async fn authorize(
        &self,
        user: &UserInfo,
        kind: Kind,
        namespace: Option<&str>,
        is_renewal: bool,
    ) -> Option<Verdict<()>> {
        let (resource, group) = kind.resource().split_once('.')?;
        let UserInfo { username, uid, groups, extra } = user.clone();
        let attributes = ResourceAttributes {
            verb: Some("list".to_owned()),
            group: Some(group.to_owned()),
            resource: Some(resource.to_owned()),
            namespace: namespace.map(str::to_owned),
            ..ResourceAttributes::default()
        };
        let spec = SubjectAccessReviewSpec {
            user: username,
            uid,
            groups,
            extra,
            resource_attributes: Some(attributes),
            non_resource_attributes: None,
        };
        let review = self.review(SubjectAccessReview { spec, ..Default::default() }, is_renewal).await?;
        Some(review.status?.allowed.then_some(()))
    }

    /// A refusal of the review itself counts as no answer: a server that is starting refuses everyone.
    async fn review<K>(&self, review: K, is_renewal: bool) -> Option<K>
    where
        K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Serialize,
    {
        let count = |result| self.metrics.reviews.with_label_values(&[result]).inc();
        let lane = if is_renewal { &self.renewals } else { &self.newcomers };
        let Ok(_turn) = timeout(REVIEW_DEADLINE, lane.acquire()).await else {
            count("shed");
            return None;
        };
        let create =
            |client| async move { Ok(Api::all(client).create(&PostParams::default(), &review).await?) };
        let result = self.connection.call(REVIEW_DEADLINE, create).await;
        count(if result.is_ok() { "answered" } else { "failed" });
        if let Err(error) = &result {
            // Outages are the watches' to report. A missing role would otherwise show nowhere.
            if error.code() == Some(403) && !self.has_warned.swap(true, Ordering::Relaxed) {
                tracing::warn!(%error, "the Nomad API may not review tokens");
            } else {
                tracing::debug!(%error, "a review failed");
            }
        }
        result.ok()
    }
}
