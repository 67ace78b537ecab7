//! `Create` and `Edit`: write a whole file, or replace text in one.

use drover_engine::{Input, Output, Prepared, Style, Tool};
use drover_host::files::Change;
use drover_host::{Workspace, edit};
use drover_protocol::{Effect, ToolSpec};
use serde_json::json;

use crate::arguments::{Arguments, FILE_PATH, Names};
use crate::blocking;
use crate::declaration::{boolean, description, spec, string};

pub(crate) fn report(change: Change) -> Output {
    Output::text(change.summary).with_facts(change.facts)
}

const CONTENT: Names = &["content", "contents", "file_content", "file_text", "text"];
const OLD: Names = &["old_str", "old_string", "oldString", "old_text", "oldText"];
const NEW: Names = &["new_str", "new_string", "newString", "new_text", "newText"];
const ALL: Names = &["change_all", "replace_all", "replaceAll"];

pub(crate) struct Create;

impl Tool for Create {
    fn name(&self) -> &'static str {
        "Create"
    }

    fn aliases(&self) -> &'static [&'static str] {
        &["Write", "write_file", "create_file"]
    }

    fn spellings(&self) -> &'static [Names] {
        &[FILE_PATH, CONTENT]
    }

    fn spec(&self, style: Style) -> ToolSpec {
        let required = json!({"file_path": string(), "content": string()});
        spec(self.name(), description(include_str!("descriptions/create.md"), style), required, json!({}))
    }

    fn prepare(&self, _called_as: &str, input: Input<'_>, workspace: &Workspace) -> Prepared {
        let arguments = Arguments::new(self.name(), FILE_PATH, input);
        let path = arguments.file(workspace)?;
        let content = arguments.content(CONTENT)?;
        let effects = vec![Effect::Write { path: path.clone() }];
        blocking::change(
            effects,
            (path, content),
            |workspace, (path, content)| Some(workspace.preview_create(path, content)),
            |workspace, (path, content)| Ok(report(workspace.create(path, content)?)),
        )
    }
}

pub(crate) struct Edit;

impl Tool for Edit {
    fn name(&self) -> &'static str {
        "Edit"
    }

    fn aliases(&self) -> &'static [&'static str] {
        &["edit_file", "str_replace"]
    }

    fn spellings(&self) -> &'static [Names] {
        &[FILE_PATH, OLD, NEW, ALL]
    }

    fn spec(&self, style: Style) -> ToolSpec {
        let required = json!({"file_path": string(), "old_str": string(), "new_str": string()});
        let description = description(include_str!("descriptions/edit.md"), style);
        spec(self.name(), description, required, json!({"change_all": boolean()}))
    }

    fn prepare(&self, _called_as: &str, input: Input<'_>, workspace: &Workspace) -> Prepared {
        let arguments = Arguments::new(self.name(), FILE_PATH, input);
        let (path, edit) = (arguments.file(workspace)?, parse_edit(&arguments)?);
        // A miss quotes the file, so an edit also reads it.
        let effects = vec![Effect::Write { path: path.clone() }, Effect::Read { path: path.clone() }];
        blocking::change(
            effects,
            (path, edit),
            |workspace, (path, edit)| workspace.preview_edit(path, edit),
            |workspace, (path, edit)| Ok(report(workspace.edit(path, edit)?)),
        )
    }
}

pub(crate) fn parse_edit(arguments: &Arguments) -> Result<edit::Edit, String> {
    Ok(edit::Edit { old: arguments.content(OLD)?, new: arguments.content(NEW)?, all: arguments.is_set(ALL)? })
}
