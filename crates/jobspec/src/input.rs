//! From the bytes of a job file, in either form, to its evaluated tree.

use std::{path::PathBuf, sync::Arc, thread};

use super::{finding::Finding, hcl, json, placeholder, source::Source, text::decode_text, tree::Block};

/// A file that has been read.
#[derive(Clone, Debug, Default)]
pub struct File {
    /// What findings call it.
    pub name: String,
    pub bytes: Vec<u8>,
}

/// Values for a file's variables. Each field overrides those before it, and each item likewise.
#[derive(Clone, Debug, Default)]
pub struct Variables {
    /// The process's environment, of which only `NOMAD_VAR_*` is read, and `HOME` for a `~` in a path.
    pub environment: Vec<(String, String)>,
    /// Each `--var-file`.
    pub files: Vec<File>,
    /// Each `--var`, as `NAME=VALUE`.
    pub arguments: Vec<String>,
}

#[derive(Clone, Debug, Default)]
pub struct Input {
    pub file: File,
    /// Where `file()` and its kin look, in order, and all that they may read: the working directory, as
    /// in Nomad, and then the job file's.
    pub directories: Vec<PathBuf>,
    pub variables: Variables,
}

#[derive(Debug)]
pub struct Evaluated {
    /// The `job` block, with one label. It is absent exactly when a finding is a refusal.
    pub job: Option<Block>,
    pub findings: Vec<Finding>,
}

/// The most bytes in a job file, a variable file or a file that a function reads. The largest Job that can be
/// stored has a quarter of this, which leaves room for comments, indentation and escapes.
pub const LARGEST_FILE: usize = 4 << 20;

/// Room for the deepest input that the limits allow, in an unoptimized build. Only what is used is mapped.
const STACK: usize = 64 << 20;

impl File {
    pub(super) fn source(&self) -> Result<Arc<Source>, Finding> {
        if self.bytes.len() > LARGEST_FILE {
            let message = format!("{} is larger than the limit of {} MiB", self.name, LARGEST_FILE >> 20);
            return Err(Finding::unplaced(message, "move large contents into the image or a volume"));
        }
        match decode_text(&self.bytes) {
            Ok(text) => Ok(Source::new(&self.name, &text)),
            Err(error) => Err(Finding::unplaced(format!("{}: {error}", self.name), "save the file as UTF-8")),
        }
    }
}

impl From<Finding> for Evaluated {
    fn from(refusal: Finding) -> Self {
        Self { job: None, findings: vec![refusal] }
    }
}

/// Parsing and evaluation recurse, so they get a stack of a known size, whatever thread calls this.
pub fn evaluate(input: &Input) -> Evaluated {
    thread::scope(|scope| {
        match thread::Builder::new().stack_size(STACK).spawn_scoped(scope, || read(input)) {
            Ok(reader) => reader.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
            Err(error) => {
                Finding::unplaced(format!("cannot start a thread: {error}"), "free some memory").into()
            }
        }
    })
}

fn read(input: &Input) -> Evaluated {
    let source = match input.file.source() {
        Ok(source) => source,
        Err(refusal) => return refusal.into(),
    };
    let mut evaluated = if json::is_json(&source) {
        json::evaluate(&source, &input.variables)
    } else {
        hcl::evaluate(input, &source)
    };
    if let Some(refusal) = evaluated.job.as_ref().and_then(|job| placeholder::in_job(job, &source)) {
        evaluated.job = None;
        evaluated.findings.push(refusal);
    }
    evaluated
}
