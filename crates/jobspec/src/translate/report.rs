//! Collects the findings of one translation and the names that it changes, and applies the user's waivers.

use std::{cell::RefCell, collections::BTreeMap};

use super::stored_names::NomadNames;
use crate::{Finding, Options, source::Span};

/// Nobody reads more, and a `dynamic` block can make any number.
const MOST_FINDINGS: usize = 500;

pub struct Report {
    pub options: Options,
    pub nomad_names: RefCell<NomadNames>,
    /// The different credentials that artifacts have for each item of their Secret.
    pub credentials: RefCell<BTreeMap<String, Vec<String>>>,
    findings: RefCell<Vec<Finding>>,
}

impl Report {
    pub fn new(options: &Options) -> Self {
        Self {
            options: options.clone(),
            nomad_names: RefCell::default(),
            credentials: RefCell::default(),
            findings: RefCell::default(),
        }
    }

    /// The result differs from what Nomad would do.
    pub fn warn(&self, span: &Span, message: impl Into<String>, advice: impl Into<String>) {
        self.add(Finding::warning(span, message, advice));
    }

    /// There can be no result until the file or the flags change.
    pub fn refuse(&self, span: &Span, message: impl Into<String>, advice: impl Into<String>) {
        self.add(Finding::refusal(span, message, advice));
    }

    /// A refusal that the user can waive. The caller goes on as if it were waived, which `otherwise`
    /// describes.
    pub fn refuse_waivable(
        &self,
        waiver: &'static str,
        span: &Span,
        message: &str,
        advice: &str,
        otherwise: &str,
    ) {
        let finding = if self.options.waivers.contains(waiver) {
            Finding::warning(span, format!("{message}; waived, so {otherwise}"), advice)
        } else {
            Finding::refusal(span, message, format!("{advice}. With --waive {waiver}, {otherwise}"))
        };
        self.add(Finding { waiver: Some(waiver), ..finding });
    }

    pub fn has_refused(&self) -> bool {
        self.findings.borrow().iter().any(Finding::is_refusal)
    }

    /// What a job says once may be read for each of its groups.
    fn add(&self, finding: Finding) {
        let mut findings = self.findings.borrow_mut();
        let place = |finding: &Finding| finding.span.as_ref().map(Span::start);
        if findings.len() == MOST_FINDINGS {
            let message = format!("there are more than {MOST_FINDINGS} findings");
            findings.push(Finding::unplaced(message, "deal with these first"));
        } else if findings.len() < MOST_FINDINGS
            && !findings
                .iter()
                .any(|other| place(other) == place(&finding) && other.message == finding.message)
        {
            findings.push(finding);
        }
    }

    pub fn into_findings(self) -> Vec<Finding> {
        self.findings.into_inner()
    }
}
