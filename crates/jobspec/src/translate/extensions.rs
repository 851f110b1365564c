//! The settings that Nomad lacks. They are keys of the job's `meta`, so that Nomad still takes the file.

use drover_api::{GoDuration, JobSpec, JobType};

use super::{reader::Spanned, report::Report};
use crate::options::WAIVERS_KEY;

/// Returns the name of the PriorityClass, which each group's template takes.
pub fn read(report: &Report, meta: &[(String, Spanned<String>)], spec: &mut JobSpec) -> Option<String> {
    let mut priority_class = None;
    for (key, text) in meta {
        let refuse =
            |message: &str, advice: &str| report.refuse(&text.span, format!("`{key}` {message}"), advice);
        match (key.as_str(), &mut spec.parameterized) {
            ("drover_deadline", _) if spec.type_ != JobType::Batch => {
                refuse("is for batch jobs", "remove it")
            }
            ("drover_deadline", _) => {
                spec.deadline = text.trim().parse().ok().filter(|limit: &GoDuration| limit.0.as_secs() > 0);
                if spec.deadline.is_none() {
                    refuse("is no duration of a second or more", "write one with the units h, m and s and no spaces, such as \"1h30m\"");
                }
            }
            ("drover_max_running", None) => refuse("is for parameterized jobs", "remove it"),
            ("drover_max_running", Some(parameters)) => {
                parameters.max_running = text.trim().parse().ok().filter(|&limit| limit > 0);
                if parameters.max_running.is_none() {
                    refuse("is no number from 1 to 65535", "write how many dispatches may run at once");
                }
            }
            ("drover_priority_class", _) => {
                priority_class = Some(text.trim().to_owned()).filter(|name| !name.is_empty())
            }
            (other, _) if other.starts_with("drover_") && other != WAIVERS_KEY => report.warn(
                &text.span,
                format!("`{key}` is no setting of Drover's, so it is only meta"),
                "the settings are drover_deadline, drover_max_running, drover_priority_class and drover_waive",
            ),
            _ => {}
        }
    }
    priority_class
}
