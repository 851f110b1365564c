//! `periodic` and `parameterized`.

use drover_api::{JobSpec, Parameterized, PayloadRule, Periodic, build};
use drover_template::cron;

use super::{
    directories::Place,
    reader::{Reader, Spanned},
    report::Report,
};
use crate::source::Span;

const PAYLOAD_RULES: [(&str, PayloadRule); 3] = [
    ("optional", PayloadRule::Optional),
    ("required", PayloadRule::Required),
    ("forbidden", PayloadRule::Forbidden),
];

pub fn read(job: &mut Reader, spec: &mut JobSpec) {
    let (periodic, parameterized) = (job.block("periodic"), job.block("parameterized"));
    let spans: Vec<_> = periodic.iter().chain(&parameterized).map(|block| block.span).collect();
    match spans[..] {
        [span] if !spec.type_.is_batch() => {
            job.report.refuse(
                span,
                "only a batch job is launched so",
                "set type = \"batch\" or \"sysbatch\"",
            );
        }
        [_, span] => job.report.refuse(
            span,
            "a Job cannot be both periodic and parameterized",
            "keep `parameterized`, and let a periodic Job dispatch it",
        ),
        _ => {}
    }
    if let Some(mut block) = periodic {
        spec.suspend |= block.flag("enabled").is_some_and(|enabled| !enabled.value);
        spec.periodic = Some(schedule(block));
    }
    spec.parameterized = parameterized.map(parameters);
}

fn schedule(mut block: Reader) -> Periodic {
    let mut crons: Vec<_> = block.text("cron").into_iter().chain(block.list("crons")).collect();
    for cron in &mut crons {
        cron.value = cron::from_nomad(&cron.value);
        if cron::has_range_to_sunday(&cron.value) {
            let message = "this runs on Sundays too, which Nomad leaves out of a range that ends on one";
            block.report.warn(&cron.span, message, "list the days that you mean");
        }
    }
    let zone = block.text("time_zone").filter(|zone| zone.value != "UTC");
    if crons.is_empty() {
        block.report.refuse(block.span, "`periodic` has no `crons`", "add them");
    }
    let check = |span: &Span, periodic: Periodic| {
        if let Err(error) = (block.report.options.check)(&build!(JobSpec { periodic: Some(periodic) })) {
            let advice = "write five to seven fields or an @ word, and a zone such as Europe/Oslo";
            block.report.refuse(span, error.problem, advice);
        }
    };
    for cron in &crons {
        check(&cron.span, build!(Periodic { crons: vec![cron.value.clone()] }));
    }
    if let Some(zone) = &zone {
        if zone.value == "Local" {
            let advice = "name the zone of Nomad's servers if it was another, such as Europe/Oslo";
            block.report.warn(&zone.span, "the zone `Local` is that of the controller, which is UTC", advice);
        }
        check(&zone.span, build!(Periodic { time_zone: Some(zone.value.clone()) }));
    }
    build!(Periodic {
        crons: crons.into_iter().map(|cron| cron.value).collect(),
        time_zone: zone.map(|zone| zone.value),
        prohibit_overlap: block.on("prohibit_overlap").is_some()
    })
}

fn parameters(mut block: Reader) -> Parameterized {
    let (required, optional) = (block.list("meta_required"), block.list("meta_optional"));
    for key in optional.iter().filter(|key| required.iter().any(|other| other.value == key.value)) {
        block.report.refuse(&key.span, "this key is both required and optional", "list it once");
    }
    build!(Parameterized {
        payload: block.choice("payload", &PAYLOAD_RULES).map(|rule| rule.value).unwrap_or_default(),
        meta_required: required.into_iter().map(|key| key.value).collect(),
        meta_optional: optional.into_iter().map(|key| key.value).collect(),
        payload_path: None,
    })
}

/// A Job has one path for the payload, where Nomad has one for each task.
pub fn place_payload(report: &Report, spec: &mut JobSpec, payloads: &[Spanned<Place>]) {
    let Some(first) = payloads.first() else { return };
    match spec.parameterized.as_mut().filter(|parameterized| parameterized.payload != PayloadRule::Forbidden)
    {
        Some(parameterized) => {
            parameterized.payload_path = Some(first.path()).filter(|path| path != "/local/payload");
        }
        None => {
            report.warn(&first.span, "`dispatch_payload` is left out: this job gets no payload", "remove it")
        }
    }
    for other in payloads.iter().filter(|other| other.value != first.value) {
        let message = format!("all tasks find the payload at one path, and another has {}", first.path());
        report.refuse(&other.span, message, "give each task the same `file`");
    }
}
