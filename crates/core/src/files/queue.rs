//! What a leader remembers about rendering. None of it is the only record of anything: a new leader
//! renders every file again, and finds that nothing has to be written.

use std::collections::{BTreeMap, VecDeque};

use super::{
    Report,
    answers::Answers,
    cycle::DependencyGraph,
    render::{Done, RenderState, Task},
};
use crate::{
    object::{Key, Namespace, Uid},
    world::{Subject, Touched, World},
};

/// Renderings at one time. The planners and the election need a core too.
const MAX_RUNNING: usize = 2;

#[derive(Debug, Default)]
pub struct RenderQueue {
    pub(super) pods: BTreeMap<Key, PodRenders>,
    pub(super) answers: Answers,
    pub(super) dependencies: DependencyGraph,
    /// Within one urgency, namespaces take turns.
    waiting: BTreeMap<Urgency, VecDeque<(Namespace, VecDeque<Task>)>>,
    running: Vec<Running>,
}

#[derive(Debug)]
pub(super) struct PodRenders {
    pub uid: Uid,
    /// By the file's name.
    pub files: BTreeMap<String, RenderState>,
    /// The last that its sidecar has sent. It is sent again for as long as it asks for anything.
    pub report: Option<Report>,
}

/// Why a file is rendered, most urgent first.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub(super) enum Urgency {
    /// A pod that replaces another cannot start without it.
    Replacement,
    /// Any other pod cannot start without it.
    Missing,
    /// It is stored, and this leader has not rendered it yet.
    Unverified,
    Refresh,
}

#[derive(Debug)]
struct Running {
    urgency: Urgency,
    pod: Key,
    file: String,
}

impl RenderQueue {
    /// The pods whose files these changes may affect.
    pub fn review(&mut self, world: &World, touched: &Touched) -> Vec<Subject> {
        self.answers.review(world, touched).into_iter().map(Subject::Files).collect()
    }

    /// To go with planning everything again.
    pub fn reset(&mut self, world: &World) {
        self.answers = Answers::default();
        self.dependencies.prune(world);
    }

    /// Takes in what a pod's sidecar has sent, if the pod is known. Returns what is to be planned again.
    pub fn reported(&mut self, pod: Key, uid: &Uid, report: Report) -> Option<Subject> {
        self.pods.get_mut(&pod).filter(|known| known.uid == *uid)?.report = Some(report);
        Some(Subject::Files(pod))
    }

    /// The tasks to start now.
    pub fn take_tasks(&mut self) -> Vec<Task> {
        (self.running.len()..MAX_RUNNING).map_while(|_| self.pop()).collect()
    }

    /// Returns what is to be planned again.
    pub fn finished(&mut self, done: Done) -> Subject {
        let pod = done.task.pod.clone();
        let is_done = |running: &Running| running.pod == pod && running.file == done.task.file;
        if let Some(position) = self.running.iter().position(is_done) {
            self.running.swap_remove(position);
        }
        if let Some(known) = self.pods.get_mut(&pod)
            && known.uid == done.task.uid
            && let Some(state) = known.files.get_mut(&done.task.file)
        {
            state.record(done);
        }
        Subject::Files(pod)
    }

    pub(super) fn push(&mut self, urgency: Urgency, task: Task) {
        let turns = self.waiting.entry(urgency).or_default();
        let namespace = task.pod.namespace();
        match turns.iter_mut().find(|(waiting, _)| *waiting == namespace) {
            Some((_, tasks)) => tasks.push_back(task),
            None => turns.push_back((namespace, [task].into())),
        }
    }

    /// While some stored file has not been rendered by this leader, the dependency graph is incomplete.
    pub(super) fn has_unverified(&self) -> bool {
        self.waiting.get(&Urgency::Unverified).is_some_and(|turns| !turns.is_empty())
            || self.running.iter().any(|running| running.urgency == Urgency::Unverified)
    }

    fn pop(&mut self) -> Option<Task> {
        let (&urgency, turns) = self.waiting.iter_mut().find(|(_, turns)| !turns.is_empty())?;
        let (namespace, mut tasks) = turns.pop_front()?;
        let task = tasks.pop_front()?;
        if !tasks.is_empty() {
            turns.push_back((namespace, tasks));
        }
        self.running.push(Running { urgency, pod: task.pod.clone(), file: task.file.clone() });
        Some(task)
    }
}
