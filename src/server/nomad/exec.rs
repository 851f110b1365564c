//! Runs a command in a task, over Nomad's WebSocket protocol.

use axum::{
    body::Body,
    extract::{Path, Request},
    http::{
        StatusCode,
        header::{CONNECTION, SEC_WEBSOCKET_ACCEPT, SEC_WEBSOCKET_KEY, UPGRADE},
    },
    response::Response,
};
use base64::{Engine, engine::general_purpose::STANDARD};
use drover_ops::alloc::{self, ExecOptions, Input, Output, Process};
use futures::{SinkExt, Stream, StreamExt};
use hyper::upgrade::{OnUpgrade, Upgraded};
use hyper_util::rt::TokioIo;
use serde::{Deserialize, Serialize};
use tokio::sync::{mpsc, oneshot};
use tokio_tungstenite::{
    WebSocketStream,
    tungstenite::{
        self, Message,
        handshake::derive_accept_key,
        protocol::{CloseFrame, Role, WebSocketConfig, frame::coding::CloseCode},
    },
};

use super::allocations::Target;
use crate::server::{call::Call, reply::ApiError};

const LARGEST_MESSAGE: usize = 1 << 20;
/// What a WebSocket's last frame has room for.
const LONGEST_REASON: usize = 120;

#[derive(Deserialize)]
struct FromClient {
    stdin: Option<Data>,
    tty_size: Option<Size>,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
struct Data {
    data: Option<String>,
    close: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Size {
    height: u16,
    width: u16,
}

#[derive(Default, Serialize)]
struct ToClient {
    stdout: Option<Data>,
    stderr: Option<Data>,
    exited: bool,
    result: Option<Exit>,
}

#[derive(Serialize)]
struct Exit {
    exit_code: i64,
}

pub async fn open(
    mut call: Call,
    Path(id): Path<String>,
    mut request: Request,
) -> Result<Response, ApiError> {
    call.params.only(&[&["task", "tty", "command"]])?;
    let bad = |why: &str| ApiError::BadRequest(why.to_owned());
    let command = call.params.text("command").and_then(|json| serde_json::from_str::<Vec<String>>(json).ok());
    let command = command
        .filter(|words| !words.is_empty())
        .ok_or_else(|| bad("command must be a JSON list of words"))?;
    let target = Target::find(&mut call, &id).await?;
    let task = target.container(call.params.text("task").unwrap_or_default());
    let options = ExecOptions { task, command, stdin: true, tty: call.params.flag("tty")? };
    let found = alloc::find(&call.session, &target.selector, None).await?.found;
    let key = request.headers().get(SEC_WEBSOCKET_KEY).ok_or_else(|| bad("this route takes a WebSocket"))?;
    let (accept, upgrade) = (derive_accept_key(key.as_bytes()), hyper::upgrade::on(&mut request));

    // The command starts before the answer, so that a refusal can have its status.
    let (started, has_started) = oneshot::channel();
    tokio::spawn(async move {
        match alloc::exec(&call.session, &found, options).await {
            Ok(process) => {
                if started.send(Ok(())).is_ok() {
                    carry(process, upgrade).await;
                }
            }
            Err(error) => drop(started.send(Err(ApiError::from(error)))),
        }
    });
    has_started.await.map_err(|_| ApiError::Encoding)??;
    let switch = Response::builder().status(StatusCode::SWITCHING_PROTOCOLS).header(CONNECTION, "upgrade");
    switch
        .header(UPGRADE, "websocket")
        .header(SEC_WEBSOCKET_ACCEPT, accept)
        .body(Body::empty())
        .map_err(|_| ApiError::Encoding)
}

async fn carry(process: Process<'_>, upgrade: OnUpgrade) {
    let Ok(stream) = upgrade.await else { return };
    let limits = WebSocketConfig::default()
        .max_message_size(Some(LARGEST_MESSAGE))
        .max_frame_size(Some(LARGEST_MESSAGE));
    let socket = WebSocketStream::<TokioIo<Upgraded>>::from_raw_socket(
        TokioIo::new(stream),
        Role::Server,
        Some(limits),
    );
    let (mut sink, messages) = socket.await.split();
    let ((input, from_client), (output, mut to_client)) = (mpsc::channel(1), mpsc::channel(1));
    let message = |message: ToClient| Message::text(serde_json::to_string(&message).unwrap_or_default());
    let talk = async {
        let forward = async {
            while let Some(piece) = to_client.recv().await {
                let data = |bytes| Some(Data { data: Some(STANDARD.encode(bytes)), close: false });
                let piece = match piece {
                    Output::Stdout(bytes) => ToClient { stdout: data(bytes), ..ToClient::default() },
                    Output::Stderr(bytes) => ToClient { stderr: data(bytes), ..ToClient::default() },
                };
                sink.send(message(piece)).await?;
            }
            Ok::<_, tungstenite::Error>(())
        };
        let (code, reason) = match tokio::join!(process.attach(Some(from_client), output), forward).0 {
            Ok(exit_code) => {
                sink.send(message(ToClient {
                    exited: true,
                    result: Some(Exit { exit_code }),
                    ..ToClient::default()
                }))
                .await?;
                (CloseCode::Normal, String::new())
            }
            Err(error) => (CloseCode::Error, error.to_string()),
        };
        let reason = reason[..reason.floor_char_boundary(LONGEST_REASON)].into();
        sink.send(Message::Close(Some(CloseFrame { code, reason }))).await
    };
    tokio::select! {
        _ = talk => {}
        () = listen(messages, input) => {}
    }
}

/// Returns when the client has gone.
async fn listen(
    mut messages: impl Stream<Item = tungstenite::Result<Message>> + Unpin,
    input: mpsc::Sender<Input>,
) {
    let mut input = Some(input);
    while let Some(Ok(message)) = messages.next().await {
        let Ok(FromClient { stdin, tty_size }) = serde_json::from_slice(&message.into_data()) else {
            continue;
        };
        let stdin = stdin.unwrap_or_default();
        let bytes = stdin.data.and_then(|data| STANDARD.decode(data).ok()).map(Input::Stdin);
        for item in bytes
            .into_iter()
            .chain(tty_size.map(|size| Input::Resize { columns: size.width, rows: size.height }))
        {
            if let Some(input) = &input {
                let _ = input.send(item).await;
            }
        }
        input.take_if(|_| stdin.close);
    }
}
