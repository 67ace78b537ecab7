//! `Glob` and `LS`: find files by name, and list a folder.

use drover_engine::{Input, Output, Prepared, Style, Tool};
use drover_host::Workspace;
use drover_host::search::{self, Entry, Globs};
use drover_protocol::{Effect, ToolSpec};
use serde_json::json;

use crate::arguments::{Arguments, Names};
use crate::blocking;
use crate::declaration::{description, spec, string, strings};
use crate::listing::{Listing, Range};

const PATTERNS: Names = &["patterns", "pattern", "glob", "glob_pattern"];
const EXCLUDED: Names = &["excludePatterns", "exclude_patterns", "exclude", "ignorePatterns", "ignore"];
const DIRECTORY: Names = &["directory_path", "path", "folder", "directory", "dir"];

pub(crate) struct Glob;

impl Tool for Glob {
    fn name(&self) -> &'static str {
        "Glob"
    }

    fn spellings(&self) -> &'static [Names] {
        &[PATTERNS]
    }

    fn spec(&self, style: Style) -> ToolSpec {
        let description = description(include_str!("descriptions/glob.md"), style);
        spec(self.name(), description, json!({"patterns": strings()}), json!({"folder": string()}))
    }

    fn prepare(&self, _called_as: &str, input: Input<'_>, workspace: &Workspace) -> Prepared {
        let arguments = Arguments::new(self.name(), PATTERNS, input);
        let folder = arguments.place(&["folder", "path", "directory_path", "directory", "cwd"], workspace)?;
        let globs = Globs::new(workspace, &folder, &parse_patterns(&arguments)?)
            .map_err(|error| error.to_string())?;
        let range = Range {
            skip: arguments.count(&["offset"])?.unwrap_or(0),
            take: arguments.limit(&["limit", "head_limit"])?,
        };
        let effects = globs.roots().map(|root| Effect::Read { path: root.to_owned() }).collect();
        blocking::action(effects, move |grant| {
            let mut listing = Listing::new(grant, "paths", range);
            let unreadable = globs.run(grant.cancel(), |path| {
                let path = grant.workspace().show(path);
                if grant.in_script() { listing.value(path.len(), path.into()) } else { listing.line(&path) }
            })?;
            listing.finish(&unreadable, "No files match, among those that git does not ignore.")
        })
    }
}

/// The patterns, with those to exclude marked by `!`.
pub(crate) fn parse_patterns(arguments: &Arguments) -> Result<Vec<String>, String> {
    let mut patterns = arguments.list(PATTERNS)?;
    if patterns.is_empty() {
        return Err(arguments.missing(PATTERNS));
    }
    if patterns.iter().all(|pattern| pattern.starts_with('!')) {
        patterns.push("**".to_owned());
    }
    patterns.extend(
        arguments.list(EXCLUDED)?.iter().map(|pattern| format!("!{}", pattern.trim_start_matches('!'))),
    );
    Ok(patterns)
}

pub(crate) struct Ls;

impl Tool for Ls {
    fn name(&self) -> &'static str {
        "LS"
    }

    fn is_rare(&self) -> bool {
        true
    }

    fn aliases(&self) -> &'static [&'static str] {
        &["list_dir", "list_directory"]
    }

    fn spellings(&self) -> &'static [Names] {
        &[DIRECTORY]
    }

    fn spec(&self, style: Style) -> ToolSpec {
        let description = description(include_str!("descriptions/ls.md"), style);
        spec(self.name(), description, json!({}), json!({"directory_path": string()}))
    }

    fn prepare(&self, _called_as: &str, input: Input<'_>, workspace: &Workspace) -> Prepared {
        let arguments = Arguments::new(self.name(), DIRECTORY, input);
        let (folder, excluded) = (arguments.place(DIRECTORY, workspace)?, arguments.list(EXCLUDED)?);
        blocking::action(vec![Effect::Read { path: folder.clone() }], move |grant| {
            let entries = search::list(&folder, &excluded)?;
            // A script passes its paths on to other tools, whereas the model knows which folder it asked for.
            let name = |Entry { path, is_folder }: &Entry| {
                let name = match path.file_name().filter(|_| !grant.in_script()) {
                    Some(name) => name.to_string_lossy().into_owned(),
                    None => grant.workspace().show(path),
                };
                if *is_folder { name + "/" } else { name }
            };
            let names: Vec<String> = entries.iter().map(name).collect();
            Ok(if grant.in_script() {
                Output::value(json!({"paths": names}))
            } else if names.is_empty() {
                Output::text("The folder is empty.")
            } else {
                Output::text(names.join("\n"))
            })
        })
    }
}
