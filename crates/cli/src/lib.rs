//! The drover command.
