//! OpenAI Responses.

pub(super) mod request;
pub(super) mod stream;
