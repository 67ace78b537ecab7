//! Reads `sed` and `awk` programs, to tell those that only print from those that write or run commands.

use std::str::Chars;

use super::Call;
use super::table::Role;
use crate::argument::{Arg, Shape};
use crate::grader::Grader;

impl Grader<'_> {
    pub(super) fn sed(&mut self, call: &Call) {
        let Call { who, parsed, site, .. } = call;
        let edits = parsed.has(Role::Edits);
        let mut scripts: Vec<&Arg> = parsed.values(Role::Code).collect();
        // BSD's `-i` takes its suffix as a separate argument, which is usually empty.
        let mut files = parsed.operands.iter().skip_while(|operand| edits && operand.is(""));
        if scripts.is_empty() && !parsed.flags.iter().any(|flag| matches!(flag.name, "-f" | "--file")) {
            scripts.extend(files.next());
        }
        let text = scripts.iter().map(|script| script.text.as_str()).collect::<Vec<_>>().join("\n");
        if scripts.iter().any(|script| script.shape > Shape::Counted) {
            self.unseen(format!("the script of {who} is known only at run time"));
        } else if sed_only_prints(&mut text.chars()).is_none() {
            self.unseen(format!("the script of {who} may write a file or run a command"));
        }
        if edits {
            files.for_each(|file| self.write(who, file, &site.dirs));
        }
    }

    pub(super) fn awk(&mut self, call: &Call) {
        let program = call.parsed.operands.first();
        if !program.is_none_or(|program| program.shape <= Shape::Counted && awk_only_prints(&program.text)) {
            self.unseen(format!("the program of {} may write a file or run a command", call.who));
        }
    }
}

/// `None` for a script with `w`, `W` or `e`, or with anything that is not understood.
fn sed_only_prints(script: &mut Chars) -> Option<()> {
    while let Some(c) = script.next() {
        match c {
            // Addresses, their modifiers, and commands without arguments.
            _ if c.is_ascii_digit() || " \t\n;,$!~+{}IM=dDFgGhHlnNpPqQxz".contains(c) => {}
            '/' => skip_delimited(script, '/', true)?,
            '\\' => {
                let delimiter = script.next()?;
                skip_delimited(script, delimiter, true)?;
            }
            // The flags that may follow are all read as harmless commands, but for `i` and `m`.
            's' | 'y' => {
                let delimiter = script.next()?;
                skip_delimited(script, delimiter, c == 's')?;
                skip_delimited(script, delimiter, false)?;
                skip_while(script, |flag| flag.is_ascii_digit() || "gpiImM \t".contains(flag));
            }
            'a' | 'i' | 'c' => skip_delimited(script, '\n', false).unwrap_or_default(),
            '#' | 'r' | 'R' => skip_while(script, |c| c != '\n'),
            ':' | 'b' | 't' | 'T' => {
                skip_while(script, |c| c == ' ');
                skip_while(script, |c| c.is_ascii_alphanumeric() || c == '_');
                script.as_str().chars().next().is_none_or(|c| " \n;}".contains(c)).then_some(())?;
            }
            _ => return None,
        }
    }
    Some(())
}

fn skip_while(script: &mut Chars, skip: impl Fn(char) -> bool) {
    *script = script.as_str().trim_start_matches(skip).chars();
}

fn skip_delimited(script: &mut Chars, delimiter: char, is_regex: bool) -> Option<()> {
    if matches!(delimiter, '\\' | '[' | ']') {
        return None;
    }
    loop {
        match script.next()? {
            c if c == delimiter => return Some(()),
            '\\' => drop(script.next()?),
            '[' if is_regex => skip_bracket(script)?,
            _ => {}
        }
    }
}

/// Inside `[…]`, neither the delimiter nor a backslash is special.
fn skip_bracket(script: &mut Chars) -> Option<()> {
    let rest = script.as_str();
    let rest = rest.strip_prefix('^').unwrap_or(rest);
    *script = rest.strip_prefix(']').unwrap_or(rest).chars();
    loop {
        match script.next()? {
            ']' => return Some(()),
            '[' if script.as_str().starts_with([':', '.', '=']) => {
                let close = format!("{}]", script.next()?);
                *script = script.as_str().split_once(&close)?.1.chars();
            }
            _ => {}
        }
    }
}

fn awk_only_prints(program: &str) -> bool {
    let program = program.replace("\\\n", "").replace("||", "");
    // gawk's `@` loads code and calls functions by name.
    let runs = program.contains("system")
        || program.contains('@')
        || program.contains("getline") && program.contains('|');
    let mut prints = program.match_indices("print").map(|(start, _)| &program[start..]);
    !runs && !program.contains("/inet") && program.matches("print").count() <= 100 && !prints.any(redirects)
}

/// Whether the `print` statement that starts this text may send its output elsewhere.
fn redirects(statement: &str) -> bool {
    let (mut chars, mut depth) = (statement.chars(), 0);
    while let Some(c) = chars.next() {
        match c {
            '"' if skip_delimited(&mut chars, '"', false).is_none() => return false,
            '(' => depth += 1,
            ')' => depth -= 1,
            ';' | '}' => return false,
            '>' | '|' if depth <= 0 => return true,
            // A regular expression or a comment could hide the end of the statement.
            '/' | '#' => return chars.as_str().contains(['>', '|']),
            _ => {}
        }
    }
    false
}
