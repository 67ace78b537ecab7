//! Missions: many agents on one goal.
//!
//! [`State`] folds a mission's [`Event`]s and says which [`Task`]s are due, with no I/O. A [`Site`] performs one. Whatever
//! drives them holds no judgement of its own: here that is [`Stored::run`], and on a fleet it is a Temporal workflow.

mod charter;
mod event;
mod plan;
mod reading;
mod run;
mod schedule;
mod site;
mod state;
mod store;
mod view;
mod weakening;

pub use charter::{Casting, Charter, Terms};
pub use event::{Event, Outcome, Step};
pub use plan::Plan;
pub use reading::{Found, Readers};
pub use run::Performer;
pub use schedule::Task;
pub use site::{Site, mirror};
pub use state::State;
pub use store::{Missions, Stored};
pub use view::describe;
