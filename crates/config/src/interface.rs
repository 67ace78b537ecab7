//! The terminal interface's settings.
