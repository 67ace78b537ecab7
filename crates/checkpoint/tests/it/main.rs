//! Tests checkpoints on real folders.

mod marks;
mod random;
mod scope;
mod scratch;
mod storage;
mod undo;
