//! Finds secrets in changes, and keeps the user's own.

mod mask;
mod store;

pub use mask::{Mask, SHORTEST_SECRET};
pub use store::{Kind, Storage, Store, StoreError};
