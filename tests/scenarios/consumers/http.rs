//! One HTTP request on a connection of its own, which a scenario can hold, read by the line, or abandon.

use std::{collections::BTreeMap, net::SocketAddr};

use anyhow::{Context, Result};
use drover_lab::Lab;
use serde_json::Value;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines},
    net::TcpStream,
    time::timeout,
};

use crate::harness::PATIENCE;

pub struct Exchange(Lines<BufReader<TcpStream>>);

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    /// By their names in lower case.
    pub headers: BTreeMap<String, String>,
    pub body: String,
}

impl Exchange {
    /// It speaks HTTP/1.0, so that a reply ends with its connection and is never chunked.
    pub async fn start(
        lab: &Lab,
        address: SocketAddr,
        request: &str,
        (header, value): (&str, &str),
        body: &str,
    ) -> Result<Self> {
        let mut stream = lab.connect(address).await?;
        let text = format!(
            "{request} HTTP/1.0\r\n{header}: {value}\r\nContent-Length: {}\r\n\r\n{body}",
            body.len()
        );
        stream.write_all(text.as_bytes()).await?;
        Ok(Self(BufReader::new(stream).lines()))
    }

    /// `None` at the end of the reply.
    pub async fn line(&mut self) -> Result<Option<String>> {
        Ok(timeout(PATIENCE, self.0.next_line()).await??)
    }

    /// The reply without its body.
    pub async fn head(&mut self) -> Result<Reply> {
        let first = self.line().await?.context("the connection was closed")?;
        let status = first.split(' ').nth(1).context("no status")?.parse()?;
        let mut headers = BTreeMap::new();
        while let Some((name, value)) = self.line().await?.unwrap_or_default().split_once(": ") {
            headers.insert(name.to_lowercase(), value.to_owned());
        }
        Ok(Reply { status, headers, body: String::new() })
    }

    pub async fn reply(mut self) -> Result<Reply> {
        let mut reply = self.head().await?;
        while let Some(line) = self.line().await? {
            reply.body += &line;
        }
        Ok(reply)
    }

    /// The next line of an event stream that is no heartbeat: its index, and each event's type and key.
    pub async fn events(&mut self) -> (u64, Vec<String>) {
        let next = async {
            loop {
                let line: Value = serde_json::from_str(&self.line().await?.context("the stream has ended")?)?;
                if let Some(index) = line["Index"].as_u64() {
                    let (types, keys) =
                        (super::each(&line["Events"], "Type"), super::each(&line["Events"], "Key"));
                    let events = types.iter().zip(keys).map(|(type_, key)| format!("{type_} {key}"));
                    return anyhow::Ok((index, events.collect()));
                }
            }
        };
        timeout(PATIENCE, next).await.expect("an event should come").expect("it should be readable")
    }
}

impl Reply {
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap_or_else(|error| panic!("{error}: {self:?}"))
    }

    pub fn each(&self, field: &str) -> Vec<String> {
        super::each(&self.json(), field)
    }

    pub fn index(&self) -> u64 {
        self.headers["x-nomad-index"].parse().expect("the index should be a number")
    }
}
