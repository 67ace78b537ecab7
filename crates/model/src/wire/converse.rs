//! Bedrock Converse.

pub(super) mod request;
pub(super) mod stream;
