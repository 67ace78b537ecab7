//! Writes down what a user has chosen always to allow.

use std::path::Path;

use drover_policy::{Allowance, PathPattern};

use crate::edit;
use crate::layers::SettingsError;

/// Adds the rule to the user's settings in drover's home.
///
/// # Errors
/// The file is broken or cannot be written.
pub fn save(home: &Path, allowance: &Allowance) -> Result<(), SettingsError> {
    let (key, item) = entry(allowance);
    edit::append(&home.join("settings.json"), key, &item.into())
}

/// The list that an allowance goes in, and its item there.
pub fn entry(allowance: &Allowance) -> (&'static str, String) {
    match allowance {
        Allowance::Commands(start) => ("commandAllowlist", start.clone()),
        Allowance::Line(line) => ("permissions.allow", format!("Bash({line})")),
        Allowance::Edits(folder) => {
            ("permissions.allow", format!("Edit(/{}/**)", PathPattern::escape(folder)))
        }
        Allowance::Tool(name) => ("permissions.allow", name.clone()),
        Allowance::Read(path) => ("sandbox.filesystem.allowRead", PathPattern::escape(path)),
        Allowance::Write(path) => ("sandbox.filesystem.allowWrite", path.to_string_lossy().into_owned()),
        Allowance::Domain(host) => ("sandbox.network.allowedDomains", host.clone()),
    }
}

/// Words that can follow "always allow".
pub fn describe(allowance: &Allowance) -> String {
    match allowance {
        Allowance::Commands(start) => format!("`{start} …`"),
        Allowance::Line(_) => "this exact command".into(),
        Allowance::Edits(folder) => format!("edits in {}", folder.display()),
        Allowance::Tool(name) => name.clone(),
        Allowance::Read(path) => format!("reading {}", path.display()),
        Allowance::Write(path) => format!("writing in {}", path.display()),
        Allowance::Domain(host) => host.clone(),
    }
}
