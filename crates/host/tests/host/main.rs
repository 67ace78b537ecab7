//! Tests of the host crate through its public interface.

mod commands;
mod edits;
mod images;
mod interaction;
mod output;
mod patches;
mod reading;
mod repositories;
#[cfg(target_os = "linux")]
mod sandbox;
mod scratch;
mod searching;
mod staleness;
mod supervisors;
mod worktrees;
mod writing;
