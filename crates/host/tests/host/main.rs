//! Tests of the host crate through its public interface.
