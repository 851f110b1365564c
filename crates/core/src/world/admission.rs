//! What the API server's admission makes of each template's pods.
//!
//! A LimitRange, a RuntimeClass or a webhook can change what a pod needs and where it may run. Drover
//! imitates none of them. It reads the result off the newest pod of the template, or off the reply to a
//! dry run. Forgetting this is safe: it costs one more dry run.

use std::{collections::BTreeMap, sync::Arc};

use k8s_openapi::{
    api::core::v1::{Pod, PodSpec},
    jiff::Timestamp,
};

use super::{Link, NODE_NAME_FIELD, PodView, World};
use crate::{
    object::{Instance, Needs, Owner, TemplateHash, Version},
    spec::ParsedSpec,
    time::Moment,
};

/// Every pod is given tolerations for these, so that it is not evicted at once. They are no reason to
/// put a new pod on such a node.
const OUTAGE_TAINTS: [&str; 2] = ["node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"];

/// A pod as the API server admitted it, less what Drover chose for that one instance.
#[derive(Clone, Debug)]
pub struct AdmittedPod {
    pub needs: Arc<Needs>,
    /// Only the fields that say where it may run.
    pub spec: Box<PodSpec>,
    /// By the API server's clock, and compared only with that of another pod.
    created: Option<Timestamp>,
}

impl AdmittedPod {
    pub fn new(pod: &Pod, instance: &Instance) -> Self {
        let blank = PodSpec::default();
        let whole = pod.spec.as_ref().unwrap_or(&blank);
        let mut needs = Needs::of(whole);
        needs.ports.retain(|port| instance.ports.values().all(|ours| ours.host != Some(port.number)));

        let mut tolerations = whole.tolerations.clone().unwrap_or_default();
        tolerations.retain(|toleration| !OUTAGE_TAINTS.contains(&toleration.key.as_deref().unwrap_or("")));
        let mut spec = PodSpec {
            affinity: whole.affinity.clone(),
            node_selector: whole.node_selector.clone(),
            priority: whole.priority,
            tolerations: Some(tolerations),
            topology_spread_constraints: whole.topology_spread_constraints.clone(),
            ..PodSpec::default()
        };
        unpin(&mut spec);
        Self {
            needs: Arc::new(needs),
            spec: Box::new(spec),
            created: pod.metadata.creation_timestamp.as_ref().map(|time| time.0),
        }
    }
}

/// Takes out the node affinity that ties one pod to its node, and leaves what admission has added to it.
fn unpin(spec: &mut PodSpec) {
    let Some(affinity) = spec.affinity.as_mut().and_then(|all| all.node_affinity.as_mut()) else { return };
    let Some(required) = &mut affinity.required_during_scheduling_ignored_during_execution else { return };
    let mut allows_every_node = false;
    for term in &mut required.node_selector_terms {
        let fields = term.match_fields.get_or_insert_default();
        fields.retain(|field| field.key != NODE_NAME_FIELD);
        allows_every_node |= fields.is_empty() && term.match_expressions.as_ref().is_none_or(Vec::is_empty);
    }
    if allows_every_node {
        affinity.required_during_scheduling_ignored_during_execution = None;
    }
}

/// How a dry run ended, unless the pod was refused for what it is.
#[derive(Clone, Debug)]
pub enum DryRunReply {
    Admitted(Box<Pod>),
    /// Quotas are checked last, so the pod is valid, but the reply does not show it.
    OverQuota,
    Lost,
}

/// What is known of one template of one group.
#[derive(Clone, Debug, Default)]
pub struct Admission {
    /// `None` if no reply has shown the pod yet.
    pub pod: Option<AdmittedPod>,
    /// When the last pod was seen, or the last dry run ended.
    pub checked: Moment,
    /// What that check was.
    pub news: AdmissionNews,
    /// Counts the changes to what `pod` needs and where it may run.
    pub changes: u32,
    /// When the Job was edited, if that was after the last check.
    pub edited: Option<Moment>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum AdmissionNews {
    #[default]
    PodSeen,
    DryRunAdmitted,
    DryRunOverQuota,
    DryRunLost,
}

impl Admission {
    fn record(&mut self, pod: Option<AdmittedPod>, news: AdmissionNews, now: Moment) {
        let [old, new] = [&self.pod, &pod].map(|pod| pod.as_ref().map(|pod| (&pod.needs, &pod.spec)));
        let changes = self.changes.wrapping_add(u32::from(old != new));
        *self = Self { pod, checked: now, news, changes, edited: None };
    }
}

/// Of one Job, by group and template.
pub(super) type Admissions = BTreeMap<String, BTreeMap<TemplateHash, Admission>>;

impl World {
    pub fn admission(&self, owner: &Owner, group: &str, template: &TemplateHash) -> Option<&Admission> {
        self.admissions.get(owner)?.get(group)?.get(template)
    }

    /// All of the group's templates of which something is known.
    pub fn admissions(
        &self,
        owner: &Owner,
        group: &str,
    ) -> impl Iterator<Item = (&TemplateHash, &Admission)> {
        self.admissions.get(owner).and_then(|groups| groups.get(group)).into_iter().flatten()
    }

    /// Takes in how the dry run of the pod `sent` ended.
    pub fn record_dry_run(&mut self, sent: &Pod, reply: &DryRunReply, now: Moment) {
        let PodView { owner: Some(owner), instance: Some(instance), .. } = PodView::assumed(sent, now) else {
            return;
        };
        if self.job(&owner).is_none() {
            return;
        }
        let known = self.admission_entry(&owner, &instance);
        let (pod, news) = match reply {
            DryRunReply::Admitted(pod) => {
                (Some(AdmittedPod::new(pod, &instance)), AdmissionNews::DryRunAdmitted)
            }
            DryRunReply::OverQuota => (known.pod.clone(), AdmissionNews::DryRunOverQuota),
            DryRunReply::Lost => (known.pod.clone(), AdmissionNews::DryRunLost),
        };
        known.record(pod, news, now);
        self.touched.job(&owner).is_rewritten = true;
    }

    /// Learns from a pod that the API server has stored. A pod that it has yet to see is instead given the
    /// needs that it is going to have.
    pub(super) fn apply_admission(&mut self, pod: &mut PodView, now: Moment) {
        let admitted = pod.admitted.take();
        let (Some(owner), Some(instance)) = (&pod.owner, &pod.instance) else { return };
        let is_assumed = pod.meta.version == Version::default();
        let known = self.admission(owner, &instance.group, &instance.template);
        if let Some(expected) = known.and_then(|known| known.pod.as_ref()) {
            if pod.needs == expected.needs {
                pod.needs = expected.needs.clone();
            } else if is_assumed {
                Arc::make_mut(&mut pod.needs).adopt(&expected.needs);
            }
        }
        // Only a pod's first state is admission's work. It may be resized later.
        let is_new = self.pods.get(&pod.meta.key).is_none_or(|seen| seen.meta.uid != pod.meta.uid);
        let Some(mut admitted) = admitted.filter(|_| is_new && !is_assumed) else { return };
        if admitted.needs == pod.needs {
            admitted.needs = pod.needs.clone();
        }
        let known = self.admission_entry(owner, instance);
        if known.pod.as_ref().is_none_or(|other| other.created <= admitted.created) {
            known.record(Some(*admitted), AdmissionNews::PodSeen, now);
        }
    }

    /// After an edit of the Job, forgets the templates that it has no use for, and doubts the rest.
    pub(super) fn review_admissions(&mut self, owner: &Owner, now: Moment) {
        let Some(mut groups) = self.admissions.remove(owner) else { return };
        let Some(job) = self.job(owner) else { return };
        let revisions = self.revisions.linked(Link::Owner(owner.clone()));
        let stored = revisions.filter_map(|revision| revision.parsed.as_deref());
        let parsed_specs: Vec<&ParsedSpec> = stored.chain(job.parsed.as_deref().ok()).collect();
        for (name, templates) in &mut groups {
            templates.retain(|hash, _| {
                parsed_specs.iter().any(|parsed| parsed.group(name).is_some_and(|group| group.hash == *hash))
            });
            for admission in templates.values_mut() {
                admission.edited = Some(now);
            }
        }
        groups.retain(|_, templates| !templates.is_empty());
        self.admissions.insert(owner.clone(), groups);
    }

    /// Pods can be seen before their Job and after it, so what they taught goes only with the last of them.
    pub(super) fn forget_admissions_if_gone(&mut self, owner: &Owner) {
        if self.job(owner).is_none() && self.pods.count(&Link::Owner(owner.clone())) == 0 {
            self.admissions.remove(owner);
        }
    }

    fn admission_entry(&mut self, owner: &Owner, instance: &Instance) -> &mut Admission {
        let groups = self.admissions.entry(owner.clone()).or_default();
        groups.entry(instance.group.clone()).or_default().entry(instance.template.clone()).or_default()
    }
}
