//! Reads what the planner would read, as far as the user may, and asks the API server about the new pods.

use std::time::Duration;

use drover_api::Job;
use drover_core::{
    Settings,
    object::{Key, Kind, Target},
    observe::decode::decode,
    preview::{self, Preview, preview},
    time::Moment,
    world::{DryRunReply, Object},
    writes::{Denial, PodAttempt, Refusal},
};
use k8s_openapi::api::core::v1::Pod;
use kube::api::{ListParams, PostParams};

use crate::{
    Session,
    cluster::{failure::is_access_denied, resource},
    session::{self, Error, permitted},
};

/// The cluster, as seen from one namespace.
#[derive(Default)]
pub struct Snapshot {
    objects: Vec<Object>,
    sees_nodes: bool,
    has_all_pods: bool,
    /// What the user may not list, and without which nothing can be rollout.
    lacking: Vec<&'static str>,
    /// How what the user may not list could make a preview wrong.
    caveats: Vec<String>,
}

impl Snapshot {
    pub async fn read(session: &Session, namespace: &str, settings: &Settings) -> Result<Self, Error> {
        let (mut snapshot, here) = (Self::default(), Some(namespace));
        snapshot.sees_nodes = snapshot.list(session, Kind::Machine, None).await?
            && snapshot.list(session, Kind::Node, None).await?;
        let has_all_pods = snapshot.sees_nodes && snapshot.list(session, Kind::Pod, None).await?;
        snapshot.has_all_pods = has_all_pods;
        for kind in [Kind::Job, Kind::Revision, Kind::VolumeClaim, Kind::Pod] {
            // A pod's own Job says whether it may be preempted.
            let is_listed = match kind {
                Kind::Pod => has_all_pods,
                Kind::Job | Kind::Revision | Kind::VolumeClaim if settings.preemption => {
                    snapshot.list(session, kind, None).await?
                }
                _ => false,
            };
            if !is_listed && settings.preemption && kind == Kind::Job {
                snapshot.caveats.push(
                    "you may not list Jobs in all namespaces, so victims in others are not foreseen"
                        .to_owned(),
                );
            }
            if !is_listed && !snapshot.list(session, kind, here).await? {
                snapshot.lacking.push(kind.resource());
            }
        }
        if !snapshot.sees_nodes {
            snapshot.caveats.push(
                "you may not list nodes, so the plan supposes that they are healthy, suit the Job and have room. \
                 It cannot say where new pods go or whether they fit, nor which nodes a System Job gains"
                    .to_owned(),
            );
            return Ok(snapshot);
        }
        if !has_all_pods {
            snapshot.caveats.push(format!(
                "you may not list pods in all namespaces: only those of {namespace} are counted, so nodes may have less room"
            ));
        }
        for (kind, loss) in
            [(Kind::Volume, "which nodes a volume is on"), (Kind::Priority, "which group goes first")]
        {
            if !snapshot.list(session, kind, None).await? {
                snapshot.caveats.push(format!("you may not list {}, which say {loss}", kind.resource()));
            }
        }
        if settings.preemption && !snapshot.list(session, Kind::Budget, None).await? {
            snapshot
                .caveats
                .push("you may not list poddisruptionbudgets, so other victims may be chosen".to_owned());
        }
        Ok(snapshot)
    }

    /// `None` unless the user may see the nodes and all that is on them.
    pub fn whole(&self) -> Option<&[Object]> {
        (self.has_all_pods && self.lacking.is_empty()).then_some(&self.objects)
    }

    /// The rollout of `job`, unless too little can be seen. What limits it is added to `caveats`.
    pub async fn preview(
        &self,
        session: &Session,
        job: &Job,
        settings: &Settings,
        caveats: &mut Vec<String>,
    ) -> Result<Option<Preview>, Error> {
        if !self.lacking.is_empty() {
            caveats.push(format!(
                "the allocations cannot be planned: you may not list {}",
                self.lacking.join(" or ")
            ));
            return Ok(None);
        }
        caveats.extend_from_slice(&self.caveats);
        let input = preview::Input {
            objects: &self.objects,
            sees_nodes: self.sees_nodes,
            job,
            settings,
            refusals: &[],
            dry_runs: &[],
            wall: session.now(),
        };
        let mut replies = DryRuns::default();
        for (attempt, pod) in preview::templates(&input) {
            replies.send(session, &attempt, &pod).await?;
        }
        // A full quota is judged by the pods that the rollout makes, since it may stop others first.
        replies.refusals.retain(|refusal| !refusal.is_over_quota());
        let dry_runs = std::mem::take(&mut replies.admitted);
        let input = preview::Input { dry_runs: &dry_runs, ..input };

        let mut rollout = preview(&preview::Input { refusals: &replies.refusals, ..input });
        let refused_templates = replies.refusals.len();
        for (attempt, pod) in rollout.samples.values() {
            replies.send(session, attempt, pod).await?;
        }
        replies.refusals.retain(|refusal| {
            let exchange = refusal.attempt.as_ref().and_then(|attempt| rollout.exchanges.get(&attempt.group));
            !exchange.is_some_and(|exchange| exchange.lifts(&refusal.denial))
        });
        if replies.refusals.len() > refused_templates {
            rollout = preview(&preview::Input { refusals: &replies.refusals, ..input });
        }
        if replies.is_denied {
            caveats.push(
                "you may not create pods, so quotas and pod policies are not checked, and a new template is placed as it is written".to_owned(),
            );
        }
        Ok(Some(rollout))
    }

    /// Returns whether the user may.
    async fn list(&mut self, session: &Session, kind: Kind, namespace: Option<&str>) -> Result<bool, Error> {
        let filter = ListParams { label_selector: resource::label_selector(kind), ..ListParams::default() };
        let listed = session.list_raw(&resource::requests(kind, namespace), &filter).await;
        let Some(listed) = permitted(listed)? else { return Ok(false) };
        self.objects
            .extend(listed.iter().filter_map(|json| decode(kind, json.get(), Moment::default()).ok()));
        Ok(true)
    }
}

/// What the API server has said of the pods that it was sent in dry runs.
#[derive(Default)]
struct DryRuns {
    admitted: Vec<(Pod, DryRunReply)>,
    refusals: Vec<Refusal>,
    /// The user may not create pods.
    is_denied: bool,
}

impl DryRuns {
    async fn send(&mut self, session: &Session, attempt: &PodAttempt, pod: &Pod) -> Result<(), Error> {
        if self.is_denied {
            return Ok(());
        }
        match dry_run(session, pod).await {
            Ok(admitted) => self.admitted.push((pod.clone(), DryRunReply::Admitted(Box::new(admitted)))),
            Err(Error::Api(status)) if is_access_denied(&status) => self.is_denied = true,
            Err(error) if matches!(error.code(), Some(400 | 403 | 422)) => self.refusals.push(Refusal {
                target: Target { kind: Kind::Pod, key: Key::of(&pod.metadata) },
                attempt: Some(attempt.clone()),
                denial: Denial::from_message(error.to_string()),
                until: Moment(Duration::MAX),
            }),
            // The controller has made the very pod in the meantime.
            Err(error) if error.code() == Some(409) => {}
            Err(error) => return Err(error),
        }
        Ok(())
    }
}

async fn dry_run(session: &Session, pod: &Pod) -> Result<Pod, Error> {
    let params = PostParams { dry_run: true, field_manager: Some(session::FIELD_MANAGER.to_owned()) };
    let request = session::requests::<Pod>(pod.metadata.namespace.as_deref())
        .create(&params, serde_json::to_vec(pod)?)?;
    session.send(request).await
}
