//! The JSON form of a job, as `nomad job run -output` and `nomad job inspect` print it, to the tree that
//! its HCL would give. What Nomad filled in is left out, so that only the author's choices remain.

mod export;
mod field;
mod implied;
mod parse;
mod shapes;
#[cfg(test)]
pub(super) mod tests;

use std::{collections::BTreeSet, sync::Arc};

use heck::ToSnakeCase;

use self::field::{BlockShape, Field, Rule, Unset};
pub use self::{
    export::NomadJob,
    parse::{is_json, parse},
};
use super::{
    finding::Finding,
    input::{Evaluated, Variables},
    source::{Source, Span},
    tree::{Attribute, Block, Body, Data, Number, Text, Value},
};

/// The keys beside `Job` in a request to register it, which say how to submit it and not what it is.
const REQUEST: [&str; 10] = [
    "EnforceIndex",
    "EvalPriority",
    "JobModifyIndex",
    "Namespace",
    "PolicyOverride",
    "PreserveCounts",
    "PreserveResources",
    "Region",
    "SecretID",
    "Submission",
];

/// A file of nothing but unknown keys would otherwise give one finding for each.
const MOST_FINDINGS: usize = 50;

pub fn evaluate(source: &Arc<Source>, variables: &Variables) -> Evaluated {
    if !variables.arguments.is_empty() || !variables.files.is_empty() {
        return Finding::unplaced("a job in JSON has no variables", "leave out --var and --var-file").into();
    }
    let document = match parse(source) {
        Ok(document) => document,
        Err(refusal) => return refusal.into(),
    };
    let mut reader = Reader::default();
    let job = reader.job(&document);
    Evaluated { job: job.filter(|_| !reader.0.iter().any(Finding::is_refusal)), findings: reader.0 }
}

#[derive(Default)]
struct Reader(Vec<Finding>);

fn find<'a>(object: &'a Value, key: &str) -> Option<&'a Attribute> {
    let Data::Object(entries) = &object.data else { return None };
    entries.iter().find(|entry| entry.name.eq_ignore_ascii_case(key) && !is_empty(&entry.value.data))
}

fn is_empty(data: &Data) -> bool {
    match data {
        Data::Null => true,
        Data::Text(text) => text.as_str().is_empty(),
        Data::List(items) => items.is_empty(),
        Data::Object(entries) => entries.is_empty(),
        Data::Bool(_) | Data::Number(_) => false,
    }
}

fn is_zero(data: &Data) -> bool {
    is_empty(data) || matches!(data, Data::Bool(false) | Data::Number(Number::Whole(0)))
}

/// A simple value, or a list of one, in the form that defaults are written in.
fn shown(data: &Data) -> Option<String> {
    match data {
        Data::Bool(bool) => Some(bool.to_string()),
        Data::Number(number) => Some(number.to_string()),
        Data::Text(text) => Some(text.0.clone()),
        Data::List(items) if items.len() == 1 => shown(&items[0].data),
        _ => None,
    }
}

fn duration(nanoseconds: i64) -> Data {
    let units = [("h", 3_600_000_000_000), ("m", 60_000_000_000), ("s", 1_000_000_000), ("ms", 1_000_000)];
    let exact = units.into_iter().find(|(_, length)| nanoseconds % length == 0);
    let (unit, length) = if nanoseconds == 0 { ("s", 1) } else { exact.unwrap_or(("ns", 1)) };
    Data::Text(Text(format!("{}{unit}", nanoseconds / length)))
}

/// An object, or each in a list of them.
fn each(entry: &Attribute) -> Vec<(&Value, &Span)> {
    match &entry.value.data {
        Data::Null => Vec::new(),
        Data::List(items) => items.iter().map(|item| (item, &item.span)).collect(),
        _ => vec![(&entry.value, &entry.span)],
    }
}

fn empty_block(kind: String, span: &Span) -> Block {
    Block { kind, labels: Vec::new(), body: Body::default(), span: span.clone() }
}

impl Reader {
    fn report(&mut self, finding: Finding) {
        if self.0.iter().filter(|other| other.severity == finding.severity).count() < MOST_FINDINGS {
            self.0.push(finding);
        }
    }

    fn job(&mut self, document: &Value) -> Option<Block> {
        let mut object = document;
        if let Some(wrapper) = find(document, "Job") {
            object = &wrapper.value;
            for entry in self.entries(document) {
                if entry.name != wrapper.name
                    && !REQUEST.iter().any(|key| key.eq_ignore_ascii_case(&entry.name))
                {
                    self.unknown(entry);
                }
            }
        }
        let Some(name) = find(object, "ID").or_else(|| find(object, "Name")) else {
            let advice = "give what `nomad job run -output` or `nomad job inspect` prints";
            self.report(Finding::refusal(
                &object.span,
                "this is not a Nomad job: it has no ID and no Name",
                advice,
            ));
            return None;
        };
        let mut job = self.block("job".to_owned(), shapes::JOB, object, &name.span);
        job.labels = vec![self.label(name)];
        let is_stored = find(object, "JobModifyIndex").is_some_and(|index| !is_zero(&index.value.data));
        implied::remove(&mut job, is_stored);
        Some(job)
    }

    fn entries<'a>(&mut self, object: &'a Value) -> &'a [Attribute] {
        match &object.data {
            Data::Object(entries) => entries,
            Data::Null => &[],
            _ => {
                self.report(Finding::refusal(&object.span, "expected an object", "write { ... }"));
                &[]
            }
        }
    }

    fn label(&mut self, entry: &Attribute) -> String {
        if let Data::Text(text) = &entry.value.data {
            return text.0.clone();
        }
        self.report(Finding::refusal(
            &entry.span,
            format!("{} must be a string", entry.name),
            "put it in quotes",
        ));
        String::new()
    }

    /// Another version of Nomad prints keys that are not known here, and an empty one asks for nothing.
    fn unknown(&mut self, entry: &Attribute) {
        let message = format!("{:?} is not a key that Drover knows here", entry.name);
        match &entry.value.data {
            Data::Null => {}
            data if is_zero(data) => {
                self.report(Finding::warning(
                    &entry.span,
                    message,
                    "it is taken for unset; check its spelling",
                ));
            }
            _ => self.report(Finding::refusal(&entry.span, message, "correct its spelling, or remove it")),
        }
    }

    fn block(&mut self, kind: String, shape: BlockShape, object: &Value, span: &Span) -> Block {
        let mut block = empty_block(kind, span);
        let mut seen = BTreeSet::new();
        // The order of keys means nothing in JSON, so it must make no difference to the Job.
        let place =
            |entry: &Attribute| shape.iter().position(|field| field.key.eq_ignore_ascii_case(&entry.name));
        let mut entries: Vec<_> = self.entries(object).iter().map(|entry| (place(entry), entry)).collect();
        entries.sort_by_key(|(place, _)| *place);
        for (place, entry) in entries {
            match place.map(|place| &shape[place]) {
                None => self.unknown(entry),
                Some(field) if seen.insert(field.key) => self.field(field, entry, &mut block),
                Some(field) => {
                    let message = format!("{:?} is set twice", field.key);
                    self.report(Finding::refusal(&entry.span, message, "remove one of the two"));
                }
            }
        }
        block
    }

    fn field(&mut self, field: &Field, entry: &Attribute, block: &mut Block) {
        let (data, blocks) = (&entry.value.data, &mut block.body.blocks);
        match field.rule {
            Rule::Attribute | Rule::Duration => {
                let value = match (field.rule, data) {
                    (Rule::Duration, Data::Number(Number::Whole(nanoseconds))) => duration(*nanoseconds),
                    _ => data.clone(),
                };
                let is_unset = match field.unset {
                    Unset::Zero => is_zero(data),
                    Unset::Default(default) => is_empty(data) || shown(&value).as_deref() == Some(default),
                    Unset::Nothing => is_empty(data),
                };
                if !is_unset {
                    let value = Value { data: value, span: entry.value.span.clone() };
                    block.body.attributes.push(Attribute {
                        name: field.name(),
                        value,
                        span: entry.span.clone(),
                    });
                }
            }
            Rule::Map => {
                let mut map = empty_block(field.name(), &entry.span);
                let set = self.entries(&entry.value).iter().filter(|entry| entry.value.data != Data::Null);
                map.body.attributes.extend(set.cloned());
                map.body.attributes.sort_by(|a, b| a.name.cmp(&b.name));
                if !is_empty(data) {
                    blocks.push(map);
                }
            }
            Rule::Blocks(shape) | Rule::Settings(shape) => {
                for (object, span) in each(entry) {
                    let inner = self.block(field.name(), shape, object, span);
                    if matches!(field.rule, Rule::Blocks(_)) || inner.body != Body::default() {
                        blocks.push(inner);
                    }
                }
            }
            Rule::Named(shape) => {
                for entry in self.entries(&entry.value) {
                    let inner = self.block(field.name(), shape, &entry.value, &entry.span);
                    blocks.push(Block { labels: vec![entry.name.clone()], ..inner });
                }
            }
            Rule::Opaque => blocks.extend(self.opaque(field.name(), entry)),
            Rule::Label if !is_empty(data) => {
                block.labels = vec![self.label(entry)];
                // An element of a list starts with a bare brace, which would tell a reader nothing.
                block.span = entry.span.clone();
            }
            Rule::Run(message) if !is_zero(data) => {
                self.report(Finding::refusal(&entry.span, message, "import the job that launched it"));
            }
            Rule::Label | Rule::Run(_) | Rule::Skipped => {}
        }
    }

    fn opaque(&mut self, kind: String, entry: &Attribute) -> Vec<Block> {
        let blocks = each(entry).into_iter().map(|(object, span)| {
            let mut block = empty_block(kind.clone(), span);
            for entry in self.entries(object) {
                let name = entry.name.to_snake_case();
                if matches!(entry.value.data, Data::Object(_)) {
                    block.body.blocks.extend(self.opaque(name, entry));
                } else if !is_zero(&entry.value.data) {
                    block.body.attributes.push(Attribute { name, ..entry.clone() });
                }
            }
            block
        });
        blocks.collect()
    }
}
