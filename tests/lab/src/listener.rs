//! A TCP listener that can go deaf. To a client that is a host that has gone: there is no answer,
//! where a closed port would refuse.
//!
//! Linux drops new connections in silence while a listener's queue is full. So a deaf listener stops
//! accepting, connects to itself once, and shrinks its queue to fit. A socket filter would be more
//! direct, but recent kernels let only root put one on a TCP socket.

use std::{future::poll_fn, io, net::SocketAddr, task::Poll, time::Duration};

use socket2::SockRef;
use tokio::{
    net::{TcpListener, TcpStream},
    sync::watch,
};

use crate::{network::Namespace, secs};

const BACKLOG: i32 = 1024;

pub(crate) struct Listener {
    pub address: SocketAddr,
    socket: TcpListener,
    namespace: Namespace,
    deaf: watch::Sender<bool>,
}

impl Listener {
    /// Must be called within the runtime that will accept.
    pub fn bind(namespace: &Namespace, address: SocketAddr) -> io::Result<Self> {
        let socket = namespace.bind(address)?;
        socket.listen(BACKLOG)?;
        let socket = TcpListener::from_std(socket.into())?;
        Ok(Self {
            address: socket.local_addr()?,
            socket,
            namespace: namespace.clone(),
            deaf: watch::Sender::new(false),
        })
    }

    pub fn set_deaf(&self, deaf: bool) -> io::Result<()> {
        if self.deaf.send_replace(deaf) == deaf {
            return Ok(());
        }
        if deaf {
            // The connection stays in the queue after this end of it is closed.
            self.namespace.socket()?.connect_timeout(&self.address.into(), secs(5))?;
        }
        SockRef::from(&self.socket).listen(if deaf { 0 } else { BACKLOG })
    }

    /// The next connection. Rides out a shortage of file descriptors.
    pub async fn accept(&self) -> TcpStream {
        loop {
            let _ = self.deaf.subscribe().wait_for(|deaf| !deaf).await;
            let accepted = poll_fn(|context| {
                // Held across the accept, so that the filler is never taken out of the queue.
                let deaf = self.deaf.borrow();
                if *deaf { Poll::Ready(None) } else { self.socket.poll_accept(context).map(Some) }
            });
            match accepted.await {
                Some(Ok((stream, _))) => {
                    let _ = stream.set_nodelay(true);
                    return stream;
                }
                Some(Err(_)) => tokio::time::sleep(Duration::from_millis(50)).await,
                None => {}
            }
        }
    }
}
