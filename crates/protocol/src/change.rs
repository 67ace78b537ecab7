//! What a call did to a file, in enough detail to put the file back.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// One path that went from one state to another.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct FileChange {
    /// Absolute, with no symlink among its parents.
    #[serde(with = "any_path")]
    #[schemars(with = "any_path::AnyPath")]
    pub path: PathBuf,
    pub before: Version,
    pub after: Version,
    /// The user may have made this change, so it is not undone without consent.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub shared: bool,
}

/// The state of one path. A `mode` holds the permission bits alone.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Version {
    Absent,
    File {
        /// The content's name in the checkpoint store: the first 20 bytes of its BLAKE3 hash, in hex.
        digest: String,
        mode: u32,
        /// Given for a file that has other hard links: its inode number, in hex.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        inode: Option<String>,
    },
    Symlink {
        #[serde(with = "any_path")]
        #[schemars(with = "any_path::AnyPath")]
        target: PathBuf,
    },
    /// The folder itself. What it holds has changes of its own.
    Folder {
        mode: u32,
    },
    /// Something was there, but its content was not kept.
    Unsaved {
        reason: UnsavedReason,
        /// In bytes, and 0 for anything but a file.
        size: u64,
        /// An opaque value that differs once the file is changed, or the folder replaced.
        stamp: String,
    },
}

/// Why a path's content is not in the checkpoint store.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum UnsavedReason {
    /// A file over the size limit.
    TooLarge,
    /// A file for which the snapshot had no room.
    OverBudget,
    /// A `.git` folder, or one that a `.gitignore` names.
    IgnoredFolder,
    Unreadable,
    /// A socket, pipe or device.
    Special,
    /// Part of drover's own home.
    Private,
}

/// Serde's own form of a path fails on a name that is not UTF-8.
pub(crate) mod any_path {
    use std::path::{Path, PathBuf};

    use schemars::JsonSchema;
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    /// A path as text, or as its bytes when it is not UTF-8.
    #[derive(Deserialize, JsonSchema)]
    #[serde(untagged)]
    pub(crate) enum AnyPath {
        Text(String),
        Bytes(Vec<u8>),
    }

    pub(crate) fn serialize<S: Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
        match path.to_str() {
            Some(text) => text.serialize(serializer),
            None => path.as_os_str().as_encoded_bytes().serialize(serializer),
        }
    }

    pub(crate) fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<PathBuf, D::Error> {
        Ok(match AnyPath::deserialize(deserializer)? {
            AnyPath::Text(text) => text.into(),
            #[cfg(unix)]
            AnyPath::Bytes(bytes) => {
                <std::ffi::OsString as std::os::unix::ffi::OsStringExt>::from_vec(bytes).into()
            }
            #[cfg(not(unix))]
            AnyPath::Bytes(bytes) => String::from_utf8_lossy(&bytes).into_owned().into(),
        })
    }
}
