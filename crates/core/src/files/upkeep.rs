//! Compares one stored file with its latest rendering.
//!
//! A file whose change replaces the pod is never rewritten, so it always says what the pod started with.

use std::time::Duration;

use super::{
    Input, RenderQueue, Tenant,
    cycle::Member,
    sheet::{Content, Debounce, Rendering, Sheet},
};
use crate::{
    object::{Kind, Target},
    spec::FileTemplate,
    world::{
        Items, Origin, Stamp, StoredFile,
        finding::{Problem, Reason},
    },
    writes::{Action, FileObject, Lane, Write},
};

/// Lets the kubelet's own watch of a file catch up before it is told to look. It is also about the time
/// that a kubelet takes to come to a new pod's variables.
pub const KUBELET_LAG: Duration = Duration::from_millis(250);
const SURVEY_POLL: Duration = Duration::from_millis(500);

#[derive(Debug, PartialEq)]
pub enum Outlook {
    Current,
    /// It is being rendered or stored, or new content is waiting out its debounce.
    Unknown,
    /// The pod is to be replaced.
    Stale,
    /// The pod keeps old content on purpose.
    Held(Problem),
    Failed(Problem),
}

impl Outlook {
    pub fn problem(&self) -> Option<&Problem> {
        if let Self::Held(problem) | Self::Failed(problem) = self { Some(problem) } else { None }
    }
}

pub(super) struct Upkeep<'a> {
    pub input: &'a Input<'a>,
    pub studio: &'a mut RenderQueue,
    pub tenant: Tenant<'a>,
    pub form: &'a FileTemplate,
    pub target: Target,
    pub actions: &'a mut Vec<Action>,
}

impl Upkeep<'_> {
    pub fn of(mut self, sheet: &mut Sheet) -> Outlook {
        let Sheet { latest: Some(rendering), pending, obstacle, .. } = sheet else { return Outlook::Unknown };
        if self.form.restarts() {
            let member = self.member();
            self.studio.web.note(&member, self.tenant.task_group, rendering.facts.keys());
        }
        let document = self.input.world.documents(self.target.kind).get(&self.target.key);
        let stored = document.and_then(|it| it.file()).filter(|it| it.pod == self.tenant.pod.meta.key);
        let failure = |why: &str| self.failure(stored.is_some(), why);
        let content = match (&rendering.result, document, stored) {
            (Err(why), ..) => {
                pending.clear();
                return failure(why);
            }
            (_, Some(_), None) => return failure(&self.clash()),
            // It is that of an earlier pod of this name, and is being swept.
            (.., Some(stored)) if stored.pod_uid != self.tenant.pod.meta.uid => return Outlook::Unknown,
            (Ok(content), ..) => content,
        };

        let stamp = stored.and_then(|it| it.stamp.as_ref().filter(|stamp| stamp.written == it.digest));
        if self.target.kind == Kind::ConfigMap && rendering.has_secret_keys() {
            return self.outgrown(stamp, rendering, content, pending);
        }
        let settled = match (stamp, stamp.and_then(|it| it.origin.as_ref())) {
            (_, Some(origin)) if self.form.restarts() => {
                Some(self.judge(origin, rendering, content, pending))
            }
            (Some(stamp), None) if !self.form.restarts() && stamp.written == content.digest => {
                pending.clear();
                Some(Outlook::Current)
            }
            (Some(_), None) if !self.form.restarts() => {
                (!pending.is_over(content, self.form.debounce(), self.input.now)).then_some(Outlook::Unknown)
            }
            _ => None,
        };
        if let Some(outlook) = settled {
            *obstacle = None;
            if outlook != Outlook::Unknown {
                sheet.drop_content();
            }
            return outlook;
        }

        let refusal = self.input.refusals.iter().find(|it| it.target == self.target);
        let is_hidden = stored.is_none() && self.input.hidden.contains(&self.target);
        // A refused relabelling says no more than the clash that it was for.
        if is_hidden {
            *obstacle = Some(self.clash());
        } else if let Some(refusal) = refusal.filter(|_| stored.is_some() || *obstacle != Some(self.clash()))
        {
            *obstacle = Some(refusal.message().to_owned());
        }
        let outlook = obstacle.as_ref().map_or(Outlook::Unknown, |why| self.failure(stored.is_some(), why));
        let pod = self.tenant.pod;
        match &content.items {
            _ if refusal.is_some_and(|it| !self.input.now.poll_deadline(it.until)) => sheet.drop_content(),
            _ if is_hidden => {
                let relabel =
                    Write::Relabel(self.target.clone(), pod.meta.uid.clone(), FileObject::labels(pod));
                self.actions.push(Action::new(Lane::Bulk, relabel));
            }
            Some(_) if document.is_some_and(|it| it.is_immutable) => {
                let delete = document.map(|it| Write::DeleteFile(self.target.kind, it.meta.clone()));
                self.actions.extend(delete.map(|write| Action::new(Lane::Bulk, write)));
            }
            Some(items) => self.store(stored, rendering, (content, items)),
            None => sheet.wants_content = true,
        }
        outlook
    }

    /// The pod was made to read a ConfigMap, and what is rendered now may only be kept in a Secret. Nothing
    /// is written. A new pod will read a Secret, but one that runs is replaced only as `onChange` allows.
    fn outgrown(
        &self,
        stamp: Option<&Stamp>,
        rendering: &Rendering,
        content: &Content,
        pending: &mut Debounce,
    ) -> Outlook {
        let outlook = match stamp.map(|stamp| &stamp.origin) {
            None if self.tenant.pod.running.is_empty() || self.form.restarts() => Outlook::Stale,
            Some(Some(origin)) => self.judge(origin, rendering, content, pending),
            _ => Outlook::Current,
        };
        if outlook != Outlook::Current {
            return outlook;
        }
        Outlook::Held(self.problem(
            Reason::RenderFailed,
            "its keys are in a Secret now, and its pods still read an older copy from a ConfigMap: replace \
             them with `drover job restart`",
        ))
    }

    fn judge(
        &self,
        origin: &Origin,
        rendering: &Rendering,
        content: &Content,
        pending: &mut Debounce,
    ) -> Outlook {
        let (Input { world, now, .. }, Tenant { pod, instance, .. }) = (self.input, self.tenant);
        if origin.content == content.digest {
            pending.clear();
            return Outlook::Current;
        }
        if pod.marks.stale.contains(&self.form.file.name) {
            return Outlook::Stale;
        }
        if instance.echo && self.studio.queue.is_surveying() {
            now.poll_deadline(now.moment + SURVEY_POLL);
            return Outlook::Unknown;
        }
        let namespace = pod.meta.key.namespace();
        if instance.echo
            && self.studio.web.wake_of(world, &self.member()).explains(world, &namespace, origin, rendering)
        {
            pending.clear();
            return Outlook::Held(self.problem(
                Reason::FileCycle,
                "it is out of date, and its pods are not replaced again, since that would change the services \
                 that it reads: use onChange: Update, or the services' DNS names",
            ));
        }
        if pending.is_over(content, self.form.debounce(), now) { Outlook::Stale } else { Outlook::Unknown }
    }

    /// Creates the object, updates it, or undoes someone else's change to it.
    fn store(
        &mut self,
        stored: Option<&StoredFile>,
        rendering: &Rendering,
        (content, items): (&Content, &Items),
    ) {
        let (Input { world, now, .. }, pod) = (self.input, self.tenant.pod);
        let before = stored.and_then(|it| it.stamp.as_ref());
        let origin = self.form.restarts().then(|| {
            let fresh = self.studio.web.wake_of(world, &self.member()).origin(rendering, content);
            // All that is known of a stale pod whose file was deleted is that it started with something else.
            let unknown = pod.marks.stale.contains(&self.form.file.name).then(Origin::default);
            before.and_then(|it| it.origin.clone()).or(unknown).unwrap_or(fresh)
        });
        // A kubelet that has looked for variables in vain waits ten seconds or more before it looks again.
        let is_late = self.form.file.env && now.moment.since(pod.first_seen) > KUBELET_LAG;
        let updates = match before {
            Some(before) => before.updates.saturating_add(u32::from(!self.form.file.env)),
            None => pod.marks.updates.saturating_add(1) * u32::from(is_late || pod.marks.updates > 0),
        };
        let stamp = Stamp { written: content.digest.clone(), updates, origin };
        let carrier = FileObject::new(&self.target, stored.map(|it| &it.metadata), pod, &stamp, items);
        let write = if stored.is_some() { Write::ReplaceFile } else { Write::CreateFile };
        let lane = if stored.is_none() && self.tenant.is_replacement() { Lane::Urgent } else { Lane::Bulk };
        self.actions.push(Action::new(lane, write(Box::new(carrier))));
    }

    fn member(&self) -> Member {
        let Tenant { job, instance, .. } = self.tenant;
        (job.meta.as_owner(), instance.group.clone(), instance.template.clone())
    }

    fn problem(&self, reason: Reason, why: &str) -> Problem {
        reason.because(format!("file {}: {why}", self.form.file.name)).in_group(&self.tenant.instance.group)
    }

    fn clash(&self) -> String {
        format!(
            "{}/{} exists and does not belong to its pod",
            self.target.kind.resource(),
            self.target.key.name
        )
    }

    fn failure(&self, has_content: bool, why: &str) -> Outlook {
        Outlook::Failed(match has_content {
            true => {
                self.problem(Reason::RenderFailed, &format!("{why}; its pods keep the last good content"))
            }
            false => self.problem(Reason::FileMissing, why),
        })
    }
}
