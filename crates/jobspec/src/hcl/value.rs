//! Values during evaluation, and HCL's conversions between them. They share their contents, and know
//! how large they would be if they did not.

use std::{collections::BTreeMap, ops::Deref, rc::Rc};

use super::{
    budget::{self, NODE},
    fault::{EvalResult, Fault},
    scan::DEEPEST,
};
use crate::tree::Number;

pub type Entries = BTreeMap<Rc<str>, Val>;

/// Tuples are lists and objects are maps: a job shows no difference.
#[derive(Clone, Debug, PartialEq)]
pub enum Val {
    Null,
    Bool(bool),
    Number(Number),
    Text(Rc<str>),
    List(Rc<Measured<Vec<Val>>>),
    /// Sorted, and without duplicates.
    Set(Rc<Measured<Vec<Val>>>),
    Map(Rc<Measured<Entries>>),
}

/// A collection within the limits of size and depth, so that walking it is safe.
#[derive(Debug, PartialEq)]
pub struct Measured<T> {
    size: usize,
    depth: usize,
    contents: T,
}

/// The size of a collection, and how deep it is nested.
struct Extent {
    size: usize,
    depth: usize,
}

impl<T> Measured<T> {
    fn new(contents: T, Extent { size, depth }: Extent) -> EvalResult<Rc<Self>> {
        budget::admit(size)?;
        if depth > DEEPEST {
            return Err(Fault::limit(format!("a value is nested more than {DEEPEST} deep"), "flatten it"));
        }
        Ok(Rc::new(Self { size, depth, contents }))
    }
}

impl<T> Deref for Measured<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.contents
    }
}

/// Each value comes with the length of its key.
fn measure<'a>(entries: impl Iterator<Item = (usize, &'a Val)>) -> Extent {
    let mut extent = Extent { size: NODE, depth: 1 };
    for (key_length, value) in entries {
        let below = match value {
            Val::List(items) | Val::Set(items) => items.depth,
            Val::Map(entries) => entries.depth,
            _ => 0,
        };
        extent.size = extent.size.saturating_add(key_length + value.size());
        extent.depth = extent.depth.max(below + 1);
    }
    extent
}

impl Val {
    pub fn list(items: impl IntoIterator<Item = Self>) -> EvalResult<Self> {
        Self::try_list(items.into_iter().map(Ok))
    }

    /// Stops at the first fault, and as soon as the list is too large.
    pub fn try_list(items: impl IntoIterator<Item = EvalResult<Self>>) -> EvalResult<Self> {
        let (mut list, mut size) = (Vec::new(), 0);
        for item in items {
            let item = item?;
            size += item.size();
            budget::admit(size)?;
            list.push(item);
        }
        let extent = measure(list.iter().map(|item| (0, item)));
        Measured::new(list, extent).map(Self::List)
    }

    pub fn set(mut items: Vec<Self>) -> EvalResult<Self> {
        let extent = measure(items.iter().map(|item| (0, item)));
        budget::admit(extent.size)?;
        items.sort_by_cached_key(|item| match item {
            Self::Number(_) => (0, String::new()),
            Self::Text(text) => (1, text.to_string()),
            other => (2, other.to_json()),
        });
        let numbers = items.partition_point(|item| matches!(item, Self::Number(_)));
        items[..numbers].sort_by(|a, b| match (a, b) {
            (Self::Number(a), Self::Number(b)) => a.compare(*b),
            _ => std::cmp::Ordering::Equal,
        });
        items.dedup();
        let extent = measure(items.iter().map(|item| (0, item)));
        Measured::new(items, extent).map(Self::Set)
    }

    pub fn map(entries: Entries) -> EvalResult<Self> {
        let extent = measure(entries.iter().map(|(key, value)| (key.len(), value)));
        Measured::new(entries, extent).map(Self::Map)
    }

    pub fn size(&self) -> usize {
        match self {
            Self::Text(text) => NODE + text.len(),
            Self::List(items) | Self::Set(items) => items.size,
            Self::Map(entries) => entries.size,
            _ => NODE,
        }
    }

    /// The fault of finding this value where `wanted` belongs. It names only the type: the value may be a secret.
    pub fn mismatch(&self, wanted: &str) -> Fault {
        let found = match self {
            Self::Null => "null".to_owned(),
            Self::Bool(_) => "a bool".to_owned(),
            Self::Number(_) if wanted.contains("number") => "another number".to_owned(),
            Self::Number(_) => "a number".to_owned(),
            Self::Text(_) => "other text".to_owned(),
            Self::List(_) => "a list".to_owned(),
            Self::Set(_) => "a set".to_owned(),
            Self::Map(_) => "a map".to_owned(),
        };
        let advice = match self {
            Self::Text(text) if text.starts_with("${") => {
                "a name that the file does not define is known only at run time; for a variable, write var.NAME"
            }
            _ => "give a value of that type",
        };
        Fault::new(format!("expected {wanted}, found {found}"), advice)
    }

    pub fn text(&self) -> EvalResult<Rc<str>> {
        match self {
            Self::Text(text) => Ok(Rc::clone(text)),
            Self::Number(number) => Ok(number.to_string().into()),
            Self::Bool(bool) => Ok(bool.to_string().into()),
            _ => Err(self.mismatch("a string")),
        }
    }

    pub fn number(&self) -> EvalResult<Number> {
        let number = match self {
            Self::Number(number) => Some(Ok(*number)),
            // The bound keeps a conversion from costing more than a step.
            Self::Text(text) if text.len() <= 400 => Number::parse(text),
            _ => None,
        };
        number.unwrap_or_else(|| Err(self.mismatch("a number")))
    }

    pub fn whole(&self) -> EvalResult<i64> {
        match self.number()? {
            Number::Whole(whole) => Ok(whole),
            Number::Real(_) => Err(self.mismatch("a whole number")),
        }
    }

    pub fn count(&self) -> EvalResult<usize> {
        usize::try_from(self.whole()?).map_err(|_| self.mismatch("a number that is not negative"))
    }

    pub fn bool(&self) -> EvalResult<bool> {
        match self {
            Self::Bool(bool) => Ok(*bool),
            Self::Text(text) if matches!(&**text, "true" | "1") => Ok(true),
            Self::Text(text) if matches!(&**text, "false" | "0") => Ok(false),
            _ => Err(self.mismatch("true or false")),
        }
    }

    pub fn items(&self) -> EvalResult<&[Self]> {
        match self {
            Self::List(items) | Self::Set(items) => Ok(items),
            _ => Err(self.mismatch("a list")),
        }
    }

    pub fn entries(&self) -> EvalResult<&Entries> {
        match self {
            Self::Map(entries) => Ok(entries),
            _ => Err(self.mismatch("a map")),
        }
    }

    /// This value, if a loop can run over it.
    pub fn iterable(&self) -> EvalResult<Self> {
        self.pairs().map(|_| self.clone())
    }

    /// The keys and values that a loop sees. A set's elements are their own keys.
    pub fn pairs(&self) -> EvalResult<Box<dyn Iterator<Item = (Self, Self)> + '_>> {
        Ok(match self {
            Self::List(items) => Box::new(items.iter().enumerate().map(|(at, v)| (at.into(), v.clone()))),
            Self::Set(items) => Box::new(items.iter().map(|item| (item.clone(), item.clone()))),
            Self::Map(map) => Box::new(map.iter().map(|(key, v)| (Self::Text(Rc::clone(key)), v.clone()))),
            _ => return Err(self.mismatch("a list, a set or a map")),
        })
    }

    pub fn get(&self, key: &Self) -> EvalResult<Self> {
        match self {
            Self::List(items) => {
                let at = key.count()?;
                let missing = || format!("there is no element {at} in a list of {}", items.len()).into();
                items.get(at).cloned().ok_or_else(missing)
            }
            Self::Map(entries) => {
                let key = key.text()?;
                let missing = || Fault::new(format!("the map has no key {key:?}"), "use lookup() or try()");
                entries.get(&key).cloned().ok_or_else(missing)
            }
            _ => Err(self.mismatch("a list or a map")),
        }
    }

    /// Compact JSON as Go writes it, with the characters of HTML escaped. serde_json writes only the strings,
    /// since it would give small fractions an exponent.
    pub fn to_json(&self) -> String {
        let quoted = |text: &str| {
            ['<', '>', '&', '\u{2028}', '\u{2029}']
                .iter()
                .fold(serde_json::Value::from(text).to_string(), |json, &c| {
                    json.replace(c, &format!("\\u{:04x}", u32::from(c)))
                })
        };
        match self {
            Self::Null => "null".to_owned(),
            Self::Bool(bool) => bool.to_string(),
            Self::Number(number) => number.to_string(),
            Self::Text(text) => quoted(text),
            Self::List(items) | Self::Set(items) => {
                format!("[{}]", items.iter().map(Self::to_json).collect::<Vec<_>>().join(","))
            }
            Self::Map(entries) => {
                let entries =
                    entries.iter().map(|(key, value)| format!("{}:{}", quoted(key), value.to_json()));
                format!("{{{}}}", entries.collect::<Vec<_>>().join(","))
            }
        }
    }

    pub fn from_json(json: &serde_json::Value) -> EvalResult<Self> {
        use serde_json::Value as Json;
        match json {
            Json::Null => Ok(Self::Null),
            Json::Bool(bool) => Ok(Self::Bool(*bool)),
            Json::Number(number) => Self::from(number.to_string()).number().map(Self::Number),
            Json::String(text) => Ok(text.as_str().into()),
            Json::Array(items) => Self::try_list(items.iter().map(Self::from_json)),
            Json::Object(entries) => {
                let entries = entries.iter().map(|(key, v)| Ok((key.as_str().into(), Self::from_json(v)?)));
                Self::map(entries.collect::<EvalResult<_>>()?)
            }
        }
    }
}

impl From<&str> for Val {
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}

impl From<String> for Val {
    fn from(text: String) -> Self {
        Self::Text(text.into())
    }
}

impl From<usize> for Val {
    fn from(count: usize) -> Self {
        Self::Number(Number::Whole(i64::try_from(count).unwrap_or(i64::MAX)))
    }
}
