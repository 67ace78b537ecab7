//! Runs bash commands so that none of their processes can outlive drover.
//!
//! Each command has a supervisor process between drover and the shell. A [`Process`] is drover's end of
//! that, and a [`Shell`] adds a time limit and a working directory that lasts from one command to the next.
//! A confined command has a supervisor that was started inside the sandbox's network.

mod child;
mod env;
mod escapes;
mod keeper;
mod shell;
mod streams;
pub(crate) mod supervisor;
mod tree;
mod wire;

pub use child::{Leftover, Process};
pub use env::Env;
pub use escapes::EscapeFilter;
pub(crate) use keeper::Processes;
pub use shell::{Captured, Command, Ending, Finished, Shell, ShellError};
pub use streams::{Interaction, SCREEN_SIZE, Stream, Streams};
pub use wire::Exit;
