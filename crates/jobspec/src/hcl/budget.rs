//! Bounds on what a small file can expand to. They are counted, not timed, so a file passes or fails
//! alike on every machine.

use std::cell::Cell;

use super::fault::{EvalResult, Fault};

/// What a value or a step costs besides its text: about its size in memory.
pub const NODE: usize = 32;
/// All that is built, copied or compared, which bounds both time and memory.
pub const WORK: usize = 64 << 20;
/// One value, and the evaluated job. Kubernetes stores no object of half this size.
pub const LARGEST_VALUE: usize = 4 << 20;

#[derive(Debug)]
pub struct Budget(Cell<usize>);

impl Budget {
    pub fn new() -> Self {
        Self(Cell::new(WORK))
    }

    pub fn spend(&self, cost: usize) -> EvalResult<()> {
        self.0.set(self.0.get().saturating_sub(cost));
        if self.is_spent() {
            let message = format!("evaluation takes more than the limit of {} MiB of work", WORK >> 20);
            return Err(Fault::limit(message, "use fewer or smaller loops"));
        }
        Ok(())
    }

    pub fn is_spent(&self) -> bool {
        self.0.get() == 0
    }
}

/// Called before building anything that may be much larger than what it is built from.
pub fn admit(size: usize) -> EvalResult<()> {
    if size > LARGEST_VALUE {
        let message = format!("this expands to more than the limit of {} MiB", LARGEST_VALUE >> 20);
        return Err(Fault::limit(message, "generate less, or split the job"));
    }
    Ok(())
}
