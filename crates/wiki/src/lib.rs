//! Writes a repository's wiki, holds what it says to the code, and keeps it current.
//!
//! Agents only read. They answer with a plan or a page, and code checks the answer and writes the file.

mod audit;
mod code;
mod diagram;
mod markdown;
mod meta;
mod plan;
mod push;
mod secrets;
mod shelf;
mod standing;
mod survey;
mod tour;
mod writers;

pub use diagram::diagrams;
pub use push::push;
pub use shelf::{Page, Shelf, picture, versions};
pub use standing::{Finding, Writing};
pub use tour::Recorded;
pub use writers::Desk;

/// In the repository's root.
pub const FOLDER: &str = "drover-wiki";
const FRONT_PAGE: &str = "overview/index.md";
/// The pages that code writes.
const NUMBERS: &str = "by-the-numbers.md";
const TOUR: &str = "tour.md";
const MOST_PAGES: usize = 200;
const LARGEST_PAGE: usize = 500_000;

fn digest(text: &str) -> String {
    blake3::hash(text.as_bytes()).to_hex()[..12].into()
}

/// The text without the marks that an editor or a checkout may add.
fn plain(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).trim_start_matches('\u{feff}').replace("\r\n", "\n")
}

/// The first few of `items`, for a message.
fn some_of(items: &[impl AsRef<str>], most: usize) -> String {
    let named = items.iter().take(most).map(AsRef::as_ref).collect::<Vec<_>>().join(", ");
    if items.len() > most { format!("{named} and {} more", items.len() - most) } else { named }
}
