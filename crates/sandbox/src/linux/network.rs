//! Joins the sandbox's loopback to the host's, so that `localhost` means the same on both sides.
//!
//! Each port that is listened on at one side gets a listener at the other, which passes connections on. The way
//! in is open. The way out is put to the decider.

use std::collections::{HashMap, HashSet};
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::{Arc, Mutex};

use tokio::io::AsyncWriteExt;
use tokio::net::{TcpSocket, TcpStream};
use tokio::task::JoinHandle;

use super::domain::Domain;
use super::handles::Handle;
use super::listeners::{Listener, Listeners};
use crate::helper::Helper;
use crate::lock;
use crate::proxy::{Proxy, Refusal, relay};

/// Below the range that the kernel picks from, so that it is unlikely to shadow one of the host's.
const PROXY_PORT: u16 = 31280;
const BACKLOG: u32 = 1024;

/// Where the real server is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
enum Side {
    Inside,
    Host,
}

/// The inode of a listener of ours, and the task that owns it.
type Mirror = (u64, JoinHandle<()>);

pub(super) struct Network {
    /// Nothing when commands have the host's own network.
    inside: Option<(Arc<Helper>, Listeners)>,
    host: Listeners,
    /// Nothing stands for a port that could not be taken.
    mirrors: tokio::sync::Mutex<HashMap<(Side, SocketAddr), Option<Mirror>>>,
    ours: Mutex<HashSet<u64>>,
}

pub(super) fn proxy_listener(helper: &Helper) -> io::Result<std::net::TcpListener> {
    let socket = Handle::Tcp4.open(Some(helper))?;
    rustix::net::bind(&socket, &SocketAddr::from((Ipv4Addr::LOCALHOST, PROXY_PORT)))?;
    rustix::net::listen(&socket, BACKLOG as i32)?;
    Ok(socket.into())
}

impl Network {
    pub(super) fn new(helper: Option<Arc<Helper>>, proxy: &std::net::TcpListener) -> io::Result<Self> {
        Ok(Self {
            inside: helper.map(|helper| (helper.clone(), Listeners::of(Some(&helper)))),
            host: Listeners::of(None),
            mirrors: tokio::sync::Mutex::default(),
            ours: Mutex::new([rustix::fs::fstat(proxy)?.st_ino].into()),
        })
    }

    fn servers(&self, listeners: &Listeners) -> Option<Vec<Listener>> {
        let ours = lock(&self.ours);
        Some(listeners.list()?.into_iter().filter(|listener| !ours.contains(&listener.inode)).collect())
    }

    pub(super) async fn mirror(&self, proxy: &Arc<Proxy>) {
        let Some((helper, inside)) = &self.inside else { return };
        let mut mirrors = self.mirrors.lock().await;
        let [inside, host] = [inside, &self.host].map(|side| self.servers(side).unwrap_or_default());
        let mut wanted = HashSet::new();
        for (side, here, there) in [(Side::Inside, &inside, &host), (Side::Host, &host, &inside)] {
            let is_free =
                |address: &SocketAddr| there.iter().all(|other| other.address.port() != address.port());
            wanted.extend(
                here.iter().map(|server| server.address).filter(is_free).map(|address| (side, address)),
            );
        }
        let stale: Vec<Mirror> =
            mirrors.extract_if(|key, _| !wanted.contains(key)).filter_map(|(_, old)| old).collect();
        stale.iter().for_each(|(_, task)| task.abort());
        for (inode, task) in stale {
            // The port is free only once the task has dropped its listener.
            let _ = task.await;
            lock(&self.ours).remove(&inode);
        }
        for (side, address) in wanted {
            mirrors.entry((side, address)).or_insert_with(|| self.open(side, address, helper, proxy).ok());
        }
    }

    fn open(
        &self,
        side: Side,
        address: SocketAddr,
        helper: &Arc<Helper>,
        proxy: &Arc<Proxy>,
    ) -> io::Result<Mirror> {
        let socket = socket(address, (side == Side::Host).then_some(helper))?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        let inode = rustix::fs::fstat(&socket)?.st_ino;
        lock(&self.ours).insert(inode);
        let helper = helper.clone();
        let task = proxy.accept(socket.listen(BACKLOG)?, move |proxy, client| {
            let helper = helper.clone();
            async move {
                match side {
                    Side::Inside => relay(client, connect(address, Some(&helper)).await?).await,
                    Side::Host => let_out(&proxy, client, address).await,
                }
            }
        });
        Ok((inode, task))
    }

    pub(super) async fn reach_confined(&self, port: u16, domain: &Domain) -> Option<io::Result<TcpStream>> {
        let on_port = |server: &Listener| server.address.port() == port;
        match self.confined(domain).into_iter().find(on_port) {
            Some(server) => Some(connect(server.address, self.inside.as_ref().map(|inside| &inside.0)).await),
            // Nobody is asked about a port on which nothing listens.
            None => (!self.servers(&self.host)?.iter().any(on_port))
                .then(|| Err(io::ErrorKind::ConnectionRefused.into())),
        }
    }

    pub(super) fn confined_ports(&self, domain: &Domain) -> Vec<u16> {
        self.confined(domain).iter().map(|server| server.address.port()).collect()
    }

    /// The servers that commands have started. On the host's network, they are told by who holds their sockets.
    fn confined(&self, domain: &Domain) -> Vec<Listener> {
        if let Some((_, inside)) = &self.inside {
            return self.servers(inside).unwrap_or_default();
        }
        let open = domain.members().into_iter().flat_map(|id| std::fs::read_dir(format!("/proc/{id}/fd")));
        let held: HashSet<_> = open.flatten().flatten().flat_map(|entry| entry.path().read_link()).collect();
        let mut servers = self.servers(&self.host).unwrap_or_default();
        servers.retain(|server| held.contains(std::path::Path::new(&format!("socket:[{}]", server.inode))));
        servers
    }
}

async fn let_out(proxy: &Proxy, mut client: TcpStream, address: SocketAddr) -> io::Result<()> {
    match proxy.reach_host(vec![address], address.port()).await {
        Ok(server) => relay(client, server).await,
        Err(Refusal::Unreachable(_, error)) => Err(error),
        // The protocol is not known. Most are HTTP, and the rest will show this as an error.
        Err(refusal) => {
            let head =
                format!("HTTP/1.1 403 {refusal}\r\nContent-Type: text/plain\r\nConnection: close\r\n\r\n");
            client.write_all(format!("{head}{refusal}\n").as_bytes()).await?;
            client.shutdown().await?;
            // Closing with the request unread would reset the connection, and lose the reply.
            tokio::io::copy(&mut client, &mut tokio::io::sink()).await.map(drop)
        }
    }
}

/// One for `address`, in the helper's network or else the host's.
fn socket(address: SocketAddr, helper: Option<&Arc<Helper>>) -> io::Result<TcpSocket> {
    let handle = if address.is_ipv4() { Handle::Tcp4 } else { Handle::Tcp6 };
    let socket = std::net::TcpStream::from(handle.open(helper.map(Arc::as_ref))?);
    socket.set_nonblocking(true)?;
    socket.set_nodelay(true)?;
    Ok(TcpSocket::from_std_stream(socket))
}

async fn connect(address: SocketAddr, helper: Option<&Arc<Helper>>) -> io::Result<TcpStream> {
    socket(address, helper)?.connect(address).await
}
