//! Folds a session's log and chooses its next step, without I/O.
//!
//! [`State::apply`] folds an entry, [`State::next`] says what to do, and [`State::render`] gives the request.

mod history;
mod output;
mod repeats;
mod state;
mod turn;

pub use output::check_schema;
pub use state::{State, Step, Unfinished};
