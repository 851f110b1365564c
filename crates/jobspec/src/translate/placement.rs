//! Datacenters, node pools, constraints, affinities and spreads.

use drover_api::{
    Affinity, AttributeName, Constraint, Group, JobSpec, JobType, Operator, Spread, SpreadTarget, build,
};
use drover_template::pattern;
use serde::Deserialize;

use super::{
    reader::{Reader, Spanned},
    report::Report,
    scope::Scope,
};
use crate::source::Span;

/// What compiling one regular expression may cost.
const PATTERN_STEPS: usize = 100_000;

const DEFAULT_WEIGHT: u8 = 50;

/// Operators that can be written as a key of their own.
const SHORTHANDS: [(&str, Operator); 6] = [
    ("regexp", Operator::Regexp),
    ("version", Operator::Version),
    ("semver", Operator::Semver),
    ("set_contains", Operator::SetContains),
    ("set_contains_all", Operator::SetContainsAll),
    ("set_contains_any", Operator::SetContainsAny),
];

/// What Kubernetes' cloud providers publish under other names.
const LABELS: [(&str, &str); 5] = [
    ("attr.platform.aws.instance-type", "label.node.kubernetes.io/instance-type"),
    ("attr.platform.aws.placement.availability-zone", "label.topology.kubernetes.io/zone"),
    ("attr.platform.gce.machine-type", "label.node.kubernetes.io/instance-type"),
    ("attr.platform.gce.zone", "label.topology.kubernetes.io/zone"),
    ("attr.platform.azure.vm-size", "label.node.kubernetes.io/instance-type"),
];

/// Facts about Nomad's agent, which say nothing about a node of Kubernetes.
const OF_THE_AGENT: [&str; 6] =
    ["attr.driver.", "attr.nomad.", "attr.consul.", "attr.vault.", "attr.plugins.", "node.region"];

/// Those among them that say where a node is, and so must still be tested.
const LOCATIONS_OF_THE_AGENT: [&str; 3] =
    ["attr.consul.datacenter", "attr.consul.partition", "attr.consul.segment"];

#[derive(Default)]
pub struct Rules {
    pub constraints: Vec<Constraint>,
    pub affinities: Vec<Affinity>,
    pub spreads: Vec<Spread>,
}

impl Rules {
    pub fn extend(&mut self, mut more: Self) {
        more.constraints.retain(|constraint| !self.constraints.contains(constraint));
        self.constraints.extend(more.constraints);
        self.affinities.extend(more.affinities);
        self.spreads.extend(more.spreads);
    }
}

pub fn is_attribute(name: &str) -> bool {
    ["attr.", "node.", "meta."].iter().any(|prefix| name.starts_with(prefix))
}

/// Drover's name for an attribute. One that it lacks is read from the Node's meta, where the user can set it.
pub fn attribute(report: &Report, name: &str, span: &Span) -> String {
    if name.parse::<AttributeName>().is_ok() {
        return name.to_owned();
    }
    if let Some((_, label)) = LABELS.iter().find(|(known, _)| *known == name) {
        return (*label).to_owned();
    }
    let key = name.split_once('.').map_or(name, |(_, key)| key);
    report.warn(
        span,
        format!("nodes have no attribute {name}, so meta.{key} is read instead"),
        format!("set {key} in the spec.meta of each Node"),
    );
    format!("meta.{key}")
}

/// The constraints that `datacenters` and `node_pool` stand for.
pub fn datacenters_and_pool(job: &mut Reader, scope: &Scope) -> Vec<Constraint> {
    let test = |attribute: &str, operator, value| {
        build!(Constraint { attribute: Some(attribute.to_owned()), operator, value: Some(value) })
    };
    let datacenters: Vec<_> = job.list("datacenters").iter().filter_map(|name| scope.fixed(name)).collect();
    let mut constraints = Vec::new();
    let names: Vec<_> = datacenters.iter().map(|name| name.as_str()).collect();
    if let Some(first) = datacenters.first().filter(|_| !names.contains(&"*")) {
        let globs: Vec<_> = names.iter().map(|name| regex::escape(name).replace(r"\*", ".*")).collect();
        constraints.push(match names[..] {
            _ if names.iter().any(|name| name.contains(['*', ','])) => {
                test("node.datacenter", Operator::Regexp, format!("^({})$", globs.join("|")))
            }
            [only] => test("node.datacenter", Operator::Equal, only.to_owned()),
            _ => test("node.datacenter", Operator::SetContainsAny, names.join(",")),
        });
        let matches_dc1 = |name: &&str| {
            *name == "dc1" || name.strip_suffix('*').is_some_and(|start| "dc1".starts_with(start))
        };
        if !names.iter().any(matches_dc1) {
            let advice = "set spec.datacenter on the Nodes that are to run it";
            job.report.warn(&first.span, "the job cannot run in dc1, where each Node starts out", advice);
        }
    }
    let pool = job.text("node_pool").and_then(|pool| scope.fixed(&pool)).map(|pool| pool.value);
    let pool = pool.or_else(|| job.report.options.node_pool.clone()).unwrap_or_else(|| "default".to_owned());
    if pool != "all" {
        constraints.push(test("node.pool", Operator::Equal, pool));
    }
    constraints
}

pub fn read(block: &mut Reader, type_: JobType) -> Rules {
    if type_.is_per_node() {
        block.leave_out(&["affinity", "spread"], "this job runs on every node that fits", "remove it");
    }
    Rules {
        constraints: block.blocks("constraint").into_iter().filter_map(constraint).collect(),
        affinities: block.blocks("affinity").into_iter().filter_map(affinity).collect(),
        spreads: block.blocks("spread").into_iter().filter_map(spread).collect(),
    }
}

/// The attribute in `${...}`, if the text is just that.
fn named(text: &str) -> Option<&str> {
    text.strip_prefix("${")?.strip_suffix('}').filter(|name| is_attribute(name) && !name.contains('}'))
}

/// What constraints and affinities share. `None` if there is nothing to test.
fn read_comparison(block: &mut Reader) -> Option<Constraint> {
    let (report, span) = (block.report, block.span);
    let operator = block.parsed("operator", "an operator such as = or regexp", |text| {
        Operator::deserialize(serde_json::Value::from(text)).ok()
    });
    let mut operator = operator.map(|operator| operator.value).unwrap_or_default();
    let (mut left, mut right) = (block.text("attribute"), block.text("value"));
    for (key, meant) in SHORTHANDS {
        if let Some(value) = block.text(key) {
            (operator, right) = (meant, Some(value));
        }
    }
    if let Some(property) = block.text("distinct_property") {
        (operator, left) = (Operator::DistinctProperty, Some(property));
    }
    if let Some(value) = block.text("distinct_hosts") {
        (operator, right) = (Operator::DistinctHosts, Some(value));
    }
    if operator == Operator::DistinctHosts {
        if right.is_some_and(|flag| flag.value == "false") {
            return None;
        }
        return Some(build!(Constraint { operator }));
    }
    let operator = match operator {
        Operator::DoubleEqual | Operator::Is => Operator::Equal,
        Operator::Not => Operator::NotEqual,
        other => other,
    };
    let is_equality = matches!(operator, Operator::Equal | Operator::NotEqual);
    if is_equality && left.as_ref().is_some_and(|text| named(text).is_none()) {
        std::mem::swap(&mut left, &mut right);
    }
    let Some(name) = left.as_ref().and_then(|text| named(text)) else {
        report.refuse(span, "this tests nothing of the node", "name an attribute such as \"${meta.rack}\"");
        return None;
    };
    if OF_THE_AGENT.iter().any(|prefix| name.starts_with(prefix)) && !LOCATIONS_OF_THE_AGENT.contains(&name) {
        report.warn(span, format!("this test is left out: {name} describes Nomad's agent"), "remove it");
        return None;
    }
    let value = right.map(|text| match named(&text) {
        Some(other) => format!("${{{}}}", attribute(report, other, &text.span)),
        None => text.value,
    });
    let (name, value) = match operator {
        Operator::IsSet | Operator::IsNotSet => (name, None),
        Operator::DistinctProperty => (name, value.filter(|limit| limit != "1")),
        _ => {
            let (name, value) = restated(report, span, name, operator, value.unwrap_or_default());
            (name, Some(value))
        }
    };
    if let Some(source) = value.as_deref().filter(|_| operator == Operator::Regexp)
        && let Err(ambiguity @ pattern::Error::Ambiguous) = pattern::check(source, &mut { PATTERN_STEPS })
    {
        report.refuse(
            span,
            format!("{source:?} is not a usable regular expression: {ambiguity}"),
            "change it",
        );
    }
    let is_limit = |limit: &String| {
        limit.parse::<u16>().is_ok_and(|n| (1..=9999).contains(&n) && n.to_string() == *limit)
    };
    if operator == Operator::DistinctProperty && !value.as_ref().is_none_or(is_limit) {
        report.refuse(span, "distinct_property needs a `value` from 1 to 9999", "write one");
    }
    Some(build!(Constraint { attribute: Some(attribute(report, name, span)), operator, value }))
}

/// The same test, for the attributes whose values differ in Kubernetes.
fn restated<'a>(
    report: &Report,
    span: &Span,
    name: &'a str,
    operator: Operator,
    value: String,
) -> (&'a str, String) {
    use Operator::{Equal, Greater, GreaterOrEqual, Less, LessOrEqual, NotEqual};
    match (name, operator, value.as_str(), value.parse::<u32>()) {
        ("attr.kernel.arch", Equal | NotEqual, "x86_64", _) => ("attr.cpu.arch", "amd64".to_owned()),
        ("attr.kernel.arch", Equal | NotEqual, "aarch64", _) => ("attr.cpu.arch", "arm64".to_owned()),
        ("attr.cpu.totalcompute", Less | LessOrEqual | Greater | GreaterOrEqual, _, Ok(mhz)) => {
            let rate = report.options.mhz_per_core;
            let cores = f64::from(mhz) / f64::from(rate.get());
            let message = format!("nodes have no speed, so this tests for {cores} cores of {rate} MHz");
            report.warn(span, message, "set the rate with --mhz-per-core");
            ("attr.cpu.numcores", cores.to_string())
        }
        ("node.unique.name" | "attr.unique.hostname", Equal | NotEqual, ..)
            if value.contains(char::is_uppercase) && !value.contains('$') =>
        {
            let message = format!("nodes have lower-case names, so this tests for {}", value.to_lowercase());
            report.warn(span, message, "check the name with `drover node status`");
            (name, value.to_lowercase())
        }
        ("node.unique.id", ..) => {
            report.warn(
                span,
                "a node's ID in Kubernetes is not its ID in Nomad",
                "test node.unique.name instead",
            );
            (name, value)
        }
        _ => (name, value),
    }
}

/// Asks the controller about a group that has nothing but this block's rule, and refuses what it would.
fn check_rule(block: &Reader, group: Group) -> Option<()> {
    let Err(error) = (block.report.options.check)(&build!(JobSpec { groups: vec![group] })) else {
        return Some(());
    };
    let key = error.field.rsplit('.').next().unwrap_or_default();
    block.report.refuse(block.span, error.problem, format!("change the {key}"));
    None
}

fn constraint(mut block: Reader) -> Option<Constraint> {
    let constraint = read_comparison(&mut block)?;
    check_rule(&block, build!(Group { constraints: vec![constraint.clone()] }))?;
    Some(constraint)
}

fn affinity(mut block: Reader) -> Option<Affinity> {
    let weight = block.number("weight", -100..=100_i8);
    let Constraint { attribute, operator, value, .. } = read_comparison(&mut block)?;
    if weight.as_ref().is_some_and(|weight| weight.value == 0)
        || matches!(operator, Operator::DistinctHosts | Operator::DistinctProperty)
    {
        block.report.refuse(block.span, "this affinity prefers nothing", "give it a comparison and a weight");
        return None;
    }
    let weight = weight.map(|weight| weight.value).filter(|weight| weight.cast_unsigned() != DEFAULT_WEIGHT);
    let affinity = build!(Affinity { attribute: attribute?, operator, value, weight });
    check_rule(&block, build!(Group { affinities: vec![affinity.clone()] }))?;
    Some(affinity)
}

fn spread(mut block: Reader) -> Option<Spread> {
    let weight =
        block.number("weight", 1..=100).map(|weight| weight.value).filter(|&weight| weight != DEFAULT_WEIGHT);
    let mut targets: Vec<SpreadTarget> = Vec::new();
    for mut target in block.blocks("target") {
        let label = target.label();
        let Spanned { value, span } = target.text("value").unwrap_or(label);
        let percent = target.number("percent", 0..=100).map_or(0, |percent| percent.value);
        let so_far: u32 = targets.iter().map(|other| u32::from(other.percent)).sum();
        if so_far + u32::from(percent) > 100 || targets.iter().any(|other| other.value == value) {
            block.report.refuse(
                &span,
                "this target is a repeat, or passes 100 percent",
                "correct the targets",
            );
        }
        targets.push(build!(SpreadTarget { value, percent }));
    }
    // The values that are not listed share the rest anyway.
    targets.retain(|other| other.value != "*");
    let name = block.required("attribute")?;
    let Some(name) = named(&name).map(|attribute_name| attribute(block.report, attribute_name, &name.span))
    else {
        block.report.refuse(
            &name.span,
            "this is no attribute of a node",
            "name one such as \"${meta.rack}\"",
        );
        return None;
    };
    Some(build!(Spread { attribute: name, weight, targets }))
}
