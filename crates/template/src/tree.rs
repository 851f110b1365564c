//! A parsed template. Its functions and variables are resolved, so rendering looks up no name but a
//! defined template's.

use std::collections::{BTreeMap, BTreeSet};

use super::{Source, functions::Function, value::Value};

pub struct Tree {
    pub body: Vec<Node>,
    pub defined: BTreeMap<String, Vec<Node>>,
    /// Exact, since a function can only be reached by its name in the source.
    pub sources: BTreeSet<Source>,
    pub calls: Vec<CallSite>,
}

/// A call of a function, as far as the source tells.
pub struct CallSite {
    pub line: usize,
    pub function: &'static Function,
    /// One for each argument, the piped one included. `None` where it is computed.
    pub literals: Vec<Option<Value>>,
}

pub struct Node {
    pub line: usize,
    pub kind: Kind,
}

pub enum Kind {
    Text(String),
    /// Prints its value, unless it sets a variable.
    Action(Pipeline),
    /// An `if` or `with` and its `else if`s, side by side so that a long chain is not deep.
    Choice {
        branches: Vec<Branch>,
        otherwise: Vec<Node>,
    },
    Range {
        over: Pipeline,
        body: Vec<Node>,
        otherwise: Vec<Node>,
    },
    Template {
        name: String,
        argument: Option<Pipeline>,
    },
    Break,
    Continue,
}

pub struct Branch {
    pub line: usize,
    pub test: Pipeline,
    /// `with`, not `if`.
    pub moves_dot: bool,
    pub body: Vec<Node>,
}

/// A variable's place among those of its template.
pub type Slot = usize;

/// The slot of `$`.
pub const ROOT: Slot = 0;

pub struct Pipeline {
    pub sets: Vec<Slot>,
    /// `:=`, not `=`.
    pub declares: bool,
    pub first: Operand,
    /// Each takes the value so far as its last argument.
    pub rest: Vec<Invocation>,
}

pub struct Invocation {
    pub function: &'static Function,
    pub arguments: Vec<Operand>,
}

pub struct Operand {
    pub term: Term,
    pub fields: Vec<String>,
}

impl Operand {
    /// The variable that it is, with no field after it.
    pub fn variable(&self) -> Option<Slot> {
        match self.term {
            Term::Variable(slot) if self.fields.is_empty() => Some(slot),
            _ => None,
        }
    }

    pub fn literal(&self) -> Option<Value> {
        match &self.term {
            Term::Literal(value) if self.fields.is_empty() => Some(value.clone()),
            _ => None,
        }
    }
}

pub enum Term {
    Dot,
    Literal(Value),
    Variable(Slot),
    Call(Invocation),
    Group(Box<Pipeline>),
}
