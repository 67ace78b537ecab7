//! Turns a web page into Markdown.

use htmd::HtmlToMarkdown;
use htmd::options::Options;
use html5ever::tendril::TendrilSink;
use html5ever::{ParseOpts, parse_document};
use markup5ever_rcdom::{Handle, NodeData, RcDom};
use url::Url;

/// The converter recurses, and the parser's time grows with the square of the depth.
const DEEPEST: usize = 256;
/// Unclosed formatting tags are copied into every later paragraph, so a small page can make a huge tree.
const MOST_NODES: usize = 500_000;
/// The tree is measured each time that this much has been parsed.
const STEP_BYTES: usize = 16 << 10;
const SKIPPED: &[&str] = &["script", "style", "noscript", "template", "nav", "svg", "iframe"];

/// # Errors
/// Why the page cannot be converted, as a clause.
pub(super) fn convert(html: &str, url: &Url, cancelled: &dyn Fn() -> bool) -> Result<String, String> {
    let dom = RcDom::default();
    let document = dom.document.clone();
    let mut parser = parse_document(dom, ParseOpts::default());
    let mut rest = html;
    while !rest.is_empty() {
        if cancelled() {
            return Err("the call was interrupted".to_owned());
        }
        let (step, later) = rest.split_at(rest.floor_char_boundary(STEP_BYTES));
        parser.process(step.into());
        measure(&document, 0, &mut 0)?;
        rest = later;
    }
    parser.finish();
    resolve_links(&document, &mut url.clone());
    let options = Options { ul_bullet_spacing: 1, ol_number_spacing: 1, ..Options::default() };
    let converter = HtmlToMarkdown::builder().options(options).skip_tags(SKIPPED.to_vec()).build();
    converter.convert(&document).map_err(|error| error.to_string())
}

fn measure(node: &Handle, depth: usize, nodes: &mut usize) -> Result<(), String> {
    *nodes += 1;
    if depth > DEEPEST {
        return Err(format!("its HTML is nested more than {DEEPEST} deep"));
    }
    if *nodes > MOST_NODES {
        return Err(format!("its HTML has more than {MOST_NODES} nodes"));
    }
    if let NodeData::Element { template_contents, .. } = &node.data
        && let Some(contents) = &*template_contents.borrow()
    {
        measure(contents, depth + 1, nodes)?;
    }
    node.children.borrow().iter().try_for_each(|child| measure(child, depth + 1, nodes))
}

/// Makes addresses absolute, and drops those that hold data or code, which are long and lead nowhere.
fn resolve_links(node: &Handle, base: &mut Url) {
    if let NodeData::Element { name, attrs, .. } = &node.data {
        attrs.borrow_mut().retain_mut(|attribute| {
            if !matches!(&*attribute.name.local, "href" | "src") {
                return true;
            }
            let Ok(target) = base.join(&attribute.value) else { return false };
            if matches!(target.scheme(), "data" | "javascript") {
                return false;
            }
            attribute.value = target.as_str().into();
            if &*name.local == "base" {
                *base = target;
            }
            true
        });
    }
    node.children.borrow().iter().for_each(|child| resolve_links(child, base));
}
