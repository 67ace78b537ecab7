//! Fills in the `${NAME}` and `${NAME:-default}` of a server's definition.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::path::Path;

use super::Lookup;
use crate::{Layer, Settings};

pub(super) struct Variables<'a> {
    layer: &'a Layer,
    settings: &'a Settings,
    lookup: Lookup<'a>,
    unset: RefCell<BTreeSet<String>>,
}

impl<'a> Variables<'a> {
    pub(super) fn new(layer: &'a Layer, settings: &'a Settings, lookup: Lookup<'a>) -> Self {
        Self { layer, settings, lookup, unset: RefCell::default() }
    }

    /// What a server's program finds in its environment too: the project's folder, and its plugin's.
    pub(super) fn own(&self) -> Vec<(String, String)> {
        let project = ["DROVER", "CLAUDE", "FACTORY", "AUGMENT"]
            .map(|tool| (format!("{tool}_PROJECT_DIR"), shown(&self.settings.project)));
        project.into_iter().chain(self.layer.plugin.iter().flat_map(|plugin| plugin.variables())).collect()
    }

    /// A variable that is not set stays as it was written. A value is never searched for more variables.
    pub(super) fn fill(&self, text: &str) -> String {
        let (mut filled, mut rest) = (String::new(), text);
        while let Some((before, after)) = rest.split_once("${") {
            let Some(end) = closing(after) else { break };
            let inside = &after[..end];
            let (name, default) =
                inside.split_once(":-").map_or((inside, None), |(name, default)| (name, Some(default)));
            filled += before;
            filled += &match (self.value(name.strip_prefix("env:").unwrap_or(name)), default) {
                (Some(value), None) => value,
                (value, Some(default)) => {
                    value.filter(|value| !value.is_empty()).unwrap_or_else(|| self.fill(default))
                }
                (None, None) => {
                    self.unset.borrow_mut().insert(name.into());
                    format!("${{{inside}}}")
                }
            };
            rest = &after[end + 1..];
        }
        filled + rest
    }

    /// As [`fill`](Self::fill), and a leading `~/` is the home folder.
    pub(super) fn path(&self, text: &str) -> String {
        match text.strip_prefix("~/") {
            Some(rest) => self.fill(&format!("${{userHome}}/{rest}")),
            None => self.fill(text),
        }
    }

    pub(super) fn unset(self) -> BTreeSet<String> {
        self.unset.into_inner()
    }

    fn value(&self, name: &str) -> Option<String> {
        match name {
            "workspaceFolder" => Some(shown(&self.settings.project)),
            "workspaceFolderBasename" => Some(shown(Path::new(self.settings.project.file_name()?))),
            "userHome" => self.settings.user_home.as_deref().map(shown),
            _ => {
                let own = self.own().into_iter().find_map(|(own, value)| (own == name).then_some(value));
                own.or_else(|| (self.lookup)(name))
            }
        }
    }
}

/// Where the brace that is open at the start of `text` closes. A default may hold further variables.
fn closing(text: &str) -> Option<usize> {
    let mut depth = 1_usize;
    text.bytes().position(|byte| {
        depth = depth + usize::from(byte == b'{') - usize::from(byte == b'}');
        depth == 0
    })
}

fn shown(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}
