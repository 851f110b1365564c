//! Drover as users run it, against a real API server. One binary, since each costs a link.

mod alternative_installs;
mod artifacts;
mod commands;
mod consumers;
mod day;
mod demo;
mod docs;
mod fence;
mod harness;
mod importing;
mod incidents;
mod jobs;
mod language;
mod model;
mod nodes;
mod nomad_api;
mod operating;
mod page;
mod placement;
mod ports;
mod process;
mod projections;
mod registrations;
mod resources;
mod room;
mod soak;
mod tasks;
mod updates;
mod upgrade;
mod validation;

use drover_invariants as invariants;
