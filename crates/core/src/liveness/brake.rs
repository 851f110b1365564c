//! Decides when so many nodes look dead that the fault is more likely the network's or our own.

/// How many healthy-looking nodes are probed for a second opinion on the network.
pub const SAMPLE_SIZE: usize = 8;

/// Counts of the nodes that are not Down.
#[derive(Clone, Copy, Debug, Default)]
pub struct NodeCounts {
    pub nodes: usize,
    /// Nodes whose renewal is overdue.
    pub late: usize,
    /// Of the others, those whose probes mean something.
    pub probeable: usize,
    /// Of those, how many were probed since a late node began to fail, and how many failed too.
    pub sampled: usize,
    pub failed: usize,
}

impl NodeCounts {
    /// Renewals are spread over their period, so in a wide partition the late nodes alone would pass
    /// half only after the first of them had gone Down. The sample stands in for those not yet late.
    pub fn calls_for_brake(self) -> bool {
        let unreachable = (self.failed * self.probeable).checked_div(self.sampled).unwrap_or(0);
        self.late > 0 && is_most(self.late + unreachable, self.nodes)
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
            (NodeCounts { nodes: 1, late: 1, ..NodeCounts::default() }, false),
            (NodeCounts { nodes: 4, late: 2, ..NodeCounts::default() }, false),
            (NodeCounts { nodes: 3, late: 2, ..NodeCounts::default() }, true),
            (NodeCounts { nodes: 100, late: 1, probeable: 99, sampled: 8, failed: 4 }, false),
            (NodeCounts { nodes: 100, late: 1, probeable: 99, sampled: 8, failed: 5 }, true),
            (NodeCounts { nodes: 100, late: 0, probeable: 100, sampled: 8, failed: 8 }, false),
        ];
        for (counts, expected) in cases {
            assert_eq!(counts.calls_for_brake(), expected, "{counts:?}");
        }
    }
}
