//! The page on this machine to which the browser comes back from a login.

use std::net::Ipv4Addr;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

const LONGEST_REQUEST: u64 = 64 << 10;

pub(super) struct Callback {
    listener: TcpListener,
    origin: String,
}

impl Callback {
    /// Without a `port`, any free one.
    pub(super) async fn listen(port: Option<u16>) -> Result<Self, String> {
        let failed = |error| format!("cannot listen for the browser on port {}: {error}", port.unwrap_or(0));
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port.unwrap_or(0))).await.map_err(failed)?;
        // An application with a fixed port was registered for another client too, and those use this name.
        let host = if port.is_some() { "localhost" } else { "127.0.0.1" };
        let origin = format!("http://{host}:{}", listener.local_addr().map_err(failed)?.port());
        Ok(Self { listener, origin })
    }

    pub(super) fn address(&self) -> String {
        format!("{}/callback", self.origin)
    }

    /// The first address that is asked for and `is_awaited`. A browser opens idle connections too, so they overlap.
    pub(super) async fn receive(&self, is_awaited: impl Fn(&str) -> bool) -> String {
        let mut visits = FuturesUnordered::new();
        loop {
            tokio::select! {
                Ok((stream, _)) = self.listener.accept() => visits.push(self.serve(stream, &is_awaited)),
                Some(visit) = visits.next() => if let Some(address) = visit { return address },
                else => {}
            }
        }
    }

    async fn serve(&self, mut stream: TcpStream, is_awaited: &impl Fn(&str) -> bool) -> Option<String> {
        let mut lines = BufReader::new((&mut stream).take(LONGEST_REQUEST)).lines();
        let address = format!("{}{}", self.origin, lines.next_line().await.ok()??.split(' ').nth(1)?);
        while !lines.next_line().await.ok()??.is_empty() {}
        let address = Some(address).filter(|address| is_awaited(address));
        let (status, page) = match address {
            Some(_) => ("200 OK", "You can close this page, and go back to drover."),
            None => ("404 Not Found", "This is not the login that drover waits for."),
        };
        let head = format!(
            "HTTP/1.1 {status}\r\nContent-Type: text/plain\r\nContent-Length: {}\r\nConnection: close",
            page.len()
        );
        let _ = stream.write_all(format!("{head}\r\n\r\n{page}").as_bytes()).await;
        address
    }
}
