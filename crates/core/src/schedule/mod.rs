//! Carries out what [`reconcile`](crate::reconcile) has decided for one instance, as far as its group's budget
//! and the room on the nodes allow. What cannot go on says which obstacle it waits for.

mod account;
pub mod admission;
mod budget;
mod checks;
mod launch;
mod node_programs;
pub mod placement;
mod pod;
pub mod preemption;
mod queue;
mod rivals;
mod sidecar;
mod spares;
mod steps;

use drover_api::Claim;

use self::placement::{Placers, Request};
pub use self::{
    budget::Budget,
    queue::{InstanceQueue, Line, Rank},
};
use crate::{
    object::{NodeName, TemplateHash},
    reconcile::{InstanceView, Records, Step, Stop, Wait},
    spec::TaskGroup,
    time::Moment,
    writes::{Action, Capacity, Confirm, Lane},
};

/// Something that holds back all alike instances of a group, so that trying the first tells for the rest.
#[derive(Clone, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum Obstacle {
    /// As many writes are in flight as may be.
    Capacity(Lane),
    /// The same for a new pod, which may also have to let a higher priority go first.
    CapacityToCreate(Lane),
    /// The API server has yet to say what it makes of the template.
    Admission(TemplateHash),
    /// It has refused a pod of the template, and one other is being tried.
    Refusal(TemplateHash),
    Room(TemplateHash),
    /// What each of these instances lacks is particular to its node, so each has a [`Watch`] as well.
    RoomOfItsOwn(TemplateHash),
    TurnToUpdate,
    TurnToRestart,
    TurnToMigrate,
}

impl Obstacle {
    pub fn is_turn(&self) -> bool {
        matches!(self, Self::TurnToUpdate | Self::TurnToRestart | Self::TurnToMigrate)
    }
}

/// The changes of room that may help this instance, though they do not help the others.
#[derive(Clone, Debug, PartialEq)]
pub enum Watch {
    Node(NodeName),
    AllNodes,
}

/// What the scheduler has made of one instance.
#[derive(Default)]
pub struct Scheduled<'a> {
    pub actions: Vec<Action>,
    pub stops: Vec<Stop<'a>>,
    /// A new pod of this template is created, or will be once there is capacity or an old pod has made way.
    pub under_way: Option<&'a TaskGroup>,
    pub waits: Vec<Wait>,
    /// The first request that fitted no node. Explaining that takes a look at each, so it is left to the status.
    pub unplaced: Option<(TemplateHash, Request)>,
    pub obstacles: Vec<Obstacle>,
    pub watch: Option<Watch>,
    /// Changes to its record, and what must still hold when they are stored.
    pub new_claim: Option<Claim>,
    pub is_claim_released: bool,
    pub is_taken_down: bool,
    pub confirms: Vec<Confirm>,
}

/// Schedules one instance.
pub struct Scheduler<'s, 'a> {
    pub instance: &'s InstanceView<'a>,
    pub target: &'a TaskGroup,
    /// What the group's other instances take of its budget, and their stored records.
    pub others: Budget,
    pub records: &'s Records,
    pub placers: &'s mut Placers,
    /// The lanes in which a pod could be created now.
    pub capacity: Capacity,
    /// When the last leader's term has certainly ended.
    pub exclusive_from: Moment,
    /// No node had room for it when it was last scheduled.
    pub was_unplaced: bool,
    pub scheduled: Scheduled<'a>,
}

impl<'a> Scheduler<'_, 'a> {
    pub fn schedule(mut self, step: &Step<'a>) -> Scheduled<'a> {
        match step {
            Step::Keep | Step::Wait(_) => {}
            Step::Start(start) => self.start(start),
            Step::Replace(pod) => self.replace(*pod),
            Step::Relocate(pod) => self.relocate(*pod),
            Step::StartSpare(original) => self.start_spare(*original),
        }
        self.scheduled
    }

    fn blocked_by(&mut self, obstacle: Obstacle) {
        if !self.scheduled.obstacles.contains(&obstacle) {
            self.scheduled.obstacles.push(obstacle);
        }
    }

    fn watch(&mut self, watch: Watch) {
        let is_second = self.scheduled.watch.as_ref().is_some_and(|first| *first != watch);
        self.scheduled.watch = Some(if is_second { Watch::AllNodes } else { watch });
    }
}
