//! A block's attributes, as the types that the translation wants.

use std::{fmt::Display, ops::RangeInclusive, time::Duration};

use drover_api::GoDuration;

use super::{At, Item, Reader};
use crate::{
    source::Span,
    tree::{Attribute, Data, Value},
};

/// Of a list or a map. Much of the work is quadratic in them.
const MOST_ITEMS: usize = 1024;

impl<'a> Reader<'a> {
    fn attribute(&mut self, key: &'static str) -> Option<&'a Attribute> {
        let attributes = self.take(key).into_iter().filter_map(|item| match item {
            Item::Attribute(attribute) => Some(attribute),
            Item::Block(block) => self.mistyped(&block.span, key, "an attribute, with ="),
        });
        attributes.fold(None, |_, it| Some(it))
    }

    fn scalar(&self, key: &str, value: &Value, span: &Span) -> Option<At<String>> {
        let text = match &value.data {
            Data::Text(text) => text.0.clone(),
            Data::Number(number) => number.to_string(),
            Data::Bool(flag) => flag.to_string(),
            Data::Null => String::new(),
            Data::List(_) | Data::Object(_) => return self.mistyped(span, key, "a single value"),
        };
        Some(At::new(text, span))
    }

    /// As in Nomad, an empty string is as good as none.
    pub fn text(&mut self, key: &'static str) -> Option<At<String>> {
        let attribute = self.attribute(key)?;
        self.scalar(key, &attribute.value, &attribute.span).filter(|it| !it.is_empty())
    }

    pub fn required(&mut self, key: &'static str) -> Option<At<String>> {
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
    ) -> Option<At<T>> {
        let At { value, span } = self.text(key)?;
        parse(&value).or_else(|| self.mistyped(&span, key, wanted)).map(|value| At { value, span })
    }

    pub fn flag(&mut self, key: &'static str) -> Option<At<bool>> {
        self.choice(key, &[("true", true), ("false", false)])
    }

    /// Where the flag is set, if it is true.
    pub fn on(&mut self, key: &'static str) -> Option<Span> {
        self.flag(key).filter(|it| it.value).map(|it| it.span)
    }

    pub fn choice<T: Copy>(&mut self, key: &'static str, choices: &[(&str, T)]) -> Option<At<T>> {
        let wanted = format!("one of {}", choices.iter().map(|it| it.0).collect::<Vec<_>>().join(", "));
        self.parsed(key, &wanted, |text| {
            choices.iter().find(|it| it.0.eq_ignore_ascii_case(text)).map(|it| it.1)
        })
    }

    pub fn number<T>(&mut self, key: &'static str, range: RangeInclusive<T>) -> Option<At<T>>
    where
        T: std::str::FromStr + PartialOrd + Display,
    {
        let wanted = format!("a whole number from {} to {}", range.start(), range.end());
        self.parsed(key, &wanted, |text| text.parse().ok().filter(|it| range.contains(it)))
    }

    /// A bare number counts nanoseconds.
    pub fn duration(&mut self, key: &'static str) -> Option<At<GoDuration>> {
        self.parsed(key, "a duration such as \"90s\" or \"1h30m\"", |text| match text.parse::<u64>() {
            Ok(nanos) => Some(GoDuration(Duration::from_millis(nanos / 1_000_000))),
            Err(_) => text.parse().ok(),
        })
    }

    /// A single value stands for a list of one.
    pub fn list(&mut self, key: &'static str) -> Vec<At<String>> {
        self.attribute(key).map(|it| self.items(it)).unwrap_or_default()
    }

    fn items(&self, attribute: &Attribute) -> Vec<At<String>> {
        let key = &attribute.name;
        let items = match &attribute.value.data {
            Data::List(items) => items.iter().filter_map(|it| self.scalar(key, it, &it.span)).collect(),
            _ => self.scalar(key, &attribute.value, &attribute.span).into_iter().collect(),
        };
        self.bounded(key, items, MOST_ITEMS)
    }

    /// The entries of a map, however it is written. With `lists`, each item of a list is an entry.
    fn entries(&mut self, key: &'static str, lists: bool) -> Vec<(String, At<String>)> {
        let mut entries = Vec::new();
        for mut map in self.blocks(key) {
            for item in std::mem::take(&mut map.unread) {
                let values = match item {
                    Item::Attribute(it) if lists => self.items(it),
                    Item::Attribute(it) => self.scalar(&it.name, &it.value, &it.span).into_iter().collect(),
                    Item::Block(it) => {
                        self.mistyped(&it.span, &it.kind, "a single value").unwrap_or_default()
                    }
                };
                entries.extend(values.into_iter().map(|it| (item.key().to_owned(), it)));
            }
        }
        self.bounded(key, entries, MOST_ITEMS)
    }

    pub fn map(&mut self, key: &'static str) -> Vec<(String, At<String>)> {
        self.entries(key, false)
    }

    pub fn map_of_lists(&mut self, key: &'static str) -> Vec<(String, At<String>)> {
        self.entries(key, true)
    }
}
