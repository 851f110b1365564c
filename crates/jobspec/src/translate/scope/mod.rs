//! What a run-time reference such as `${NOMAD_PORT_http}` means.

mod spelling;

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet},
};

use drover_api::env_label;

pub use self::spelling::verbatim;
use super::{credentials, placement, reader::Spanned, report::Report};
use crate::{
    source::Span,
    tree::{Part, Text},
};

/// Variables that name one another could otherwise multiply without end.
const DEEPEST: usize = 8;
const MOST_ADDED: usize = 16 << 10;

/// Attributes that a container can have without a rendered file.
pub const NODE_NAME: &str = "node.unique.name";
pub const POD_ADDRESS: &str = "DROVER_POD_IP";
pub const NODE_ADDRESS: &str = "attr.unique.network.ip-address";

#[derive(Clone, Debug)]
enum Binding {
    /// The pod has no such variable, or has another value for it.
    Constant(String),
    /// Drover gives the pod a variable of this name. Its value may be known already.
    Provided(String, Option<String>),
    /// The container's `env` has it, with this value in Nomad's syntax.
    Defined(Spanned<String>),
    /// A template sets it.
    Rendered,
}

#[derive(Debug, PartialEq)]
pub enum Piece {
    Text(String),
    /// A variable that Drover provides.
    Provided(String),
    /// A variable that only the container has.
    Own(String),
    Attribute(String),
    /// A reference to nothing, as it is written.
    Unknown(String),
}

#[derive(Clone)]
pub struct Scope<'a> {
    pub report: &'a Report,
    names: BTreeMap<String, Binding>,
    /// Templates set variables, of which not all names may be known.
    pub has_env_templates: bool,
    /// The node's attributes that the container needs as variables.
    pub attributes: RefCell<BTreeSet<String>>,
}

pub fn has_references(text: &str) -> bool {
    Text(text.to_owned()).parts().iter().any(|part| matches!(part, Part::Reference { .. }))
}

/// The variable that holds an attribute of the node.
pub fn variable_of(attribute: &str) -> String {
    match attribute {
        NODE_NAME => "DROVER_NODE_NAME".to_owned(),
        NODE_ADDRESS => "DROVER_NODE_IP".to_owned(),
        _ => format!("DROVER_{}", env_label(attribute)),
    }
}

impl<'a> Scope<'a> {
    /// `name` is the Job's, and `id` and `title` are the job's ID and name in the file.
    pub fn of_job(report: &'a Report, name: &str, id: &str, title: &str, namespace: Option<&str>) -> Self {
        let mut scope =
            Self { report, names: BTreeMap::new(), has_env_templates: false, attributes: RefCell::default() };
        for name in ["ALLOC_ID", "SHORT_ALLOC_ID", "ALLOC_NAME", "ALLOC_INDEX", "DC", "JOB_PARENT_ID"] {
            scope.provide(&format!("NOMAD_{name}"), None);
        }
        scope.provide("NOMAD_NAMESPACE", namespace);
        scope.provide("NOMAD_REGION", Some("global"));
        scope.alias("node.datacenter", "NOMAD_DC");
        scope.alias("node.region", "NOMAD_REGION");
        scope.name("NOMAD_JOB_ID", id, name);
        scope.name("NOMAD_JOB_NAME", title, name);
        for (name, path) in [("TASK", "/local"), ("SECRETS", "/secrets"), ("ALLOC", "/alloc")] {
            scope.constant(&format!("NOMAD_{name}_DIR"), path);
        }
        scope
    }

    pub fn constant(&mut self, name: &str, value: &str) {
        self.names.insert(name.to_owned(), Binding::Constant(value.to_owned()));
    }

    pub fn provide(&mut self, name: &str, value: Option<&str>) {
        self.names.insert(name.to_owned(), Binding::Provided(name.to_owned(), value.map(str::to_owned)));
    }

    pub fn alias(&mut self, name: &str, other: &str) {
        if let Some(binding) = self.names.get(other).cloned() {
            self.names.insert(name.to_owned(), binding);
        }
    }

    /// A reference to the name of something that was renamed keeps the value that it has in Nomad.
    pub fn name(&mut self, variable: &str, in_nomad: &str, here: &str) {
        if in_nomad == here { self.provide(variable, Some(here)) } else { self.constant(variable, in_nomad) }
    }

    pub fn define(&mut self, name: &str, value: Spanned<String>) {
        self.names.insert(name.to_owned(), Binding::Defined(value));
    }

    pub fn render(&mut self, name: &str) {
        self.names.insert(name.to_owned(), Binding::Rendered);
    }

    pub fn provide_meta(&mut self, key: &str, value: Option<&str>) {
        for key in [env_label(key).to_uppercase(), env_label(key)] {
            self.provide(&format!("NOMAD_META_{key}"), value);
        }
    }

    pub fn define_meta(&mut self, meta: Vec<(String, Spanned<String>)>) {
        for (key, value) in meta {
            for key in [env_label(&key).to_uppercase(), env_label(&key)] {
                self.define(&format!("NOMAD_META_{key}"), value.clone());
            }
        }
    }

    /// Makes real variables of the names that so far only a reference could read, since the task may read them too:
    /// all that have a value of their own, and the aliases in `text`. Those of the directories come with their mounts.
    pub fn export(&mut self, text: &str, span: &Span) {
        let is_wanted = |name: &str| name.starts_with("NOMAD_") && !name.ends_with("_DIR");
        for (name, binding) in &mut self.names {
            let value = match binding {
                Binding::Constant(value) if is_wanted(name) => value.clone(),
                Binding::Provided(other, _) if other != name && is_wanted(name) && text.contains(name) => {
                    format!("${{{other}}}")
                }
                _ => continue,
            };
            *binding = Binding::Defined(Spanned::new(value, span));
        }
    }

    /// What the container's `env` must hold.
    pub fn defined(&self) -> impl Iterator<Item = (&String, &Spanned<String>)> {
        self.names.iter().filter_map(|(name, binding)| match binding {
            Binding::Defined(value) => Some((name, value)),
            _ => None,
        })
    }

    pub fn knows(&self, name: &str) -> bool {
        self.names.contains_key(name)
    }

    /// With `inline`, whatever is known already stands in for its name.
    pub fn pieces(&self, text: &Spanned<String>, inline: bool) -> Vec<Piece> {
        let (mut pieces, mut room) = (Vec::new(), Some(MOST_ADDED));
        self.resolve(text, inline.then_some(DEEPEST), &mut pieces, &mut room);
        if room.is_none() {
            let message = "the variables in this value make it too long, or refer to one another";
            self.report.refuse(&text.span, message, "write the value out");
        }
        pieces
    }

    fn resolve(
        &self,
        text: &Spanned<String>,
        depth: Option<usize>,
        pieces: &mut Vec<Piece>,
        room: &mut Option<usize>,
    ) {
        for part in Text(text.value.clone()).parts() {
            let (name, written) = match part {
                Part::Literal(literal) => {
                    pieces.push(Piece::Text(literal.to_owned()));
                    continue;
                }
                Part::Reference { name, written } => (name, written),
            };
            // The labels of ports and the keys of meta are spelt with underscores in a variable's name.
            let spelt = if name.starts_with("NOMAD_") && !self.knows(name) {
                env_label(name)
            } else {
                name.to_owned()
            };
            let binding = self.names.get(&spelt);
            let added = match (binding, depth) {
                (Some(Binding::Defined(_)), Some(0)) => usize::MAX,
                (Some(Binding::Constant(value)), _)
                | (
                    Some(Binding::Provided(_, Some(value)) | Binding::Defined(Spanned { value, .. })),
                    Some(_),
                ) => value.len(),
                _ => 0,
            };
            *room = room.and_then(|left| left.checked_sub(added));
            if room.is_none() {
                return;
            }
            pieces.push(match (binding, depth) {
                (Some(Binding::Constant(value)), _) | (Some(Binding::Provided(_, Some(value))), Some(_)) => {
                    Piece::Text(value.clone())
                }
                (Some(Binding::Defined(value)), Some(depth)) => {
                    self.resolve(value, Some(depth - 1), pieces, room);
                    continue;
                }
                (Some(Binding::Provided(name, _)), _) => Piece::Provided(name.clone()),
                (Some(Binding::Defined(_) | Binding::Rendered), _) => Piece::Own(spelt),
                (None, _) if name.starts_with(credentials::PREFIX) => Piece::Own(spelt),
                (None, _) if name == "attr.unique.hostname" => Piece::Attribute(NODE_NAME.to_owned()),
                (None, _) if placement::is_attribute(name) => {
                    Piece::Attribute(placement::attribute(self.report, name, &text.span.narrow(written)))
                }
                (None, _) => Piece::Unknown(written.to_owned()),
            });
        }
    }

    pub fn warn_unknown(&self, span: &Span, written: &str) {
        let message = format!("nothing here sets {written}, so it stays as it is written");
        self.report.warn(&span.narrow(written), message, "check the name, unless a shell is to read it");
    }

    /// The value, if it is the same for every pod.
    pub fn known(&self, text: &Spanned<String>) -> Option<String> {
        let text_of = |piece| if let Piece::Text(text) = piece { Some(text) } else { None };
        self.pieces(text, true).into_iter().map(text_of).collect()
    }

    /// For a field that Kubernetes does not interpolate.
    pub fn fixed(&self, text: &Spanned<String>) -> Option<Spanned<String>> {
        let value = self.known(text);
        if value.is_none() {
            self.refuse_unfixed(text, "write the value out, or make it a `variable`");
        }
        value.map(|value| Spanned::new(value, &text.span))
    }

    /// Says why a text has no value yet.
    pub fn refuse_unfixed(&self, text: &Spanned<String>, advice: &str) {
        let cause = |piece| match piece {
            Piece::Unknown(written) => {
                Some(format!("nothing here sets {written}, which may be another tool's placeholder"))
            }
            Piece::Own(name) => {
                Some(format!("a template sets {name}, but this field is fixed before any is rendered"))
            }
            _ => None,
        };
        let message = self.pieces(text, true).into_iter().find_map(cause).unwrap_or_else(|| {
            "this value is not known before a pod is placed, as this field must be".to_owned()
        });
        self.report.refuse(&text.span, message, advice);
    }
}
