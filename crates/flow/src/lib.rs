//! What flows are made of. A flow is a client of sessions, outside the engine, that journals each step so that it resumes.
//!
//! A [`Crew`] starts sessions and runs commands, and a [`Leash`] bounds one step. A flow that is plain async code keeps
//! its steps in a [`Flow`]. One that takes orders while it runs folds a [`Journal`] of its own.

mod agent;
mod claim;
mod crew;
mod git;
mod journal;
mod steps;

pub use agent::{Activity, Agent, Leash};
pub use claim::Claim;
pub use crew::{Crew, Role, Shell};
pub use git::{Git, Tree};
pub use journal::{Entry, Journal};
use serde::{Deserialize, Serialize};
pub use steps::Flow;

/// Why a step has no result. It can be taken again.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "snake_case")]
pub enum Halt {
    #[error("it was interrupted")]
    Interrupted,
    #[error("the budget is spent")]
    Budget,
    /// The model gave no answer that holds. Another session might.
    #[error("{0}")]
    Unanswered(String),
    /// Something needs a person: a provider, git, a rule or the disk.
    #[error("{0}")]
    Broken(String),
}

pub type Result<T> = std::result::Result<T, Halt>;

impl Halt {
    pub fn broken(reason: impl ToString) -> Self {
        Self::Broken(reason.to_string())
    }

    /// For `map_err`, on an operation on `path`.
    pub fn at(path: &std::path::Path) -> impl Fn(std::io::Error) -> Self {
        move |error| Self::Broken(format!("cannot use {}: {error}", path.display()))
    }
}

/// The end of `text`, in at most about `bytes`. That is where a command says what went wrong.
pub fn tail(text: &str, bytes: usize) -> String {
    let start = text.ceil_char_boundary(text.len().saturating_sub(bytes));
    format!("{}{}", if start > 0 { "…" } else { "" }, &text[start..])
}

/// Whether a repository's file is a test or belongs to one, by the usual names.
pub fn is_test_file(path: &str) -> bool {
    let (folders, name) = path.rsplit_once('/').unwrap_or(("", path));
    let stem = name.rsplit_once('.').map_or(name, |(stem, _)| stem);
    let ends = ["_test", "_tests", "_spec", "-test", "-spec", ".test", ".spec", "Test", "Tests"];
    folders
        .split('/')
        .any(|folder| ["test", "tests", "spec", "specs", "__tests__", "e2e", "testdata"].contains(&folder))
        || stem.starts_with("test_")
        || ["conftest", "tests"].contains(&stem)
        || ends.iter().any(|end| stem.ends_with(end))
}

/// Makes the folder of `file`, for the user alone.
fn make_room(file: &std::path::Path) -> Result<()> {
    use std::os::unix::fs::DirBuilderExt;
    let folder = file.parent().unwrap_or(file);
    std::fs::DirBuilder::new().recursive(true).mode(0o700).create(folder).map_err(Halt::at(folder))
}
