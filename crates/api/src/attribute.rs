//! The names that Nomad gives to what rules can read of a node.

use std::{fmt, str::FromStr};

#[derive(Clone, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub enum AttributeName {
    NodeName,
    NodeId,
    Datacenter,
    Class,
    Pool,
    KernelName,
    KernelVersion,
    Architecture,
    Cores,
    Memory,
    OsName,
    OsVersion,
    Hostname,
    Address,
    Meta(String),
    Label(String),
}

const BUILT_IN: [(&str, AttributeName); 14] = [
    ("node.unique.name", AttributeName::NodeName),
    ("node.unique.id", AttributeName::NodeId),
    ("node.datacenter", AttributeName::Datacenter),
    ("node.class", AttributeName::Class),
    ("node.pool", AttributeName::Pool),
    ("attr.kernel.name", AttributeName::KernelName),
    ("attr.kernel.version", AttributeName::KernelVersion),
    ("attr.cpu.arch", AttributeName::Architecture),
    ("attr.cpu.numcores", AttributeName::Cores),
    ("attr.memory.totalbytes", AttributeName::Memory),
    ("attr.os.name", AttributeName::OsName),
    ("attr.os.version", AttributeName::OsVersion),
    ("attr.unique.hostname", AttributeName::Hostname),
    ("attr.unique.network.ip-address", AttributeName::Address),
];

#[derive(Debug, thiserror::Error)]
#[error(
    "{0} is not a known attribute: use meta.<key>, label.<key> or one of {names}",
    names = BUILT_IN.map(|(name, _)| name).join(", ")
)]
pub struct UnknownAttribute(String);

impl FromStr for AttributeName {
    type Err = UnknownAttribute;

    /// Reads a name with or without Nomad's `${...}` around it.
    fn from_str(text: &str) -> Result<Self, UnknownAttribute> {
        let name = text.strip_prefix("${").and_then(|rest| rest.strip_suffix('}')).unwrap_or(text);
        match name.split_once('.') {
            Some(("meta", key)) if !key.contains('}') => Ok(Self::Meta(key.to_owned())),
            Some(("label", key)) if !key.contains('}') => Ok(Self::Label(key.to_owned())),
            _ => match BUILT_IN.into_iter().find(|(known, _)| *known == name) {
                Some((_, attribute)) => Ok(attribute),
                None => Err(UnknownAttribute(text.to_owned())),
            },
        }
    }
}

impl fmt::Display for AttributeName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Meta(key) => write!(f, "meta.{key}"),
            Self::Label(key) => write!(f, "label.{key}"),
            _ => {
                let built_in = BUILT_IN.into_iter().find(|(_, attribute)| attribute == self);
                f.write_str(built_in.map_or("", |(name, _)| name))
            }
        }
    }
}
