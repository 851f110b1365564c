//! Reads the files that a command is given: whole, or not at all.

use std::{
    fs,
    io::{self, Read},
    path::Path,
    sync::atomic::{AtomicBool, Ordering},
};

use super::Error;

const STDIN: &str = "-";
/// Forty of the largest objects that a cluster stores. The limit is for an endless input, such as a device.
const LARGEST_MIB: u64 = 64;

/// Reads a file, or for `-` standard input.
pub fn read(path: &Path) -> Result<Vec<u8>, Error> {
    static STDIN_IS_SPENT: AtomicBool = AtomicBool::new(false);
    let outcome = if path != STDIN {
        fs::File::open(path).and_then(read_whole)
    } else if STDIN_IS_SPENT.swap(true, Ordering::Relaxed) {
        Err(io::Error::other("`-` is given twice, and can stand for only one file"))
    } else {
        read_whole(io::stdin())
    };
    outcome.map_err(|error| Error::new(format!("cannot read {}: {error}", name_of(path))))
}

pub fn name_of(path: &Path) -> String {
    if path == STDIN { "standard input".to_owned() } else { path.display().to_string() }
}

fn read_whole(source: impl Read) -> io::Result<Vec<u8>> {
    let limit = LARGEST_MIB << 20;
    let mut bytes = Vec::new();
    source.take(limit + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > limit {
        return Err(io::Error::other(format!("it is over the limit of {LARGEST_MIB} MiB; split it up")));
    }
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_input_is_read_whole_or_refused_at_a_stated_limit() {
        assert_eq!(read_whole(io::repeat(b'x').take(3 << 20)).unwrap().len(), 3 << 20);
        assert!(read_whole(io::repeat(b'x')).unwrap_err().to_string().contains("limit of 64 MiB"));
    }
}
