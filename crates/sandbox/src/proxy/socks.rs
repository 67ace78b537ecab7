//! The SOCKS5 side of the proxy (RFC 1928): `CONNECT`, without authentication.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::{Proxy, Refusal, relay};

pub(super) const VERSION: u8 = 5;
const NO_AUTHENTICATION: u8 = 0;
const NO_ACCEPTABLE_METHOD: u8 = 0xff;
const CONNECT: u8 = 1;
const IPV4: u8 = 1;
const NAME: u8 = 3;
const IPV6: u8 = 4;

enum Reply {
    Succeeded = 0,
    NotAllowed = 2,
    HostUnreachable = 4,
    UnknownCommand = 7,
    UnknownAddressType = 8,
}

pub(super) async fn serve(proxy: &Proxy, mut client: TcpStream) -> io::Result<()> {
    client.read_u8().await?;
    if !counted(&mut client).await?.contains(&NO_AUTHENTICATION) {
        return client.write_all(&[VERSION, NO_ACCEPTABLE_METHOD]).await;
    }
    client.write_all(&[VERSION, NO_AUTHENTICATION]).await?;

    let [_, command, _, kind] = client.read_u32().await?.to_be_bytes();
    let host = match kind {
        IPV4 => Ipv4Addr::from_bits(client.read_u32().await?).to_string(),
        IPV6 => Ipv6Addr::from_bits(client.read_u128().await?).to_string(),
        NAME => String::from_utf8_lossy(&counted(&mut client).await?).into_owned(),
        _ => return reply(&mut client, Reply::UnknownAddressType).await,
    };
    let port = client.read_u16().await?;
    if command != CONNECT {
        return reply(&mut client, Reply::UnknownCommand).await;
    }
    match proxy.tunnel(&host, port).await {
        Ok(server) => {
            reply(&mut client, Reply::Succeeded).await?;
            relay(client, server).await
        }
        Err(Refusal::Unreachable(..)) => reply(&mut client, Reply::HostUnreachable).await,
        Err(_) => reply(&mut client, Reply::NotAllowed).await,
    }
}

/// A length, and that many bytes.
async fn counted(client: &mut TcpStream) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; client.read_u8().await?.into()];
    client.read_exact(&mut bytes).await?;
    Ok(bytes)
}

async fn reply(client: &mut TcpStream, reply: Reply) -> io::Result<()> {
    client.write_all(&[VERSION, reply as u8, 0, IPV4, 0, 0, 0, 0, 0, 0]).await
}
