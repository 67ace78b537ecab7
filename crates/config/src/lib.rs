//! Settings, workspace trust, instructions and extensions. Other tools' dialects are translated on load.

mod agents;
pub mod custom;
mod dialect;
pub mod documents;
pub mod edit;
pub mod experts;
mod extensions;
mod frontmatter;
pub mod hooks;
mod instructions;
pub mod interface;
mod json;
mod layers;
pub mod mcp;
mod missions;
pub mod permissions;
pub mod plugins;
mod router;
mod schema;
mod settings;
pub mod shield;
mod text;
mod trust;

pub use agents::AgentFile;
pub use dialect::Dialect;
pub use extensions::{Extensions, Origin, Problem, by_name};
pub use instructions::{Instructions, Sourcebook};
pub use json::parse_json;
pub use layers::{Layer, SettingsError, Source, Sources};
pub use missions::MissionSettings;
pub use router::RouterSettings;
pub use schema::{Stray, settings_schema};
pub use settings::{Embeddings, ModelChoice, SearchService, Settings};
pub use text::{read_text, read_text_from};
pub use trust::{Withheld, revoke_trust};
