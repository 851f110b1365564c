//! A block's attributes, as the types that the translation wants.

use std::{fmt::Display, ops::RangeInclusive, time::Duration};

use drover_api::{GoDuration, Signal};

use super::{Item, Reader, Spanned};
use crate::{
    source::Span,
    tree::{Attribute, Data, Value},
};

/// Of a list or a map. Much of the work is quadratic in them.
const MOST_ITEMS: usize = 1024;

impl<'a> Reader<'a> {
    fn attribute(&mut self, key: &'static str) -> Option<&'a Attribute> {
        let mut last = None;
        for item in self.take(key) {
            match item {
                Item::Attribute(attribute) => last = Some(attribute),
                Item::Block(block) => {
                    self.mistyped(&block.span, key, "an attribute, with =").unwrap_or_default()
                }
            }
        }
        last
    }

    fn scalar(&self, key: &str, value: &Value, span: &Span) -> Option<Spanned<String>> {
        let text = match &value.data {
            Data::Text(text) => text.0.clone(),
            Data::Number(number) => number.to_string(),
            Data::Bool(flag) => flag.to_string(),
            Data::Null => String::new(),
            Data::List(_) | Data::Object(_) => return self.mistyped(span, key, "a single value"),
        };
        Some(Spanned::new(text, span))
    }

    /// As in Nomad, an empty string is as good as none.
    pub fn text(&mut self, key: &'static str) -> Option<Spanned<String>> {
        let attribute = self.attribute(key)?;
        self.scalar(key, &attribute.value, &attribute.span).filter(|text| !text.is_empty())
    }

    pub fn required(&mut self, key: &'static str) -> Option<Spanned<String>> {
        let text = self.text(key);
        if text.is_none() {
            self.report.refuse(self.span, format!("`{}` has no `{key}`", self.kind), "add it");
        }
        text
    }

    /// `wanted` says what `parse` takes.
    pub fn parsed<T>(
        &mut self,
        key: &'static str,
        wanted: &str,
        parse: impl FnOnce(&str) -> Option<T>,
    ) -> Option<Spanned<T>> {
        let Spanned { value, span } = self.text(key)?;
        parse(&value).or_else(|| self.mistyped(&span, key, wanted)).map(|value| Spanned { value, span })
    }

    pub fn flag(&mut self, key: &'static str) -> Option<Spanned<bool>> {
        self.choice(key, &[("true", true), ("false", false)])
    }

    /// Where the flag is set, if it is true.
    pub fn on(&mut self, key: &'static str) -> Option<Span> {
        self.flag(key).filter(|flag| flag.value).map(|flag| flag.span)
    }

    pub fn choice<T: Copy>(&mut self, key: &'static str, choices: &[(&str, T)]) -> Option<Spanned<T>> {
        let wanted =
            format!("one of {}", choices.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(", "));
        self.parsed(key, &wanted, |text| {
            choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(text)).map(|(_, choice)| *choice)
        })
    }

    pub fn number<T>(&mut self, key: &'static str, range: RangeInclusive<T>) -> Option<Spanned<T>>
    where
        T: std::str::FromStr + PartialOrd + Display,
    {
        let wanted = format!("a whole number from {} to {}", range.start(), range.end());
        self.parsed(key, &wanted, |text| text.parse().ok().filter(|number| range.contains(number)))
    }

    pub fn signal(&mut self, key: &'static str) -> Option<Spanned<Signal>> {
        self.parsed(key, "a signal such as SIGINT", |text| text.parse().ok())
    }

    /// A bare number counts nanoseconds.
    pub fn duration(&mut self, key: &'static str) -> Option<Spanned<GoDuration>> {
        self.parsed(key, "a duration such as \"90s\" or \"1h30m\"", |text| match text.parse::<u64>() {
            Ok(nanos) => Some(GoDuration(Duration::from_millis(nanos / 1_000_000))),
            Err(_) => text.parse().ok(),
        })
    }

    /// A single value stands for a list of one.
    pub fn list(&mut self, key: &'static str) -> Vec<Spanned<String>> {
        self.attribute(key).map(|attribute| self.items(attribute)).unwrap_or_default()
    }

    fn items(&self, attribute: &Attribute) -> Vec<Spanned<String>> {
        let key = &attribute.name;
        let items = match &attribute.value.data {
            Data::List(items) => items.iter().filter_map(|item| self.scalar(key, item, &item.span)).collect(),
            _ => self.scalar(key, &attribute.value, &attribute.span).into_iter().collect(),
        };
        self.bounded(key, items, MOST_ITEMS)
    }

    /// The entries of a map, however it is written. With `lists`, each item of a list is an entry.
    fn entries(&mut self, key: &'static str, lists: bool) -> Vec<(String, Spanned<String>)> {
        let mut entries = Vec::new();
        for mut map in self.blocks(key) {
            for item in std::mem::take(&mut map.unread) {
                let values = match item {
                    Item::Attribute(attribute) if lists => self.items(attribute),
                    Item::Attribute(attribute) => {
                        self.scalar(&attribute.name, &attribute.value, &attribute.span).into_iter().collect()
                    }
                    Item::Block(block) => {
                        self.mistyped(&block.span, &block.kind, "a single value").unwrap_or_default()
                    }
                };
                entries.extend(values.into_iter().map(|value| (item.key().to_owned(), value)));
            }
        }
        self.bounded(key, entries, MOST_ITEMS)
    }

    pub fn map(&mut self, key: &'static str) -> Vec<(String, Spanned<String>)> {
        self.entries(key, false)
    }

    pub fn map_of_lists(&mut self, key: &'static str) -> Vec<(String, Spanned<String>)> {
        self.entries(key, true)
    }
}
