//! Streams a task's log. Kubernetes keeps one for both of a task's outputs, and counts its lines where Nomad counts bytes.

use std::{io, time::Duration};

use axum::{
    body::{Body, Bytes},
    extract::Path,
    response::Response,
};
use base64::{Engine, engine::general_purpose::STANDARD};
use drover_ops::{
    Session,
    alloc::{self, AllocPod, LogOptions, Output},
};
use futures::stream;
use serde::Serialize;
use tokio::{sync::mpsc, time::timeout};

use super::allocations::Target;
use crate::server::{
    call::Call,
    reply::{self, ApiError},
};

const HEARTBEAT: Duration = Duration::from_secs(1);
/// How far back from its end a log can be asked for. That much is held in memory.
const LONGEST_TAIL: usize = 1 << 20;
/// `nomad alloc logs -f` follows both outputs from their ends, and would print everything twice.
const ONE_LOG: &str = "(This task's standard error is in its standard output.)\n";

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Frame<'a> {
    data: String,
    file: &'a str,
    offset: usize,
}

enum Start {
    /// After this many bytes.
    FromStart(usize),
    /// This many bytes before the end.
    FromEnd(usize),
}

pub async fn open(mut call: Call, Path(id): Path<String>) -> Result<Response, ApiError> {
    call.params.only(&[&["task", "type", "follow", "origin", "offset", "plain"]])?;
    let params = call.params.clone();
    let (follow, is_plain) = (params.flag("follow")?, params.flag("plain")?);
    let offset = params.number("offset")?.unwrap_or(0);
    let start = match params.text("origin") {
        None | Some("start") => Start::FromStart(offset),
        Some("end") if offset <= LONGEST_TAIL => Start::FromEnd(offset),
        _ => {
            return Err(ApiError::BadRequest(
                "origin must be start, or end with an offset of at most 1 MiB".to_owned(),
            ));
        }
    };
    let kind = params.text("type").filter(|kind| matches!(*kind, "stdout" | "stderr"));
    let kind = kind.ok_or_else(|| ApiError::BadRequest("type must be stdout or stderr".to_owned()))?;
    let is_duplicate = kind == "stderr" && follow && matches!(start, Start::FromEnd(_));
    let name = params.text("task").unwrap_or_default();
    let file = format!("alloc/logs/{name}.{kind}.0");

    let target = Target::find(&mut call, &id).await?;
    let options = LogOptions { task: target.container(name), follow, ..LogOptions::default() };
    let found = alloc::find(&call.session, &target.selector, None).await?.found;
    // This also meets any refusal while there can still be a status for it.
    let (options, skipped) = position(&call.session, &found, options, start).await?;

    let (sender, pieces) = mpsc::channel(1);
    let reading = tokio::spawn(async move {
        let read = async {
            if is_duplicate {
                let _ = sender.send(Output::Stdout(ONE_LOG.into())).await;
                std::future::pending::<()>().await;
            }
            alloc::logs(&call.session, &found, options).await?.read(sender.clone()).await
        };
        tokio::select! {
            result = read => result,
            () = sender.closed() => Ok(()),
        }
    });
    let skipped = if is_duplicate { 0 } else { skipped };
    let frames = stream::try_unfold((pieces, reading, 0), move |(mut pieces, reading, mut offset)| {
        let file = file.clone();
        async move {
            let piece = match timeout(HEARTBEAT, pieces.recv()).await {
                Ok(Some(Output::Stdout(piece) | Output::Stderr(piece))) => piece,
                // A log that broke off must not pass for one that has ended.
                Ok(None) => return reading.await?.map(|()| None).map_err(io::Error::other),
                Err(_) => Vec::new(),
            };
            let wanted = piece.get(skipped.saturating_sub(offset)..).unwrap_or_default();
            offset += piece.len();
            let frame = match (is_plain, wanted) {
                (true, _) => wanted.to_vec(),
                (false, []) => b"{}".to_vec(),
                _ => serde_json::to_vec(&Frame { data: STANDARD.encode(wanted), file: &file, offset })?,
            };
            Ok(Some((Bytes::from(frame), (pieces, reading, offset))))
        }
    });
    Ok(reply::current(Body::from_stream(frames), 0))
}

/// The options that read from the start of the right line, and how many bytes of that to leave out.
async fn position(
    session: &Session,
    found: &AllocPod,
    options: LogOptions,
    start: Start,
) -> Result<(LogOptions, usize), ApiError> {
    let wanted = match start {
        Start::FromStart(_) => 0,
        Start::FromEnd(bytes) => bytes,
    };
    // No line is shorter than a byte.
    let sample = LogOptions { follow: false, by_line: true, tail: wanted.try_into().ok(), ..options.clone() };
    let (sender, mut pieces) = mpsc::channel(1);
    let measure = async {
        let mut lengths = vec![0];
        while let Some(Output::Stdout(piece) | Output::Stderr(piece)) = pieces.recv().await {
            lengths.last_mut().into_iter().for_each(|length| *length += piece.len());
            lengths.extend(piece.ends_with(b"\n").then_some(0));
        }
        lengths
    };
    let (read, lengths) = tokio::join!(alloc::logs(session, found, sample).await?.read(sender), measure);
    read?;
    if let Start::FromStart(skipped) = start {
        return Ok((options, skipped));
    }
    let (mut lines, mut bytes) = (0, 0);
    for length in lengths.into_iter().rev().filter(|&length| length > 0) {
        if bytes < wanted {
            (lines, bytes) = (lines + 1, bytes + length);
        }
    }
    Ok((LogOptions { tail: Some(lines), ..options }, bytes.saturating_sub(wanted)))
}
