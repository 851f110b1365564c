//! Faults that look like a node's death to a link, and that no lease bears out for long.

use std::time::Duration;

use drover_testkit::{millis, secs};

use crate::Sim;

impl Sim {
    /// Returns how long it takes until the fault is over, and each lease has been renewed since.
    pub fn trouble_the_links(&mut self) -> Duration {
        let (host, replica) = (self.rng.usize(..self.hosts.len()), self.rng.usize(..2));
        let some =
            Vec::from_iter((0..self.hosts.len()).filter(|&other| other == host || self.rng.u8(..3) == 0));
        let period = self.hosts[host].lease / 4;
        let longest_cut = period * 9 / 10;
        let length = match self.rng.u8(..8) {
            0 | 1 => self.cut_briefly(vec![host], Duration::ZERO, longest_cut),
            2 => self.cut_briefly(some, Duration::ZERO, longest_cut),
            3 => {
                // After each cut there is time for a probe, and for the kubelet's renewal that was held up.
                let mut start = Duration::ZERO;
                for _ in 0..self.rng.u8(2..12) {
                    start = self.cut_briefly(vec![host], start, longest_cut) + secs(3);
                    self.after(start, move |sim| sim.renew(host));
                    start += self.up_to(secs(5));
                }
                start
            }
            4 => self.for_a_while(&format!("n{host} answers nobody, and renews"), 60, move |sim, on| {
                sim.hosts[host].answers_probes = !on
            }),
            5 => self.for_a_while(&format!("r{replica} cannot reach {some:?}"), 60, move |sim, on| {
                sim.replicas[replica].link.cut_from = some.iter().copied().filter(|_| on).collect();
            }),
            6 => self.for_a_while(&format!("the kubelet of n{host} restarts"), 20, move |sim, on| {
                (sim.hosts[host].accepts_links, sim.hosts[host].reaches_api) = (!on, !on);
            }),
            _ => {
                let (length, delay) =
                    (self.cut_briefly(vec![host], Duration::ZERO, longest_cut), self.up_to(period));
                self.say(&format!("FAULT r{replica} is dead after {delay:.1?}"));
                self.after(delay, move |sim| sim.crash(replica));
                self.after(delay + secs(3), move |sim| sim.start_replica(replica));
                length.max(delay + secs(3))
            }
        };
        length + period + millis(500)
    }

    /// Returns when the cut ends.
    fn cut_briefly(&mut self, hosts: Vec<usize>, start: Duration, longest: Duration) -> Duration {
        let end = start + self.up_to(longest);
        self.say(&format!("FAULT {hosts:?} are cut off from {start:.1?} to {end:.1?}"));
        self.cuts_end = self.cuts_end.max(self.now + end);
        for host in hosts {
            self.after(start, move |sim| sim.cut(host, true));
            self.after(end, move |sim| sim.cut(host, false));
        }
        end
    }
}
