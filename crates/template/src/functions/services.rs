//! Functions that read the catalog, under Nomad's field names and under Consul's.

use std::collections::{BTreeMap, BTreeSet};

use super::{Call, CallResult, Function, environment, looks_up};
use crate::{
    Answer, Query, ServiceInstance, Source,
    fault::Fault,
    rendezvous, spelling,
    state::State,
    value::{MapShape, Record, Value},
};

pub const FUNCTIONS: &[Function] = &[
    looks_up(Source::Catalog, "nomadService", 1..=3, nomad_service),
    looks_up(Source::Catalog, "nomadServices", 0..=1, |call| {
        datacenter(call.optional_name()?)?.map(environment::require_global).transpose()?;
        summaries(call, None)
    }),
    looks_up(Source::Catalog, "service", 0..=2, consul_service),
    looks_up(Source::Catalog, "services", 0..=1, |call| summaries(call, datacenter(call.optional_name()?)?)),
];

/// What it costs to hash one instance, for the rendezvous form.
const HASH_STEPS: usize = 16;

pub fn split(text: &str, mark: char) -> (&str, Option<&str>) {
    text.split_once(mark).map_or((text, None), |(before, after)| (before, Some(after)))
}

/// `~node` asks Consul for the nearest first. No distances are known here, so it changes nothing.
pub fn without_near(text: &str) -> &str {
    split(text, '~').0
}

/// What a query that is empty or `@datacenter` names.
pub fn datacenter(query: &str) -> Result<Option<&str>, Fault> {
    match split(query, '@') {
        ("", datacenter) => Ok(datacenter),
        _ => Err(Fault::Invalid("expected \"@datacenter\"")),
    }
}

/// The namespace that the parameters of a query name.
fn namespace(parameters: &str) -> Result<Option<&str>, Fault> {
    let mut namespace = None;
    for parameter in parameters.split('&') {
        match split(parameter, '=') {
            ("ns", Some(name)) if spelling::label(name, spelling::LABEL) == name => namespace = Some(name),
            ("partition", Some("default")) => {}
            _ => {
                return Err(Fault::Invalid(
                    "there are no peers or partitions; only ?ns=NAMESPACE may follow the name",
                ));
            }
        }
    }
    Ok(namespace)
}

/// `tag.name?ns=namespace@datacenter~near|health`, of which only the name is needed.
struct Selector<'a> {
    tag: Option<&'a str>,
    name: &'a str,
    namespace: Option<&'a str>,
    datacenter: Option<&'a str>,
    passing: bool,
    critical: bool,
    /// The reader's own group counts as passing.
    peers: bool,
}

impl<'a> Selector<'a> {
    fn parse(query: &'a str) -> Result<Self, Fault> {
        let (query, health) = query.split_once('|').unwrap_or((query, "passing"));
        let (query, datacenter) = split(query, '@');
        // A tag may hold dots, and a name may not.
        let (tag, name) = query.rsplit_once('.').map_or((None, query), |(tag, name)| (Some(tag), name));
        let (name, parameters) = split(without_near(name), '?');
        if name.is_empty() {
            return Err(Fault::Invalid("expected \"tag.name@datacenter|health\", or just the name"));
        }
        let namespace = parameters.map(namespace).transpose()?.flatten();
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
        Ok(Self {
            tag,
            name,
            namespace,
            datacenter: datacenter.map(without_near),
            passing,
            critical,
            peers: false,
        })
    }

    /// The instances of the first query that finds any, passing or not.
    fn select<'f>(
        &self,
        state: &mut State<'f>,
        as_consul: bool,
    ) -> Result<Option<Vec<&'f ServiceInstance>>, Fault> {
        let admits = |entry: &&ServiceInstance| {
            (if entry.is_passing || (self.peers && entry.is_peer) { self.passing } else { self.critical })
                && self.tag.is_none_or(|tag| entry.tags.iter().any(|given| given == tag))
                && self.datacenter.is_none_or(|datacenter| datacenter == entry.datacenter)
        };
        let own = match self.namespace {
            None => None,
            Some(_) => match environment::own(state, environment::NAMESPACE)? {
                None => return Ok(None),
                own => own,
            },
        };
        for query in self.queries(own, as_consul) {
            match entries(state, query)? {
                None => return Ok(None),
                Some([]) => {}
                Some(all) => return Ok(Some(all.iter().filter(admits).collect())),
            }
        }
        Ok(Some(Vec::new()))
    }

    /// The importer gives a service of Consul's its name in lower case.
    fn queries(&self, own_namespace: Option<&str>, as_consul: bool) -> Vec<Query> {
        let name =
            spelling::exact(&if as_consul { self.name.to_ascii_lowercase() } else { self.name.to_owned() });
        match self.namespace {
            Some(_) if self.namespace == own_namespace => vec![Query::Service(name)],
            Some(namespace) => vec![Query::SharedService { namespace: Some(namespace.to_owned()), name }],
            None if as_consul => {
                vec![Query::Service(name.clone()), Query::SharedService { namespace: None, name }]
            }
            None => vec![Query::Service(name)],
        }
    }
}

pub fn entries<'f>(state: &mut State<'f>, query: Query) -> Result<Option<&'f [ServiceInstance]>, Fault> {
    let entries: &[ServiceInstance] = match state.ask(query)? {
        None => return Ok(None),
        Some(Answer::Entries(entries)) => entries,
        Some(_) => &[],
    };
    state.budget.step(entries.iter().map(|entry| 1 + entry.tags.len()).sum())?;
    Ok(Some(entries))
}

fn nomad_service(call: &mut Call) -> CallResult {
    if call.count() == 2 {
        return Err(Fault::Invalid("expected a name, or a count, a key and a name"));
    }
    let query = call.name(call.count() - 1)?;
    if query.is_empty() {
        return Value::list([]);
    }
    let mut selector = Selector { peers: true, ..Selector::parse(query)? };
    selector.datacenter.take().map(environment::require_global).transpose()?;
    let Some(mut entries) = selector.select(call.state, false)? else { return Ok(Value::Pending) };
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
        instance(Record::Plain, entry, own)
    }))
}

fn consul_service(call: &mut Call) -> CallResult {
    let query = (0..call.count()).map(|index| call.name(index)).collect::<Result<Vec<_>, _>>()?.join("|");
    if query.is_empty() {
        return Value::list([]);
    }
    let as_consul = call.state.options.consul_lookups;
    let Some(entries) = Selector::parse(&query)?.select(call.state, as_consul)? else {
        return Ok(Value::Pending);
    };
    Value::try_list(entries.into_iter().map(|entry| {
        let own = [
            ("Node", Value::text(entry.node.as_deref().unwrap_or_default())),
            ("NodeID", Value::text(&entry.node_id)),
            // A registration knows no other address, and this one is where its port is open.
            ("NodeAddress", Value::text(entry.address.to_string())),
            ("ServiceMeta", Value::strings(&entry.meta)?),
            ("Status", Value::text(if entry.is_passing { "passing" } else { "critical" })),
        ];
        instance(Record::Instance, entry, own)
    }))
}

fn instance(
    record: Record,
    entry: &ServiceInstance,
    own: impl IntoIterator<Item = (&'static str, Value)>,
) -> CallResult {
    let shared = [
        ("ID", Value::text(&entry.id)),
        ("Name", Value::text(&entry.service)),
        ("Address", Value::text(entry.address.to_string())),
        ("Port", Value::Int(entry.port.into())),
        ("Tags", Value::texts(&entry.tags)?),
    ];
    Value::map(MapShape::Record(record), shared.into_iter().chain(own))
}

fn summaries(call: &mut Call, datacenter: Option<&str>) -> CallResult {
    let Some(entries) = entries(call.state, Query::Services)? else { return Ok(Value::Pending) };
    let mut tags = BTreeMap::<&str, BTreeSet<&String>>::new();
    for entry in entries
        .iter()
        .filter(|entry| entry.is_passing && datacenter.is_none_or(|name| name == entry.datacenter))
    {
        tags.entry(&entry.service).or_default().extend(&entry.tags);
    }
    Value::try_list(
        tags.into_iter()
            .map(|(name, tags)| Value::record([("Name", Value::text(name)), ("Tags", Value::texts(tags)?)])),
    )
}
