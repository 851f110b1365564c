//! Functions that read Nomad's variables, which are Secrets.

use std::sync::Arc;

use super::{Call, CallResult, Function, environment, looks_up};
use crate::{
    Answer, Query, Source,
    fault::Fault,
    spelling,
    state::State,
    value::{Item, MapShape, Record, Value},
};

pub const FUNCTIONS: &[Function] = &[
    looks_up(Source::Variables, "nomadVar", 1..=1, |call| {
        call.is_secret = true;
        items(call.state, call.name(0)?)
    }),
    looks_up(Source::Variables, "nomadVarExists", 1..=1, |call| {
        Ok(match ask(call.state, Address::parse(call.name(0)?)?)? {
            None => Value::Pending,
            Some(answer) => Value::Bool(matches!(answer, Answer::Variable { .. })),
        })
    }),
    looks_up(Source::Variables, "nomadVarList", 0..=1, list),
    looks_up(Source::Variables, "nomadVarListSafe", 0..=1, |call| match list(call)? {
        Value::List(found) if found.items.is_empty() => Err(Fault::Invalid("no variable has that prefix")),
        found => Ok(found),
    }),
];

/// `path@namespace.region`, of which only the path is needed.
#[derive(Clone, Copy)]
pub struct Address<'a> {
    pub path: &'a str,
    pub namespace: Option<&'a str>,
}

impl<'a> Address<'a> {
    pub fn parse(text: &'a str) -> Result<Self, Fault> {
        let Some((path, place)) = text.split_once('@') else {
            return Ok(Self { path: text, namespace: None });
        };
        let (namespace, region) = place.split_once('.').unwrap_or((place, "global"));
        environment::require_global(region)?;
        if spelling::label(namespace, spelling::LABEL) != namespace {
            return Err(Fault::Invalid("expected the name of one Kubernetes namespace after the @"));
        }
        Ok(Self { path, namespace: Some(namespace) })
    }
}

fn ask<'f>(state: &mut State<'f>, address: Address) -> Result<Option<&'f Answer>, Fault> {
    let path = address.path.trim_matches('/').to_owned();
    if path.is_empty() {
        return Err(Fault::Invalid("the path is empty"));
    }
    let Some(namespace) = address.namespace else { return state.ask(Query::Variable(path)) };
    match environment::own(state, environment::NAMESPACE)? {
        None => Ok(None),
        Some(own) if own == namespace => state.ask(Query::Variable(path)),
        Some(_) => state.ask(Query::SharedVariable { namespace: namespace.to_owned(), path }),
    }
}

pub fn items(state: &mut State, address: &str) -> CallResult {
    let address: Arc<str> = address.trim_matches('/').into();
    match ask(state, Address::parse(&address)?)? {
        None => Ok(Value::Pending),
        Some(Answer::Variable { items, .. }) => {
            let pairs = items.iter().map(|(key, value)| {
                let item = Item { key: key.as_str().into(), value: value.as_str().into(), variable: address.clone() };
                (key.as_str(), Value::Item(item.into()))
            });
            Value::map(MapShape::Variable(address.clone()), pairs)
        }
        // Forgetting the label is the likeliest reason.
        Some(_) => Err(Fault::Absent(
            format!("there is no variable at {address:?}: no Secret labelled drover.dev/files=source has that path").into(),
        )),
    }
}

/// Paths are no secrets, so a variable can be looked up by one of them.
fn list(call: &mut Call) -> CallResult {
    let address = Address::parse(call.optional_name()?)?;
    let own = environment::own(call.state, environment::NAMESPACE)?;
    if own.zip(address.namespace).is_some_and(|(own, named)| own != named) {
        return Err(Fault::Invalid(
            "another namespace's variables cannot be listed; name each with nomadVar",
        ));
    }
    let answer = call.state.ask(Query::Variables(address.path.trim_start_matches('/').to_owned()))?;
    match own.zip(answer) {
        None => Ok(Value::Pending),
        Some((namespace, Answer::Paths(paths))) => Value::try_list(paths.keys().map(|path| {
            let fields = [("Path", Value::text(path)), ("Namespace", Value::text(namespace))];
            Value::map(MapShape::Record(Record::Listed), fields)
        })),
        Some(_) => Value::list([]),
    }
}
