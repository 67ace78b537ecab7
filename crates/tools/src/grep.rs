//! `Grep`: the lines, files or counts that match a regular expression.

use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use drover_engine::{Grant, Input, Prepared, Style, Tool};
use drover_host::search::{self, GrepOptions, Hit};
use drover_host::{Workspace, clip};
use drover_protocol::{Effect, ToolSpec};
use serde_json::json;

use crate::arguments::{Arguments, Names};
use crate::blocking::{self, Worked};
use crate::declaration::{boolean, description, integer, spec, string};
use crate::listing::{Listing, Range};

const PATTERN: Names = &["pattern", "query", "regex"];
const MODE: Names = &["output_mode"];
const LINE_WIDTH: usize = 400;

pub(crate) struct Grep;

impl Tool for Grep {
    fn name(&self) -> &'static str {
        "Grep"
    }

    fn spellings(&self) -> &'static [Names] {
        &[PATTERN]
    }

    fn spec(&self, style: Style) -> ToolSpec {
        let mut optional = json!({"path": string(), "glob_pattern": string()});
        if !style.terse {
            optional["output_mode"] = json!({"type": "string", "enum": ["content", "file_paths", "count"]});
            optional["case_insensitive"] = boolean();
            optional["context"] = integer();
            optional["multiline"] = boolean();
        }
        let description = description(include_str!("descriptions/grep.md"), style);
        spec(self.name(), description, json!({"pattern": string()}), optional)
    }

    fn prepare(&self, _called_as: &str, input: Input<'_>, workspace: &Workspace) -> Prepared {
        let request = Request::parse(&Arguments::new(self.name(), PATTERN, input), workspace)?;
        blocking::action(vec![Effect::Read { path: request.root.clone() }], move |grant| request.run(grant))
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Mode {
    Content,
    Files,
    Count,
}

#[derive(Debug)]
pub(crate) struct Request {
    pub(crate) options: GrepOptions,
    pub(crate) root: PathBuf,
    pub(crate) mode: Mode,
    pub(crate) range: Range,
}

impl Request {
    pub(crate) fn parse(arguments: &Arguments, workspace: &Workspace) -> Result<Self, String> {
        let mode = match arguments.text(MODE)?.as_deref() {
            None | Some("content") => Mode::Content,
            Some("file_paths" | "files_with_matches" | "files") => Mode::Files,
            Some("count") => Mode::Count,
            Some(_) => return Err(arguments.wrong(MODE, "content, file_paths or count")),
        };
        let around = arguments.count(&["context", "-C", "context_lines"])?;
        let context =
            |names| Ok::<_, String>(arguments.count(names)?.or(around).filter(|_| mode == Mode::Content));
        let options = GrepOptions {
            pattern: arguments.required_text(PATTERN)?,
            ignore_case: arguments.is_set(&["case_insensitive", "-i", "ignore_case", "ignoreCase"])?
                || arguments.flag(&["case_sensitive"])? == Some(false),
            literal: arguments.is_set(&["fixed_string", "literal", "-F"])?,
            multiline: arguments.is_set(&["multiline"])?,
            globs: arguments
                .list(&["glob_pattern", "glob", "include"])?
                .iter()
                .flat_map(|glob| split(glob))
                .collect(),
            file_type: arguments.text(&["type"])?,
            before: context(&["context_before", "-B"])?.unwrap_or(0),
            after: context(&["context_after", "-A"])?.unwrap_or(0),
            first_only: mode == Mode::Files,
        };
        let range = Range {
            skip: arguments.count(&["offset"])?.unwrap_or(0),
            take: arguments.limit(&["head_limit", "limit", "max_results"])?,
        };
        let root =
            arguments.place(&["path", "folder", "file_path", "directory_path", "directory"], workspace)?;
        Ok(Self { options, root, mode, range })
    }

    fn run(self, grant: &Grant) -> Worked {
        let workspace = grant.workspace();
        let gaps = self.options.before > 0 || self.options.after > 0;
        let mut page =
            Page { workspace, listing: Listing::new(grant, "matches", self.range), gaps, last: None };
        let unreadable = search::Grep::new(self.options)?.only(grant.may_read()).run(
            &self.root,
            workspace.dir(),
            grant.cancel(),
            |hit| match self.mode {
                _ if grant.in_script() => page.value(hit),
                Mode::Content => page.content(hit),
                Mode::Files => page.listing.line(&workspace.show(hit.path)),
                Mode::Count => page.count(Some(hit.path)),
            },
        )?;
        if self.mode == Mode::Count {
            let _ = page.count(None);
        }
        page.listing.finish(&unreadable, "No matches.")
    }
}

/// Models write several globs as `*.ts,*.js`.
fn split(glob: &str) -> Vec<String> {
    let separates = |character| character == ',' && !glob.contains(['{', '[']);
    glob.split(separates).map(str::trim).filter(|glob| !glob.is_empty()).map(str::to_owned).collect()
}

/// Words hits in one of the output modes.
struct Page<'a> {
    workspace: &'a Workspace,
    listing: Listing,
    /// Whether to mark where lines were left out between two hits.
    gaps: bool,
    /// The latest file, with its latest line or its count so far.
    last: Option<(PathBuf, u64)>,
}

impl Page<'_> {
    fn value(&mut self, hit: Hit) -> ControlFlow<()> {
        let (path, text) = (self.workspace.show(hit.path), String::from_utf8_lossy(hit.text));
        let mut value = json!({"path": path, "line": hit.line, "text": text});
        if hit.column.is_none() {
            value["context"] = true.into();
        }
        self.listing.value(path.len() + text.len(), value)
    }

    /// Names each file once, above its lines, as ripgrep does in a terminal.
    fn content(&mut self, hit: Hit) -> ControlFlow<()> {
        let lead = match self.last.replace((hit.path.to_owned(), hit.line)) {
            _ if self.listing.is_empty() => format!("{}\n", self.workspace.show(hit.path)),
            Some((path, line)) if path == hit.path => {
                (if self.gaps && line + 1 < hit.line { "--\n" } else { "" }).to_owned()
            }
            _ => format!("\n{}\n", self.workspace.show(hit.path)),
        };
        let separator = if hit.column.is_some() { ':' } else { '-' };
        let text = clip(hit.text, hit.column.unwrap_or(0), LINE_WIDTH);
        self.listing.line(&format!("{lead}{}{separator}{text}", hit.line))
    }

    /// A file's count is listed once a hit in another file, or the end, shows that it is complete.
    fn count(&mut self, path: Option<&Path>) -> ControlFlow<()> {
        match self.last.take() {
            Some((last, count)) if Some(last.as_path()) == path => self.last = Some((last, count + 1)),
            done => {
                if let Some((last, count)) = done {
                    self.listing.line(&format!("{}:{count}", self.workspace.show(&last)))?;
                }
                self.last = path.map(|path| (path.to_owned(), 1));
            }
        }
        ControlFlow::Continue(())
    }
}
