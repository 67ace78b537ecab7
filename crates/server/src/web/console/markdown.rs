//! Parses Markdown into a tree, from which the console builds elements. Markup in it stays text.

use pulldown_cmark::{Alignment, CodeBlockKind, Event, LinkType, Options, Parser, Tag, TextMergeStream};
use serde::Serialize;

/// What lies deeper keeps its words and loses its form, since both ends walk the tree by recursion.
const DEEPEST: usize = 32;

#[derive(Serialize)]
#[serde(untagged)]
pub(super) enum Node {
    Text(String),
    /// Its kind, one detail such as an address or a language, and its children.
    Element(&'static str, String, Vec<Node>),
}

pub(super) fn parse(text: &str) -> Vec<Node> {
    let options = Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS;
    children(&mut TextMergeStream::new(Parser::new_ext(text, options)), 0)
}

/// Takes events up to the end of the element that is open.
fn children<'a>(events: &mut impl Iterator<Item = Event<'a>>, depth: usize) -> Vec<Node> {
    let leaf = |kind, detail: &str| Node::Element(kind, detail.into(), Vec::new());
    let (mut nodes, mut flattened) = (Vec::new(), 0_usize);
    while let Some(event) = events.next() {
        match event {
            Event::Start(_) if depth == DEEPEST => flattened += 1,
            Event::End(_) if flattened > 0 => flattened -= 1,
            Event::End(_) => break,
            Event::Start(tag) => {
                let (kind, detail) = name(tag);
                nodes.push(Node::Element(kind, detail, children(events, depth + 1)));
            }
            // It is the only way to break a line in a table's cell.
            Event::InlineHtml(tag) if matches!(&*tag, "<br>" | "<br/>" | "<br />") => {
                nodes.push(leaf("br", ""))
            }
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => {
                nodes.push(Node::Text(text.into_string()));
            }
            Event::Code(code) => nodes.push(leaf("code", &code)),
            Event::SoftBreak | Event::HardBreak => nodes.push(leaf("br", "")),
            Event::Rule => nodes.push(leaf("hr", "")),
            Event::TaskListMarker(is_done) => nodes.push(leaf("task", if is_done { "done" } else { "" })),
            Event::InlineMath(_) | Event::DisplayMath(_) | Event::FootnoteReference(_) => {}
        }
    }
    nodes
}

fn name(tag: Tag) -> (&'static str, String) {
    let side = |alignment: &Alignment| format!("{alignment:?}").to_lowercase();
    let kind = match tag {
        Tag::Heading { level, .. } => return ("heading", (level as u8).to_string()),
        Tag::CodeBlock(CodeBlockKind::Fenced(language)) => return ("pre", language.into_string()),
        Tag::List(Some(first)) => return ("ol", first.to_string()),
        Tag::Table(columns) => return ("table", Vec::from_iter(columns.iter().map(side)).join(" ")),
        Tag::Link { link_type: LinkType::Email, dest_url, .. } => {
            return ("link", format!("mailto:{dest_url}"));
        }
        Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => return ("link", dest_url.into_string()),
        Tag::Paragraph => "p",
        Tag::BlockQuote(_) => "blockquote",
        Tag::CodeBlock(CodeBlockKind::Indented) => "pre",
        Tag::HtmlBlock => "verbatim",
        Tag::List(None) => "ul",
        Tag::Item => "li",
        Tag::Emphasis => "em",
        Tag::Strong => "strong",
        Tag::Strikethrough => "del",
        _ => "span",
    };
    (kind, String::new())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::parse;

    #[test]
    fn markdown_becomes_a_tree_and_markup_stays_text() {
        for (text, tree) in [
            ("## a *b*", json!([["heading", "2", ["a ", ["em", "", ["b"]]]]])),
            ("3. [x] `a`", json!([["ol", "3", [["li", "", [["task", "done", []], ["code", "a", []]]]]]])),
            ("```rs\r\nfn\r\n", json!([["pre", "rs", ["fn\n"]]])),
            ("a &lt; <i>b<br>", json!([["p", "", ["a < ", "<i>", "b", ["br", "", []]]]])),
            ("<script>a</script>", json!([["verbatim", "", ["<script>a</script>"]]])),
            ("![a](b)", json!([["p", "", [["link", "b", ["a"]]]]])),
            ("|a|\n|-:|", json!([["table", "right", [["span", "", [["span", "", ["a"]]]]]]])),
        ] {
            assert_eq!(json!(parse(text)), tree, "{text}");
        }
    }

    #[test]
    fn deep_nesting_is_flattened_and_what_follows_keeps_its_place() {
        let tree = json!(parse(&format!("{} deep\n\nafter", ">".repeat(100_000))));
        assert_eq!(tree[0].to_string().matches("blockquote").count(), super::DEEPEST);
        assert!(tree[0].to_string().contains("deep"));
        assert_eq!(tree[1], json!(["p", "", ["after"]]));
    }
}
