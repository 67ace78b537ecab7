//! Grades commands and decides what may run, without I/O.
