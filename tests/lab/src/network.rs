//! Sockets on a lab's network.
//!
//! A simulated lab has one /16 of the host's loopback range to itself. A real lab has a network
//! namespace. A socket stays in the namespace where it was made, so the test process reaches in by
//! making its sockets on a short-lived thread, and the host needs no route or interface.

use std::{
    fs::{self, File},
    io,
    net::{Ipv4Addr, SocketAddr},
    os::{
        fd::AsFd,
        linux::net::SocketAddrExt,
        unix::net::{self as unix, UnixListener},
    },
    sync::{
        Arc,
        atomic::{AtomicU16, Ordering},
    },
    thread,
};

use anyhow::{Context, Result, ensure};
use http_body_util::BodyExt;
use hyper::http::request;
use hyper_util::rt::TokioIo;
use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};
use serde_json::Value;
use socket2::{Domain, Socket, Type};
use tokio::net::{TcpSocket, TcpStream};

use crate::listener::Listener;

/// The answer to an HTTP request.
#[derive(Clone, Debug)]
pub struct Page {
    pub status: u16,
    pub body: String,
}

/// A network namespace to make sockets in. The default is the host's.
#[derive(Clone, Default)]
pub(crate) struct Namespace(Option<Arc<File>>);

pub(crate) struct Network {
    namespace: Namespace,
    /// The lab's addresses are 127.`block`.0.0/16.
    block: u8,
    _claim: Option<UnixListener>,
    next_port: AtomicU16,
}

impl Network {
    /// Claims a block of loopback addresses. The claim is an abstract socket, which dies with us.
    pub fn of_host() -> Result<Self> {
        let claim = |block| {
            let name = unix::SocketAddr::from_abstract_name(format!("drover-lab-127.{block}")).ok()?;
            Some((block, UnixListener::bind_addr(&name).ok()?))
        };
        let (block, claim) = (64..=250).find_map(claim).context("too many labs are running")?;
        Ok(Self::new(None, block, Some(claim)))
    }

    /// The namespace of a process, once that differs from ours.
    pub fn held_by(pid: u32) -> Result<Self> {
        let path = format!("/proc/{pid}/ns/net");
        ensure!(
            fs::read_link(&path)? != fs::read_link("/proc/thread-self/ns/net")?,
            "still on the host's network"
        );
        Ok(Self::new(Some(File::open(path)?), 0, None))
    }

    fn new(namespace: Option<File>, block: u8, claim: Option<UnixListener>) -> Self {
        // Below the ephemeral range, so that no outgoing connection takes a port that was handed out.
        Self {
            namespace: Namespace(namespace.map(Arc::new)),
            block,
            _claim: claim,
            next_port: AtomicU16::new(15000),
        }
    }

    pub fn is_isolated(&self) -> bool {
        self.namespace.0.is_some()
    }

    /// The lab's `index`th loopback address. The first is the control plane's.
    pub fn loopback(&self, index: u16) -> Ipv4Addr {
        let [high, low] = (index + 1).to_be_bytes();
        Ipv4Addr::new(127, self.block, high, low)
    }

    /// An address that nothing listens on, and that is never handed out again.
    pub fn free_address(&self) -> Result<SocketAddr> {
        loop {
            let address = (self.loopback(0), self.next_port.fetch_add(1, Ordering::Relaxed)).into();
            // Bound but not listening: a copy that a concurrent fork holds for a moment blocks nobody.
            match self.namespace.bind(address) {
                Ok(_) => return Ok(address),
                Err(error) if error.kind() == io::ErrorKind::AddrInUse => {}
                Err(error) => return Err(error.into()),
            }
        }
    }

    pub fn listen(&self, address: SocketAddr) -> Result<Listener> {
        Listener::bind(&self.namespace, address).with_context(|| format!("cannot listen on {address}"))
    }

    pub async fn connect(&self, address: SocketAddr) -> Result<TcpStream> {
        ensure!(self.is_isolated() || address.ip().is_loopback(), "{address} is not an address in the lab");
        let stream = TcpSocket::from_std_stream(self.namespace.socket()?.into()).connect(address).await?;
        stream.set_nodelay(true)?;
        Ok(stream)
    }

    pub async fn get(&self, address: SocketAddr, path: &str) -> Result<Page> {
        Self::send(self.connect(address).await?, hyper::Request::get(path), String::new()).await
    }

    /// As [`Self::get`], from a port of the caller's choice.
    pub async fn get_from_port(&self, port: u16, address: SocketAddr, path: &str) -> Result<Page> {
        ensure!(self.is_isolated(), "the host's ports are not ours to choose");
        let socket = self.namespace.bind((Ipv4Addr::UNSPECIFIED, port).into())?;
        let stream = TcpSocket::from_std_stream(socket.into()).connect(address).await?;
        Self::send(stream, hyper::Request::get(path), String::new()).await
    }

    pub async fn post(&self, address: SocketAddr, path: &str, body: &Value) -> Result<Page> {
        Self::send(self.connect(address).await?, hyper::Request::post(path), body.to_string()).await
    }

    async fn send(stream: TcpStream, head: request::Builder, body: String) -> Result<Page> {
        let address = stream.peer_addr()?;
        let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
        let request = head.header("host", address.to_string()).body(body)?;
        let exchange = async move {
            let response = sender.send_request(request).await?;
            let status = response.status().as_u16();
            let body = response.into_body().collect().await?.to_bytes();
            Ok(Page { status, body: String::from_utf8_lossy(&body).into_owned() })
        };
        tokio::join!(exchange, connection).0
    }
}

impl Namespace {
    pub fn bind(&self, address: SocketAddr) -> io::Result<Socket> {
        let socket = self.socket()?;
        socket.set_reuse_address(true)?;
        socket.bind(&address.into())?;
        Ok(socket)
    }

    pub fn socket(&self) -> io::Result<Socket> {
        let create = || Socket::new(Domain::IPV4, Type::STREAM.nonblocking(), None);
        let Some(namespace) = &self.0 else { return create() };
        let inside = || {
            move_into_link_name_space(namespace.as_fd(), Some(LinkNameSpaceType::Network))?;
            create()
        };
        thread::scope(|scope| scope.spawn(inside).join())
            .map_err(|_| io::Error::other("a thread panicked"))?
    }
}
