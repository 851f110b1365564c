//! Decides how much a template may cost. Work is counted, not timed, so that a template which renders on
//! one machine renders on all.

use super::fault::Fault;

/// The schema admits 256 Ki characters, of up to four bytes each.
pub const SOURCE_BYTES: usize = 1 << 20;
/// Half of what a ConfigMap holds.
pub const OUTPUT_BYTES: usize = 512 << 10;
/// Room for the largest Secret, in base64.
pub const TEXT_BYTES: usize = 2 << 20;
/// Of one list or map. Room for a service with some thousands of instances.
pub const VALUE_BYTES: usize = 16 << 20;
/// Of all values that a pass makes. Nothing is refunded, so this bounds what it holds at any time.
pub const MADE_BYTES: usize = 64 << 20;
/// Hundreds of steps for each line of the largest output.
pub const STEPS: usize = 2_000_000;
/// Of blocks and parentheses in the source, and of lists and maps in a value. Each level is recursion.
pub const NESTING: usize = 50;
/// Of blocks, parentheses and template calls in progress. Fits a 2 MiB stack in an unoptimized build.
pub const DEPTH: usize = 150;
/// Room to list a large catalog service by service.
pub const QUERIES: usize = 1000;
/// Of a name or path that is looked up. These appear in messages.
pub const NAME_BYTES: usize = 512;

/// Reading this much takes about as long as a step of the interpreter.
const BYTES_PER_STEP: usize = 64;

/// What one pass has spent.
#[derive(Default)]
pub struct Budget {
    steps: usize,
    made: usize,
}

impl Budget {
    pub fn step(&mut self, steps: usize) -> Result<(), Fault> {
        self.steps = self.steps.saturating_add(steps);
        if self.steps > STEPS { Err(Fault::Steps) } else { Ok(()) }
    }

    pub fn steps_left(&self) -> usize {
        STEPS.saturating_sub(self.steps)
    }

    pub fn read(&mut self, bytes: usize) -> Result<(), Fault> {
        self.step(bytes / BYTES_PER_STEP)
    }

    pub fn make(&mut self, bytes: usize) -> Result<(), Fault> {
        self.made = self.made.saturating_add(bytes);
        if self.made > MADE_BYTES { Err(Fault::Memory) } else { self.read(bytes) }
    }
}

/// A string that refuses to grow past [`TEXT_BYTES`], before it allocates.
#[derive(Default)]
pub struct Buffer(String);

impl Buffer {
    pub fn push(&mut self, text: &str) -> Result<(), Fault> {
        self.repeat(text, 1)
    }

    pub fn push_char(&mut self, letter: char) -> Result<(), Fault> {
        self.push(letter.encode_utf8(&mut [0; 4]))
    }

    pub fn repeat(&mut self, text: &str, times: usize) -> Result<(), Fault> {
        if text.len().saturating_mul(times) > TEXT_BYTES - self.0.len() {
            return Err(Fault::LongText);
        }
        if !text.is_empty() {
            self.0.extend(std::iter::repeat_n(text, times));
        }
        Ok(())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}
