//! Bad types, schedules, rules and policies: refused at apply, or else stalling their Job alone.

use drover_lab::Lab;
use futures::{StreamExt, stream};

use super::types::batch;
use crate::harness::{Cluster, Manifest};

fn spec(manifest: Manifest, fields: &str) -> Manifest {
    manifest.job(&format!("spec: {{{fields}}}"))
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_bad_rule_or_combination_of_fields_is_refused_at_apply_with_its_field_named() {
    let cluster = Cluster::start(Lab::simulated(0)).await;
    let service = |fields: &str| spec(Manifest::service("bad", 1), fields);
    let once = |fields: &str| spec(batch("bad", 1, "app"), fields);
    let system = |fields: &str| spec(service("type: System, count: null"), fields);
    let dispatch = |fields: &str| spec(once("count: null, groups: null, dispatch: {job: parent}"), fields);
    let group = |patch: &str| service("").group(patch);
    let constraint = |fields: &str| service(&format!("constraints: [{{{fields}}}]"));
    let affinity = |fields: &str| service(&format!("affinities: [{{attribute: meta.a, {fields}}}]"));
    let spread = |fields: &str| service(&format!("spreads: [{{attribute: meta.a, {fields}}}]"));
    let daily = "periodic: {crons: ['@daily']}";
    let stored = |manifest: Manifest, name: &str| manifest.job(&format!("metadata: {{name: {name}}}"));
    cluster.submit(stored(once(""), "plain")).await;
    cluster.submit(stored(once(daily), "daily")).await;
    cluster.submit(stored(dispatch(""), "run")).await;

    let bad = [
        (stored(once("type: Service"), "plain"), "spec.type"),
        (stored(once(daily), "plain"), "periodic"),
        (stored(once(""), "daily"), "periodic"),
        (stored(dispatch("dispatch: {payload: other}"), "run"), "spec.dispatch"),
        (service("groups: null, count: null"), "spec.groups"),
        (service(daily), "periodic"),
        (service("parameterized: {}"), "parameterized"),
        (service("retention: {job: 1h}"), "retention"),
        (service("algorithm: Random"), "spec.algorithm"),
        (system("count: 2"), "count"),
        (system("algorithm: Spread"), "algorithm"),
        (system("spreads: [{attribute: meta.a}]"), "spreads"),
        (system("affinities: [{attribute: meta.a, value: b}]"), "affinities"),
        (system("").group("count: 2"), "count"),
        (system("").group("update: {canary: 1}"), "update.canary"),
        (system("").group("reschedule: {attempts: 1}"), "reschedule"),
        (system("").group("restart: {attempts: 1}"), "restart"),
        (system("").group("migrate: {maxParallel: 2}"), "migrate"),
        (system("").group("disconnect: {replace: false}"), "disconnect"),
        (once("").group("update: {maxParallel: 2}"), "update"),
        (once("").group("migrate: {maxParallel: 2}"), "migrate"),
        (once("").pod("restartPolicy: Always"), "restartPolicy"),
        (once("").pod("restartPolicy: Never").group("restart: {attempts: 1}"), "groups[0].restart"),
        (once("retention: {pods: soon}"), "spec.retention.pods"),
        (once("retention: {job: -1h}"), "spec.retention.job"),
        (once("periodic: {crons: []}"), "spec.periodic.crons"),
        (once("periodic: {crons: ['* * *']}"), "spec.periodic.crons[0]"),
        (once("periodic: {crons: ['@daily'], timeZone: ''}"), "spec.periodic.timeZone"),
        (once("periodic: {crons: ['@daily'], failedHistory: -1}"), "spec.periodic.failedHistory"),
        (once("periodic: {crons: ['@daily'], completedHistory: 256}"), "spec.periodic.completedHistory"),
        (once(&format!("{daily}, parameterized: {{}}")), "spec.periodic"),
        (once("parameterized: {metaRequired: [a], metaOptional: [a]}"), "parameterized.metaOptional"),
        (once("parameterized: {metaRequired: ['a b']}"), "parameterized.metaRequired[0]"),
        (once("parameterized: {payload: Forbidden, payloadPath: /in}"), "parameterized.payloadPath"),
        (once("parameterized: {payloadPath: relative}"), "parameterized.payloadPath"),
        (once("dispatch: {job: parent}"), "spec.groups"),
        (dispatch("type: Service"), "spec.type"),
        (dispatch("count: 2"), "spec.count"),
        (dispatch("meta: {a: b}"), "spec.dispatch"),
        (dispatch("dispatch: {idempotencyKey: ''}"), "spec.dispatch.idempotencyKey"),
        (dispatch(&format!("dispatch: {{payload: {}}}", "x".repeat(16_385))), "spec.dispatch.payload"),
        (constraint("value: a"), "constraints[0].attribute"),
        (constraint("attribute: rack, value: a"), "constraints[0].attribute"),
        (constraint("attribute: meta.a"), "constraints[0].value"),
        (constraint("attribute: meta.a, operator: like, value: a"), "constraints[0].operator"),
        (constraint("attribute: meta.a, operator: is_set, value: a"), "constraints[0].value"),
        (constraint("attribute: meta.a, operator: distinct_hosts"), "constraints[0].attribute"),
        (constraint("attribute: meta.a, operator: distinct_property, value: '0'"), "constraints[0].value"),
        (group("constraints: [{attribute: meta.a}]"), "groups[0].constraints[0].value"),
        (affinity("value: a, weight: 0"), "affinities[0].weight"),
        (affinity("value: a, weight: 101"), "affinities[0].weight"),
        (affinity("value: a, weight: -101"), "affinities[0].weight"),
        (affinity("value: '1', operator: distinct_property"), "affinities[0].operator"),
        (affinity("weight: 1"), "affinities[0].value"),
        (spread("weight: 0"), "spreads[0].weight"),
        (spread("targets: [{value: a, percent: 60}, {value: b, percent: 41}]"), "spreads[0].targets"),
        (spread("targets: [{value: a, percent: 1}, {value: a, percent: 2}]"), "spreads[0].targets[1]"),
        (group("update: {minHealthyTime: 6m}"), "update.healthyDeadline"),
        (group("update: {progressDeadline: 1m}"), "update.progressDeadline"),
        (group("update: {autoPromote: true}"), "update.autoPromote"),
        (group("{update: {canary: 1}, disconnect: {replace: false}}"), "update.canary"),
        (group("services: [{name: a, port: http, canaryTags: [new]}]"), "canaryTags"),
        (group("{services: null, shutdownDelay: 5s}"), "groups[0].shutdownDelay"),
        (group("restart: {interval: 1s}"), "restart.interval"),
        (group("restart: {attempts: 17}"), "restart.attempts"),
        (group("reschedule: {unlimited: true, attempts: 1}"), "reschedule.unlimited"),
        (group("reschedule: {interval: 1h}"), "reschedule.interval"),
        (group("reschedule: {attempts: 1, interval: 1s}"), "reschedule.interval"),
        (group("reschedule: {delay: 1s}"), "reschedule.delay"),
        (group("reschedule: {delay: 1m, maxDelay: 10s}"), "reschedule.maxDelay"),
        (group("migrate: {maxParallel: 0}"), "migrate.maxParallel"),
        (group("migrate: {healthyDeadline: 5s}"), "migrate.healthyDeadline"),
    ];
    let outcomes = stream::iter(bad).map(async |(manifest, field)| {
        let (args, manifest) = (["apply", "--dry-run=server", "--filename=-"], manifest.to_string());
        match cluster.kubectl_with_stdin(&args, &manifest).await.map_err(|error| format!("{error:#}")) {
            // kubectl may repeat the manifest before its complaint.
            Err(text) if text.rsplit_once("is invalid").is_some_and(|(_, why)| why.contains(field)) => None,
            outcome => Some(format!("{field} in {manifest:.600}: {outcome:?}")),
        }
    });
    let missed: Vec<_> = outcomes.buffered(2).filter_map(std::future::ready).collect().await;
    assert!(missed.is_empty(), "{}", missed.join("\n"));

    let at_the_limits = [
        affinity("value: a, weight: -100"),
        spread("weight: 100, targets: [{value: a, percent: 100}, {value: b, percent: 0}]"),
        group("{update: {progressDeadline: 0s}, reschedule: {delay: 5s, attempts: 0, interval: 15s}}"),
        once("periodic: {crons: ['@hourly', '0 0 * * * 2099', '0 0 0 * * * *'], completedHistory: 255}"),
        dispatch(&format!("dispatch: {{payload: {}}}", "x".repeat(16_384))),
    ];
    for (position, manifest) in at_the_limits.into_iter().enumerate() {
        cluster.submit(stored(manifest, &format!("good-{position}"))).await;
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn what_the_schema_cannot_judge_stalls_its_job_alone_until_it_is_mended() {
    let cluster = Cluster::start(Lab::simulated(1)).await;
    let leader = cluster.leader("a", &[]).await;
    cluster.submit(Manifest::service("regexp", 1)).await;
    let before = cluster.until_rolled_out("regexp").await;

    let periodic = |name, fields| spec(batch(name, 1, "app"), &format!("periodic: {{{fields}}}"));
    let rules = |name, fields| spec(Manifest::service(name, 1), fields);
    let in_group = |name, patch| Manifest::service(name, 1).group(patch);
    let bad = [
        ("cron", periodic("cron", "crons: ['@daily', '61 * * * *']"), "spec.periodic.crons[1]"),
        ("alias", periodic("alias", "crons: ['@sometimes']"), "spec.periodic.crons[0]"),
        ("never", periodic("never", "crons: ['0 0 30 2 *']"), "spec.periodic.crons"),
        ("zone", periodic("zone", "crons: ['@daily'], timeZone: Mars/Olympus"), "spec.periodic.timeZone"),
        (
            "regexp",
            rules("regexp", "constraints: [{attribute: meta.a, operator: regexp, value: '(open'}]"),
            "spec.constraints[0].value",
        ),
        (
            "attribute",
            rules("attribute", "constraints: [{attribute: attr.cpu.colour, value: red}]"),
            "spec.constraints[0].attribute",
        ),
        (
            "version",
            in_group("version", "affinities: [{attribute: meta.a, operator: version, value: newest}]"),
            "spec.groups[0].affinities[0].value",
        ),
        (
            "spread",
            in_group("spread", "spreads: [{attribute: node.rack}]"),
            "spec.groups[0].spreads[0].attribute",
        ),
    ];
    for (name, manifest, field) in bad {
        cluster.submit(manifest).await;
        cluster.until_job_says(name, "InvalidSpec", &[field]).await;
        assert_eq!(cluster.condition(name, "Stalled").await.unwrap().status, "True");
        assert_eq!(cluster.until_event(name, "InvalidSpec").await, "Warning");
    }
    cluster.submit(Manifest::service("web", 2)).await;
    cluster.until_rolled_out("web").await;
    cluster.falls_silent(&leader, 2).await;
    assert_eq!(cluster.running().await.len(), 3, "a bad edit stops nothing, and a bad Job starts nothing");
    assert_eq!(cluster.registrations("regexp").await.len(), 1);

    cluster.submit(periodic("zone", "crons: ['0 0 1 1 *'], timeZone: Asia/Kolkata")).await;
    cluster.until_job_says("zone", "Scheduled", &["-12-31T18:30:00Z"]).await;
    cluster
        .submit(rules("regexp", "constraints: [{attribute: node.pool, operator: regexp, value: '^d'}]"))
        .await;
    assert_eq!(cluster.until_rolled_out("regexp").await[0].metadata.uid, before[0].metadata.uid);
}
