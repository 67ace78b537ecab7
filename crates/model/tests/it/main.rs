//! The model crate, tested at the wire against a scripted server.

mod discovery;
mod late_tools;
mod network;
mod odds;
mod recordings;
mod recovery;
mod replay;
mod requests;
mod retries;
mod search;
mod session;
mod streams;
