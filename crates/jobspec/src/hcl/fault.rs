//! Why an expression has no value.

use crate::{finding::Finding, source::Span};

pub type EvalResult<T> = Result<T, Fault>;

#[derive(Clone, Debug)]
pub struct Fault {
    finding: Box<Finding>,
    /// Nomad would have had a value here. `try` and `can` must not hide that, or they would choose
    /// otherwise than they do in Nomad.
    pub is_limit: bool,
}

impl Fault {
    /// A mistake in the file.
    pub fn new(message: impl Into<String>, advice: impl Into<String>) -> Self {
        Self { finding: Box::new(Finding::unplaced(message, advice)), is_limit: false }
    }

    /// A limit of Drover's.
    pub fn limit(message: impl Into<String>, advice: impl Into<String>) -> Self {
        Self { is_limit: true, ..Self::new(message, advice) }
    }

    /// Places the fault, unless something further in already has.
    pub fn at(mut self, span: &Span) -> Self {
        self.finding.span.get_or_insert_with(|| span.clone());
        self
    }

    /// Says what was being done.
    pub fn within(mut self, context: &str) -> Self {
        self.finding.message = format!("{context}: {}", self.finding.message);
        self
    }
}

impl From<String> for Fault {
    fn from(message: String) -> Self {
        Self::new(message, "correct the expression")
    }
}

impl From<&str> for Fault {
    fn from(message: &str) -> Self {
        message.to_owned().into()
    }
}

impl From<Fault> for Finding {
    fn from(fault: Fault) -> Self {
        *fault.finding
    }
}
