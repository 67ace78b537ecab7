//! Provider wires, the model catalogue and per-model profiles.
//!
//! A name resolves to a [`Model`]. [`encode`] turns a request into that model's [`Body`], without I/O, and
//! a [`Client`] sends the body until it has a whole reply.

mod body;
mod card;
mod catalogue;
mod client;
mod cloud;
mod custom;
mod dialect;
mod discovery;
mod download;
mod failure;
mod frames;
mod helper;
mod history;
mod http;
mod kin;
mod model;
mod odds;
mod origin;
mod profile;
mod provider;
mod recovery;
mod search;
mod sse;
mod transport;
mod wire;

pub use body::{Body, encode};
pub use card::{Card, cards};
pub use catalogue::latest;
pub use client::{Client, Timeouts};
pub use custom::Custom;
pub use discovery::{discover, key_variables_of, offers, provider_names, usual_model};
pub use download::{Download, Downloader};
pub use failure::ModelError;
pub use helper::Helper;
pub use http::http_client;
pub use model::{Env, Model, ResolveError};
pub use odds::Odds;
pub use origin::key_variables;
pub use profile::Profile;
pub use search::{Found, Hit};
