//! Finds secrets in changes, and keeps the user's own.
//!
//! [`files`] and [`staged`] read [`Passage`]s, in which a [`Scanner`] finds secrets. A [`Guard`] has git send it
//! those of every commit and push. The [`Store`] keeps the user's values, [`Secrets`] follows it, and a [`Mask`]
//! hides them.

mod baseline;
mod calibration;
mod checks;
mod context;
mod diff;
mod documentation;
mod guard;
mod keys;
mod lines;
mod mask;
mod randomness;
mod rules;
mod scan;
mod secrets;
mod sources;
mod store;

pub use baseline::Baseline;
pub use calibration::{Aim, Calibration, Scored, Tally, calibrate};
pub use guard::{Act, Guard, Judge, evasion, guard_if_asked};
pub use mask::{Mask, SHORTEST_SECRET, placeholder_in};
pub use scan::{ALLOW_MARK, Candidate, Certainty, Finding, Passage, REDACTED, Scanner};
pub use secrets::{Known, Secrets};
pub use sources::{Sink, files, repository_root, staged};
pub use store::{Kind, Storage, Store, StoreError};
