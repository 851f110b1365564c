//! Compares one stored file with its latest rendering.
//!
//! A file whose change replaces the pod is never rewritten, so it always says what the pod started with. One that
//! restarts its tasks in place is rewritten in the pod's turn.

use std::time::Duration;

use drover_api::OnChange;

use super::{
    Input, Reader, RenderQueue,
    cycle::GroupTemplate,
    render::{Content, Debounce, RenderState, Rendering},
};
use crate::{
    object::{Kind, Target},
    spec::{FileTemplate, sidecar::runs_once},
    world::{
        Items, Origin, RestartPhase, Stage, Stamp, StoredFile,
        problem::{Problem, Reason},
    },
    writes::{Action, FileObject, Lane, Write},
};

/// Lets the kubelet's own watch of a file catch up before it is told to look. It is also about the time
/// that a kubelet takes to come to a new pod's variables.
pub const KUBELET_LAG: Duration = Duration::from_millis(250);
/// How often a file looks again whether the dependency graph is complete.
const GRAPH_POLL: Duration = Duration::from_millis(500);

#[derive(Debug, PartialEq)]
pub enum FileStatus {
    Current,
    /// It is being rendered or stored, or new content is waiting out its debounce.
    Unknown,
    /// The pod is to be replaced, or its tasks restarted.
    Stale,
    /// The pod keeps old content on purpose.
    Held(Problem),
    Failed(Problem),
}

impl FileStatus {
    pub fn problem(&self) -> Option<&Problem> {
        if let Self::Held(problem) | Self::Failed(problem) = self { Some(problem) } else { None }
    }
}

pub(super) struct FileSync<'a> {
    pub input: &'a Input<'a>,
    pub renders: &'a mut RenderQueue,
    pub reader: Reader<'a>,
    pub template: &'a FileTemplate,
    pub target: Target,
    pub actions: &'a mut Vec<Action>,
}

impl FileSync<'_> {
    pub fn plan(mut self, state: &mut RenderState) -> FileStatus {
        let RenderState { latest: Some(rendering), pending, write_error, .. } = state else {
            return FileStatus::Unknown;
        };
        if self.template.restarts() {
            let group = self.group_template();
            self.renders.dependencies.note(&group, self.reader.task_group, rendering.facts.keys());
        }
        let document = self.input.world.documents(self.target.kind).get(&self.target.key);
        let stored =
            document.and_then(|document| document.file()).filter(|file| file.pod == self.reader.pod.meta.key);
        let failure = |why: &str| self.failure(stored.is_some(), why);
        let content = match (&rendering.result, document, stored) {
            // The kubelet is about to report it, unless it waits for this very file.
            (Err(_), ..)
                if rendering.lacks_address()
                    && (self.template.is_for_sidecar() || self.template.file.env) =>
            {
                return FileStatus::Unknown;
            }
            (Err(why), ..) => {
                pending.clear();
                return failure(why);
            }
            (_, Some(_), None) => return failure(&self.clash()),
            // It is that of an earlier pod of this name, and is being swept.
            (.., Some(stored)) if stored.pod_uid != self.reader.pod.meta.uid => return FileStatus::Unknown,
            (Ok(content), ..) => content,
        };

        let stamp = stored.and_then(|file| file.stamp.as_ref().filter(|stamp| stamp.written == file.digest));
        if self.target.kind == Kind::ConfigMap && rendering.has_secrets() {
            return self.moved_to_secret(stamp, rendering, content, pending);
        }
        // This stays `None` if the file has to be written.
        let mut settled = None;
        match stamp {
            Some(Stamp { origin: Some(origin), .. }) if self.template.restarts() => {
                settled = Some(self.restart_status(origin, rendering, content, pending));
            }
            Some(Stamp { origin: None, written, queries, .. }) if !self.template.restarts() => {
                if *written == content.digest {
                    pending.clear();
                    settled = Some(FileStatus::Current);
                } else if self.template.is_rendered_in_pod() {
                    // The pod waits for an answer that it has not had before.
                    let is_due =
                        !queries.iter().eq(rendering.facts.keys()) || self.poll_debounce(content, pending);
                    settled = (!is_due).then_some(FileStatus::Unknown);
                } else if self.template.on_change == OnChange::RestartTask {
                    settled = self.status_before_turn(content, pending);
                } else if !self.poll_debounce(content, pending) {
                    settled = Some(FileStatus::Unknown);
                }
            }
            _ => {}
        }
        if let Some(status) = settled {
            *write_error = None;
            if status != FileStatus::Unknown {
                state.drop_content();
            }
            return status;
        }

        let refusal = self.input.refusals.iter().find(|refusal| refusal.target == self.target);
        let is_hidden = stored.is_none() && self.input.hidden.contains(&self.target);
        // A refused relabelling says no more than the clash that it was for.
        if is_hidden {
            *write_error = Some(self.clash());
        } else if let Some(refusal) =
            refusal.filter(|_| stored.is_some() || *write_error != Some(self.clash()))
        {
            *write_error = Some(refusal.message().to_owned());
        }
        let status =
            write_error.as_ref().map_or(FileStatus::Unknown, |why| self.failure(stored.is_some(), why));
        let pod = self.reader.pod;
        if refusal.is_some_and(|refusal| !self.input.now.poll_deadline(refusal.until)) {
            state.drop_content();
        } else if is_hidden {
            let relabel = Write::Relabel(self.target.clone(), pod.meta.uid.clone(), FileObject::labels(pod));
            self.actions.push(Action::new(Lane::Bulk, relabel));
        } else if let Some(items) = &content.items {
            match document {
                Some(document) if document.is_immutable => {
                    let delete = Write::DeleteFile(self.target.kind, document.meta.clone());
                    self.actions.push(Action::new(Lane::Bulk, delete));
                }
                _ => self.store(stored, rendering, content, items),
            }
        } else {
            state.wants_content = true;
        }
        status
    }

    /// For new content that restarts its tasks in place. `None` once it is to be written.
    fn status_before_turn(&self, content: &Content, pending: &mut Debounce) -> Option<FileStatus> {
        let (pod, group) = (self.reader.pod, &self.reader.task_group.spec);
        // The sidecar asks for a turn, if a task turns out to have started just before.
        if pod.stage == Stage::Starting && self.template.is_for_sidecar() {
            return None;
        }
        let is_marked = pod.marks.stale.contains(&self.template.file.name);
        let mut tasks =
            self.template.containers(&group.template.spec).filter(|container| !runs_once(group, container));
        let is_free = |name: &str| {
            pod.restarts.as_ref().is_some_and(|restarts| {
                let has_finished = restarts.containers.get(name).is_some_and(|state| state.has_finished);
                // While the mark stands, the kubelet is not told.
                has_finished || (is_marked && restarts.phase_of(name) == Some(RestartPhase::Preparing))
            })
        };
        if tasks.all(|container| is_free(&container.name)) {
            return None;
        }
        Some(if is_marked || self.poll_debounce(content, pending) {
            FileStatus::Stale
        } else {
            FileStatus::Unknown
        })
    }

    /// The pod was made to read a ConfigMap, and what is rendered now may only be kept in a Secret. Nothing
    /// is written. A new pod will read a Secret, but one that runs is replaced only as `onChange` allows.
    fn moved_to_secret(
        &self,
        stamp: Option<&Stamp>,
        rendering: &Rendering,
        content: &Content,
        pending: &mut Debounce,
    ) -> FileStatus {
        let status = match stamp.map(|stamp| &stamp.origin) {
            None if self.reader.pod.stage == Stage::Starting => FileStatus::Stale,
            // A restart in place would leave the pod with its ConfigMap.
            _ if self.template.on_change == OnChange::RestartTask => FileStatus::Current,
            None if self.reader.pod.running.is_empty() || self.template.restarts() => FileStatus::Stale,
            Some(Some(origin)) => self.restart_status(origin, rendering, content, pending),
            _ => FileStatus::Current,
        };
        if status != FileStatus::Current {
            return status;
        }
        FileStatus::Held(self.problem(
            Reason::RenderFailed,
            "its keys are in a Secret now, and its pods still read an older copy from a ConfigMap: replace \
             them with `drover job restart`",
        ))
    }

    /// The status of a file whose change replaces the pod.
    fn restart_status(
        &self,
        origin: &Origin,
        rendering: &Rendering,
        content: &Content,
        pending: &mut Debounce,
    ) -> FileStatus {
        let Input { world, now, .. } = self.input;
        let Reader { pod, instance, .. } = self.reader;
        if origin.content == content.digest {
            pending.clear();
            return FileStatus::Current;
        }
        if pod.marks.stale.contains(&self.template.file.name) {
            return FileStatus::Stale;
        }
        if instance.echo && self.renders.has_unverified() {
            now.poll_deadline(now.moment + GRAPH_POLL);
            return FileStatus::Unknown;
        }
        let namespace = pod.meta.key.namespace();
        if instance.echo
            && self
                .renders
                .dependencies
                .affected_by(world, &self.group_template())
                .explains(world, &namespace, origin, rendering)
        {
            pending.clear();
            return FileStatus::Held(self.problem(
                Reason::FileCycle,
                "it is out of date, and its pods are not replaced again, since that would change the services \
                 that it reads: use onChange: Update, or the services' DNS names",
            ));
        }
        if self.poll_debounce(content, pending) { FileStatus::Stale } else { FileStatus::Unknown }
    }

    /// Starts or extends the wait for this content, and returns whether the wait is over.
    fn poll_debounce(&self, content: &Content, pending: &mut Debounce) -> bool {
        let now = self.input.now;
        now.poll_deadline(pending.schedule(content, self.template.debounce(), now.moment))
    }

    /// Creates the object, updates it, or undoes someone else's change to it.
    fn store(
        &mut self,
        stored: Option<&StoredFile>,
        rendering: &Rendering,
        content: &Content,
        items: &Items,
    ) {
        let Input { world, now, .. } = self.input;
        let pod = self.reader.pod;
        let before = stored.and_then(|file| file.stamp.as_ref());
        let origin = self.template.restarts().then(|| {
            let fresh = self
                .renders
                .dependencies
                .affected_by(world, &self.group_template())
                .origin(rendering, content);
            // All that is known of a stale pod whose file was deleted is that it started with something else.
            let unknown = pod.marks.stale.contains(&self.template.file.name).then(Origin::default);
            before.and_then(|stamp| stamp.origin.clone()).or(unknown).unwrap_or(fresh)
        });
        // A kubelet that has looked for variables in vain waits ten seconds or more before it looks again.
        // The sidecar's volume is mounted without the file, if that is not there yet.
        let is_late = (self.template.file.env || self.template.is_for_sidecar())
            && now.moment.since(pod.first_seen) > KUBELET_LAG;
        let updates = match before {
            Some(before) if self.template.file.env && !self.template.is_for_sidecar() => before.updates,
            Some(before) => before.updates.saturating_add(1),
            None if is_late || pod.marks.updates > 0 => pod.marks.updates.saturating_add(1),
            None => 0,
        };
        let queries =
            rendering.facts.keys().filter(|_| self.template.is_rendered_in_pod()).cloned().collect();
        let stamp = Stamp { written: content.digest.clone(), updates, origin, queries };
        let object = FileObject::new(&self.target, stored.map(|file| &file.metadata), pod, &stamp, items);
        let write = if stored.is_some() { Write::ReplaceFile } else { Write::CreateFile };
        let lane = if stored.is_none() && self.reader.is_replacement() { Lane::Urgent } else { Lane::Bulk };
        self.actions.push(Action::new(lane, write(Box::new(object))));
    }

    fn group_template(&self) -> GroupTemplate {
        let Reader { job, instance, .. } = self.reader;
        GroupTemplate {
            owner: job.meta.as_owner(),
            group: instance.group.clone(),
            hash: instance.template.clone(),
        }
    }

    fn problem(&self, reason: Reason, why: &str) -> Problem {
        reason
            .because(format!("file {}: {why}", self.template.file.name))
            .in_group(&self.reader.instance.group)
    }

    fn clash(&self) -> String {
        format!(
            "{}/{} exists and does not belong to its pod",
            self.target.kind.resource(),
            self.target.key.name
        )
    }

    fn failure(&self, has_content: bool, why: &str) -> FileStatus {
        FileStatus::Failed(if has_content {
            self.problem(Reason::RenderFailed, &format!("{why}; its pods keep the last good content"))
        } else {
            self.problem(Reason::FileMissing, why)
        })
    }
}
