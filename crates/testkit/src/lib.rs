//! A scripted model server and drivers for tests.

mod mcp;
mod project;
mod server;
mod terminal;

pub use mcp::{HttpAnswer, McpServer, Peer};
pub use project::{MODELS, Project, Run, Running, is_alive, wait_until};
pub use server::{ModelServer, Recorded, Step};
pub use terminal::{Palette, Screen, Terminal};
