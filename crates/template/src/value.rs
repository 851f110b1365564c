//! The values that a template computes with: how large each is, and how it compares and prints.
//!
//! A list or map knows its size and depth with everything that it shares counted in full, and cannot be
//! made past the limits. So any walk over a value is bounded, in time and in stack.

use std::{cmp::Ordering, collections::BTreeMap, sync::Arc};

use super::{
    fault::{Fault, excerpt},
    limits::{self, Buffer},
};

/// Roughly what a value occupies beside its text.
pub const VALUE_OVERHEAD: usize = 48;
/// Roughly the first node of a `BTreeMap`.
pub const MAP_OVERHEAD: usize = 512;

pub type Fields = BTreeMap<Arc<str>, Value>;

#[derive(Clone)]
pub enum Value {
    /// Depends on a query that has no answer yet. Functions never see it.
    Pending,
    Nil,
    /// What a map does not hold. It can be tested like nil; any other use fails with these words.
    Missing(Arc<str>),
    Bool(bool),
    Int(i64),
    Float(f64),
    Text(Arc<str>),
    /// An item of a variable: a string that also has `.Key` and `.Value`.
    Item(Arc<Item>),
    List(Arc<Measured<Vec<Value>>>),
    Map(Arc<Measured<Fields>>, MapShape),
}

pub struct Item {
    pub key: Arc<str>,
    pub value: Arc<str>,
    /// The path that its variable was looked up by.
    pub variable: Arc<str>,
}

impl Item {
    /// What Nomad has for an item that is not there: it prints as nothing, and yet is true.
    pub fn absent(variable: Arc<str>) -> Self {
        Self { key: "".into(), value: "".into(), variable }
    }
}

/// What a map does about a name that it does not hold.
#[derive(Clone)]
pub enum MapShape {
    /// It yields [`Value::Missing`].
    Open,
    /// It yields the empty string, as Go's maps of strings do.
    Strings,
    /// It fails, as Go's structs do.
    Record(Record),
    /// As `Open`, for a map of lists.
    Groups,
    /// Groups whose keys are integers.
    Ports,
    /// The items of the variable at this path.
    Variable(Arc<str>),
}

/// The kinds of record that have more to them than their fields.
#[derive(Clone)]
pub enum Record {
    Plain,
    /// Of a service in Consul.
    Instance,
    /// The result of `node`, for this name.
    Node(Arc<str>),
    /// A key with its value.
    Pair,
    /// Of the variable at this path.
    Metadata(Arc<str>),
    /// A variable in a list, which prints as its path.
    Listed,
}

pub struct Measured<T> {
    pub items: T,
    size: usize,
    depth: usize,
}

impl<T> Measured<T> {
    fn count(&mut self, value: &Value, extra: usize) -> Result<(), Fault> {
        self.size += value.size() + extra;
        self.depth = self.depth.max(value.depth() + 1);
        if self.depth > limits::NESTING {
            return Err(Fault::DeepValue);
        }
        if self.size > limits::VALUE_BYTES { Err(Fault::LargeValue) } else { Ok(()) }
    }
}

/// A value, and whether any of it was computed from a Secret.
#[derive(Clone)]
pub struct Held {
    pub value: Value,
    pub is_secret: bool,
}

impl Held {
    pub fn public(value: Value) -> Self {
        Self { value, is_secret: false }
    }

    /// A part of this value, or something computed from it.
    pub fn derive(&self, value: Value) -> Self {
        Self { value, is_secret: self.is_secret }
    }
}

impl Value {
    pub fn text(text: impl AsRef<str>) -> Self {
        Self::Text(text.as_ref().into())
    }

    pub fn count(number: usize) -> Self {
        Self::Int(number.try_into().unwrap_or(i64::MAX))
    }

    pub fn list(values: impl IntoIterator<Item = Self>) -> Result<Self, Fault> {
        Self::try_list(values.into_iter().map(Ok))
    }

    pub fn texts(texts: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Self, Fault> {
        Self::list(texts.into_iter().map(Self::text))
    }

    /// Stops at the limit, so the iterator may be of any length.
    pub fn try_list(values: impl IntoIterator<Item = Result<Self, Fault>>) -> Result<Self, Fault> {
        let mut list = Measured { items: Vec::new(), size: VALUE_OVERHEAD, depth: 1 };
        for value in values {
            let value = value?;
            list.count(&value, 0)?;
            list.items.push(value);
        }
        Ok(Self::List(Arc::new(list)))
    }

    /// Of two pairs with one key, the later stays.
    pub fn map<K: Into<Arc<str>>>(
        shape: MapShape,
        pairs: impl IntoIterator<Item = (K, Self)>,
    ) -> Result<Self, Fault> {
        let mut map = Measured { items: Fields::new(), size: MAP_OVERHEAD, depth: 1 };
        for (key, value) in pairs {
            let key = key.into();
            map.count(&value, VALUE_OVERHEAD + key.len())?;
            map.items.insert(key, value);
        }
        Ok(Self::Map(Arc::new(map), shape))
    }

    pub fn record<K: Into<Arc<str>>>(fields: impl IntoIterator<Item = (K, Self)>) -> Result<Self, Fault> {
        Self::map(MapShape::Record(Record::Plain), fields)
    }

    pub fn strings(
        pairs: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>,
    ) -> Result<Self, Fault> {
        Self::map(
            MapShape::Strings,
            pairs.into_iter().map(|(key, text)| (Arc::from(key.as_ref()), Self::text(text))),
        )
    }

    pub fn size(&self) -> usize {
        match self {
            Self::List(list) => list.size,
            Self::Map(map, _) => map.size,
            Self::Missing(text) | Self::Text(text) => VALUE_OVERHEAD + text.len(),
            Self::Item(item) => 2 * VALUE_OVERHEAD + item.value.len(),
            _ => VALUE_OVERHEAD,
        }
    }

    fn depth(&self) -> usize {
        match self {
            Self::List(list) => list.depth,
            Self::Map(map, _) => map.depth,
            _ => 0,
        }
    }

    pub fn kind(&self) -> &'static str {
        match self {
            Self::Pending | Self::Nil | Self::Missing(_) => "nil",
            Self::Bool(_) => "a boolean",
            Self::Int(_) => "an integer",
            Self::Float(_) => "a float",
            Self::Text(_) | Self::Item(_) => "a string",
            Self::List(_) => "a list",
            Self::Map(_, MapShape::Record(_)) => "a record",
            Self::Map(..) => "a map",
        }
    }

    /// The fault of being found where something else is needed.
    pub fn is_not(&self, expected: &'static str) -> Fault {
        match self {
            Self::Missing(words) => Fault::Absent(words.clone()),
            _ => Fault::Type { expected, got: self.kind() },
        }
    }

    pub fn is_nil(&self) -> bool {
        matches!(self, Self::Nil | Self::Missing(_))
    }

    pub fn is_true(&self) -> bool {
        match self {
            Self::Pending | Self::Nil | Self::Missing(_) => false,
            Self::Bool(flag) => *flag,
            Self::Int(number) => *number != 0,
            Self::Float(number) => *number != 0.0,
            Self::Text(text) => !text.is_empty(),
            Self::Item(item) => !item.value.is_empty() || item.key.is_empty(),
            Self::List(list) => !list.items.is_empty(),
            Self::Map(map, _) => !map.items.is_empty(),
        }
    }

    pub fn as_str(&self) -> Option<&str> {
        match self {
            Self::Text(text) => Some(text),
            Self::Item(item) => Some(&item.value),
            _ => None,
        }
    }

    pub fn as_float(&self) -> Option<f64> {
        match *self {
            Self::Int(number) => Some(number as f64),
            Self::Float(number) => Some(number),
            _ => None,
        }
    }

    /// `None` unless both are numbers or both are strings.
    pub fn order(&self, other: &Self) -> Option<Ordering> {
        match (self, other, self.as_str().zip(other.as_str())) {
            (Self::Int(a), Self::Int(b), _) => Some(a.cmp(b)),
            (_, _, Some((a, b))) => Some(a.cmp(b)),
            _ => self.as_float()?.partial_cmp(&other.as_float()?),
        }
    }

    pub fn equals(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Bool(a), Self::Bool(b)) => a == b,
            (Self::List(a), Self::List(b)) => {
                a.items.len() == b.items.len() && a.items.iter().zip(&b.items).all(|(a, b)| a.equals(b))
            }
            (Self::Map(a, _), Self::Map(b, _)) => {
                a.items.len() == b.items.len()
                    && a.items.iter().zip(&b.items).all(|(a, b)| a.0 == b.0 && a.1.equals(b.1))
            }
            _ => (self.is_nil() && other.is_nil()) || self.order(other) == Some(Ordering::Equal),
        }
    }

    /// What it holds under a key. A fault calls the key `shown`, since the key itself may be secret.
    pub fn get(&self, key: &str, shown: &str) -> Result<Self, Fault> {
        let no_field = || Fault::NoField { kind: self.kind(), name: excerpt(shown) };
        let missing = |place: &str| Self::Missing(format!("{place} has no item {:?}", excerpt(shown)).into());
        match self {
            Self::Pending | Self::Missing(_) => Ok(self.clone()),
            Self::Item(item) if key == "Key" => Ok(Self::Text(item.key.clone())),
            Self::Item(item) if key == "Value" => Ok(Self::Text(item.value.clone())),
            Self::Map(map, shape) => match (map.items.get(key), shape) {
                (Some(value), _) => Ok(value.clone()),
                (None, MapShape::Open | MapShape::Groups | MapShape::Ports) => Ok(missing("the map")),
                (None, MapShape::Strings) => Ok(Self::text("")),
                (None, MapShape::Record(_)) => Err(no_field()),
                (None, MapShape::Variable(path)) => Ok(missing(&format!("the variable at {path:?}"))),
            },
            _ => Err(no_field()),
        }
    }

    /// As Go's `%v` does, except that nothing is printed in place of a value that is not there.
    pub fn print(&self, out: &mut Buffer) -> Result<(), Fault> {
        self.print_with(None, out)
    }

    /// With this text for nil.
    pub fn print_with(&self, nil: Option<&str>, out: &mut Buffer) -> Result<(), Fault> {
        match self {
            Self::Pending => Ok(()),
            Self::Nil | Self::Missing(_) => out.push(nil.ok_or_else(|| self.is_not("a value to print"))?),
            Self::Bool(flag) => out.push(&flag.to_string()),
            Self::Int(number) => out.push(&number.to_string()),
            Self::Float(number) => out.push(&number.to_string()),
            Self::Text(text) => out.push(text),
            Self::Item(item) => out.push(&item.value),
            Self::List(list) => {
                out.push("[")?;
                for (index, value) in list.items.iter().enumerate() {
                    out.push(if index > 0 { " " } else { "" })?;
                    value.print_with(nil, out)?;
                }
                out.push("]")
            }
            Self::Map(_, MapShape::Record(Record::Listed)) => self.get("Path", "Path")?.print(out),
            Self::Map(map, _) => {
                out.push("map[")?;
                for (index, (key, value)) in map.items.iter().enumerate() {
                    out.push(if index > 0 { " " } else { "" })?;
                    out.push(key)?;
                    out.push(":")?;
                    value.print_with(nil, out)?;
                }
                out.push("]")
            }
        }
    }

    pub fn printed(&self) -> Result<Buffer, Fault> {
        let mut out = Buffer::default();
        self.print(&mut out)?;
        Ok(out)
    }
}

impl From<Buffer> for Value {
    fn from(buffer: Buffer) -> Self {
        Self::text(buffer.as_str())
    }
}
