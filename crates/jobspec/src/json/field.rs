//! How a key of the JSON form is written in the HCL form.

use heck::ToSnakeCase;

pub type BlockShape = &'static [Field];

#[derive(Clone, Copy)]
pub struct Field {
    /// Matched in any case, as Go does.
    pub key: &'static str,
    /// The HCL name, where it is not the key in snake case.
    name: Option<&'static str>,
    pub rule: Rule,
    pub unset: Unset,
}

#[derive(Clone, Copy)]
pub enum Rule {
    Attribute,
    /// An attribute, given in nanoseconds.
    Duration,
    /// A block whose names are the user's own.
    Map,
    /// A block for an object, or for each of a list of them.
    Blocks(BlockShape),
    /// A block that means nothing when it is empty.
    Settings(BlockShape),
    /// A labelled block for each entry of an object.
    Named(BlockShape),
    /// Blocks that Drover has no use for, so that only their presence matters.
    Opaque,
    Label,
    /// The server's own bookkeeping.
    Skipped,
    /// The mark of one run of a job, which would run again if it were imported: what the refusal says.
    Run(&'static str),
}

/// What stands for "not set", besides `null` and an empty string, list or object.
#[derive(Clone, Copy)]
pub enum Unset {
    /// 0 and `false`.
    Zero,
    /// Nomad's default, which its server fills in.
    Default(&'static str),
    /// Nothing else: zero is a choice, or the default depends on what is inherited.
    Nothing,
}

pub const fn field(key: &'static str, rule: Rule) -> Field {
    Field { key, name: None, rule, unset: Unset::Zero }
}

pub const fn plain(key: &'static str) -> Field {
    field(key, Rule::Attribute)
}

pub const fn duration(key: &'static str) -> Field {
    field(key, Rule::Duration)
}

pub const fn map(key: &'static str) -> Field {
    field(key, Rule::Map)
}

pub const fn blocks(key: &'static str, name: &'static str, shape: BlockShape) -> Field {
    field(key, Rule::Blocks(shape)).named(name)
}

pub const fn settings(key: &'static str, name: &'static str, shape: BlockShape) -> Field {
    field(key, Rule::Settings(shape)).named(name)
}

pub const fn opaque(key: &'static str) -> Field {
    field(key, Rule::Opaque)
}

pub const fn label(key: &'static str) -> Field {
    field(key, Rule::Label)
}

pub const fn skipped(key: &'static str) -> Field {
    field(key, Rule::Skipped)
}

impl Field {
    pub const fn named(self, name: &'static str) -> Self {
        Self { name: Some(name), ..self }
    }

    pub const fn or(self, default: &'static str) -> Self {
        Self { unset: Unset::Default(default), ..self }
    }

    pub const fn even_zero(self) -> Self {
        Self { unset: Unset::Nothing, ..self }
    }

    pub fn name(&self) -> String {
        self.name.map_or_else(|| self.key.to_snake_case(), str::to_owned)
    }
}
