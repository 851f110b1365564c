//! Tries the queries and regular expressions that a template spells out.

use std::collections::BTreeSet;

use crate::{
    Facts, Options, ParseError, Query, Source,
    functions::{self, Body, Call},
    limits, pattern,
    state::State,
    tree::CallSite,
    value::{Held, Value},
};

/// The names under which Consul's and Nomad's own agents register.
const AGENTS: [&str; 3] = ["consul", "nomad", "nomad-client"];

pub fn check(calls: &[CallSite], options: Options) -> Result<(), ParseError> {
    // One budget for all patterns, as in a rendering.
    let (mut steps, mut patterns) = (limits::STEPS, BTreeSet::new());
    for call in calls {
        let name = call.function.name;
        let subject = if name == "nomadService" { call.literals.last() } else { call.literals.first() };
        let Some(text) = subject.and_then(Option::as_ref).and_then(Value::as_str) else { continue };
        let result = if functions::takes_pattern(name) && patterns.insert(text) {
            pattern::check(text, &mut steps)
                .map_err(|error| format!("the regular expression cannot be used: {error}"))
        } else if call.function.source.is_some() {
            lookup(call, text, options)
        } else {
            Ok(())
        };
        result.map_err(|reason| ParseError::at(call.line, format!("{name}: {reason}")))?;
    }
    Ok(())
}

/// With no facts, a lookup gets as far as asking, unless it is malformed.
fn lookup(call: &CallSite, query: &str, options: Options) -> Result<(), String> {
    let Body::Makes(run) = call.function.body else { return Ok(()) };
    let arguments = call.literals.iter().cloned().collect::<Option<Vec<_>>>().unwrap_or_else(|| {
        let padding = call.function.arity.start().saturating_sub(1);
        [vec![Value::text(query)], vec![Value::text(""); padding]].concat()
    });
    let arguments: Vec<_> = arguments.into_iter().map(Held::public).collect();
    let facts = Facts::new();
    let mut state = State::new(&facts, options);
    Call::new(&arguments, &mut state).make(run).map_err(|fault| fault.to_string())?;

    if call.function.source == Some(Source::Keys) && query.contains('?') {
        return Err("keys have no namespaces or partitions; drop what follows the ?".to_owned());
    }
    let is_agent = |asked: &Query| matches!(asked, Query::Service(name) if AGENTS.contains(&name.as_str()));
    if call.function.name == "service" && state.into_asked().iter().any(is_agent) {
        return Err("no agent of Nomad or Consul registers itself here; list the machines with nodes, or \
                    register the addresses under another name with ServiceRegistrations"
            .to_owned());
    }
    Ok(())
}
