//! Folds a session's log and chooses its next step, without I/O.
//!
//! [`State::apply`] folds an entry, [`State::next`] says what to do, and [`State::render`] gives the request.

mod ancestry;
mod history;
mod keepsakes;
mod output;
mod repeats;
pub mod router;
mod state;
mod transcript;
mod turn;
mod window;

pub use ancestry::Ancestry;
pub use keepsakes::Keepsakes;
pub use output::{bare_json, check_schema, conform};
pub use state::{State, Step, Unfinished};
pub use transcript::{clip, transcript};
pub use window::{BYTES_PER_TOKEN, context_use, summary_tokens, threshold};
