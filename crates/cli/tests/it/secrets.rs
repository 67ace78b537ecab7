//! Stored secrets reach commands, and nothing else.
