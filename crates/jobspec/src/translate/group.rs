//! One group, which becomes one pod.

use drover_api::{Constraint, GoDuration, Group, JobType, Operator, PodTemplate, Restart, build};
use k8s_openapi::api::core::v1::Volume;

use super::{
    Parent, checks,
    directories::Place,
    driver, files, integrations, lifecycle, names,
    network::Network,
    placement, policy,
    reader::{At, Reader},
    services,
    task::{self, Draft, Surroundings},
    volumes,
};

pub enum Source<'a> {
    Group(Reader<'a>),
    /// A task directly in the job stands for a group of its name.
    Task(Reader<'a>),
}

pub struct Read {
    pub group: At<Group>,
    /// Where its tasks want a dispatch's payload.
    pub payloads: Vec<At<Place>>,
    /// The volumes that allow one writer.
    pub single_writer: Vec<At<Volume>>,
}

pub fn read(source: Source, parent: &Parent, earlier: &[Group]) -> Read {
    let (mut block, label, tasks) = match source {
        Source::Group(mut block) => {
            let label = block.label();
            let tasks = block.blocks("task").into_iter().map(|mut task| (task.label(), task)).collect();
            (block, label, tasks)
        }
        Source::Task(mut task) => {
            let label = task.label();
            (Reader::empty(task.report, "group", task.span), label.clone(), vec![(label, task)])
        }
    };
    let (report, type_) = (block.report, parent.type_);
    let is_taken = |name: &str| earlier.iter().any(|group| group.name == name);
    let name = names::adopt(report, "group", &label, is_taken);
    // An instance's pod and its data are found by this name, so it must not depend on the order of the groups.
    if is_taken(&names::plain(&label)) {
        let message = format!("another group is named {} already", names::plain(&label));
        report.refuse(&label.span, message, format!("rename this one, for example to {name}"));
    }
    let mut scope = parent.scope.clone();
    scope.name("NOMAD_GROUP_NAME", &label, &name);
    scope.define_meta(block.map("meta"));
    let mut pod = build!(PodTemplate { spec: driver::default_pod(), ..PodTemplate::default() });
    let count = count(&mut block, type_);
    let has_several_instances = count.is_some_and(|count| count > 1) || type_.is_per_node();

    let mut network = Network::default();
    network.read(&mut block, None, &scope, &mut pod.spec);
    let drafts = Draft::all(tasks, &scope, &mut network, &mut pod.spec);
    let volumes::Declared { volumes, single_writer } =
        volumes::declared(&mut block, &scope, has_several_instances, &mut pod.spec);
    let restart = policy::restart(&mut block, type_, &Restart::default());
    let around = Surroundings {
        parent,
        scope: &scope,
        network: &network,
        volumes: &volumes,
        restart: &restart,
        has_several_instances,
        has_several_tasks: drafts.len() > 1,
    };
    let mut tasks: Vec<_> = drafts.into_iter().map(|draft| draft.finish(&around, &mut pod)).collect();

    let mut group = build!(Group { name, count, ..Group::default() });
    group.files = files::arrange(report, &mut tasks, &mut pod.spec);
    network.extend(&mut scope, None);
    let mut declared = services::read(&mut block, &scope, None);
    declared.extend(tasks.iter_mut().flat_map(|it| std::mem::take(&mut it.services)));
    lifecycle::cast(report, block.span, type_, &mut tasks);
    task::check_host_namespaces(report, &tasks);
    checks::attach(report, &mut declared, &mut tasks, &mut network);

    let mut rules = placement::read(&mut block, type_);
    tasks.iter_mut().for_each(|it| rules.extend(std::mem::take(&mut it.rules)));
    (group.constraints, group.affinities, group.spreads) =
        (rules.constraints, rules.affinities, rules.spreads);
    let restarts: Vec<_> = tasks.iter().map(|it| &it.restart).collect();
    group.restart = policy::shared_restart(report, block.span, type_, &restarts);
    group.disconnect = policy::disconnect(&mut block, type_, !single_writer.is_empty());
    // Several instances are refused unless they only read, and a path of the node is each instance's own.
    group.single_writer = !type_.is_per_node()
        && group.count.is_none_or(|count| count <= 1)
        && single_writer.iter().any(|volume| volume.persistent_volume_claim.is_some());
    // A directory of the node has one writer only if the node has one instance.
    let one_per_node = build!(Constraint { operator: Operator::DistinctHosts, ..Constraint::default() });
    if single_writer.iter().any(|volume| volume.host_path.is_some())
        && !type_.is_per_node()
        && !group.constraints.contains(&one_per_node)
    {
        group.constraints.push(one_per_node);
    }
    let slowest = tasks.iter().filter_map(|it| it.shutdown_delay.clone()).max_by_key(|it| it.value);
    let delays: Vec<_> = block.duration("shutdown_delay").into_iter().chain(slowest).collect();
    let payloads = tasks.iter().filter_map(|it| it.payload.clone()).collect();
    let has_several_tasks = tasks.len() > 1;
    lifecycle::assemble(report, tasks, &mut pod.spec);
    group.template = pod;
    if !type_.is_per_node() {
        volumes::settle_home(report, block.span, &mut group);
    }
    parent.policies.clone().overridden(&mut block, type_).apply(report, type_, &mut group);

    services::register(report, declared, &mut network, has_several_tasks, &mut group);
    group.ports = network.ports;
    let delay = GoDuration(delays.iter().map(|it| it.0).sum());
    match delays.iter().find(|it| !it.0.is_zero()) {
        Some(given) if group.services.is_empty() => {
            report.warn(
                &given.span,
                "`shutdown_delay` is left out: there is no service to leave first",
                "remove it",
            );
        }
        given => group.shutdown_delay = given.map(|_| delay),
    }
    ephemeral_disk(&mut block);
    integrations(&mut block);
    Read { group: At::new(group, block.span), payloads, single_writer }
}

fn count(block: &mut Reader, type_: JobType) -> Option<u16> {
    let mut count = block.number("count", 0..=10_000_u16);
    if let Some(mut scaling) = block.block("scaling") {
        count = count.or(scaling.number("min", 0..=10_000));
        let advice = "let a HorizontalPodAutoscaler set the Job's spec.count";
        block.report.warn(scaling.span, "`scaling` is left out, and the count is fixed", advice);
        scaling.abandon();
    }
    let count = count.filter(|it| it.value != 1)?;
    if type_.is_per_node() {
        block.report.refuse(&count.span, "this job has one instance on each node", "remove `count`");
        return None;
    }
    Some(count.value)
}

fn ephemeral_disk(group: &mut Reader) {
    let Some(mut block) = group.block("ephemeral_disk") else { return };
    let advice = "keep what must last on a volume";
    block.leave_out(&["sticky", "migrate"], "each new pod starts with empty directories", advice);
    if let Some(size) = block.number("size", 0..=u32::MAX).filter(|it| it.value != 300) {
        let advice = "request ephemeral-storage in a container's resources";
        block.report.warn(&size.span, "`size` is left out: no disk space is reserved", advice);
    }
}
