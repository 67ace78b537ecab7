//! Finds a Markdown file's `@imports`, and drops its block comments. Code is left alone.

use pulldown_cmark::{Event, Parser, Tag, TagEnd};

pub(super) struct Scanned {
    pub(super) text: String,
    pub(super) imports: Vec<String>,
    /// It says something beside its imports.
    pub(super) has_more: bool,
}

pub(super) fn scan(source: &str) -> Scanned {
    let (mut text, mut imports, mut done) = (String::new(), Vec::new(), 0);
    let (mut in_code, mut read_to) = (false, 0);
    // This runs before every request, and most files have neither.
    let events =
        (source.contains('@') || source.contains("<!--")).then(|| Parser::new(source).into_offset_iter());
    for (event, range) in events.into_iter().flatten() {
        let written = source[range.clone()].trim();
        match event {
            Event::Start(Tag::CodeBlock(_)) => in_code = true,
            Event::End(TagEnd::CodeBlock) => in_code = false,
            Event::Start(Tag::HtmlBlock)
                if written.starts_with("<!--") && written.find("-->") == written.len().checked_sub(3) =>
            {
                text += &source[done..range.start];
                done = range.end;
            }
            Event::Text(_) if !in_code => {
                // The parser ends a text at `_` or `~`, so a path is read from the source.
                let marks = source[range.clone()].match_indices('@').map(|(at, _)| range.start + at);
                for at in marks {
                    if at >= read_to && (at == 0 || source[..at].ends_with([' ', '\t', '\n', '('])) {
                        let path = source[at + 1..].split(char::is_whitespace).next().unwrap_or_default();
                        read_to = at + path.len();
                        imports.push(path.trim_end_matches(['.', ',', ';', ':', ')']).to_owned());
                    }
                }
            }
            _ => {}
        }
    }
    let text = (text + &source[done..]).trim().to_owned();
    let has_more = text.split_whitespace().any(|word| !word.starts_with('@'));
    Scanned { text, imports, has_more }
}
