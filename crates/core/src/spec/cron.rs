//! A periodic Job's times. croner works on another major version of jiff than kube does, so only whole
//! seconds cross this module's edge.

use croner::{
    Cron,
    parser::{CronParser, FixedTimeRule},
};
use drover_api::Periodic;
use drover_template::cron;
use k8s_openapi::jiff::Timestamp;
use zoned::{ZonedDateTime, tz::TimeZone};

use super::SpecError;

#[derive(Debug)]
pub struct Timetable {
    crons: Vec<Cron>,
    zone: TimeZone,
}

impl Timetable {
    pub fn new(periodic: &Periodic) -> Result<Self, SpecError> {
        let name = periodic.time_zone.as_deref().unwrap_or("UTC");
        // In Nomad, `Local` is the zone of the server that leads. All of Drover's replicas keep UTC.
        let zone = TimeZone::get(if name == "Local" { "UTC" } else { name });
        let zone = zone.map_err(|_| {
            SpecError::new("spec.periodic.timeZone", format!("{name:?} is not an IANA time zone"))
        })?;
        // A line that names its times runs once on a day when they are skipped or happen twice.
        let parser =
            CronParser::builder().sloppy_ranges(true).fixed_time_rule(FixedTimeRule::NoWildcard).build();
        let read = |line: &str| match line.split_whitespace().count() {
            // Nomad's six fields end with the year, where croner's start with the second.
            6 => parser.parse(&format!("0 {line}")),
            _ => parser.parse(line),
        };
        let parse = |(position, line): (usize, &String)| {
            // A line that croner takes as it stands keeps that meaning, since stored Jobs rely on it.
            read(line).or_else(|_| read(&cron::from_nomad(line))).map_err(|error| {
                let field = format!("spec.periodic.crons[{position}]");
                SpecError::new(&field, format!("{line:?} is not a cron line: {error}"))
            })
        };
        Ok(Self { crons: periodic.crons.iter().enumerate().map(parse).collect::<Result<_, _>>()?, zone })
    }

    /// `None` if no time is left, as for 30 February.
    pub fn first_after(&self, time: Timestamp) -> Option<Timestamp> {
        let from = self.local(time)?;
        self.crons.iter().filter_map(|cron| instant(&cron.find_next_occurrence(&from, false).ok()?)).min()
    }

    pub fn last_up_to(&self, time: Timestamp) -> Option<Timestamp> {
        let from = self.local(time)?;
        self.crons.iter().filter_map(|cron| instant(&cron.find_previous_occurrence(&from, true).ok()?)).max()
    }

    fn local(&self, time: Timestamp) -> Option<ZonedDateTime> {
        Some(zoned::Timestamp::from_second(time.as_second()).ok()?.to_zoned_datetime(self.zone.clone()))
    }
}

fn instant(time: &ZonedDateTime) -> Option<Timestamp> {
    Timestamp::from_second(time.timestamp().as_second()).ok()
}
