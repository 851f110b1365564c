//! A task's log as server-sent events. The API server judges the visitor's right to it.

use std::{convert::Infallible, time::Duration};

use axum::{
    extract::Path,
    response::{
        IntoResponse, Response, Sse,
        sse::{Event, KeepAlive},
    },
};
use drover_ops::alloc::{self, LogOptions, Output};
use futures::{FutureExt, StreamExt, stream};
use serde_json::json;
use tokio::sync::mpsc::{self, Sender};

use super::{allocation, page::Problem, visit::Visit};

pub const PATH: &str = "/ui/logs/";
const TAIL: u32 = 1000;
const LINES_AT_ONCE: usize = 64;

pub async fn follow(visit: Visit, Path(id): Path<String>) -> Response {
    let (sender, mut lines) = mpsc::channel(LINES_AT_ONCE);
    // The reading is part of the reply, and so ends when the browser leaves.
    let reading = read(visit, id, sender).boxed().shared();
    let text =
        stream::poll_fn(move |context| lines.poll_recv(context)).ready_chunks(LINES_AT_ONCE).map(|lines| {
            let bytes = lines.into_iter().flat_map(|(Output::Stdout(line) | Output::Stderr(line))| line);
            Some(event("text", &String::from_utf8_lossy(&Vec::from_iter(bytes))))
        });
    let text =
        stream::select(text, reading.clone().map(|_| None).into_stream()).filter_map(std::future::ready);
    let events = text.chain(reading.map(|(name, words)| event(name, &words)).into_stream());
    let events = Sse::new(events.map(Ok::<_, Infallible>))
        .keep_alive(KeepAlive::new().interval(Duration::from_secs(10)));
    ([("x-accel-buffering", "no")], events).into_response()
}

fn event(name: &str, text: &str) -> Event {
    Event::default().event(name).data(json!(text).to_string())
}

/// Returns the name and the words of the last event.
async fn read(mut visit: Visit, id: String, output: Sender<Output>) -> (&'static str, String) {
    let result: Result<(), Problem> = async {
        let selector = allocation::enter(&mut visit, &id).await?;
        let (session, previous) = (&visit.call.session, visit.call.params.flag("previous")?);
        let task = visit.query.given("task").map(str::to_owned);
        let options = LogOptions {
            task,
            follow: !previous,
            tail: Some(TAIL),
            previous,
            by_line: true,
            ..LogOptions::default()
        };
        let found = alloc::find(session, &selector, None).await?.found;
        Ok(alloc::logs(session, &found, options).await?.read(output).await?)
    }
    .await;
    match result {
        Ok(()) => ("end", "The log ends here.".to_owned()),
        Err(problem) => ("broken", problem.reason()),
    }
}
