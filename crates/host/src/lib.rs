//! Files, edits, searches and processes on the user's machine.
