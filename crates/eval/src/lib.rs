//! Lets users measure and improve the agent on their own code.
//!
//! [`Miner`] turns commits into [`Task`]s, a [`Lab`] runs them by [`Variant`]s, and a [`Report`] compares those. [`check`]
//! tries a model's behaviour, and [`insights`] finds what keeps going wrong in real sessions.

pub mod check;
mod checkout;
pub mod insights;
mod mine;
mod page;
mod report;
mod statistics;
mod suite;
mod trial;

pub use mine::Miner;
pub use report::Report;
pub use suite::{Suite, Task, Variant};
pub use trial::Lab;

/// The start of `text`, in at most about `bytes`.
fn head(text: &str, bytes: usize) -> String {
    let (kept, cut) = text.split_at(text.floor_char_boundary(bytes));
    format!("{kept}{}", if cut.is_empty() { "" } else { "…" })
}

/// A short name for a value, which changes when it does.
fn digest(value: &impl serde::Serialize) -> String {
    blake3::hash(serde_json::json!(value).to_string().as_bytes()).to_hex()[..12].into()
}

fn refuse<T>(fault: impl ToString) -> drover_flow::Result<T> {
    Err(drover_flow::Halt::Unanswered(fault.to_string()))
}
