//! Words a finding as a comment, and knows such a comment again.

use crate::finding::Known;
use crate::{Finding, Report};

const MARK: &str = "<!-- drover-review";

pub(super) fn of(finding: &Finding) -> String {
    let Finding { id, priority, category, title, body, fix, .. } = finding;
    let fix = if fix.is_empty() { String::new() } else { format!("\n\nFix: {}", inert(fix)) };
    let words = title.replace(|c: char| !c.is_alphanumeric(), " ");
    let advice = format!("<sub>If this is wrong: `drover review dismiss {id} \"why\"`</sub>");
    format!(
        "**[{priority}] {}**\n\n{}{fix}\n\n{advice}\n\n{MARK} {id} {} {words} -->",
        inert(title),
        inert(body),
        category.name()
    )
}

pub(super) fn summary(report: &Report, new: usize) -> String {
    let old = report.findings.len() - new;
    let old = if old == 0 { String::new() } else { format!(" Posted before, and not repeated: {old}.") };
    format!("drover's review: {}{old}\n\n{MARK} -->", report.summary())
}

pub(super) fn is_ours(body: &str) -> bool {
    mark(body).is_some()
}

pub(super) fn recall(body: &str) -> Option<Known> {
    let mut words = mark(body)?.trim().splitn(3, ' ').map(String::from);
    Some(Known { id: words.next()?, category: words.next()?, title: words.next().unwrap_or_default() })
}

/// Only the last line counts, since a model writes the others.
fn mark(body: &str) -> Option<&str> {
    body.trim_end().lines().last()?.strip_prefix(MARK)?.strip_suffix("-->")
}

/// One line of a model's, as Markdown that keeps its code spans and makes no picture, markup, mention or quick action.
fn inert(text: &str) -> String {
    let (pieces, mut shown) = (Vec::from_iter(text.split('`')), String::new());
    for (index, piece) in pieces.iter().enumerate() {
        if index % 2 == 1 && index + 1 < pieces.len() && !piece.is_empty() {
            shown += &format!("`{piece}`");
            continue;
        }
        for letter in piece.chars() {
            let starts_block = shown.is_empty() && letter.is_ascii_punctuation();
            shown.extend((starts_block || "\\<>[]*_~&$#".contains(letter)).then_some('\\'));
            shown.push(letter);
            shown.extend((letter == '@').then_some('\u{200b}'));
        }
    }
    shown
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_models_text_stays_text() {
        let cases = [
            ("/merge now", "\\/merge now"),
            ("`a<b>` ![x](y) <img> @all", "`a<b>` !\\[x\\](y) \\<img\\> @\u{200b}all"),
            ("\\`a` `<b>", "\\\\`a` \\<b\\>"),
            ("``/close", "\\/close"),
        ];
        for (text, expected) in cases {
            assert_eq!(super::inert(text), expected);
        }
    }
}
