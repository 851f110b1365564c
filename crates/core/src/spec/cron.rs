//! A periodic Job's times. croner works on another major version of jiff than kube does, so only whole
//! seconds cross this module's edge.

use croner::{
    Cron,
    parser::{CronParser, FixedTimeRule},
};
use drover_api::Periodic;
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
        let zone = TimeZone::get(name);
        let zone = zone.map_err(|_| {
            SpecError::new("spec.periodic.timeZone", format!("{name:?} is not an IANA time zone"))
        })?;
        // A line that names its times runs once on a day when they are skipped or happen twice.
        let parser =
            CronParser::builder().sloppy_ranges(true).fixed_time_rule(FixedTimeRule::NoWildcard).build();
        let parse = |(position, line): (usize, &String)| {
            // Nomad's six fields end with the year, where croner's start with the second.
            let pattern = if line.split_whitespace().count() == 6 {
                format!("0 {line}")
            } else {
                line.trim().to_owned()
            };
            let field = format!("spec.periodic.crons[{position}]");
            parser
                .parse(&pattern)
                .map_err(|error| SpecError::new(&field, format!("{line:?} is not a cron line: {error}")))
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
