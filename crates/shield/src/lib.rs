//! Finds secrets in changes, and keeps the user's own.
