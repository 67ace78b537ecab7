//! The model crate, tested at the wire against a scripted server.

mod clouds;
mod converse;
mod discovery;
mod gemini;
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
