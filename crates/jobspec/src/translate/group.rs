//! One group, which becomes one pod.

use drover_api::{Constraint, GoDuration, Group, JobType, Operator, PodTemplate, Restart, build};
use k8s_openapi::api::core::v1::{PodSpec, Volume};

use super::{
    JobContext, checks,
    directories::{Place, Root},
    driver, files, integrations, lifecycle, names,
    network::Network,
    placement, policy,
    reader::{Reader, Spanned},
    report::Report,
    services,
    task::{self, GroupContext, PartialTask, Task},
    vault, volumes,
};

pub enum Source<'a> {
    Group(Reader<'a>),
    /// A task directly in the job stands for a group of its name.
    Task(Reader<'a>),
}

pub struct Translated {
    pub group: Spanned<Group>,
    /// Where its tasks want a dispatch's payload.
    pub payloads: Vec<Spanned<Place>>,
    /// The volumes that allow one writer.
    pub single_writer: Vec<Spanned<Volume>>,
}

pub fn read(source: Source, job: &JobContext, earlier: &[Group]) -> Translated {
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
    let (report, type_) = (block.report, job.type_);
    let is_taken = |name: &str| earlier.iter().any(|group| group.name == name);
    let name = names::choose_label(report, "group", &label, is_taken);
    // An instance's pod and its data are found by this name, so it must not depend on the order of the groups.
    if is_taken(&names::plain(&label)) {
        let message = format!("another group is named {} already", names::plain(&label));
        report.refuse(&label.span, message, format!("rename this one, for example to {name}"));
    }
    let mut scope = job.scope.clone();
    scope.name("NOMAD_GROUP_NAME", &label, &name);
    if label.value != name || job.id != job.name {
        let in_nomad = format!("{}.{}[${{NOMAD_ALLOC_INDEX}}]", job.id, label.value);
        scope.define("NOMAD_ALLOC_NAME", Spanned::new(in_nomad, &label.span));
    }
    scope.define_meta(block.map("meta"));
    let mut pod = build!(PodTemplate { spec: driver::default_pod() });
    let count = count(&mut block, type_);
    let has_several_instances = count.is_some_and(|count| count > 1) || type_.is_per_node();

    let mut network = Network::default();
    network.read(&mut block, None, &scope, &mut pod.spec);
    let partial_tasks = PartialTask::all(tasks, &scope, &mut network, &mut pod.spec);
    let volumes::DeclaredVolumes { volumes, host_volumes, single_writer } =
        volumes::declared(&mut block, &scope, has_several_instances, &mut pod.spec);
    let restart = policy::restart(&mut block, type_, &Restart::default());
    let context = GroupContext {
        job,
        scope: &scope,
        network: &network,
        volumes: &volumes,
        restart: &restart,
        login: vault::read(&mut block, job.login.as_ref()),
        has_several_instances,
        has_several_tasks: partial_tasks.len() > 1,
    };
    let mut tasks: Vec<_> =
        partial_tasks.into_iter().map(|partial| partial.finish(&context, &mut pod)).collect();

    let node_hostname = network.has_node_hostname || tasks.iter().any(|task| task.layout.has_node_hostname);
    let mut group = build!(Group { name, count, host_volumes, node_hostname });
    ephemeral_disk(&mut block, &tasks);
    group.files = files::arrange(report, &mut tasks, &mut pod.spec);
    network.add_variables(&mut scope, None);
    let mut declared = services::read(&mut block, &scope, None);
    for task in &mut tasks {
        declared.append(&mut task.services);
    }
    lifecycle::assign_roles(report, block.span, type_, &mut tasks);
    task::check_host_namespaces(report, &tasks);
    share_the_node(report, &tasks, &mut pod.spec);
    checks::attach(report, &mut declared, &mut tasks, &mut network);

    let mut rules = placement::read(&mut block, type_);
    for task in &mut tasks {
        rules.extend(std::mem::take(&mut task.rules));
    }
    (group.constraints, group.affinities, group.spreads) =
        (rules.constraints, rules.affinities, rules.spreads);
    let restarts: Vec<_> = tasks.iter().map(|task| &task.restart).collect();
    group.restart = policy::shared_restart(report, block.span, type_, &restarts);
    group.disconnect = policy::disconnect(&mut block, type_, !single_writer.is_empty());
    // Several instances are refused unless they only read, and a path of the node is each instance's own.
    group.single_writer = !type_.is_per_node()
        && group.count.is_none_or(|count| count <= 1)
        && single_writer.iter().any(|volume| volume.persistent_volume_claim.is_some());
    // A directory of the node has one writer only if the node has one instance.
    let one_per_node = build!(Constraint { operator: Operator::DistinctHosts });
    if single_writer.iter().any(|volume| volume.host_path.is_some())
        && !type_.is_per_node()
        && !group.constraints.contains(&one_per_node)
    {
        group.constraints.push(one_per_node);
    }
    let slowest = tasks.iter().filter_map(|task| task.shutdown_delay.clone()).max_by_key(|delay| delay.value);
    let delays: Vec<_> = block.duration("shutdown_delay").into_iter().chain(slowest).collect();
    let payloads = tasks.iter().filter_map(|task| task.payload.clone()).collect();
    let has_several_tasks = tasks.len() > 1;
    group.template = pod;
    lifecycle::assemble(tasks, type_, &mut group);
    if !type_.is_per_node() {
        volumes::apply_shared_paths(report, block.span, &mut group);
    }
    job.policies.clone().overridden(&mut block, type_).apply(report, type_, &mut group);

    services::register(report, declared, &mut network, has_several_tasks, &mut group);
    group.ports = network.ports;
    let delay = GoDuration(delays.iter().map(|delay| delay.0).sum());
    match delays.iter().find(|delay| !delay.0.is_zero()) {
        Some(given) if group.services.is_empty() => {
            report.warn(
                &given.span,
                "`shutdown_delay` is left out: there is no service to leave first",
                "remove it",
            );
        }
        given => group.shutdown_delay = given.map(|_| delay),
    }
    integrations(&mut block);
    Translated { group: Spanned::new(group, block.span), payloads, single_writer }
}

fn count(block: &mut Reader, type_: JobType) -> Option<u16> {
    let mut count = block.number("count", 0..=10_000_u16);
    if let Some(mut scaling) = block.block("scaling") {
        count = count.or(scaling.number("min", 0..=10_000));
        let advice = "let a HorizontalPodAutoscaler set the Job's spec.count";
        block.report.warn(scaling.span, "`scaling` is left out, and the count is fixed", advice);
        scaling.skip_rest();
    }
    let count = count.filter(|count| count.value != 1)?;
    if type_.is_per_node() {
        block.report.refuse(&count.span, "this job has one instance on each node", "remove `count`");
        return None;
    }
    Some(count.value)
}

/// A task on the node itself sees the node's processes. A pod has one set of namespaces for all of its tasks.
fn share_the_node(report: &Report, tasks: &[Task], pod: &mut PodSpec) {
    let Some(first) = tasks.iter().find(|task| task.layout.is_on_node) else { return };
    if tasks.iter().all(|task| task.layout.is_on_node) {
        (pod.host_pid, pod.host_ipc) = (Some(true), Some(true));
    } else if pod.host_pid.is_none() {
        let message =
            "this task cannot signal the node's processes, since the group's other tasks must not see them";
        report.warn(&first.label.span, message, "if it has to, move it to a group of its own");
    }
}

/// Whether the task shows a sign of keeping data in the directories that Nomad takes along.
fn may_keep_data(task: &Task) -> bool {
    let layout = &task.layout;
    let given = || task.templates.iter().flat_map(|template| &template.place).chain(&layout.downloads);
    // What a template or an artifact brings is made again. `local/` itself may hold anything besides.
    let is_given =
        |place: &Place| !place.rest.is_empty() && given().any(|given| given.below(place).is_some());
    let mut own_binds = layout.binds.iter().filter(|bind| layout.is_container && !bind.read_only);
    layout.mentions(Root::Alloc)
        || !layout.mentioned(Root::Local).iter().all(is_given)
        || own_binds
            .any(|bind| matches!(bind.place.root, Root::Local | Root::Alloc) && !is_given(&bind.place))
}

fn ephemeral_disk(group: &mut Reader, tasks: &[Task]) {
    let Some(mut block) = group.block("ephemeral_disk") else { return };
    let (why, advice) =
        ("each new pod starts with empty directories", "keep what must last on a host volume");
    if let Some(span) = block.on("sticky").or(block.on("migrate")) {
        if tasks.iter().any(may_keep_data) {
            let message =
                format!("what the tasks keep in alloc/ or local/ would be lost at each update: {why}");
            block.report.refuse_waivable("sticky", &span, &message, advice, "it is");
        } else {
            block.report.warn(
                &span,
                format!("this is left out, and no task seems to keep data there: {why}"),
                advice,
            );
        }
    }
    if let Some(size) = block.number("size", 0..=u32::MAX).filter(|size| size.value != 300) {
        let advice = "request ephemeral-storage in a container's resources";
        block.report.warn(&size.span, "`size` is left out: no disk space is reserved", advice);
    }
}
