//! Chat Completions, as OpenAI and the compatible servers speak it.

mod calls;
pub(super) mod request;
pub(super) mod stream;
