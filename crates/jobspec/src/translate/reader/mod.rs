//! Reads one block, and refuses whatever in it nobody has asked for. So nothing is dropped in silence.

mod values;

use std::ops::Deref;

use super::report::Report;
use crate::{
    source::Span,
    tree::{Attribute, Block, Data, Number, Value},
};

/// Of one kind. Much of the work is quadratic in them.
const MOST_BLOCKS: usize = 128;

/// A value, and where the file has it.
#[derive(Clone, Debug)]
pub struct Spanned<T> {
    pub value: T,
    pub span: Span,
}

impl<T> Spanned<T> {
    pub fn new(value: T, span: &Span) -> Self {
        Self { value, span: span.clone() }
    }
}

impl<T> Deref for Spanned<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

#[derive(Clone, Copy)]
enum Item<'a> {
    Attribute(&'a Attribute),
    Block(&'a Block),
}

impl<'a> Item<'a> {
    fn key(self) -> &'a str {
        match self {
            Self::Attribute(attribute) => &attribute.name,
            Self::Block(block) => &block.kind,
        }
    }

    fn span(self) -> &'a Span {
        match self {
            Self::Attribute(attribute) => &attribute.span,
            Self::Block(block) => &block.span,
        }
    }

    /// Nomad cannot tell these from what is not written. A block says something by being there.
    fn is_blank(self) -> bool {
        let Self::Attribute(attribute) = self else { return false };
        match &attribute.value.data {
            Data::Null | Data::Bool(false) | Data::Number(Number::Whole(0)) => true,
            Data::Text(text) => ["", "false", "0", "0s"].contains(&text.as_str()),
            Data::List(items) => items.is_empty(),
            Data::Object(entries) => entries.is_empty(),
            Data::Bool(true) | Data::Number(_) => false,
        }
    }
}

pub struct Reader<'a> {
    pub report: &'a Report,
    pub span: &'a Span,
    kind: &'a str,
    labels: &'a [String],
    unread: Vec<Item<'a>>,
    asked: Vec<&'static str>,
}

impl Drop for Reader<'_> {
    fn drop(&mut self) {
        if let Some(label) = self.labels.first() {
            let message = format!("`{}` has a label too many, {label:?}", self.kind);
            self.report.refuse(self.span, message, "remove it");
        }
        for item in &self.unread {
            let key = item.key();
            let near =
                self.asked.iter().filter(|known| key.len() < 64 && strsim::osa_distance(known, key) <= 2);
            let advice = near.min_by_key(|known| strsim::osa_distance(known, key)).map_or_else(
                || "remove it, or move it to the block where it belongs".to_owned(),
                |known| format!("`{known}` may be meant"),
            );
            let message = format!("`{key}` is not known in `{}`", self.kind);
            self.report.refuse_waivable("unknown", item.span(), &message, &advice, "it is left out");
        }
    }
}

impl<'a> Reader<'a> {
    pub fn new(report: &'a Report, block: &'a Block) -> Self {
        let mut reader = Self::of(report, &block.kind, &block.span, &block.body.attributes);
        reader.unread.extend(block.body.blocks.iter().map(Item::Block));
        reader.labels = &block.labels;
        reader
    }

    /// A block that is not written, and so has only defaults.
    pub fn empty(report: &'a Report, kind: &'a str, span: &'a Span) -> Self {
        Self::of(report, kind, span, &[])
    }

    fn of(report: &'a Report, kind: &'a str, span: &'a Span, attributes: &'a [Attribute]) -> Self {
        let set = attributes.iter().filter(|attribute| attribute.value.data != Data::Null);
        Self {
            report,
            span,
            kind,
            labels: &[],
            unread: set.map(Item::Attribute).collect(),
            asked: Vec::new(),
        }
    }

    pub fn label(&mut self) -> Spanned<String> {
        let label = self.labels.split_off_first().cloned().unwrap_or_default();
        if label.is_empty() {
            self.report.refuse(self.span, format!("`{}` has no name", self.kind), "give it a label");
        }
        Spanned::new(label, self.span)
    }

    fn take(&mut self, key: &'static str) -> Vec<Item<'a>> {
        self.asked.push(key);
        self.unread.extract_if(.., |item| item.key() == key).collect()
    }

    fn mistyped<T>(&self, span: &Span, key: &str, wanted: &str) -> Option<T> {
        self.report.refuse(span, format!("`{key}` must be {wanted}"), format!("write {wanted}"));
        None
    }

    fn bounded<T>(&self, key: &str, mut items: Vec<T>, most: usize) -> Vec<T> {
        if items.len() > most {
            self.report.refuse(self.span, format!("there are over {most} of `{key}`"), "split the job");
            items.truncate(most);
        }
        items
    }

    /// Blocks, and the objects or lists of objects that stand for them.
    pub fn blocks(&mut self, key: &'static str) -> Vec<Self> {
        let mut readers = Vec::new();
        for item in self.take(key) {
            match item {
                Item::Block(block) => readers.push(Self::new(self.report, block)),
                Item::Attribute(Attribute { value, span, .. }) => {
                    let object = |value: &'a Value, span: &'a Span| match &value.data {
                        Data::Object(entries) => Some(Self::of(self.report, key, span, entries)),
                        _ => self.mistyped(span, key, "a block"),
                    };
                    match &value.data {
                        Data::List(items) => {
                            readers.extend(items.iter().filter_map(|item| object(item, &item.span)))
                        }
                        _ => readers.extend(object(value, span)),
                    }
                }
            }
        }
        readers.iter_mut().skip(MOST_BLOCKS).for_each(Self::skip_rest);
        self.bounded(key, readers, MOST_BLOCKS)
    }

    pub fn block(&mut self, key: &'static str) -> Option<Self> {
        let mut blocks = self.blocks(key).into_iter();
        let first = blocks.next();
        for mut other in blocks {
            self.report.refuse(other.span, format!("there is a second `{key}`"), "merge the two");
            other.skip_rest();
        }
        first
    }

    /// Whether `key` is there as a list of scalars, for the keys that drivers spell differently.
    pub fn has_scalars(&self, key: &str) -> bool {
        self.unread.iter().any(|item| match item {
            Item::Attribute(Attribute { name, value: Value { data: Data::List(items), .. }, .. }) => {
                name == key && items.iter().any(|value| matches!(value.data, Data::Text(_)))
            }
            _ => false,
        })
    }

    /// Takes `key` unread, and says where it is unless it is blank. The caller owes the user a finding.
    #[must_use]
    pub fn skip(&mut self, key: &'static str) -> Option<Span> {
        self.take(key).into_iter().find(|item| !item.is_blank()).map(|item| item.span().clone())
    }

    /// Warns of each of these keys that is there.
    pub fn leave_out(&mut self, keys: &[&'static str], why: &str, advice: &str) {
        for key in keys {
            if let Some(span) = self.skip(key) {
                self.report.warn(&span, format!("`{key}` is left out: {why}"), advice);
            }
        }
    }

    /// Refuses `key`, unless the user waives it by that name.
    pub fn refuse_key(&mut self, key: &'static str, why: &str, advice: &str) {
        if let Some(span) = self.skip(key) {
            self.report.refuse_waivable(
                key,
                &span,
                &format!("`{key}` cannot be kept: {why}"),
                advice,
                "it is left out",
            );
        }
    }

    /// Reads no more of a block that a finding has dealt with as a whole.
    pub fn skip_rest(&mut self) {
        self.unread.clear();
        self.labels = &[];
    }

    /// Every string that is still unread, at any depth, one to a line; but none under these keys.
    pub fn strings(&self, except: &[&str]) -> String {
        let (mut text, mut items, mut values) = (String::new(), self.unread.clone(), Vec::new());
        while !(items.is_empty() && values.is_empty()) {
            match items.pop().filter(|item| !except.contains(&item.key())) {
                Some(Item::Attribute(attribute)) => values.push(&attribute.value),
                Some(Item::Block(Block { body, .. })) => {
                    items.extend(body.attributes.iter().map(Item::Attribute));
                    items.extend(body.blocks.iter().map(Item::Block));
                }
                None => {}
            }
            match values.pop().map(|value| &value.data) {
                Some(Data::Text(string)) => text.extend([string.as_str(), "\n"]),
                Some(Data::List(list)) => values.extend(list),
                Some(Data::Object(entries)) => items.extend(entries.iter().map(Item::Attribute)),
                _ => {}
            }
        }
        text
    }
}
