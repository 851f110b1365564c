//! Functions that read the cluster's nodes, under the field names of Consul's.

use std::collections::BTreeSet;

use super::{Call, CallResult, Function, environment, looks_up, services};
use crate::{
    Answer, Node, Query, Source,
    fault::Fault,
    state::State,
    value::{MapShape, Record, Value},
};

pub const FUNCTIONS: &[Function] = &[
    looks_up(Source::Catalog, "node", 0..=1, node),
    looks_up(Source::Catalog, "nodes", 0..=1, |call| {
        let datacenter = services::datacenter(services::without_near(call.optional_name()?))?;
        let Some(nodes) = ask(call.state, Query::Nodes)? else { return Ok(Value::Pending) };
        let wanted = nodes.iter().filter(|node| datacenter.is_none_or(|name| name == node.datacenter));
        Value::try_list(wanted.map(record))
    }),
    looks_up(Source::Catalog, "datacenters", 0..=1, |call| {
        let Some(nodes) = ask(call.state, Query::Nodes)? else { return Ok(Value::Pending) };
        Value::texts(nodes.iter().map(|node| &node.datacenter).collect::<BTreeSet<_>>())
    }),
];

fn ask<'f>(state: &mut State<'f>, query: Query) -> Result<Option<&'f [Node]>, Fault> {
    let nodes: &[Node] = match state.ask(query)? {
        None => return Ok(None),
        Some(Answer::Nodes(nodes)) => nodes,
        Some(_) => &[],
    };
    state.budget.step(nodes.len())?;
    Ok(Some(nodes))
}

fn node(call: &mut Call) -> CallResult {
    let (name, datacenter) = services::split(call.optional_name()?, '@');
    let name =
        if name.is_empty() { environment::own(call.state, environment::NODE_NAME)? } else { Some(name) };
    let Some(name) = name else { return Ok(Value::Pending) };
    let Some(nodes) = ask(call.state, Query::Node(name.to_owned()))? else { return Ok(Value::Pending) };
    let found = nodes.iter().find(|node| datacenter.is_none_or(|name| name == node.datacenter));
    let node = found.map_or(Ok(Value::Nil), record)?;
    Value::map(MapShape::Record(Record::Node(name.into())), [("Node", node)])
}

fn record(node: &Node) -> CallResult {
    Value::record([
        ("ID", Value::text(&node.id)),
        ("Node", Value::text(&node.name)),
        ("Address", Value::text(node.address.map(|address| address.to_string()).unwrap_or_default())),
        ("Datacenter", Value::text(&node.datacenter)),
        ("TaggedAddresses", Value::strings(addresses(node))?),
        ("Meta", Value::strings(&node.meta)?),
    ])
}

fn addresses(node: &Node) -> Vec<(&'static str, String)> {
    let Some(address) = node.address else { return Vec::new() };
    let [lan, wan] = if address.is_ipv4() { ["lan_ipv4", "wan_ipv4"] } else { ["lan_ipv6", "wan_ipv6"] };
    ["lan", "wan", lan, wan].map(|tag| (tag, address.to_string())).into()
}

/// The node of an instance, from a list that all instances share: there may be more nodes than lookups.
fn of_instance(state: &mut State, name: &str, make: fn(Option<&Node>) -> CallResult) -> CallResult {
    match state.ask(Query::Nodes)? {
        None => Ok(Value::Pending),
        Some(Answer::Nodes(nodes)) => {
            make(nodes.binary_search_by_key(&name, |node| &node.name).ok().and_then(|at| nodes.get(at)))
        }
        Some(_) => make(None),
    }
}

pub fn meta(state: &mut State, name: &str) -> CallResult {
    of_instance(state, name, |node| Value::strings(node.into_iter().flat_map(|node| &node.meta)))
}

pub fn tagged_addresses(state: &mut State, name: &str) -> CallResult {
    of_instance(state, name, |node| Value::strings(node.into_iter().flat_map(addresses)))
}

pub fn services(state: &mut State, name: &str) -> CallResult {
    let Some(entries) = services::entries(state, Query::Services)? else { return Ok(Value::Pending) };
    Value::try_list(entries.iter().filter(|entry| entry.node.as_deref() == Some(name)).map(|entry| {
        Value::record([
            ("ID", Value::text(&entry.id)),
            ("Service", Value::text(&entry.service)),
            ("Address", Value::text(entry.address.to_string())),
            ("Port", Value::Int(entry.port.into())),
            ("Tags", Value::texts(&entry.tags)?),
            ("Meta", Value::strings(&entry.meta)?),
            ("EnableTagOverride", Value::Bool(false)),
        ])
    }))
}
