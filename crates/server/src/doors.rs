//! Where the shared daemon listens: one Unix socket for its owner, and one port for those who have a token.

use std::fs::{self, DirBuilder, File, Permissions, TryLockError};
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use drover_sdk::wire::Transport;
use tokio::net::{TcpListener, UnixListener};

use crate::{Daemon, LONGEST_MESSAGE, web};

/// The daemon's own folder, which only the user can enter.
pub fn folder(drover_home: &Path) -> PathBuf {
    drover_home.join("daemon")
}

pub fn socket(drover_home: &Path) -> PathBuf {
    folder(drover_home).join("socket")
}

/// Bound, and not served yet. While they exist, no other daemon of this user can have them.
pub struct Doors {
    socket: UnixListener,
    port: TcpListener,
    path: PathBuf,
    _lock: File,
}

impl Doors {
    /// Without an address, it is loopback and the port of the last run, so that links and installed apps last.
    ///
    /// # Errors
    /// Why not, for a person.
    pub async fn open(drover_home: &Path, address: Option<SocketAddr>) -> Result<Self, String> {
        let (folder, path) = (folder(drover_home), socket(drover_home));
        let at = |path: &Path, error: io::Error| format!("cannot use {}: {error}", path.display());
        let lock = DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(&folder)
            .and_then(|()| fs::set_permissions(&folder, Permissions::from_mode(0o700)))
            .and_then(|()| File::create(folder.join("lock")))
            .map_err(|error| at(&folder, error))?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => return Err("a daemon is running already".into()),
            locked => locked.map_err(|error| at(&folder, error.into()))?,
        }
        let port = match address {
            Some(address) => TcpListener::bind(address).await,
            None => {
                let last = fs::read_to_string(folder.join("port")).ok().and_then(|port| port.parse().ok());
                let ports = [last.unwrap_or(0), 0].map(|port| SocketAddr::from((Ipv4Addr::LOCALHOST, port)));
                TcpListener::bind(&ports[..]).await
            }
        };
        let wanted = address.map_or("loopback".into(), |address| address.to_string());
        let port = port.map_err(|error| format!("cannot listen on {wanted}: {error}"))?;
        // What a killed daemon left.
        let _ = fs::remove_file(&path);
        let socket = UnixListener::bind(&path).map_err(|error| at(&path, error))?;
        fs::set_permissions(&path, Permissions::from_mode(0o600))
            .and_then(|()| fs::write(folder.join("port"), port.local_addr()?.port().to_string()))
            .map_err(|error| at(&path, error))?;
        Ok(Self { socket, port, path, _lock: lock })
    }

    /// Serves until `stop` resolves, and then closes every session. `hosts` are the names that it may be called by.
    ///
    /// # Errors
    /// The port fails.
    pub async fn serve(self, daemon: &Daemon, hosts: Vec<String>, stop: impl Future) -> io::Result<()> {
        let mut address = self.port.local_addr()?;
        if address.ip().is_unspecified() {
            address.set_ip(Ipv4Addr::LOCALHOST.into());
        }
        daemon.0.url.get_or_init(|| format!("http://{address}"));
        let owners = async {
            loop {
                match self.socket.accept().await.map(|(stream, _)| stream.into_split()) {
                    Ok((reader, writer)) => {
                        tokio::spawn(daemon.clone().serve(Transport::lines(reader, writer, LONGEST_MESSAGE)));
                    }
                    // Most likely there are no descriptors left, and clients that leave will free some.
                    Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
                }
            }
        };
        let served = tokio::select! {
            served = web::serve(daemon.clone(), self.port, hosts) => served,
            _ = stop => Ok(()),
            never = owners => never,
        };
        daemon.shut_down().await;
        let _ = fs::remove_file(&self.path);
        served
    }
}
