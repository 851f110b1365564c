//! Decides which functions exist, and what a call of one costs.
//!
//! A function whose result or work can be much larger than its arguments must build through `Buffer` or
//! `Value::list`, or pay beforehand. For the others, paying for arguments and result is enough.

mod collections;
mod digests;
mod encoding;
mod environment;
mod escaping;
mod fields;
mod grouping;
mod keys;
mod logic;
mod maps;
mod nodes;
mod numbers;
mod paths;
mod patterns;
mod pod;
mod printf;
mod refused;
mod scratch;
mod services;
mod strings;
mod time;
mod toml;
mod variables;
mod vault;
mod yaml;

use std::{collections::BTreeMap, ops::RangeInclusive, sync::LazyLock};

pub use self::{
    escaping::url_encode,
    fields::field,
    patterns::{Patterns, takes_pattern},
    refused::{missing_feature, refusal},
    scratch::Scratch,
    variables::Address,
};
use super::{
    Source,
    fault::{Fault, excerpt},
    limits::{self, Buffer},
    state::State,
    value::{Fields, Held, Value},
};

/// No limit on the number of arguments.
pub const ANY: usize = usize::MAX;

type CallResult = Result<Value, Fault>;
type Run = fn(&mut Call<'_, '_, '_>) -> CallResult;

pub struct Function {
    pub name: &'static str,
    pub arity: RangeInclusive<usize>,
    pub body: Body,
    pub source: Option<Source>,
}

#[derive(Clone, Copy)]
pub enum Body {
    /// Reads all of its arguments and makes a new value.
    Makes(Run),
    /// As `Makes`. If the first argument is a variable, it gets the new value, as a map would be changed in Go.
    Changes(Run),
    /// Returns a value that exists already, and walks no list or map.
    Picks(Run),
    /// Yields the first argument of this truth, or else the last, and evaluates no more than that.
    StopsAt(bool),
    /// Runs a defined template.
    Template,
}

const fn function(name: &'static str, arity: RangeInclusive<usize>, body: Body) -> Function {
    Function { name, arity, body, source: None }
}

const fn makes(name: &'static str, arity: RangeInclusive<usize>, run: Run) -> Function {
    function(name, arity, Body::Makes(run))
}

const fn picks(name: &'static str, arity: RangeInclusive<usize>, run: Run) -> Function {
    function(name, arity, Body::Picks(run))
}

const fn looks_up(source: Source, name: &'static str, arity: RangeInclusive<usize>, run: Run) -> Function {
    Function { source: Some(source), ..makes(name, arity, run) }
}

pub fn all() -> impl Iterator<Item = &'static Function> {
    [
        collections::FUNCTIONS,
        digests::FUNCTIONS,
        encoding::FUNCTIONS,
        environment::FUNCTIONS,
        escaping::FUNCTIONS,
        grouping::FUNCTIONS,
        keys::FUNCTIONS,
        logic::FUNCTIONS,
        maps::FUNCTIONS,
        nodes::FUNCTIONS,
        numbers::FUNCTIONS,
        paths::FUNCTIONS,
        patterns::FUNCTIONS,
        pod::FUNCTIONS,
        printf::FUNCTIONS,
        scratch::FUNCTIONS,
        services::FUNCTIONS,
        strings::FUNCTIONS,
        time::FUNCTIONS,
        toml::FUNCTIONS,
        variables::FUNCTIONS,
        vault::FUNCTIONS,
        yaml::FUNCTIONS,
    ]
    .into_iter()
    .flatten()
}

pub fn find(name: &str) -> Option<&'static Function> {
    static BY_NAME: LazyLock<BTreeMap<&str, &Function>> =
        LazyLock::new(|| all().map(|function| (function.name, function)).collect());
    // Sprig's `mustFirst` fails where its `first` panics, and both end the rendering.
    match name.strip_prefix("sprig_must").and_then(|rest| rest.split_at_checked(1)) {
        Some((first, rest)) => BY_NAME.get(&*format!("sprig_{}{rest}", first.to_ascii_lowercase())).copied(),
        None => BY_NAME.get(name).copied(),
    }
}

/// One call of a function.
pub struct Call<'a, 's, 'f> {
    arguments: &'a [Held],
    state: &'s mut State<'f>,
    /// Whether the result is.
    is_secret: bool,
}

impl<'a, 's, 'f> Call<'a, 's, 'f> {
    pub fn new(arguments: &'a [Held], state: &'s mut State<'f>) -> Self {
        Self { arguments, state, is_secret: arguments.iter().any(|argument| argument.is_secret) }
    }

    pub fn make(mut self, run: Run) -> Result<Held, Fault> {
        self.values().try_for_each(|value| self.state.budget.read(value.size()))?;
        let value = run(&mut self)?;
        if value.as_str().is_some_and(|text| text.len() > limits::TEXT_BYTES) {
            return Err(Fault::LongText);
        }
        self.state.budget.make(value.size())?;
        Ok(Held { value, is_secret: self.is_secret })
    }

    pub fn pick(mut self, run: Run) -> Result<Held, Fault> {
        self.values().filter_map(Value::as_str).try_for_each(|text| self.state.budget.read(text.len()))?;
        let value = run(&mut self)?;
        Ok(Held { value, is_secret: self.is_secret })
    }

    fn count(&self) -> usize {
        self.arguments.len()
    }

    fn values(&self) -> impl DoubleEndedIterator<Item = &'a Value> + use<'a> {
        self.arguments.iter().map(|argument| &argument.value)
    }

    fn value(&self, index: usize) -> &'a Value {
        self.arguments.get(index).map_or(&Value::Nil, |argument| &argument.value)
    }

    pub fn text(&self, index: usize) -> Result<&'a str, Fault> {
        text(self.value(index))
    }

    fn print(&self, value: &Value, out: &mut Buffer) -> Result<(), Fault> {
        value.print_with(self.state.nil_text(), out)
    }

    fn printed(&self, value: &Value) -> Result<Buffer, Fault> {
        let mut out = Buffer::default();
        self.print(value, &mut out)?;
        Ok(out)
    }

    /// A name or path to look up. Queries appear in messages and in requests, so none is made from a secret.
    fn name(&self, index: usize) -> Result<&'a str, Fault> {
        let name = self.name_in_pod(index)?;
        if self.arguments[index].is_secret { Err(Fault::SecretQuery) } else { Ok(name) }
    }

    /// The only argument as a name, or the empty string without one.
    fn optional_name(&self) -> Result<&'a str, Fault> {
        if self.count() == 0 { Ok("") } else { self.name(0) }
    }

    /// A name or path that the pod looks up itself, and that may therefore be made from a secret.
    fn name_in_pod(&self, index: usize) -> Result<&'a str, Fault> {
        match self.text(index)? {
            name if name.len() > limits::NAME_BYTES => Err(Fault::Invalid("the name or path is too long")),
            name => Ok(name),
        }
    }

    /// What a fault may call this argument.
    fn quoted(&self, index: usize) -> String {
        match self.arguments.get(index).filter(|argument| !argument.is_secret) {
            Some(argument) => format!("{:?}", excerpt(argument.value.as_str().unwrap_or_default())),
            None => "a path that is made from a secret".to_owned(),
        }
    }

    fn int(&self, index: usize) -> Result<i64, Fault> {
        match self.value(index) {
            Value::Int(number) => Ok(*number),
            other => Err(other.is_not("an integer")),
        }
    }

    fn natural(&self, index: usize) -> Result<usize, Fault> {
        self.int(index)?.try_into().map_err(|_| Fault::Invalid("the number cannot be negative"))
    }

    /// Nil is an empty list, as in Go.
    fn list(&self, index: usize) -> Result<&'a [Value], Fault> {
        match self.value(index) {
            Value::List(list) => Ok(&list.items),
            other if other.is_nil() => Ok(&[]),
            other => Err(other.is_not("a list")),
        }
    }

    fn map(&self, index: usize) -> Result<&'a Fields, Fault> {
        match self.value(index) {
            Value::Map(map, _) => Ok(&map.items),
            other => Err(other.is_not("a map")),
        }
    }
}

fn text(value: &Value) -> Result<&str, Fault> {
    value.as_str().ok_or_else(|| value.is_not("a string"))
}
