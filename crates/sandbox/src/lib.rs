//! Confines a child process, and filters its network.
