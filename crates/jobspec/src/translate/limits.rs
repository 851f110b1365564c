//! The last check of a translated Job: against the schema of the definition itself, and by the
//! controller's own reading of it. Neither is restated here, so neither can drift.

use drover_api::Job;

use super::report::Report;
use crate::{schema, source::Span};

/// etcd takes 1.5 MiB, and the status and the field managers need their share.
const LARGEST_JOB: usize = 1 << 20;

/// `groups` has the span of each of the Job's groups.
pub fn check(report: &Report, job: &Job, whole: &Span, groups: &[Span]) {
    let value = serde_json::to_value(job).unwrap_or_default();
    let errors = schema::check(&value["spec"]);
    let mut problems: Vec<_> =
        errors.iter().map(|error| format!("{} {}", error.field, error.problem)).collect();
    if value.to_string().len() > LARGEST_JOB {
        problems.push("the Job is over 1 MiB".to_owned());
    }
    if problems.is_empty()
        && let Err(error) = (report.options.check)(&job.spec)
    {
        problems.push(error.to_string());
    }
    for problem in problems {
        let position = problem
            .strip_prefix("spec.groups[")
            .and_then(|rest| rest.split_once(']')?.0.parse::<usize>().ok());
        let span = position.and_then(|position| groups.get(position)).unwrap_or(whole);
        report.refuse(
            span,
            format!("the Job would be refused: {problem}"),
            "change what that field is made from",
        );
    }
}
