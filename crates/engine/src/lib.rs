//! Runs sessions: the log store, the loop and the gate.
