//! Keeps a group's preemptions in its status: begins one for an instance that fits nowhere, and ends it once that
//! instance has its pod or no longer wants one.

use drover_api::{Preemption, build};

use super::{InstanceReport, group::GroupSummary, job::Activity};
use crate::{
    object::Key,
    reconcile::{InstanceId, JobContext, Membership},
    schedule::{
        admission,
        placement::{HoldFor, Placers, Request},
        preemption::{Choice, Chooser, may_preempt},
    },
    spec::TaskGroup,
    world::victim_key,
};

/// These keep the status small, and the work of one pass short. Other instances get their turn as these end.
const MOST_AT_ONCE: usize = 64;
const MOST_BEGUN_IN_A_PASS: usize = 8;

pub fn describe(preemption: &Preemption) -> String {
    match &preemption.victims[..] {
        [] => format!("it waits for pods to stop on node {}", preemption.node),
        victims => format!("it preempts {} on node {}", victims.join(", "), preemption.node),
    }
}

/// An instance that fits nowhere, and may preempt.
#[derive(Clone, Copy)]
struct Want<'s, 'a> {
    id: &'s InstanceId,
    report: &'s InstanceReport,
    template: &'a TaskGroup,
    request: &'s Request,
}

type Served<'s, 'a> = Vec<(Want<'s, 'a>, Choice<'a>)>;

impl<'a> GroupSummary<'_, 'a> {
    pub(super) fn preemptions(&self, placers: &mut Placers, activity: &mut Activity) -> Vec<Preemption> {
        let (group, cx) = (self.group, self.group.cx);
        if !cx.settings.preemption {
            return Vec::new();
        }
        let (mut chooser, mut all, mut confirmed, mut unserved) =
            (Chooser::new(group), Vec::new(), Vec::new(), Vec::new());

        for (id, report) in self.reports.iter().filter(|(_, report)| report.membership == Membership::Wanted)
        {
            let earlier = group.preemption(id).filter(|own| !report.record.has_seen(own.attempt));
            let Some((hash, request)) = report.outstanding.as_ref().and_then(|own| own.unplaced.as_ref())
            else {
                // It fits by now, so nothing more is stopped. The room is its own until its pod exists.
                let kept = earlier.filter(|_| is_getting_a_pod(report));
                all.extend(kept.map(|own| build!(Preemption { victims: Vec::new(), ..own.clone() })));
                continue;
            };
            let Some(template) = group.template(hash).filter(|template| may_preempt(group, template)) else {
                continue;
            };
            let want = Want { id, report, template, request };
            let still_works = earlier.filter(|own| own.template == **hash).and_then(|own| {
                let victims = Vec::from_iter(own.victims.iter().filter_map(|text| victim_key(text)));
                Some((own, chooser.confirm(placers, template, request, &own.node.as_str().into(), &victims)?))
            });
            let Some((own, choice)) = still_works else {
                unserved.push(want);
                continue;
            };
            // Those that have begun to stop stay on the list, so that it says what the instance waits for.
            let stays = |key: Key| {
                choice.victims.contains(&key) || cx.world.pods.get(&key).is_none_or(|pod| pod.is_leaving())
            };
            let victims =
                own.victims.iter().filter(|text| victim_key(text).is_some_and(stays)).cloned().collect();
            all.push(build!(Preemption { victims, ..own.clone() }));
            self.hold(placers, &mut chooser, &mut confirmed, want, choice);
        }

        let most = MOST_AT_ONCE.saturating_sub(all.len()).min(MOST_BEGUN_IN_A_PASS);
        let begun = self.begin(placers, chooser.clone(), &unserved, most, activity);
        let begun = self.without_needless_nodes(placers, &chooser, begun);
        self.release(placers, &confirmed);
        all.extend(begun.iter().map(|(want, choice)| {
            build!(Preemption {
                instance: want.id.index,
                attempt: want.report.record.next_attempt,
                template: want.template.hash.to_string(),
                node: choice.placement.node.to_string(),
                victims: choice.victims.iter().map(Key::to_string).collect(),
            })
        }));
        all.sort_by_key(|preemption| preemption.instance);
        all
    }

    fn begin<'s>(
        &self,
        placers: &mut Placers,
        mut chooser: Chooser<'a>,
        unserved: &[Want<'s, 'a>],
        most: usize,
        activity: &mut Activity,
    ) -> Served<'s, 'a> {
        let (mut begun, mut hopeless) = (Vec::new(), Vec::new());
        for want @ Want { id, report, template, request } in unserved {
            let is_ordinary = request.only.is_none() && request.replacing.is_none();
            let is_rebalanced = || self.read(id, report).head().is_some_and(|head| head.is_rebalanced);
            if begun.len() >= most || (is_ordinary && hopeless.contains(&&template.hash)) || is_rebalanced() {
                continue;
            }
            let Some(choice) = chooser.choose(placers, template, request) else {
                hopeless.extend(is_ordinary.then_some(&template.hash));
                continue;
            };
            activity.begins_preemption = true;
            if !choice.victims.is_empty() && !would_be_admitted(self.group.cx, template, activity) {
                break;
            }
            self.hold(placers, &mut chooser, &mut begun, *want, choice);
        }
        self.release(placers, &begun);
        begun
    }

    /// One victim can make room for several instances, so a later choice may make an earlier one needless.
    fn without_needless_nodes<'s>(
        &self,
        placers: &mut Placers,
        chooser: &Chooser<'a>,
        mut begun: Served<'s, 'a>,
    ) -> Served<'s, 'a> {
        let with_victims = begun.iter().filter(|(_, choice)| !choice.victims.is_empty());
        for spared in Vec::from_iter(with_victims.map(|(_, choice)| choice.placement.node.clone())) {
            let others = || begun.iter().map(|(_, choice)| choice).filter(|own| own.placement.node != spared);
            let victims = Vec::from_iter(others().flat_map(|choice| choice.victims.iter().cloned()));
            let (mut chooser, mut served) = (chooser.clone(), Vec::new());
            for (want, _) in &begun {
                let mut nodes = others().map(|choice| &choice.placement.node);
                let confirm = |node| chooser.confirm(placers, want.template, want.request, node, &victims);
                let Some(choice) = nodes.find_map(confirm) else { break };
                self.hold(placers, &mut chooser, &mut served, *want, choice);
            }
            self.release(placers, &served);
            if served.len() == begun.len() {
                begun = served;
            }
        }
        begun
    }

    /// The next choices are made on top of this one.
    fn hold<'s>(
        &self,
        placers: &mut Placers,
        chooser: &mut Chooser,
        served: &mut Served<'s, 'a>,
        want: Want<'s, 'a>,
        choice: Choice<'a>,
    ) {
        placers.take_room(
            &self.read(want.id, want.report),
            want.template,
            &choice.placement,
            HoldFor::Preemption,
        );
        chooser.take(&choice);
        served.push((want, choice));
    }

    fn release(&self, placers: &mut Placers, served: &Served) {
        for (want, choice) in served {
            placers.give_room_back(self.group.id, want.id, &choice.placement.node, HoldFor::Preemption);
        }
    }
}

fn is_getting_a_pod(report: &InstanceReport) -> bool {
    let is_busy = report.outstanding.as_ref().is_some_and(|own| own.has_writes || !own.stopping.is_empty());
    is_busy || report.is_refilling || report.record.is_taken_down
}

/// Nothing is stopped for a pod that a quota or a policy would refuse, so a dry run goes first.
fn would_be_admitted(cx: &JobContext, template: &TaskGroup, activity: &mut Activity) -> bool {
    let is_known = !cx.world.answers_dry_runs || admission::has_just_been_admitted(cx, template);
    if !is_known && !admission::is_over_quota(cx, template) {
        activity.actions.extend(admission::dry_run(cx, template));
    }
    is_known
}
