//! Opens the controller's own ports, on clusters of either address family or both.

use std::{
    io,
    net::{Ipv4Addr, SocketAddr},
};

use socket2::SockRef;
use tokio::net::TcpSocket;

/// `[::]` stands for every address: IPv4 too, and IPv4 alone on a kernel without IPv6.
pub fn bind(address: SocketAddr) -> io::Result<TcpSocket> {
    bind_with(address, TcpSocket::new_v6)
}

fn bind_with(mut address: SocketAddr, new_v6: fn() -> io::Result<TcpSocket>) -> io::Result<TcpSocket> {
    let socket = match address.is_ipv6().then(new_v6) {
        None => TcpSocket::new_v4()?,
        Some(Ok(socket)) => {
            // The default is the node's `net.ipv6.bindv6only`.
            SockRef::from(&socket).set_only_v6(false)?;
            socket
        }
        Some(Err(_)) if address.ip().is_unspecified() => {
            address.set_ip(Ipv4Addr::UNSPECIFIED.into());
            TcpSocket::new_v4()?
        }
        Some(Err(error)) => return Err(error),
    };
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    Ok(socket)
}

#[cfg(test)]
mod tests {
    use std::net::{Ipv6Addr, TcpListener, TcpStream};

    use super::*;

    fn every_address() -> SocketAddr {
        (Ipv6Addr::UNSPECIFIED, 0).into()
    }

    #[tokio::test]
    async fn the_unspecified_address_takes_both_families() {
        let listener = bind(every_address()).unwrap().listen(8).unwrap();
        let port = listener.local_addr().unwrap().port();
        TcpStream::connect((Ipv4Addr::LOCALHOST, port)).unwrap();
        let has_ipv6 = TcpListener::bind((Ipv6Addr::LOCALHOST, 0)).is_ok();
        assert_eq!(TcpStream::connect((Ipv6Addr::LOCALHOST, port)).is_ok(), has_ipv6);
    }

    #[tokio::test]
    async fn without_ipv6_it_takes_ipv4_and_a_named_address_is_an_error() {
        let no_ipv6 = || Err(io::ErrorKind::Unsupported.into());
        let socket = bind_with(every_address(), no_ipv6).unwrap();
        assert_eq!(socket.local_addr().unwrap().ip(), Ipv4Addr::UNSPECIFIED);
        assert!(bind_with((Ipv6Addr::LOCALHOST, 0).into(), no_ipv6).is_err());
    }
}
