//! Reviews a change. One pass finds candidates, another tries to refute each, and code checks all that either cites.

mod change;
pub mod ci;
mod diff;
mod finding;
pub mod forge;
pub mod memory;
mod passes;
mod report;

pub use change::{Change, Subject};
pub use finding::{Finding, Priority};
pub use passes::Review;
pub use report::Report;

/// A short name for these texts together.
pub fn digest<'a>(parts: impl IntoIterator<Item = &'a str>) -> String {
    let mut hasher = blake3::Hasher::new();
    for part in parts {
        hasher.update(part.as_bytes()).update(&[0]);
    }
    hasher.finalize().to_hex()[..10].into()
}

fn one_line(text: &str) -> String {
    let words = text.split(|c: char| c.is_whitespace() || c.is_control());
    Vec::from_iter(words.filter(|word| !word.is_empty())).join(" ")
}
