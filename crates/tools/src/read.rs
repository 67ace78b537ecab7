//! `Read`: a file's text, or a picture.

use std::path::PathBuf;

use drover_engine::{Grant, Input, Output, Prepared, Style, Tool};
use drover_host::Workspace;
use drover_host::files::{Contents, Lines, Page};
use drover_protocol::{Effect, ToolSpec};
use serde_json::{Value, json};

use crate::arguments::{Arguments, FILE_PATH, Names};
use crate::blocking::{self, Worked};
use crate::declaration::{boolean, description, integer, spec, string};

const DEFAULT_LINES: usize = 2400;

pub(crate) struct Read;

impl Tool for Read {
    fn name(&self) -> &'static str {
        "Read"
    }

    fn aliases(&self) -> &'static [&'static str] {
        &["read_file", "view"]
    }

    fn spellings(&self) -> &'static [Names] {
        &[FILE_PATH]
    }

    fn spec(&self, style: Style) -> ToolSpec {
        let mut description = description(include_str!("descriptions/read.md"), style);
        if style.images {
            description.push_str(" Also shows images.");
        }
        let mut optional = json!({"offset": integer(), "limit": integer()});
        if !style.terse && !style.line_numbers {
            optional["line_numbers"] = boolean();
        }
        spec(self.name(), description, json!({"file_path": string()}), optional)
    }

    fn prepare(&self, _called_as: &str, input: Input<'_>, workspace: &Workspace) -> Prepared {
        let request = Request::parse(&Arguments::new(self.name(), FILE_PATH, input), workspace)?;
        blocking::action(vec![Effect::Read { path: request.path.clone() }], move |grant| request.run(grant))
    }
}

#[derive(Debug, PartialEq)]
pub(crate) struct Request {
    pub(crate) path: PathBuf,
    /// The name as typed does not exist, and `path` is the one that looks like it.
    pub(crate) look_alike: bool,
    pub(crate) skip: usize,
    pub(crate) take: Option<usize>,
    pub(crate) numbered: Option<bool>,
}

impl Request {
    pub(crate) fn parse(arguments: &Arguments, workspace: &Workspace) -> Result<Self, String> {
        let typed = arguments.file(workspace)?;
        let real = workspace.look_alike(&typed);
        Ok(Self {
            look_alike: real.is_some(),
            path: real.unwrap_or(typed),
            skip: arguments.count(&["offset"])?.unwrap_or(0),
            take: arguments.limit(&["limit"])?,
            numbered: arguments.flag(&["line_numbers"])?,
        })
    }

    fn run(self, grant: &Grant) -> Worked {
        let (workspace, style) = (grant.workspace().for_script(grant.script()), grant.style());
        let name = workspace.show(&self.path);
        // Debug formatting spells out the characters that made the name differ.
        let note = if self.look_alike {
            format!("[The real name is {name}, that is {name:?}.]\n")
        } else {
            String::new()
        };
        let (take, numbered, page) = if grant.in_script() {
            (self.take, false, Page::Exact)
        } else {
            let room = style.max_result_bytes.saturating_sub(note.len());
            (self.take.or(Some(DEFAULT_LINES)), style.line_numbers, Page::Bounded(room))
        };
        let lines = Lines { skip: self.skip, take, numbered: self.numbered.unwrap_or(numbered) };
        match workspace.read(&self.path, lines, page, grant.cancel())? {
            Contents::Text { text, seen, lossy } => {
                let output = if grant.in_script() {
                    let flag = lossy.then_some(("lossy", Value::Bool(true)));
                    Output::value([("content", Value::String(text))].into_iter().chain(flag).collect())
                } else {
                    Output::text(note + &text)
                };
                Ok(output.with_facts(Vec::from_iter(seen)))
            }
            Contents::Picture(_) if grant.in_script() => {
                Err(format!("{name} is an image, which a script cannot take. Call Read on it directly.")
                    .into())
            }
            Contents::Picture(_) if !style.images => {
                Err(format!("{name} is an image, and this model cannot see images.").into())
            }
            Contents::Picture(picture) => {
                Ok(Output { pictures: vec![picture], ..Output::text(format!("{note}Image: {name}")) })
            }
        }
    }
}
