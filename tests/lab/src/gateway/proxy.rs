//! Carries a gateway's connections and requests, as badly as its faults demand.

use std::{io, pin::pin, sync::Arc};

use anyhow::{Result, bail};
use futures::stream;
use http_body_util::{BodyExt, Full, StreamBody, combinators::UnsyncBoxBody};
use hyper::{
    Request, Response, StatusCode,
    body::{Bytes, Incoming},
    header::{AUTHORIZATION, CONTENT_TYPE, HOST, TRANSFER_ENCODING},
    http::request::Parts,
    server::conn::http1,
    service::service_fn,
};
use hyper_util::rt::TokioIo;
use kube::{client::Body, core::Status};
use socket2::SockRef;
use tokio::{
    net::TcpStream,
    sync::{mpsc, watch},
    time::{Instant, sleep_until},
};
use tokio_rustls::TlsAcceptor;

use super::faults::{Effect, Faults};
use crate::{listener::Listener, pki::Credential};

type Reply = Response<UnsyncBoxBody<Bytes, kube::Error>>;

pub(super) struct Proxy {
    tls: TlsAcceptor,
    /// Keeps the machine's other users from borrowing the gateway's identity.
    authorization: String,
    upstream: kube::Client,
    /// For a request with another token, which the API server then judges.
    anonymous: kube::Client,
    faults: watch::Sender<Faults>,
}

impl Proxy {
    pub fn new(
        credential: &Credential,
        token: &str,
        upstream: kube::Client,
        anonymous: kube::Client,
        faults: watch::Sender<Faults>,
    ) -> Result<Arc<Self>> {
        let tls = Arc::new(credential.server_config()?).into();
        Ok(Arc::new(Self { tls, authorization: format!("Bearer {token}"), upstream, anonymous, faults }))
    }

    pub async fn serve(self: Arc<Self>, listener: Arc<Listener>) {
        loop {
            tokio::spawn(self.clone().carry(listener.accept().await));
        }
    }

    /// A black hole is simply a time in which the conversation is not polled.
    async fn carry(self: Arc<Self>, stream: TcpStream) -> io::Result<()> {
        let mut faults = self.faults.subscribe();
        let era = faults.borrow().era;
        // A second handle keeps the socket from closing when the conversation is dropped.
        let spare = SockRef::from(&stream).try_clone()?;
        {
            let mut conversation = pin!(self.converse(stream));
            loop {
                let (silent, dead) = {
                    let faults = faults.borrow_and_update();
                    (faults.black_hole, faults.era != era)
                };
                if dead {
                    break;
                }
                tokio::select! {
                    biased;
                    _ = faults.changed() => {}
                    _ = &mut conversation, if !silent => return Ok(()),
                }
            }
        }
        tokio::io::copy(&mut TcpStream::from_std(spare.into())?, &mut tokio::io::sink()).await.map(drop)
    }

    async fn converse(self: Arc<Self>, stream: TcpStream) -> Result<()> {
        let stream = TokioIo::new(self.tls.accept(stream).await?);
        let service = service_fn(|request| self.clone().answer(request));
        Ok(http1::Builder::new().serve_connection(stream, service).await?)
    }

    /// An error closes the client's connection.
    async fn answer(self: Arc<Self>, request: Request<Incoming>) -> Result<Reply> {
        let (mut head, body) = request.into_parts();
        let body = body.collect().await?.to_bytes();
        let upstream = match head.headers.get(AUTHORIZATION) {
            None => return refusal(StatusCode::UNAUTHORIZED),
            Some(given) if *given != self.authorization => self.anonymous.clone(),
            Some(_) => {
                head.headers.remove(AUTHORIZATION);
                self.upstream.clone()
            }
        };
        head.headers.remove(HOST);
        head.headers.remove(TRANSFER_ENCODING);

        let rule = self.faults.borrow().intercept(&head);
        let effect = rule.as_ref().map(|rule| rule.effect);
        if let Some(Effect::Refuse(status)) = effect {
            return refusal(status);
        }
        // A task of its own, because a request that was sent arrives whether or not its sender waits.
        let (proxy, request) = (self.clone(), Request::from_parts(head.clone(), Body::from(body)));
        let sending = tokio::spawn(async move {
            if let Some(rule) = rule.filter(|rule| rule.effect == Effect::Hold) {
                let _ = proxy.faults.subscribe().wait_for(|faults| !faults.has(&rule)).await;
            }
            upstream.send(request).await
        });
        let response = sending.await??;
        if effect == Some(Effect::LoseReply) {
            bail!("the reply is lost");
        }
        Ok(response.map(|body| self.relay(head, body)))
    }

    /// Reads a reply as it comes, and passes each piece on when it is due. Its end is a piece too.
    fn relay(self: Arc<Self>, request: Parts, mut body: Body) -> UnsyncBoxBody<Bytes, kube::Error> {
        let (sender, pieces) = mpsc::unbounded_channel();
        let request = Arc::new(request);
        let state = (self.clone(), request.clone(), pieces);
        tokio::spawn(async move {
            loop {
                let piece = tokio::select! {
                    piece = body.frame() => piece,
                    () = sender.closed() => return,
                };
                self.faults.borrow().count_piece(&request);
                let is_last = !matches!(piece, Some(Ok(_)));
                if sender.send((Instant::now(), piece)).is_err() || is_last {
                    return;
                }
            }
        });
        let due_pieces = stream::unfold(state, |(proxy, request, mut pieces)| async move {
            let (arrival, piece) = pieces.recv().await?;
            proxy.until_due(&request, arrival).await;
            Some((piece?, (proxy, request, pieces)))
        });
        StreamBody::new(due_pieces).boxed_unsync()
    }

    async fn until_due(&self, request: &Parts, arrival: Instant) {
        let mut faults = self.faults.subscribe();
        loop {
            let lag = faults.borrow_and_update().lag(request);
            if lag.is_some_and(|lag| arrival.elapsed() >= lag) {
                return;
            }
            tokio::select! {
                _ = faults.changed() => {}
                () = sleep_until(arrival + lag.unwrap_or_default()), if lag.is_some() => {}
            }
        }
    }
}

/// A refusal in the API server's own form.
fn refusal(code: StatusCode) -> Result<Reply> {
    let reason = match code.as_u16() {
        410 => "Expired".to_owned(),
        422 => "Invalid".to_owned(),
        500 => "InternalError".to_owned(),
        504 => "Timeout".to_owned(),
        _ => code.canonical_reason().unwrap_or_default().replace(' ', ""),
    };
    let mut status = serde_json::to_value(
        Status::failure("refused by the lab's gateway", &reason).with_code(code.as_u16()),
    )?;
    status["apiVersion"] = "v1".into();
    status["kind"] = "Status".into();
    let body = Full::from(status.to_string()).map_err(|never| match never {}).boxed_unsync();
    Ok(Response::builder().status(code).header(CONTENT_TYPE, "application/json").body(body)?)
}
