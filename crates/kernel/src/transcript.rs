//! The history as plain text, for the archive and for a summariser that cannot take it whole.

use std::borrow::Cow;

use drover_protocol::{CallInput, Message, Part};

/// One block of text for each part of each message. A call or a result is cut to `longest` bytes.
pub fn transcript(messages: &[Message], longest: usize) -> Vec<String> {
    let mut blocks = Vec::new();
    let mut block = |heading: &str, text: &str| blocks.push(format!("## {heading}\n{text}\n\n"));
    for message in messages {
        match message {
            Message::User(parts) => parts.iter().for_each(|part| match part {
                Part::Text(text) => block("User", text),
                Part::Image(_) => block("User", "[an image]"),
            }),
            Message::Assistant(reply) => {
                if !reply.text.trim().is_empty() {
                    block("Assistant", &reply.text);
                }
                for call in &reply.calls {
                    let input: Cow<'_, str> = match &call.input {
                        CallInput::Json(value) => value.to_string().into(),
                        CallInput::Text(text) | CallInput::Broken(text) => text.into(),
                    };
                    block(&format!("Call to {}", call.name), &clip(&input, longest));
                }
            }
            Message::Results(results) => results.iter().for_each(|result| {
                block(if result.is_error { "Error" } else { "Result" }, &clip(&result.text, longest));
            }),
        }
    }
    blocks
}

/// The start and end of `text`, about `longest` bytes in all, with the cut marked.
pub fn clip(text: &str, longest: usize) -> Cow<'_, str> {
    if text.len() <= longest {
        return text.into();
    }
    let (head, tail) =
        (text.floor_char_boundary(longest * 2 / 3), text.ceil_char_boundary(text.len() - longest / 3));
    format!("{}\n[… {} bytes left out …]\n{}", &text[..head], tail - head, &text[tail..]).into()
}
