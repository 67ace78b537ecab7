//! Folds a session's log and chooses its next step, without I/O.
