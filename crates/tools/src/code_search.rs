//! `CodeSearch`: the passages of code that best fit a description.

use std::path::Path;

use drover_engine::{Grant, Input, Output, Prepared, Style, Tool};
use drover_host::Workspace;
use drover_protocol::{Effect, ToolSpec};
use serde_json::json;

use crate::arguments::{Arguments, Names};
use crate::blocking::{self, Worked};
use crate::declaration::{description, integer, spec, string};
use crate::retrieval::{Code, Found, Passage, Watch, pack};

pub(crate) const QUERY: Names = &["query", "information_request"];
pub(crate) const USUAL_LIMIT: usize = 10;
/// About 4,000 tokens.
pub(crate) const BUDGET_BYTES: usize = 16_000;

pub(crate) struct CodeSearch;

impl Tool for CodeSearch {
    fn name(&self) -> &'static str {
        "CodeSearch"
    }

    fn aliases(&self) -> &'static [&'static str] {
        &["codebase-retrieval"]
    }

    fn spellings(&self) -> &'static [Names] {
        &[QUERY]
    }

    fn spec(&self, style: Style) -> ToolSpec {
        let description = description(include_str!("descriptions/code_search.md"), style);
        spec(
            self.name(),
            description,
            json!({"query": string()}),
            json!({"path": string(), "limit": integer()}),
        )
    }

    fn prepare(&self, _called_as: &str, input: Input<'_>, workspace: &Workspace) -> Prepared {
        let arguments = Arguments::new(self.name(), QUERY, input);
        let (query, limit) = (arguments.required_text(QUERY)?, arguments.limit(&["limit"])?);
        let path = arguments.place(&["path", "folder", "directory_path"], workspace)?;
        let effects = vec![Effect::Read { path: path.clone() }];
        blocking::action(effects, move |grant| run(&query, &path, limit.unwrap_or(USUAL_LIMIT), grant))
    }
}

fn run(query: &str, path: &Path, limit: usize, grant: &Grant) -> Worked {
    let workspace = grant.workspace();
    let shown = workspace.show(path);
    let is_folder = path.metadata().map_err(|error| format!("Cannot search {shown}: {error}."))?.is_dir();
    let is_own = path.starts_with(workspace.dir()) && !drover_host::git::is_too_wide(workspace.dir());
    let folder = if is_own { workspace.dir() } else { path };
    if !is_own && !is_folder || drover_host::git::is_too_wide(folder) {
        return Err(format!(
            "{} is not a project's folder, so it is not indexed. Give one as `path`, or use Grep.",
            folder.display()
        )
        .into());
    }
    let code = Code { options: grant.options(), folder, may_read: &grant.may_read() };
    let Found { passages, warning } = code.search(query, path, limit, &Watch(grant))?;
    warning.into_iter().for_each(|warning| grant.warn(warning));
    if grant.in_script() {
        let results: Vec<_> =
            passages.iter().map(|passage| passage.json(&workspace.show(&passage.file))).collect();
        return Ok(Output::value(json!({"results": results})));
    }
    let part = |passage: Passage| (passage.heading(&workspace.show(&passage.file)), passage.hit.text);
    let parts: Vec<_> = passages.into_iter().map(part).collect();
    Ok(Output::text(match parts.is_empty() {
        true => "Nothing found. Ignored files are not indexed.".into(),
        false => pack(&parts, BUDGET_BYTES.min(grant.style().max_result_bytes)),
    }))
}
