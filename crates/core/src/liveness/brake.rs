//! Decides when so many nodes look dead that the fault is more likely the network's or our own.

/// How many healthy-looking nodes are probed for a second opinion on the network.
pub const SAMPLE_SIZE: usize = 8;

/// Counts of the nodes that are not Down.
#[derive(Clone, Copy, Debug, Default)]
pub struct NodeCounts {
    pub nodes: usize,
    /// Nodes whose renewal is overdue.
    pub late: usize,
    /// Nodes whose link has fallen quiet, and whose host has not answered since.
    pub quiet: usize,
    /// Of the others, those whose probes mean something.
    pub probeable: usize,
    /// Of those, how many were probed since a late or quiet node began to fail, and how many failed too.
    pub sampled: usize,
    pub failed: usize,
}

impl NodeCounts {
    pub fn calls_for_brake(self) -> bool {
        self.late > 0 && self.are_most_in_trouble()
    }

    /// Renewals are spread over their period, so in a wide partition the late nodes alone would pass
    /// half only after the first of them had gone Down. The links and the sample stand in for those not yet late.
    pub fn are_most_in_trouble(self) -> bool {
        let unreachable = (self.failed * self.probeable).checked_div(self.sampled).unwrap_or(0);
        is_most(self.late + self.quiet + unreachable, self.nodes)
    }

    /// Whether some host has answered, which shows that our own network works.
    pub fn has_witness(self) -> bool {
        self.sampled > self.failed
    }
}

/// More than half, and more than one.
pub fn is_most(troubled: usize, nodes: usize) -> bool {
    troubled >= 2 && troubled * 2 > nodes
}

/// Up to [`SAMPLE_SIZE`] members, evenly spaced, since neighbouring names often share a rack.
pub fn sample<T>(members: &[T]) -> impl Iterator<Item = &T> {
    let size = members.len().min(SAMPLE_SIZE);
    (0..size).filter_map(move |pick| members.get(pick * members.len() / size))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_brake_needs_more_than_half_and_at_least_two() {
        let cases = [
            (NodeCounts { nodes: 1, late: 1, quiet: 0, ..NodeCounts::default() }, false),
            (NodeCounts { nodes: 4, late: 2, quiet: 0, ..NodeCounts::default() }, false),
            (NodeCounts { nodes: 3, late: 2, quiet: 0, ..NodeCounts::default() }, true),
            (NodeCounts { nodes: 100, late: 1, quiet: 0, probeable: 99, sampled: 8, failed: 4 }, false),
            (NodeCounts { nodes: 100, late: 1, quiet: 0, probeable: 99, sampled: 8, failed: 5 }, true),
            (NodeCounts { nodes: 100, late: 0, quiet: 0, probeable: 100, sampled: 8, failed: 8 }, false),
        ];
        for (counts, expected) in cases {
            assert_eq!(counts.calls_for_brake(), expected, "{counts:?}");
        }
    }
}
