//! The faults that a seed picks from.

mod controller;
mod jobs;
mod links;
mod nodes;
mod obstacles;

use std::time::Duration;

use drover_testkit::secs;

pub use self::jobs::USUAL_CPU;
use crate::Sim;

impl Sim {
    pub fn trouble_the_work(&mut self) {
        match self.rng.u8(..11) {
            0..4 => self.trouble_a_node(),
            4..8 => self.trouble_a_job(),
            8 => self.tamper_with_an_object(),
            9 => _ = self.trouble_the_links(),
            _ => self.refuse_for_a_while(),
        }
    }

    /// Applies a fault now, and lifts it after a random time of up to `most` seconds, which it returns.
    fn for_a_while(&mut self, what: &str, most: u64, set: impl Fn(&mut Self, bool) + 'static) -> Duration {
        let length = self.up_to(secs(most));
        self.say(&format!("FAULT {what} for {length:.1?}"));
        set(self, true);
        self.after(length, move |sim| set(sim, false));
        length
    }
}
