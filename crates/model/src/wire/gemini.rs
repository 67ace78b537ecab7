//! Gemini, on its own API and on Vertex.

pub(super) mod request;
pub(super) mod stream;
