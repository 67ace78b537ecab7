//! Emphasis, code and links within one line of Markdown.

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

use crate::text::{Ink, Line, Style};

/// Put before the text, so that the parser never takes its start for a block's.
const LEAD: char = '\u{a7}';

pub(super) fn inline(source: &str, base: Style) -> Line {
    let source = format!("{LEAD} {source}");
    let (mut line, mut styles, mut link) = (Line::default(), vec![base], None);
    let mut at_start = true;
    for (event, range) in Parser::new_ext(&source, Options::ENABLE_STRIKETHROUGH).into_offset_iter() {
        let style = styles.last().copied().unwrap_or(base);
        match event {
            // `__init__` is a name far more often than it is a word in bold.
            Event::Start(Tag::Strong) | Event::End(TagEnd::Strong)
                if source[range.clone()].chars().all(|c| c.is_alphanumeric() || c == '_') =>
            {
                line.push("__", style);
            }
            Event::Start(tag) => styles.push(match tag {
                Tag::Strong => Style { bold: true, ..style },
                Tag::Emphasis => Style { italic: true, ..style },
                Tag::Strikethrough => Style { strike: true, ..style },
                Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => {
                    link = Some(dest_url);
                    Style { underline: true, ..style }
                }
                _ => style,
            }),
            Event::End(tag) => {
                styles.pop();
                // The address is always shown, so that a link cannot hide where it leads.
                if let Some(address) = link.take_if(|_| matches!(tag, TagEnd::Link | TagEnd::Image))
                    && !line.text().ends_with(&*address)
                {
                    line.push(&format!(" ({address})"), Ink::Muted.into());
                }
            }
            Event::Text(text) if std::mem::take(&mut at_start) => {
                line.push(text.strip_prefix(LEAD).unwrap_or(&text).trim_start(), style);
            }
            Event::Text(text) | Event::InlineHtml(text) => line.push(&text, style),
            Event::Code(code) => line.push(&code, Style { ink: Ink::Code, ..style }),
            _ => {}
        }
    }
    line
}
