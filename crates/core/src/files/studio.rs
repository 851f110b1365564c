//! What a leader remembers about rendering. None of it is the only record of anything: a new leader
//! renders every file again, and finds that nothing has to be written.

use std::collections::{BTreeMap, VecDeque};

use super::{
    answers::Answers,
    cycle::Web,
    sheet::{Done, Sheet, Task},
};
use crate::{
    object::{Key, Namespace, Uid},
    world::{Subject, Touched, World},
};

/// Renderings at one time. The planners and the election need a core too.
const MAX_RUNNING: usize = 2;

#[derive(Debug, Default)]
pub struct RenderQueue {
    pub(super) sheets: BTreeMap<Key, (Uid, BTreeMap<String, Sheet>)>,
    pub(super) answers: Answers,
    pub(super) web: Web,
    pub(super) queue: Queue,
}

/// The order of the lines that tasks wait in.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub(super) enum Line {
    /// A pod that replaces another cannot start without it.
    Replacement,
    /// Any other pod cannot.
    Missing,
    /// It is stored, and this leader has not rendered it yet.
    Survey,
    Refresh,
}

#[derive(Debug, Default)]
pub(super) struct Queue {
    /// Within a line, namespaces take turns.
    waiting: BTreeMap<Line, VecDeque<(Namespace, VecDeque<Task>)>>,
    running: Vec<(Line, Key, String)>,
}

impl Queue {
    pub fn push(&mut self, line: Line, task: Task) {
        let (turns, namespace) = (self.waiting.entry(line).or_default(), task.pod.namespace());
        match turns.iter_mut().find(|(it, _)| *it == namespace) {
            Some((_, tasks)) => tasks.push_back(task),
            None => turns.push_back((namespace, [task].into())),
        }
    }

    fn pop(&mut self) -> Option<Task> {
        let (&line, turns) = self.waiting.iter_mut().find(|(_, turns)| !turns.is_empty())?;
        let (namespace, mut tasks) = turns.pop_front()?;
        let task = tasks.pop_front()?;
        turns.extend((!tasks.is_empty()).then_some((namespace, tasks)));
        self.running.push((line, task.pod.clone(), task.file.clone()));
        Some(task)
    }

    /// Until this is over, it is not known who reads whom.
    pub fn is_surveying(&self) -> bool {
        self.waiting.get(&Line::Survey).is_some_and(|it| !it.is_empty())
            || self.running.iter().any(|it| it.0 == Line::Survey)
    }
}

impl RenderQueue {
    /// The pods whose files these changes may affect.
    pub fn review(&mut self, world: &World, touched: &Touched) -> Vec<Subject> {
        self.answers.review(world, touched).into_iter().map(Subject::Files).collect()
    }

    /// To go with planning everything again.
    pub fn reset(&mut self, world: &World) {
        self.answers = Answers::default();
        self.web.prune(world);
    }

    /// The tasks to start now.
    pub fn take_tasks(&mut self) -> Vec<Task> {
        (self.queue.running.len()..MAX_RUNNING).map_while(|_| self.queue.pop()).collect()
    }

    /// Returns what is to be planned again.
    pub fn finished(&mut self, done: Done) -> Subject {
        let (pod, running) = (done.task.pod.clone(), &mut self.queue.running);
        if let Some(position) = running.iter().position(|(_, it, file)| *it == pod && *file == done.task.file)
        {
            running.swap_remove(position);
        }
        let sheets = self.sheets.get_mut(&pod).filter(|(uid, _)| *uid == done.task.uid);
        if let Some(sheet) = sheets.and_then(|(_, sheets)| sheets.get_mut(&done.task.file)) {
            sheet.take_back(done);
        }
        Subject::Files(pod)
    }
}
