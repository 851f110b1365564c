//! What rules can read of a node, under the names that Nomad gives it.

use std::{borrow::Cow, fmt, str::FromStr};

use drover_api::NodeSpec;

use crate::object::{Machine, NodeName};

/// A node, as rules see it.
#[derive(Clone, Copy)]
pub struct Site<'a> {
    pub machine: &'a Machine,
    pub settings: &'a NodeSpec,
}

impl<'a> Site<'a> {
    pub fn name(self) -> NodeName {
        self.machine.meta.key.node_name()
    }
}

type Reader = for<'a> fn(Site<'a>) -> Option<Cow<'a, str>>;

fn known(text: &str) -> Option<Cow<'_, str>> {
    (!text.is_empty()).then_some(Cow::Borrowed(text))
}

/// Kubernetes reports one line, such as `Debian GNU/Linux 12 (bookworm)` or `Ubuntu 24.04.1 LTS`.
fn os_version(image: &str) -> Option<&str> {
    image
        .split_whitespace()
        .map(|word| word.trim_start_matches('v'))
        .find(|it| it.starts_with(|c: char| c.is_ascii_digit()))
}

const BUILT_IN: [(&str, Reader); 14] = [
    ("node.unique.name", |it| known(&it.machine.meta.key.name)),
    ("node.unique.id", |it| known(&it.machine.meta.uid)),
    ("node.datacenter", |it| known(&it.settings.datacenter)),
    ("node.class", |it| known(it.settings.class.as_deref()?)),
    ("node.pool", |it| known(&it.settings.pool)),
    ("attr.kernel.name", |it| known(&it.machine.facts.system.os)),
    ("attr.kernel.version", |it| known(&it.machine.facts.system.kernel)),
    ("attr.cpu.arch", |it| known(&it.machine.facts.system.architecture)),
    ("attr.cpu.numcores", |it| Some(it.machine.facts.system.cores?.to_string().into())),
    ("attr.memory.totalbytes", |it| Some(it.machine.facts.system.memory?.to_string().into())),
    ("attr.os.name", |it| {
        Some(it.machine.facts.system.image.split_whitespace().next()?.to_lowercase().into())
    }),
    ("attr.os.version", |it| known(os_version(&it.machine.facts.system.image)?)),
    ("attr.unique.hostname", |it| {
        known(
            it.machine
                .facts
                .labels
                .get("kubernetes.io/hostname")
                .map_or(&it.machine.meta.key.name, String::as_str),
        )
    }),
    ("attr.unique.network.ip-address", |it| Some(it.machine.facts.address?.to_string().into())),
];

#[derive(Clone, Debug)]
pub enum Attribute {
    BuiltIn(&'static str, Reader),
    Meta(String),
    Label(String),
}

#[derive(Debug, thiserror::Error)]
#[error("{0} is not a known attribute: use meta.<key>, label.<key> or one of {names}", names = BUILT_IN.map(|it| it.0).join(", "))]
pub struct UnknownAttribute(String);

impl Attribute {
    pub fn node_name() -> Self {
        let [(name, read), ..] = BUILT_IN;
        Self::BuiltIn(name, read)
    }

    pub fn of<'a>(&self, site: Site<'a>) -> Option<Cow<'a, str>> {
        match self {
            Self::BuiltIn(_, read) => read(site),
            Self::Meta(key) => site.settings.meta.get(key).map(Into::into),
            Self::Label(key) => site.machine.facts.labels.get(key).map(Into::into),
        }
    }
}

impl FromStr for Attribute {
    type Err = UnknownAttribute;

    /// With or without Nomad's `${...}` around it.
    fn from_str(text: &str) -> Result<Self, UnknownAttribute> {
        let name = text.strip_prefix("${").and_then(|rest| rest.strip_suffix('}')).unwrap_or(text);
        match name.split_once('.').filter(|_| !name.contains('}')) {
            Some(("meta", key)) => Ok(Self::Meta(key.to_owned())),
            Some(("label", key)) => Ok(Self::Label(key.to_owned())),
            _ => (BUILT_IN.into_iter().find(|(known, _)| *known == name))
                .map(|(name, read)| Self::BuiltIn(name, read))
                .ok_or_else(|| UnknownAttribute(text.to_owned())),
        }
    }
}

impl fmt::Display for Attribute {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::BuiltIn(name, _) => f.write_str(name),
            Self::Meta(key) => write!(f, "meta.{key}"),
            Self::Label(key) => write!(f, "label.{key}"),
        }
    }
}
