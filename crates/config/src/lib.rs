//! Settings, workspace trust and instruction files.

pub mod edit;
mod instructions;
pub mod interface;
mod json;
mod layers;
pub mod permissions;
mod settings;
pub mod shield;
mod text;
mod trust;

pub use instructions::{Instructions, load_instructions};
pub use json::parse_json;
pub use layers::{Layer, SettingsError, Source, Sources};
pub use settings::{ModelChoice, SearchService, Settings};
pub use text::{read_text, read_text_from};
pub use trust::{Withheld, revoke_trust};
