//! What rules can read of a node, under the names that Nomad gives it.

use std::{borrow::Cow, fmt, str::FromStr};

use drover_api::{AttributeName, NodeSpec, UnknownAttribute};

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

fn known(text: &str) -> Option<Cow<'_, str>> {
    (!text.is_empty()).then_some(Cow::Borrowed(text))
}

/// Kubernetes reports one line, such as `Debian GNU/Linux 12 (bookworm)` or `Ubuntu 24.04.1 LTS`.
fn os_version(image: &str) -> Option<&str> {
    image
        .split_whitespace()
        .map(|word| word.trim_start_matches('v'))
        .find(|word| word.starts_with(|c: char| c.is_ascii_digit()))
}

#[derive(Clone, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub struct Attribute(AttributeName);

impl Attribute {
    pub fn node_name() -> Self {
        Self(AttributeName::NodeName)
    }

    pub fn of<'a>(&self, site: Site<'a>) -> Option<Cow<'a, str>> {
        let Site { machine, settings } = site;
        let facts = &machine.facts;
        match &self.0 {
            AttributeName::NodeName => known(&machine.meta.key.name),
            AttributeName::NodeId => known(&machine.meta.uid),
            AttributeName::Datacenter => known(&settings.datacenter),
            AttributeName::Class => known(settings.class.as_deref()?),
            AttributeName::Pool => known(&settings.pool),
            AttributeName::KernelName => known(&facts.system.os),
            AttributeName::KernelVersion => known(&facts.system.kernel),
            AttributeName::Architecture => known(&facts.system.architecture),
            AttributeName::Cores => Some(facts.system.cores?.to_string().into()),
            AttributeName::Memory => Some(facts.system.memory?.to_string().into()),
            AttributeName::OsName => {
                Some(facts.system.image.split_whitespace().next()?.to_lowercase().into())
            }
            AttributeName::OsVersion => known(os_version(&facts.system.image)?),
            AttributeName::Hostname => known(
                facts.labels.get("kubernetes.io/hostname").map_or(&machine.meta.key.name, String::as_str),
            ),
            AttributeName::Address => Some(facts.address?.to_string().into()),
            AttributeName::Meta(key) => settings.meta.get(key).map(Into::into),
            AttributeName::Label(key) => facts.labels.get(key).map(Into::into),
        }
    }
}

impl FromStr for Attribute {
    type Err = UnknownAttribute;

    fn from_str(text: &str) -> Result<Self, UnknownAttribute> {
        text.parse().map(Self)
    }
}

impl fmt::Display for Attribute {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
