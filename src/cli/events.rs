//! The table of an object's Events.

use drover_ops::event::Event;
use k8s_openapi::jiff::Timestamp;

use super::output::{Line, Table, Tone, age};

pub fn table(events: &[Event], now: Timestamp) -> Table {
    let mut table = Table::new(["AGE", "REASON", "MESSAGE"]);
    for event in events {
        table.row([
            Line::or_dash(event.time.map(|time| age(now, time))),
            Line::toned(if event.warning { Tone::Warn } else { Tone::Plain }, &event.reason),
            Line::plain(&event.message),
        ]);
    }
    table
}
