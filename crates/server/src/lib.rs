//! The daemon: hosts many sessions, and serves them over stdio, a Unix socket and WebSocket.

mod connection;
mod doors;
mod follower;
mod guest;
mod hub;
mod lanes;
mod remembered;
mod room;
mod tokens;
mod web;

use std::io::{self, Write};
use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};

pub use doors::{Doors, folder, socket};
pub use drover_sdk::wire::LONGEST_MESSAGE;
pub use hub::{Daemon, Host, Hosting};
pub use room::{Letter, Outlet, Reply};
pub use tokens::{Token, Tokens};
pub use web::relay::{LONGEST_SILENCE, relay};

/// What the daemon guards is valid between any two statements, so a panic elsewhere does not spoil it.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs work that reads the disk off the thread that serves the connections.
async fn aside<T: Send + 'static>(
    work: impl FnOnce() -> drover_sdk::Result<T> + Send + 'static,
) -> drover_sdk::Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(drover_sdk::Error::failed)?
}

/// Replaces a file in one step, with one that only the user can read.
fn replace(path: &Path, value: &impl serde::Serialize) -> io::Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    file.write_all(&serde_json::to_vec(value)?)?;
    file.persist(path).map(drop).map_err(|error| error.error)
}
