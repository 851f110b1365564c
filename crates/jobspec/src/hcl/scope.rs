//! What names mean: variables, locals, and the variables of the loops around an expression.

use std::{collections::BTreeMap, ops::Range, rc::Rc, sync::Arc};

use hcl_edit::expr::Expression;

use super::{
    budget::Budget,
    fault::{EvalResult, Fault},
    value::{Entries, Val},
};
use crate::{
    finding::Finding,
    input::Input,
    source::{Source, Span},
};

pub enum Local<'a> {
    Waiting(&'a Expression),
    Evaluating,
    Done(EvalResult<Val>),
}

/// The state of one evaluation. Its methods are spread over the modules for each part of the language.
pub struct EvalScope<'a> {
    pub input: &'a Input,
    /// The file that the expression under evaluation is from.
    pub source: Arc<Source>,
    pub budget: Budget,
    /// Absent while the variables' own values are evaluated.
    pub variables: Option<Entries>,
    pub locals: BTreeMap<&'a str, Local<'a>>,
    /// Innermost last.
    pub bound: Vec<(String, Val)>,
    /// Expressions under evaluation, through all the locals that wait for each other.
    pub depth: usize,
    /// The size of the tree so far.
    pub emitted: usize,
    findings: Vec<Finding>,
}

/// More would bury the first, which is often the cause of the rest.
const MOST_FINDINGS: usize = 50;

impl<'a> EvalScope<'a> {
    pub fn new(input: &'a Input, source: Arc<Source>) -> Self {
        Self {
            input,
            source,
            budget: Budget::new(),
            variables: None,
            locals: BTreeMap::new(),
            bound: Vec::new(),
            depth: 0,
            emitted: 0,
            findings: Vec::new(),
        }
    }

    pub fn span(&self, node: &impl hcl_edit::Span) -> Span {
        self.source.span(range(node))
    }

    /// Notes a finding, once for each place however often a loop comes by.
    pub fn report(&mut self, finding: impl Into<Finding>) {
        let finding = finding.into();
        let mut alike = self.findings.iter().filter(|other| other.severity == finding.severity);
        let is_new = alike.clone().count() < MOST_FINDINGS
            && !alike.any(|other| *other == finding || (other.span.is_some() && other.span == finding.span));
        if is_new {
            self.findings.push(finding);
        }
    }

    pub fn is_refused(&self) -> bool {
        self.findings.iter().any(Finding::is_refusal)
    }

    pub fn into_findings(self) -> Vec<Finding> {
        self.findings
    }

    /// Runs `body` with a loop's variables set.
    pub fn binding<T>(&mut self, names: &[(Option<&str>, &Val)], body: impl FnOnce(&mut Self) -> T) -> T {
        let outer = self.bound.len();
        let named = names.iter().filter_map(|&(name, value)| Some((name?.to_owned(), value.clone())));
        self.bound.extend(named);
        let result = body(self);
        self.bound.truncate(outer);
        result
    }

    pub fn bound(&self, name: &str) -> Option<Val> {
        self.bound.iter().rev().find(|(bound, _)| bound == name).map(|(_, value)| value.clone())
    }

    /// `var.NAME` or `local.NAME`.
    pub fn member(&mut self, root: &str, name: &str) -> EvalResult<Val> {
        let Some(variables) = &self.variables else {
            let message = format!("a variable's value cannot refer to {root}.{name}");
            return Err(Fault::new(message, "compute it in a locals block"));
        };
        if root == "var" {
            return variables.get(name).cloned().ok_or_else(|| {
                let advice = format!("correct the name, or add a block: variable {name:?} {{}}");
                Fault::new(format!("variable {name:?} is not declared"), advice)
            });
        }
        let Some(local) = self.locals.get_mut(name) else {
            let advice = "correct the name, or set it in a locals block";
            return Err(Fault::new(format!("local {name:?} is not defined"), advice));
        };
        let result = match std::mem::replace(local, Local::Evaluating) {
            Local::Done(result) => result,
            Local::Evaluating => {
                return Err(Fault::limit(format!("local {name:?} depends on itself"), "break the cycle"));
            }
            Local::Waiting(expression) => {
                let bound = std::mem::take(&mut self.bound);
                let result = self.evaluate(expression);
                self.bound = bound;
                result
            }
        };
        if let Some(local) = self.locals.get_mut(name) {
            *local = Local::Done(result.clone());
        }
        result
    }

    /// `var` or `local` by itself.
    pub fn members(&mut self, root: &str) -> EvalResult<Val> {
        let names: Vec<Rc<str>> = match root {
            "var" => self.variables.iter().flat_map(Entries::keys).cloned().collect(),
            _ => self.locals.keys().map(|&name| name.into()).collect(),
        };
        self.budget.spend(names.iter().map(|name| super::budget::NODE + name.len()).sum())?;
        let entries = names.into_iter().map(|name| self.member(root, &name).map(|value| (name, value)));
        Val::map(entries.collect::<EvalResult<_>>()?)
    }
}

/// Everything that the parser returns has a span.
pub fn range(node: &impl hcl_edit::Span) -> Range<usize> {
    node.span().unwrap_or_default()
}
