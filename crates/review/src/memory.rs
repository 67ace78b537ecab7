//! What the repository tells its reviewers: house rules, a threat model, and the findings that people have dismissed.

use std::io::Write;
use std::path::Path;

use drover_flow::{Git, Halt, Result};

use crate::change::is_inside;
use crate::finding::{Category, Known};
use crate::{Finding, one_line};

pub const FILE: &str = ".drover/review.md";
const RULES: [&str; 3] =
    [FILE, ".factory/skills/review-guidelines/SKILL.md", ".augment/code_review_guidelines.yaml"];
const THREAT_MODELS: [&str; 2] = [".drover/threat-model.md", ".factory/threat-model.md"];
const LARGEST: usize = 64 << 10;

#[derive(Debug, Default)]
pub struct Memory {
    /// For both passes.
    pub(crate) text: String,
    /// The same less the dismissals, which code applies, so that one more does not have a review paid for again.
    pub basis: String,
    pub(crate) dismissed: Vec<Known>,
}

impl Memory {
    /// Reads it as `commit` has it, or else the checkout. A pull request must not choose the rules that judge it.
    ///
    /// # Errors
    /// A file is unreadable or too large.
    pub async fn read(git: &Git, commit: Option<&str>, security: bool) -> Result<Self> {
        let mut memory = Self::default();
        // Otherwise a reviewer's session has it from the checkout.
        let guide = commit.map(|_| &"AGENTS.md");
        for name in RULES.iter().chain(THREAT_MODELS.iter().filter(|_| security)).chain(guide) {
            let path = git.dir().join(name);
            let text = match commit {
                Some(commit) => match git.run(&["cat-file", "blob", &format!("{commit}:{name}")]).await {
                    Ok(text) => drover_config::read_text_from(text.as_bytes()),
                    Err(_) => continue,
                },
                None if is_inside(git.dir(), &path) => drover_config::read_text(&path),
                None => continue,
            };
            let text = text.map_err(Halt::at(&path))?;
            if text.len() > LARGEST {
                return Err(Halt::Broken(format!(
                    "{name} is over 64 kB, and every request would carry it. Shorten it"
                )));
            }
            memory.dismissed.extend(text.lines().filter(|_| *name == FILE).filter_map(dismissal));
            memory.basis.extend(text.lines().filter(|line| dismissal(line).is_none()));
            memory.text += &format!("\n\n# The maintainers' {name}\n\n{}", text.trim());
        }
        Ok(memory)
    }
}

/// `- Dismissed ID CATEGORY PATH: "TITLE". REASON`, of which only the first two words are needed.
fn dismissal(line: &str) -> Option<Known> {
    let mut words = line.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty());
    words.by_ref().take(2).find(|word| word.eq_ignore_ascii_case("dismissed"))?;
    let id = words.next().filter(|id| is_id(id))?.to_ascii_lowercase();
    let word = words.next().unwrap_or_default();
    let category = Category::ALL.into_iter().map(Category::name).find(|name| name.eq_ignore_ascii_case(word));
    let title = line.split(['"', '“', '”']).nth(1).unwrap_or_default().into();
    Some(Known { id, category: category.unwrap_or_default().into(), title })
}

pub fn is_id(text: &str) -> bool {
    text.len() == 10 && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// Adds a line to the checkout's memory. Without the finding itself, all on that line of code is dismissed.
///
/// # Errors
/// The file cannot be written.
pub fn dismiss(root: &Path, id: &str, finding: Option<&Finding>, reason: &str) -> Result<()> {
    let path = root.join(FILE);
    let failed = Halt::at(&path);
    std::fs::create_dir_all(path.parent().unwrap_or(root)).map_err(&failed)?;
    if path.is_symlink() && !is_inside(root, &path) {
        return Err(Halt::Broken(format!("{FILE} links to a file outside the repository")));
    }
    let old = std::fs::read(&path).unwrap_or_default();
    if old.contains(&0) {
        return Err(Halt::Broken(format!("{FILE} is not UTF-8. Save it as that first")));
    }
    let end = if old.windows(2).any(|pair| pair == b"\r\n") { "\r\n" } else { "\n" };
    let start = if old.last().is_none_or(|last| *last == b'\n') { "" } else { end };
    let what =
        |it: &Finding| format!(" {} {}: \"{}\".", it.category.name(), it.path, it.title.replace('"', "'"));
    let line = one_line(&format!("- Dismissed {id}{} {reason}", finding.map_or(". Reason:".into(), what)));
    let mut file = std::fs::File::options().append(true).create(true).open(&path).map_err(&failed)?;
    write!(file, "{start}{line}{end}").map_err(&failed)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_dismissal_is_read_as_people_type_it() {
        let cases = [
            ("- Dismissed 0123456789 security a.rs: \"A b\". Why", Some(("security", "A b"))),
            ("  * dismissed `0123456789` Security a.rs: “A b”\r", Some(("security", "A b"))),
            ("1. **DISMISSED**: 0123456789 it is meant", Some(("", ""))),
            ("We have never dismissed 0123456789", None),
            ("- Dismissed findings stay dismissed", None),
        ];
        for (line, expected) in cases {
            let known = dismissal(line);
            assert_eq!(
                known.as_ref().map(|it| (it.category.as_str(), it.title.as_str())),
                expected,
                "{line}"
            );
        }
    }
}
