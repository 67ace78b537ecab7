//! Confines a child process, and filters its network through a proxy.
//!
//! A [`Sandbox`] lasts for a session and owns what its commands share: a network, a proxy and a temp folder.
//! [`Limits`] say what one command may read and write. A [`Confinement`] is the two together, and turns a
//! command into a [`Launch`]. `docs/sandbox.md` says what each system enforces.

mod defaults;
mod git;
mod helper;
mod launch;
mod limits;
#[cfg(target_os = "linux")]
mod linux;
#[cfg(not(target_os = "linux"))]
mod macos;
mod pattern;
mod placeholder;
mod proxy;
mod registries;
mod sandbox;
#[cfg(any(test, not(target_os = "linux")))]
mod seatbelt;
mod temp;
mod tripwire;
mod violation;

#[cfg(target_os = "linux")]
use linux as system;
#[cfg(not(target_os = "linux"))]
use macos as system;

pub use helper::{IDLE, help_if_asked};
pub use launch::{Launch, Lease};
pub use limits::Limits;
pub use pattern::literal;
pub use proxy::normalize_host;
pub use registries::{Registry, registries};
pub use sandbox::{Confinement, Sandbox, Strength};
pub use system::{forget_vanished, wrap};
pub use violation::{Access, Violation};

/// The guarded values are valid between any two statements, so a panic elsewhere does not spoil them.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
