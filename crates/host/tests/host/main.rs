//! Tests of the host crate through its public interface.

mod commands;
mod edits;
mod images;
mod interaction;
mod output;
mod patches;
mod reading;
mod repositories;
mod scratch;
mod searching;
mod staleness;
mod supervisors;
mod worktrees;
mod writing;
