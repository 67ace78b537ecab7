//! Provider wires, the model catalogue and per-model profiles.
//!
//! A name resolves to a [`Model`]. [`encode`] turns a request into that model's [`Body`], without I/O, and
//! a [`Client`] sends the body until it has a whole reply.

mod body;
mod catalogue;
mod client;
mod dialect;
mod discovery;
mod failure;
mod history;
mod model;
mod profile;
mod provider;
mod recovery;
mod sse;
mod transport;
mod wire;

pub use body::{Body, encode};
pub use client::{Client, Timeouts};
pub use discovery::discover;
pub use failure::ModelError;
pub use model::{Env, Model, ResolveError};
pub use profile::Profile;
