//! Why a checkpoint could not be taken or read.

use std::path::PathBuf;

#[derive(Debug, Clone, thiserror::Error)]
pub enum Error {
    #[error(
        "Changes made by commands cannot be undone, because {root} holds over {limit} files. \
         Start drover in a smaller folder, or add the big folders to its .gitignore."
    )]
    TooBig { root: PathBuf, limit: usize },
    #[error(
        "Changes made by commands cannot be undone, because listing {root} took over {seconds} seconds. \
         Start drover in a smaller folder, or add the slow folders to its .gitignore."
    )]
    TooSlow { root: PathBuf, seconds: u64 },
    #[error(
        "Cannot use the checkpoints in {store}: {reason}. Check that it is writable and its disk has room."
    )]
    Store { store: PathBuf, reason: String },
    #[error("The checkpoints in {store} are damaged. Delete that folder to start afresh.")]
    Damaged { store: PathBuf },
    #[error(
        "The checkpoints in {store} are in format {format}, from a newer drover. Upgrade, or delete that folder."
    )]
    Newer { store: PathBuf, format: i64 },
    #[error(
        "Checkpoint {token} was pruned or belongs to another workspace, so what changed after it is unknown. \
         Check the files by hand."
    )]
    Forgotten { token: String },
}
