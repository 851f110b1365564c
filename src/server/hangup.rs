//! Notices that a client has closed its connection, whatever it sent before.
//!
//! hyper stops reading while it holds input that it has not used, such as a pipelined request. So the
//! connection is read here without pause, and hyper reads from a pipe.

use std::{io, time::Duration};

use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, duplex, join, split},
    time::timeout,
};

/// Every connection holds this much, and most requests fit.
const CHUNK_BYTES: usize = 2048;
const PIPE_BYTES: usize = 32 * 1024;

/// The stream to use instead, and a future that feeds it and ends when the client has gone. The end of a
/// connection cannot be seen behind a full pipe, so a client that keeps it full for `time_limit` has gone too.
pub fn watch(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    time_limit: Duration,
) -> (impl AsyncRead + AsyncWrite + Unpin, impl Future<Output = io::Result<()>>) {
    let (mut reader, writer) = split(stream);
    let (mut inlet, outlet) = duplex(PIPE_BYTES);
    let gone = async move {
        let mut chunk = vec![0; CHUNK_BYTES];
        loop {
            match reader.read(&mut chunk).await? {
                0 => return Ok(()),
                length => timeout(time_limit, inlet.write_all(&chunk[..length])).await??,
            }
        }
    };
    (join(outlet, writer), gone)
}
