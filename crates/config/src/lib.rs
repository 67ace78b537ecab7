//! Settings and instruction files.
