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
use drover_ops::cluster::resource;
use k8s_openapi::api::core::v1::Pod;
use kube::api::{ListParams, PostParams};

use crate::cli::{Error, Session, session};

/// The cluster, as seen from one namespace.
#[derive(Default)]
pub struct Survey {
    objects: Vec<Object>,
    sees_nodes: bool,
    /// What the user may not list, and without which nothing can be foreseen.
    lacking: Vec<&'static str>,
    /// How what the user may not list could make a preview wrong.
    caveats: Vec<String>,
}

impl Survey {
    pub async fn take(session: &Session, namespace: &str) -> Result<Self, Error> {
        let (mut survey, here) = (Self::default(), Some(namespace));
        survey.sees_nodes = survey.list(session, Kind::Machine, None).await?
            && survey.list(session, Kind::Node, None).await?;
        let has_all_pods = survey.sees_nodes && survey.list(session, Kind::Pod, None).await?;
        for kind in [Kind::Job, Kind::Revision, Kind::VolumeClaim, Kind::Pod] {
            let is_listed = kind == Kind::Pod && has_all_pods;
            if !is_listed && !survey.list(session, kind, here).await? {
                survey.lacking.push(kind.resource());
            }
        }
        if !survey.sees_nodes {
            survey.caveats.push(
                "you may not list nodes, so the plan supposes that they are healthy, suit the Job and have room. \
                 It cannot say where new pods go or whether they fit, nor which nodes a System Job gains"
                    .to_owned(),
            );
            return Ok(survey);
        }
        if !has_all_pods {
            survey.caveats.push(format!(
                "you may not list pods in all namespaces: only those of {namespace} are counted, so nodes may have less room"
            ));
        }
        for (kind, loss) in
            [(Kind::Volume, "which nodes a volume is on"), (Kind::Priority, "which group goes first")]
        {
            if !survey.list(session, kind, None).await? {
                survey.caveats.push(format!("you may not list {}, which say {loss}", kind.resource()));
            }
        }
        Ok(survey)
    }

    /// The rollout of `job`, unless too little can be seen. What limits it is added to `caveats`.
    pub async fn foresee(
        &self,
        session: &Session,
        (job, settings): (&Job, &Settings),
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
        let mut answers = Answers::default();
        for (attempt, pod) in preview::templates(&input) {
            answers.ask(session, &attempt, &pod).await?;
        }
        // A full quota is judged by the pods that the rollout makes, since it may stop others first.
        answers.refusals.retain(|refusal| !refusal.is_over_quota());
        let dry_runs = std::mem::take(&mut answers.admitted);
        let input = preview::Input { dry_runs: &dry_runs, ..input };

        let mut foreseen = preview(&preview::Input { refusals: &answers.refusals, ..input });
        let refused_templates = answers.refusals.len();
        for (attempt, pod) in foreseen.samples.values() {
            answers.ask(session, attempt, pod).await?;
        }
        answers.refusals.retain(|refusal| {
            let exchange =
                refusal.attempt.as_ref().and_then(|attempt| foreseen.exchanges.get(&attempt.group));
            !exchange.is_some_and(|exchange| exchange.lifts(&refusal.denial))
        });
        if answers.refusals.len() > refused_templates {
            foreseen = preview(&preview::Input { refusals: &answers.refusals, ..input });
        }
        if answers.is_denied {
            caveats.push(
                "you may not create pods, so quotas and pod policies are not checked, and a new template is placed as it is written".to_owned(),
            );
        }
        Ok(Some(foreseen))
    }

    /// Returns whether the user may.
    async fn list(&mut self, session: &Session, kind: Kind, namespace: Option<&str>) -> Result<bool, Error> {
        let filter = ListParams { label_selector: resource::label_selector(kind), ..ListParams::default() };
        match session.list_raw(&resource::requests(kind, namespace), &filter).await {
            Err(error) if error.code() == Some(403) => Ok(false),
            result => {
                self.objects.extend(
                    result?.iter().filter_map(|json| decode(kind, json.get(), Moment::default()).ok()),
                );
                Ok(true)
            }
        }
    }
}

/// What the API server has said of the pods that it was sent in dry runs.
#[derive(Default)]
struct Answers {
    admitted: Vec<(Pod, DryRunReply)>,
    refusals: Vec<Refusal>,
    /// The user may not create pods.
    is_denied: bool,
}

impl Answers {
    async fn ask(&mut self, session: &Session, attempt: &PodAttempt, pod: &Pod) -> Result<(), Error> {
        if self.is_denied {
            return Ok(());
        }
        match rehearse(session, pod).await {
            Ok(admitted) => self.admitted.push((pod.clone(), DryRunReply::Admitted(Box::new(admitted)))),
            Err(error) if is_denied(&error) => self.is_denied = true,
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

async fn rehearse(session: &Session, pod: &Pod) -> Result<Pod, Error> {
    let params = PostParams { dry_run: true, field_manager: Some(session::FIELD_MANAGER.to_owned()) };
    let request = session::requests::<Pod>(pod.metadata.namespace.as_deref())
        .create(&params, serde_json::to_vec(pod)?)?;
    session.send(request).await
}

/// The user lacks the right, as opposed to admission refusing the object, which has the same code.
pub fn is_denied(error: &Error) -> bool {
    let message = error.to_string();
    error.code() == Some(403) && message.contains("forbidden: User \"") && message.contains(" cannot ")
}
