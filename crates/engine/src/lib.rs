//! Runs sessions: the log store, the loop and the gate.

mod blobs;
mod context;
mod gate;
mod grant;
mod journal;
mod log;
mod session;
mod setup;
mod store;
mod tool;
mod toolbox;

pub use gate::Gate;
pub use grant::Grant;
pub use journal::{Journal, LogError};
pub use session::Session;
pub use setup::{Wishes, style};
pub use store::{Saving, Store, StoreError, Stored};
pub use tool::{Action, Input, Output, Prepared, Style, Tool};
pub use toolbox::Toolbox;
