//! `TodoWrite`: the model's plan, which lives in the session log.

use drover_engine::{Action, Grant, Input, Output, Prepared, Style, Tool};
use drover_host::Workspace;
use drover_protocol::{Effect, Fact, Todo, TodoStatus, ToolSpec};
use futures_util::future::BoxFuture;
use serde_json::{Value, json};

use crate::arguments::{Arguments, Names};
use crate::declaration::{description, spec, string};

const TODOS: Names = &["todos", "plan", "items"];
const CONTENT: Names = &["content", "step", "text", "task", "title"];
const STATUS: Names = &["status"];

pub(crate) struct TodoWrite;

impl Tool for TodoWrite {
    fn name(&self) -> &'static str {
        "TodoWrite"
    }

    fn aliases(&self) -> &'static [&'static str] {
        &["todo_write", "update_plan"]
    }

    fn spec(&self, style: Style) -> ToolSpec {
        let status = json!({"type": "string", "enum": ["pending", "in_progress", "completed"]});
        let todo = json!({"type": "object", "properties": {"content": string(), "status": status}});
        let description = description(include_str!("descriptions/todo_write.md"), style);
        spec(self.name(), description, json!({"todos": {"type": "array", "items": todo}}), json!({}))
    }

    fn prepare(&self, _called_as: &str, input: Input<'_>, _workspace: &Workspace) -> Prepared {
        Ok(Box::new(Save(parse(input)?)))
    }
}

pub(crate) fn parse(input: Input<'_>) -> Result<Vec<Todo>, String> {
    let arguments = Arguments::new("TodoWrite", TODOS, input);
    match arguments.get(TODOS).ok_or_else(|| arguments.missing(TODOS))? {
        Value::Array(items) => items.iter().map(item).collect(),
        Value::String(text) => match serde_json::from_str::<Vec<Value>>(text) {
            Ok(items) => items.iter().map(item).collect(),
            Err(_) => Ok(text.lines().filter(|line| !line.trim().is_empty()).map(line).collect()),
        },
        _ => Err(arguments.wrong(TODOS, "a list of {content, status}")),
    }
}

fn item(value: &Value) -> Result<Todo, String> {
    if let Some(text) = value.as_str() {
        return Ok(line(text));
    }
    let fields = Arguments::new("TodoWrite", CONTENT, Input::Json(value));
    let status = match fields.text(STATUS)? {
        Some(word) => {
            status(&word).ok_or_else(|| fields.wrong(STATUS, "pending, in_progress or completed"))?
        }
        None => TodoStatus::Pending,
    };
    Ok(Todo { content: fields.required_text(CONTENT)?, status })
}

/// A line such as `2. [in_progress] Run the tests` or `- [x] Fix the parser`.
fn line(text: &str) -> Todo {
    let text = text.trim();
    let is_bullet =
        |word: &str| matches!(word.trim_start_matches(|c: char| c.is_ascii_digit()), "." | ")" | "-" | "*");
    let text = text
        .split_once(' ')
        .filter(|(first, _)| is_bullet(first))
        .map_or(text, |(_, rest)| rest.trim_start());
    let marked = text.strip_prefix('[').and_then(|rest| rest.split_once(']'));
    let marked = marked.and_then(|(mark, rest)| Some((status(mark)?, rest.trim_start())));
    let (status, content) = marked.unwrap_or((TodoStatus::Pending, text));
    Todo { content: content.to_owned(), status }
}

fn status(word: &str) -> Option<TodoStatus> {
    match word.trim().to_lowercase().replace(['-', ' '], "_").as_str() {
        "" | "pending" | "todo" | "not_started" => Some(TodoStatus::Pending),
        "in_progress" | "active" => Some(TodoStatus::InProgress),
        "completed" | "complete" | "done" | "x" => Some(TodoStatus::Completed),
        _ => None,
    }
}

struct Save(Vec<Todo>);

impl Action for Save {
    fn effects(&self) -> Vec<Effect> {
        Vec::new()
    }

    fn run(self: Box<Self>, _grant: Grant) -> BoxFuture<'static, Output> {
        let todos = self.0;
        let done = todos.iter().filter(|todo| todo.status == TodoStatus::Completed).count();
        let output = Output::text(format!("Saved: {done} of {} done.", todos.len()));
        Box::pin(std::future::ready(output.with_facts(vec![Fact::Todos { todos }])))
    }
}
