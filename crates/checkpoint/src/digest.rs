//! The name of a piece of content.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The start of a BLAKE3 hash. All 32 bytes would only make the log and the snapshots larger.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Digest(pub(crate) [u8; 20]);

impl Digest {
    pub(crate) fn of(content: &[u8]) -> Self {
        let hash = blake3::hash(content);
        Self(std::array::from_fn(|i| hash.as_bytes()[i]))
    }

    pub(crate) fn parse(hex: &str) -> Option<Self> {
        let hash = blake3::Hash::from_hex(format!("{hex}{:024}", 0)).ok()?;
        Some(Self(std::array::from_fn(|i| hash.as_bytes()[i])))
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|byte| write!(f, "{byte:02x}"))
    }
}
