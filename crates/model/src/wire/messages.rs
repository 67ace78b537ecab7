//! Anthropic Messages.

pub(super) mod request;
pub(super) mod stream;
