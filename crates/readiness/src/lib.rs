//! Scores how well a repository supports work by agents. Code decides what it can, and leaves the rest unassessed.

mod apps;
mod checks;
mod criteria;
mod files;
mod forge;
mod judge;
mod report;
mod score;
mod store;
mod text;

pub use criteria::{CRITERIA, Criterion};
pub use forge::consult;
pub use judge::judge;
pub use report::{ModelUsed, Report, Score};
pub use score::Assessment;
pub use store::Reports;
pub use text::check_focus;
