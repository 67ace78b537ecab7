//! The text form of a script: code, and raw blocks that need no escaping.

use std::collections::BTreeMap;

use crate::ScriptError;

/// JavaScript, and the texts that it reads as `inputs.name`.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Script {
    pub code: String,
    pub inputs: BTreeMap<String, String>,
}

impl Script {
    /// Reads code with any number of blocks like this one before or after it:
    ///
    /// ```text
    /// @input NAME <<TAG
    /// raw text, in which each line keeps its newline
    /// TAG
    /// ```
    ///
    /// Blocks leave empty lines in the code, so that its line numbers are those of the whole text.
    pub fn parse(text: &str) -> Result<Script, ScriptError> {
        let text = text.trim_start_matches('\u{feff}');
        let mut lines: Vec<&str> = text.lines().collect();
        unwrap_code(&mut lines);

        let mut script = Script::default();
        let mut index = 0;
        while let Some(line) = lines.get(index) {
            let Some(header) =
                line.trim().strip_prefix("@input").filter(|rest| rest.starts_with([' ', '\t']))
            else {
                script.code.extend([line, "\n"]);
                index += 1;
                continue;
            };
            let fail = |message: &str| ScriptError::new(message).at(Some(index + 1), text);
            let (name, tag) =
                name_and_tag(header).ok_or_else(|| fail("a block starts with `@input NAME <<TAG`"))?;
            let body = &lines[index + 1..];
            let length = body.iter().position(|line| line.trim_end_matches([' ', '\t']) == tag).ok_or_else(|| {
                fail(&format!("the input `{name}` is never closed: end it with an unindented line that holds only {tag}"))
            })?;
            let value = body[..length].iter().flat_map(|line| [line, "\n"]).collect();
            if script.inputs.insert(name.into(), value).is_some() {
                return Err(fail(&format!("there is already an input named `{name}`")));
            }
            script.code.push_str(&"\n".repeat(length + 2));
            index += length + 2;
        }
        Ok(script)
    }
}

/// Blanks a Markdown fence around the whole text, and a shebang.
fn unwrap_code(lines: &mut [&str]) {
    let has_text = |line: &&str| !line.trim().is_empty();
    if let Some(first) = lines.iter().position(has_text)
        && let Some(fence) =
            ["```", "~~~"].into_iter().find(|fence| lines[first].trim_start().starts_with(fence))
    {
        lines[first] = "";
        if let Some(last) = lines.iter_mut().rfind(|line| has_text(line))
            && last.trim().chars().all(|c| fence.contains(c))
        {
            *last = "";
        }
    }
    if let Some(first) = lines.iter_mut().find(|line| has_text(line)).filter(|line| line.starts_with("#!")) {
        *first = "";
    }
}

fn name_and_tag(header: &str) -> Option<(&str, &str)> {
    let (name, tag) = header.split_once("<<")?;
    let (name, tag) = (unquote(name.trim()), unquote(tag.trim()));
    let is_word = |text: &str| !text.is_empty() && !text.contains(char::is_whitespace);
    (is_word(name) && is_word(tag)).then_some((name, tag))
}

fn unquote(text: &str) -> &str {
    ['\'', '"'].into_iter().find_map(|quote| text.strip_prefix(quote)?.strip_suffix(quote)).unwrap_or(text)
}
