//! Functions that read the catalog, under Nomad's field names and under Consul's.

use std::collections::{BTreeMap, BTreeSet};

use super::{Call, CallResult, Function, looks_up, makes, text};
use crate::{
    Answer, Query, ServiceInstance, Source,
    fault::Fault,
    rendezvous,
    value::{MapShape, Value},
};

pub const FUNCTIONS: &[Function] = &[
    looks_up(Source::Catalog, "nomadService", 1..=3, nomad_service),
    looks_up(Source::Catalog, "nomadServices", 0..=0, |call| summaries(call, None)),
    looks_up(Source::Catalog, "service", 1..=2, consul_service),
    looks_up(Source::Catalog, "services", 0..=1, |call| {
        let query = if call.count() == 0 { "" } else { call.name(0)? };
        match query.strip_prefix('@') {
            None if !query.is_empty() => Err(Fault::Invalid("expected \"@datacenter\"")),
            datacenter => summaries(call, datacenter),
        }
    }),
    makes("byTag", 1..=1, by_tag),
];

/// What it costs to hash one instance, for the rendezvous form.
const HASH_STEPS: usize = 16;

/// `tag.name@datacenter|health`, of which only the name is needed.
struct Selector<'a> {
    tag: Option<&'a str>,
    name: &'a str,
    datacenter: Option<&'a str>,
    passing: bool,
    critical: bool,
}

impl<'a> Selector<'a> {
    fn parse(query: &'a str) -> Result<Self, Fault> {
        let (query, health) = query.split_once('|').unwrap_or((query, "passing"));
        let (query, datacenter) =
            query.split_once('@').map_or((query, None), |(query, name)| (query, Some(name)));
        // A tag may hold dots, and a name may not.
        let (tag, name) = query.rsplit_once('.').map_or((None, query), |(tag, name)| (Some(tag), name));
        if name.is_empty()
            || name.contains(['~', '?'])
            || datacenter.is_some_and(|datacenter| datacenter.contains('~'))
        {
            return Err(Fault::Invalid("expected \"tag.name@datacenter|health\", or just the name"));
        }
        let (mut passing, mut critical) = (false, false);
        for state in health.split(',') {
            match state.trim() {
                "any" => (passing, critical) = (true, true),
                "passing" => passing = true,
                "critical" => critical = true,
                // Consul has these states, and no registration is ever in them.
                "warning" | "maintenance" => {}
                _ => {
                    return Err(Fault::Invalid(
                        "health is one of any, passing, warning, critical, maintenance",
                    ));
                }
            }
        }
        Ok(Self { tag, name, datacenter, passing, critical })
    }

    fn select<'f>(&self, call: &mut Call<'_, '_, 'f>) -> Result<Option<Vec<&'f ServiceInstance>>, Fault> {
        let admits = |entry: &&ServiceInstance| {
            (if entry.is_passing { self.passing } else { self.critical })
                && self.tag.is_none_or(|tag| entry.tags.iter().any(|given| given == tag))
                && self.datacenter.is_none_or(|datacenter| datacenter == entry.datacenter)
        };
        Ok(entries(call, Query::Service(crate::spelling::exact(self.name)))?
            .map(|all| all.iter().filter(admits).collect()))
    }
}

fn entries<'f>(call: &mut Call<'_, '_, 'f>, query: Query) -> Result<Option<&'f [ServiceInstance]>, Fault> {
    let entries: &[ServiceInstance] = match call.state.ask(query)? {
        None => return Ok(None),
        Some(Answer::Entries(entries)) => entries,
        Some(_) => &[],
    };
    call.state.budget.step(entries.iter().map(|entry| 1 + entry.tags.len()).sum())?;
    Ok(Some(entries))
}

fn nomad_service(call: &mut Call) -> CallResult {
    if call.count() == 2 {
        return Err(Fault::Invalid("expected a name, or a count, a key and a name"));
    }
    let selector = Selector::parse(call.name(call.count() - 1)?)?;
    if selector.datacenter.is_some() {
        return Err(Fault::Invalid("there are no regions; drop the @"));
    }
    let Some(mut entries) = selector.select(call)? else { return Ok(Value::Pending) };
    if call.count() == 3 {
        call.state.budget.step(entries.len() * HASH_STEPS)?;
        entries = rendezvous::choose(entries, call.natural(0)?, call.text(1)?, |entry| entry.id.clone());
    }
    Value::try_list(entries.into_iter().map(|entry| {
        let own = [
            ("Node", Value::text(&entry.node_id)),
            ("Namespace", Value::text(&entry.namespace)),
            ("Datacenter", Value::text(&entry.datacenter)),
            ("JobID", Value::text(entry.job.as_deref().unwrap_or_default())),
            ("AllocID", Value::text(&entry.alloc_id)),
        ];
        instance(entry, own)
    }))
}

fn consul_service(call: &mut Call) -> CallResult {
    let query = (0..call.count()).map(|index| call.name(index)).collect::<Result<Vec<_>, _>>()?.join("|");
    let Some(entries) = Selector::parse(&query)?.select(call)? else { return Ok(Value::Pending) };
    Value::try_list(entries.into_iter().map(|entry| {
        let meta = entry.meta.iter().map(|(key, value)| (key.as_str(), Value::text(value)));
        let own = [
            ("Node", Value::text(entry.node.as_deref().unwrap_or_default())),
            ("NodeID", Value::text(&entry.node_id)),
            // A registration knows no other address, and this one is where its port is open.
            ("NodeAddress", Value::text(entry.address.to_string())),
            ("ServiceMeta", Value::map(MapShape::Strings, meta)?),
            ("Status", Value::text(if entry.is_passing { "passing" } else { "critical" })),
        ];
        instance(entry, own)
    }))
}

fn instance(entry: &ServiceInstance, own: impl IntoIterator<Item = (&'static str, Value)>) -> CallResult {
    let shared = [
        ("ID", Value::text(&entry.id)),
        ("Name", Value::text(&entry.service)),
        ("Address", Value::text(entry.address.to_string())),
        ("Port", Value::Int(entry.port.into())),
        ("Tags", Value::texts(&entry.tags)?),
    ];
    Value::map(MapShape::Record, shared.into_iter().chain(own))
}

fn summaries(call: &mut Call, datacenter: Option<&str>) -> CallResult {
    let Some(entries) = entries(call, Query::Services)? else { return Ok(Value::Pending) };
    let mut tags = BTreeMap::<&str, BTreeSet<&String>>::new();
    for entry in entries
        .iter()
        .filter(|entry| entry.is_passing && datacenter.is_none_or(|name| name == entry.datacenter))
    {
        tags.entry(&entry.service).or_default().extend(&entry.tags);
    }
    Value::try_list(tags.into_iter().map(|(name, tags)| {
        Value::map(MapShape::Record, [("Name", Value::text(name)), ("Tags", Value::texts(tags)?)])
    }))
}

fn by_tag(call: &mut Call) -> CallResult {
    let mut groups = BTreeMap::<String, Vec<Value>>::new();
    for service in call.list(0)? {
        let Value::List(tags) = service.get("Tags", "Tags")? else { return Err(service.is_not("a service")) };
        for tag in &tags.items {
            groups.entry(text(tag)?.to_owned()).or_default().push(service.clone());
        }
    }
    let groups = groups.into_iter().map(|(tag, services)| Ok((tag, Value::list(services)?)));
    Value::map(MapShape::Open, groups.collect::<Result<Vec<_>, Fault>>()?)
}
