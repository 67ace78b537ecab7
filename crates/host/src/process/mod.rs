//! Runs bash commands so that none of their processes can outlive drover.
//!
//! Each command has a supervisor process between drover and the shell. A [`Process`] is drover's end of
//! that, and a [`Shell`] adds a time limit and a working directory that lasts from one command to the next.

mod child;
mod escapes;
mod shell;
pub(crate) mod supervisor;
mod tree;
mod wire;

pub(crate) use child::Processes;
pub use child::{Process, Stream, Streams};
pub use escapes::EscapeFilter;
pub use shell::{Command, Ending, Finished, Shell, ShellError};
pub use wire::Exit;
