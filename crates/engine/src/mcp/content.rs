//! Words a server's content for the model.

use base64::prelude::{BASE64_STANDARD, Engine};
use drover_host::image::{self, Picture};
use serde_json::Value;

use crate::Output;

const MOST_PICTURES: usize = 8;

/// `sees` says that the model takes pictures.
pub(super) fn of_result(result: &Value, sees: bool) -> Output {
    let (mut lines, mut pictures) = (Vec::new(), Vec::new());
    for block in result["content"].as_array().into_iter().flatten() {
        match (sees && pictures.len() < MOST_PICTURES).then(|| picture(block)).flatten() {
            Some(picture) => pictures.push(picture),
            None => lines.push(words(block)),
        }
    }
    // The text usually repeats the structured result, but may be only a line about it.
    let said: usize = lines.iter().map(String::len).sum();
    lines.extend(
        result
            .get("structuredContent")
            .map(Value::to_string)
            .filter(|json| json.len() > said * 2 + 16 || said == 0),
    );
    let text = match lines.join("\n") {
        text if !text.trim().is_empty() => text,
        _ if pictures.is_empty() => "The tool gave no output.".into(),
        _ => format!("{} picture(s).", pictures.len()),
    };
    Output { pictures, ..Output::text(text) }
}

/// A block's text, or a note in its place.
pub(super) fn words(block: &Value) -> String {
    let body = block.get("resource").unwrap_or(block);
    let field = |key: &str| body[key].as_str().unwrap_or_default();
    match (block["type"].as_str(), body["text"].as_str()) {
        (Some("resource"), Some(text)) => format!("[Resource {}]\n{text}", field("uri")),
        (_, Some(text)) => text.into(),
        (Some("resource_link"), _) => {
            format!("[Resource {}: {}] {}", field("uri"), field("name"), field("description"))
                .trim_end()
                .into()
        }
        _ => {
            let bytes = encoded(block).map_or(0, |data| data.trim_end_matches('=').len() * 3 / 4);
            let what = format!("{} {}", field("mimeType"), field("uri"));
            format!(
                "[Not shown: {bytes} bytes of {}]",
                Some(what.trim()).filter(|what| !what.is_empty()).unwrap_or("data")
            )
        }
    }
}

fn encoded(block: &Value) -> Option<&str> {
    block["data"].as_str().or(block["resource"]["blob"].as_str())
}

fn picture(block: &Value) -> Option<Picture> {
    let bytes = BASE64_STANDARD.decode(encoded(block)?).ok().filter(|bytes| image::is_image(bytes))?;
    image::prepare(bytes).ok()
}
