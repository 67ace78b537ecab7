//! What the wiki needs to know of a page's Markdown: its blocks, its headings and where its links lead.

use std::ops::Range;

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

use crate::{FOLDER, digest};

pub(crate) fn events(text: &str) -> impl Iterator<Item = (Event<'_>, Range<usize>)> {
    Parser::new_ext(text, Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH).into_offset_iter()
}

/// Each paragraph, heading, list, table and so on, with a digest of its words, which a formatter does not change.
pub(crate) fn blocks(text: &str) -> Vec<(Range<usize>, String)> {
    let (mut blocks, mut end) = (Vec::<(Range<usize>, String)>::new(), 0);
    for (event, range) in events(text) {
        if range.start >= end {
            // The definitions of links give no events.
            blocks
                .extend([(end..range.start, text[end..range.start].into()), (range.clone(), String::new())]);
            end = range.end;
        }
        let words = match event {
            Event::Text(words) | Event::Code(words) | Event::Html(words) | Event::InlineHtml(words) => words,
            Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => dest_url,
            _ => continue,
        };
        if let Some((_, own)) = blocks.last_mut() {
            own.push_str(&words);
        }
    }
    blocks.push((end..text.len(), text[end..].into()));
    let named = |(range, words): (Range<usize>, String)| {
        let words: String = words.split_whitespace().collect();
        (!words.is_empty()).then(|| (range, digest(&words)))
    };
    blocks.into_iter().filter_map(named).collect()
}

pub(crate) fn headings(text: &str) -> Vec<String> {
    let (mut headings, mut open) = (Vec::new(), None);
    for (event, _) in events(text) {
        match event {
            Event::Start(Tag::Heading { .. }) => open = Some(String::new()),
            Event::Text(words) | Event::Code(words) => open.iter_mut().for_each(|it| it.push_str(&words)),
            Event::End(TagEnd::Heading(_)) => headings.extend(open.take()),
            _ => {}
        }
    }
    headings
}

/// As GitHub makes them.
pub(crate) fn anchors(text: &str) -> Vec<String> {
    let slug = |heading: &String| {
        heading
            .to_lowercase()
            .replace(|c: char| !c.is_alphanumeric() && !" -_".contains(c), "")
            .replace(' ', "-")
    };
    let slugs: Vec<_> = headings(text).iter().map(slug).collect();
    let numbered = |(at, slug): (usize, &String)| match slugs[..at].iter().filter(|it| *it == slug).count() {
        0 => slug.clone(),
        earlier => format!("{slug}-{earlier}"),
    };
    slugs.iter().enumerate().map(numbered).collect()
}

/// Where each starts, and its source.
pub(crate) fn mermaid(text: &str) -> Vec<(usize, String)> {
    let (mut found, mut open) = (Vec::new(), None);
    for (event, range) in events(text) {
        match event {
            Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(kind))) if kind.trim() == "mermaid" => {
                open = Some((range.start, String::new()));
            }
            Event::Text(lines) => open.iter_mut().for_each(|(_, source)| source.push_str(&lines)),
            Event::End(TagEnd::CodeBlock) => found.extend(open.take()),
            _ => {}
        }
    }
    found
}

#[derive(Debug, PartialEq)]
pub(crate) enum Target {
    Web,
    /// From the wiki's folder.
    Wiki(String),
    /// From the repository's root.
    File(String),
    Outside,
}

/// Where a link on `page` leads, and its anchor.
pub(crate) fn resolve<'a>(page: &str, link: &'a str) -> (Target, &'a str) {
    let (path, anchor) = link.split_once('#').unwrap_or((link, ""));
    if path.split('/').next().is_some_and(|first| first.contains(':')) || path.starts_with("//") {
        return (Target::Web, anchor);
    }
    let (mut parts, path) = (Vec::new(), path.replace("%20", " "));
    if !path.starts_with('/') {
        parts.extend([FOLDER].into_iter().chain(page.split('/')));
        parts.truncate(parts.len() - usize::from(!path.is_empty()));
    }
    for part in path.split('/').filter(|part| !matches!(*part, "" | ".")) {
        if part != ".." {
            parts.push(part);
        } else if parts.pop().is_none() {
            return (Target::Outside, anchor);
        }
    }
    let target = match parts.split_first() {
        Some((&FOLDER, rest)) => Target::Wiki(rest.join("/")),
        Some(_) => Target::File(parts.join("/")),
        None => Target::File(".".into()),
    };
    (target, anchor)
}
