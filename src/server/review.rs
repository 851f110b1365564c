//! Asks the API server whose a token is, and what its owner may list.

use std::{
    fmt::Debug,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use drover_core::object::Kind;
use drover_ops::cluster::connection::Connection;
use k8s_openapi::api::{
    authentication::v1::{TokenReview, TokenReviewSpec, UserInfo},
    authorization::v1::{ResourceAttributes, SubjectAccessReview, SubjectAccessReviewSpec},
};
use kube::{Api, Resource, api::PostParams};
use serde::{Serialize, de::DeserializeOwned};
use tokio::{sync::Semaphore, time::timeout};

use super::{Metrics, review_cache::Decision};

/// In each of two lanes, so that a flood of unknown tokens cannot keep a known one from being rechecked.
pub const REVIEWS_IN_FLIGHT: usize = 8;
/// For a turn in the lane, and again for the answer.
const REVIEW_DEADLINE: Duration = Duration::from_secs(3);
/// A subresource of Jobs that exists only in RBAC. It opens the job endpoints here, which show no pod
/// template, and nothing at the API server.
const OUTLINE: &str = "outline";

pub struct Reviewer {
    first_reviews: Semaphore,
    renewals: Semaphore,
    has_warned: AtomicBool,
    connection: Arc<Connection>,
    metrics: Metrics,
}

impl Reviewer {
    pub fn new(connection: Arc<Connection>, metrics: Metrics) -> Self {
        let lane = || Semaphore::new(REVIEWS_IN_FLIGHT);
        Self {
            first_reviews: lane(),
            renewals: lane(),
            has_warned: AtomicBool::new(false),
            connection,
            metrics,
        }
    }

    pub async fn authenticate(
        self: Arc<Self>,
        token: String,
        is_renewal: bool,
    ) -> Option<Decision<Arc<UserInfo>>> {
        let spec = TokenReviewSpec { token: Some(token), audiences: None };
        let status = self.review(TokenReview { spec, ..TokenReview::default() }, is_renewal).await?.status?;
        Some(status.user.filter(|_| status.authenticated == Some(true)).map(Arc::new))
    }

    pub async fn authorize(
        self: Arc<Self>,
        user: Arc<UserInfo>,
        kind: Kind,
        namespace: Option<String>,
        is_renewal: bool,
    ) -> Option<Decision<()>> {
        let (resource, group) = kind.resource().split_once('.')?;
        let attributes = ResourceAttributes {
            verb: Some("list".to_owned()),
            group: Some(group.to_owned()),
            resource: Some(resource.to_owned()),
            namespace,
            ..ResourceAttributes::default()
        };
        if kind == Kind::Job {
            let outline = ResourceAttributes { subresource: Some(OUTLINE.to_owned()), ..attributes.clone() };
            if self.is_allowed(&user, outline, is_renewal).await? {
                return Some(Some(()));
            }
        }
        Some(self.is_allowed(&user, attributes, is_renewal).await?.then_some(()))
    }

    async fn is_allowed(
        &self,
        user: &UserInfo,
        attributes: ResourceAttributes,
        is_renewal: bool,
    ) -> Option<bool> {
        let UserInfo { username, uid, groups, extra } = user.clone();
        let spec = SubjectAccessReviewSpec {
            user: username,
            uid,
            groups,
            extra,
            resource_attributes: Some(attributes),
            non_resource_attributes: None,
        };
        let review = self.review(SubjectAccessReview { spec, ..Default::default() }, is_renewal).await?;
        Some(review.status?.allowed)
    }

    /// A refusal of the review itself counts as no answer: a server that is starting refuses everyone.
    async fn review<K>(&self, review: K, is_renewal: bool) -> Option<K>
    where
        K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Serialize,
    {
        let count = |result| self.metrics.reviews.with_label_values(&[result]).inc();
        let lane = if is_renewal { &self.renewals } else { &self.first_reviews };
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
