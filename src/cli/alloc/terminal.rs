//! The user's end of a task's streams. Nothing here blocks the thread that watches the node.

use std::{
    io::{self, Read, Write},
    thread,
};

use drover_ops::alloc::{self, Output};
use rustix::termios::{OptionalActions, Termios, tcgetattr, tcgetwinsize, tcsetattr};
use tokio::{sync::mpsc, task::spawn_blocking};

use crate::cli::{Error, output};

const PIECE: usize = 32 << 10;

/// Runs `source`, and prints all that it sends before its result is returned.
pub async fn print_output<T, F: Future<Output = Result<T, alloc::Error>>>(
    source: impl FnOnce(mpsc::Sender<Output>) -> F,
    encode_stdout: impl Fn(Vec<u8>) -> Vec<u8>,
) -> Result<T, Error> {
    let (sender, mut pieces) = mpsc::channel(1);
    let print = async {
        while let Some(piece) = pieces.recv().await {
            match piece {
                Output::Stdout(bytes) => {
                    let bytes = encode_stdout(bytes);
                    spawn_blocking(move || output::write(&bytes)).await.map_err(Error::new)??;
                }
                Output::Stderr(bytes) => {
                    let _ = spawn_blocking(move || io::stderr().write_all(&bytes)).await;
                }
            }
        }
        Ok::<_, Error>(())
    };
    let (result, ()) = tokio::try_join!(async { Ok(source(sender).await) }, print)?;
    Ok(result?)
}

/// Standard input, piece by piece. The thread cannot be woken from a read, and ends with the process.
pub fn stdin() -> mpsc::Receiver<io::Result<Vec<u8>>> {
    let (sender, receiver) = mpsc::channel(1);
    thread::spawn(move || {
        let mut buffer = vec![0; PIECE];
        loop {
            let piece = match io::stdin().read(&mut buffer) {
                Ok(0) => return,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                result => result.map(|length| buffer[..length].to_vec()),
            };
            if sender.blocking_send(piece).is_err() {
                return;
            }
        }
    });
    receiver
}

/// Columns and rows.
pub fn size() -> Option<(u16, u16)> {
    let size = tcgetwinsize(io::stdout()).or_else(|_| tcgetwinsize(io::stdin())).ok()?;
    Some((size.ws_col, size.ws_row))
}

/// While this lives, each key goes to the task as it is typed, Ctrl-C too.
pub struct RawMode(Termios);

impl RawMode {
    pub fn enter() -> Result<Self, Error> {
        let failed = |error| Error::new(format!("cannot set up the terminal: {error}"));
        let before = tcgetattr(io::stdin()).map_err(failed)?;
        let mut raw = before.clone();
        raw.make_raw();
        tcsetattr(io::stdin(), OptionalActions::Now, &raw).map_err(failed)?;
        Ok(Self(before))
    }
}

impl Drop for RawMode {
    fn drop(&mut self) {
        let _ = tcsetattr(io::stdin(), OptionalActions::Now, &self.0);
    }
}
