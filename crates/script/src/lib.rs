//! Runs JavaScript whose only capability is one async callback.
//!
//! A script calls `await tools.Name({…})`, reads `inputs.name`, and prints with `console.log` or a
//! top-level `return`. It has timers, but no files, network, modules or system.

mod driver;
mod error;
mod interpreter;
mod source;
mod stopwatch;

use std::time::Duration;

pub use driver::run;
pub use error::ScriptError;
pub use source::Script;

/// A script that prints more than this is ended.
pub const MAX_OUTPUT_BYTES: usize = 16 << 20;

/// What one run of a script may use.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Limits {
    /// The JavaScript heap, which also holds the calls that wait for their turn.
    pub memory_bytes: usize,
    /// Time spent running JavaScript. Waiting for calls and timers does not count.
    pub compute: Duration,
    /// Calls in flight at once. Further ones wait, in order.
    pub parallel_calls: usize,
    pub max_calls: usize,
    /// Total time spent waiting for timers while no call is in flight.
    pub timers: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            memory_bytes: 256 << 20,
            compute: Duration::from_secs(30),
            parallel_calls: 16,
            max_calls: 10_000,
            timers: Duration::from_secs(120),
        }
    }
}
