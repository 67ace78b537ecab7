//! Settings and instruction files.

mod instructions;
pub mod interface;
mod settings;
pub mod shield;
mod text;

pub use instructions::{Instructions, load_instructions};
pub use settings::{ModelChoice, SearchService, Settings, SettingsError, parse_json};
pub use text::{read_text, read_text_from};
