//! Reads what an editor sends: prompts, and MCP servers.

use std::fmt::Write;
use std::path::Path;

use drover_protocol::{NewPrompt, RpcError};
use drover_sdk::Result;
use serde_json::{Map, Value, json};

pub(super) fn invalid(reason: impl ToString) -> RpcError {
    RpcError::new(RpcError::INVALID_PARAMS, reason)
}

pub(super) fn text(object: &Value, key: &str) -> Result<String> {
    object[key].as_str().map(Into::into).ok_or_else(|| invalid(format!("`{key}` must be a string")))
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// In the form of the `mcpServers` setting.
pub(super) fn servers(params: &Value) -> Result<Map<String, Value>> {
    let pairs = |list| -> Result<Map<String, Value>> {
        items(list).map(|pair| Ok((text(pair, "name")?, pair["value"].clone()))).collect()
    };
    let read = |server| {
        let name = text(server, "name")?;
        let definition = match server["type"].as_str() {
            Some(kind @ ("http" | "sse")) => {
                json!({"type": kind, "url": text(server, "url")?, "headers": pairs(&server["headers"])?})
            }
            _ => {
                let args: Vec<_> = items(&server["args"]).collect();
                json!({"command": text(server, "command")?, "args": args, "env": pairs(&server["env"])?})
            }
        };
        Ok((name, definition))
    };
    items(&params["mcpServers"]).map(read).collect()
}

/// What is mentioned is named where it stands in the sentence, and its text follows the words.
pub(super) fn prompt(params: &Value, cwd: &Path) -> Result<NewPrompt> {
    let (mut prompt, mut attached) = (NewPrompt::default(), String::new());
    for block in items(&params["prompt"]) {
        let resource = &block["resource"];
        match block["type"].as_str().unwrap_or_default() {
            "text" => prompt.text += &text(block, "text")?,
            "image" => prompt.pictures.push(text(block, "data")?),
            "resource_link" => mention(&mut prompt.text, &name(&text(block, "uri")?, cwd)),
            "resource" => {
                let name = name(&text(resource, "uri")?, cwd);
                mention(&mut prompt.text, &name);
                if let Some(content) = resource["text"].as_str() {
                    let _ = write!(attached, "\n\n{name}:\n{}", super::view::fenced(content));
                } else if resource["mimeType"].as_str().is_some_and(|kind| kind.starts_with("image/")) {
                    prompt.pictures.push(text(resource, "blob")?);
                }
            }
            kind => return Err(invalid(format!("a prompt cannot hold content of the type {kind:?}"))),
        }
    }
    prompt.text += &attached;
    Ok(prompt)
}

fn mention(sentence: &mut String, name: &str) {
    let gap = if sentence.is_empty() || sentence.ends_with(char::is_whitespace) { "" } else { " " };
    let _ = write!(sentence, "{gap}`{name}`");
}

/// A file's path, with any range of lines, or else the address as it is.
fn name(address: &str, cwd: &Path) -> String {
    let url = url::Url::parse(address).ok().filter(|url| url.scheme() == "file");
    let Some((path, url)) = url.and_then(|url| Some((url.to_file_path().ok()?, url))) else {
        return address.into();
    };
    let range = url.fragment().map(|range| format!("#{range}")).unwrap_or_default();
    format!("{}{range}", path.strip_prefix(cwd).unwrap_or(&path).display())
}
