//! A scripted model server and drivers for tests.

mod daemon;
mod mcp;
mod port;
mod project;
mod rpc;
mod server;
mod terminal;

pub use daemon::Daemon;
pub use mcp::{HttpAnswer, McpServer, Peer};
pub use port::reserve_port;
pub use project::{MODELS, Project, Run, Running, descendants, is_alive, resident_mb, wait_until};
pub use rpc::Rpc;
pub use server::{ModelServer, Recorded, Step};
pub use terminal::{Palette, Screen, Terminal};
