//! Runs sessions of the drover coding agent, through a daemon.
//!
//! [`Client::start`] runs a daemon of the program's own, and [`Client::connect`] and [`Client::dial`] reach a shared
//! one. [`Client::open`] gives a [`Session`], which takes prompts.

mod client;
mod options;
mod session;
/// Shared with drover's own crates. It is no part of the public API.
#[doc(hidden)]
pub mod wire;

pub use client::Client;
pub use drover_protocol as protocol;
#[doc(hidden)]
pub use options::schema_of;
pub use options::{Buffers, Options, Tool};
pub use session::{Session, open_questions};

/// Why a request failed.
pub type Error = protocol::RpcError;
pub type Result<T> = std::result::Result<T, Error>;

/// What the SDK guards is valid between any two statements, so a panic elsewhere does not spoil it.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
