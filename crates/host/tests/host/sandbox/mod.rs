//! Real commands in the sandbox, run by a user who is not root, against scratch folders and loopback servers.
//!
//! The tests that need more than a bare machine are ignored. `.ci/run` installs what they need and runs them.

mod fallback;
mod files;
mod git;
mod network;
mod processes;
mod server;
mod site;
mod toolchains;
