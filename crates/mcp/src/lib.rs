//! The MCP client.
//!
//! A [`Server`] is one definition from the settings, kept running. Its [`Connection`] lists an [`Offer`] of tools and
//! prompts, with names and schemas fit for a model, and makes the calls. Whether a call may be made is not decided here.

pub mod catalogue;
mod connection;
mod failure;
mod form;
mod handler;
pub mod oauth;
mod offer;
mod schema;
mod server;
mod transport;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use connection::{Caller, Connection};
pub use failure::Failure;
pub use offer::{Deed, Offer, Prompt, Tool};
pub use server::{Launch, Server, State, Surroundings};

/// What is guarded is valid between any two statements, so a panic elsewhere does not spoil it.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// At most `bytes` of a text from a server, marked if it was cut.
fn clipped(text: &str, bytes: usize) -> String {
    let (text, cut) = (text.trim(), if text.trim().len() > bytes { "…" } else { "" });
    format!("{}{cut}", &text[..text.floor_char_boundary(bytes)])
}

/// Does blocking work where it does not hold up the session's one thread.
async fn off_thread<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await.map_err(tokio::task::JoinError::try_into_panic) {
        Ok(done) => done,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The runtime is shutting down.
        Err(Err(_)) => std::future::pending().await,
    }
}
