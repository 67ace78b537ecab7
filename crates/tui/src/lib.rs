//! The terminal interface. It draws [`ServerMessage`](drover_protocol::ServerMessage)s and sends
//! [`ClientMessage`]s, and holds no agent logic.
//!
//! Finished lines go into the terminal's own scrollback, once. Only a small live area below them is redrawn.

mod activity;
mod app;
mod commands;
mod composer;
mod dialog;
mod diff;
mod editor;
mod figures;
mod highlight;
mod keys;
mod markdown;
mod pager;
mod preferences;
mod questions;
mod run;
mod status;
mod terminal;
mod text;
mod transcript;

use std::path::PathBuf;

use drover_protocol::ClientMessage;
pub use preferences::Preferences;
pub use run::{Ending, run};
pub use terminal::wake::{Mailbox, Mailer, mailbox};

/// Writes a key and its text to the user's settings, or says why it cannot.
pub type SaveSetting = Box<dyn Fn(&str, &str) -> Result<(), String> + Send>;

/// What the interface is started with.
pub struct Options {
    /// The working directory.
    pub dir: PathBuf,
    /// Taken as if it had been typed and sent.
    pub opening: Option<String>,
    pub preferences: Preferences,
    /// The command that joins a session again, when it goes on after the interface has ended.
    pub rejoin: Option<String>,
    pub settings_file: PathBuf,
    pub save_setting: SaveSetting,
    pub send: Box<dyn Fn(ClientMessage) + Send>,
}
