//! Works out what words expand to, and grades the commands that they substitute.

use drover_protocol::Autonomy::{High, Medium};

use super::syntax::{Body, Command, Joint, Piece, Word, is_name, is_name_char};
use super::{Shell, Visibility};
use crate::argument::{Arg, Shape};
use crate::grader::{Grader, quote};

/// How far one word's braces are followed before it counts as unknown.
const MAX_BRACE_STEPS: usize = 128;
/// A variable that doubles itself would otherwise outgrow memory.
const MAX_VALUE_BYTES: usize = 4096;

/// A character of an expanded word, or a stretch that is not known.
#[derive(Clone, Copy, PartialEq)]
enum Atom {
    Char(char),
    /// An unquoted `{`, `,` or `}`.
    Brace(char),
    /// An unquoted `*`, `?` or `[`.
    Wild(char),
    Hole(Shape),
}

impl Grader<'_> {
    pub(super) fn arguments(&mut self, words: &[Word], shell: &mut Shell) -> Vec<Arg> {
        words.iter().flat_map(|word| expand_braces(self.atoms(word, false, shell))).collect()
    }

    /// Expands the right side of an assignment, which is neither split nor matched against files.
    pub(super) fn value(&mut self, word: &Word, shell: &mut Shell) -> Arg {
        let value = summarize(&self.atoms(word, true, shell));
        if value.shape == Shape::Split || value.text.len() > MAX_VALUE_BYTES { Arg::unknown() } else { value }
    }

    fn atoms(&mut self, word: &[Piece], assigned: bool, shell: &mut Shell) -> Vec<Atom> {
        let mut atoms = Vec::new();
        for (index, piece) in word.iter().enumerate() {
            match piece {
                Piece::Text { text, quoted: true } => atoms.extend(text.chars().map(Atom::Char)),
                Piece::Text { text, quoted: false } => {
                    let mut text = text.as_str();
                    if let Some(rest) = text.strip_prefix('~').filter(|_| index == 0) {
                        let own = rest.starts_with('/') || rest.is_empty() && word.len() == 1;
                        insert(
                            &mut atoms,
                            if own { self.variable("HOME", shell) } else { Arg::unknown() },
                            true,
                        );
                        text = rest;
                    }
                    atoms.extend(text.chars().map(|c| match c {
                        '{' | ',' | '}' if !assigned => Atom::Brace(c),
                        '*' | '?' | '[' if !assigned => Atom::Wild(c),
                        // Braces may bring it to the start of a word, where it means a home folder.
                        '~' if text.contains(['{', ',']) && !text.contains("@{") => {
                            Atom::Hole(Shape::Unknown)
                        }
                        _ => Atom::Char(c),
                    }));
                }
                Piece::Variable { name, quoted } => {
                    insert(&mut atoms, self.variable(name, shell), *quoted || assigned)
                }
                Piece::Output { commands, quoted } => {
                    self.sequence(commands, &mut shell.clone());
                    insert(&mut atoms, self.output(commands, shell), *quoted || assigned);
                }
                Piece::Pipe(commands) => {
                    self.sequence(commands, &mut Shell { piped: true, ..shell.clone() });
                    insert(&mut atoms, Arg::new("/dev/fd/", Shape::Unknown), true);
                }
                Piece::Arithmetic { text, inner } => {
                    for piece in inner.chunks(1) {
                        let operand = summarize(&self.atoms(piece, true, shell));
                        self.operand_of_arithmetic(&operand);
                    }
                    self.arithmetic(text, shell);
                    atoms.push(Atom::Hole(Shape::Counted));
                }
                Piece::Opaque { inner, quoted } => {
                    self.atoms(inner, true, shell);
                    insert(&mut atoms, Arg::unknown(), *quoted);
                }
            }
        }
        atoms
    }

    fn variable(&self, name: &str, shell: &Shell) -> Arg {
        let path = match name {
            "?" | "$" | "!" | "#" | "RANDOM" | "SECONDS" => return Arg::number(),
            "HOME" => self.policy.home.as_deref().and_then(|home| home.to_str()),
            "PWD" => shell.now.dirs.single(),
            _ => return shell.now.variables.get(name).cloned().unwrap_or_else(Arg::unknown),
        };
        path.map_or_else(|| Arg::new("/", Shape::Unknown), |path| Arg::new(path, Shape::Exact))
    }

    /// What a substitution prints, for the few everyday commands where that is plain to see.
    fn output(&self, commands: &[Command], shell: &Shell) -> Arg {
        let is_pipeline = commands.iter().skip(1).all(|command| command.joint == Joint::Pipe);
        let writes_elsewhere = commands.iter().rev().skip(1).any(|command| !command.redirects.is_empty());
        let Some(Command { body: Body::Simple { words, .. }, .. }) =
            commands.last().filter(|_| is_pipeline && !writes_elsewhere)
        else {
            return Arg::unknown();
        };
        let texts = words.iter().map(|word| match word.as_slice() {
            [Piece::Text { text, .. }] => text.as_str(),
            _ => "?",
        });
        match texts.collect::<Vec<_>>().as_slice() {
            ["pwd"] => self.variable("PWD", shell),
            ["nproc"] | ["wc", "-l" | "-c" | "-w"] | ["date", "+%s"] => Arg::number(),
            ["seq", bounds @ ..] if bounds.iter().all(|bound| bound.parse::<u32>().is_ok()) => Arg::number(),
            ["git", "merge-base", ..] | ["git", "rev-parse", "HEAD"] => Arg::new("g0", Shape::Counted),
            _ => Arg::unknown(),
        }
    }

    /// Bash evaluates the text of a variable that arithmetic names, and that text can hold a command.
    fn arithmetic(&mut self, text: &str, shell: &mut Shell) {
        let mut rest = text.trim_start_matches(['(', ' ']);
        let mut leading = true;
        while !rest.is_empty() {
            let (token, after) = rest.split_at(rest.find(|c| !is_name_char(c)).unwrap_or(rest.len()));
            if is_name(token) {
                let next = after.trim_start();
                let is_overwritten = leading && next.starts_with('=') && !next.starts_with("==");
                if !is_overwritten || mentions(after, token) {
                    self.operand_of_arithmetic(&self.variable(token, shell));
                }
                if shell.now.variables.contains_key(token) || next.starts_with('=') {
                    self.set(token, Arg::number(), Visibility::Shell, shell);
                }
            }
            leading = false;
            rest = after.trim_start_matches(|c| !is_name_char(c));
        }
    }

    pub(super) fn operand_of_arithmetic(&mut self, operand: &Arg) {
        if operand.text.contains(['$', '`']) {
            self.raise(High, format!("arithmetic on {} runs a command", quote(&operand.text)));
        } else if !operand.is_number() {
            self.raise(Medium, "arithmetic on text that is not known to be a number can run a command");
        }
    }
}

fn mentions(text: &str, name: &str) -> bool {
    text.split(|c| !is_name_char(c)).any(|token| token == name)
}

/// Adds the result of an expansion. Unless it is quoted, the shell splits it and matches it against files.
fn insert(atoms: &mut Vec<Atom>, value: Arg, quoted: bool) {
    let splits = value.text.is_empty() || value.text.contains([' ', '\t', '\n', '*', '?', '[']);
    if !quoted && value.shape == Shape::Glob {
        // A file name with a space in it falls apart, and its second half may be a flag.
        atoms.push(Atom::Wild('*'));
        if value.text.starts_with(['/', '.']) {
            atoms.push(Atom::Hole(Shape::Split));
        }
    } else if !quoted && (splits || value.shape >= Shape::Unknown) {
        return atoms.push(Atom::Hole(Shape::Split));
    }
    atoms.extend(value.text.chars().map(|c| match (c, value.shape) {
        ('*' | '?' | '[', Shape::Glob) => Atom::Wild(c),
        ('0', Shape::Counted) => Atom::Hole(Shape::Counted),
        _ => Atom::Char(c),
    }));
    if value.shape >= Shape::Unknown {
        atoms.push(Atom::Hole(Shape::Unknown));
    }
}

fn summarize(atoms: &[Atom]) -> Arg {
    let mut arg = Arg::new("", Shape::Exact);
    for atom in atoms {
        let (c, shape) = match *atom {
            Atom::Char(c) | Atom::Brace(c) => (c, Shape::Exact),
            Atom::Wild(c) => (c, Shape::Glob),
            Atom::Hole(shape) => ('0', shape),
        };
        arg.shape = arg.shape.max(shape);
        if arg.shape < Shape::Unknown {
            arg.text.push(c);
        }
    }
    // A glob that is not wholly known can stand for anything.
    if arg.shape == Shape::Unknown && atoms.iter().any(|atom| matches!(atom, Atom::Wild(_))) {
        let start = arg.text.find(['*', '?', '[']).unwrap_or(arg.text.len());
        arg.text.truncate(start);
        if arg.text.is_empty() {
            arg.shape = Shape::Split;
        }
    }
    arg
}

fn expand_braces(word: Vec<Atom>) -> Vec<Arg> {
    let (mut args, mut pending) = (Vec::new(), vec![word]);
    for _ in 0..MAX_BRACE_STEPS {
        let Some(mut atoms) = pending.pop() else { return args };
        let close = atoms.iter().position(|atom| *atom == Atom::Brace('}'));
        let open = close.and_then(|close| atoms[..close].iter().rposition(|atom| *atom == Atom::Brace('{')));
        let Some((open, close)) = open.zip(close) else {
            // Bash may pair a stray closing brace in ways that this does not.
            if close.is_some() && atoms.contains(&Atom::Brace('{')) {
                break;
            }
            args.push(summarize(&atoms));
            continue;
        };
        let (before, inside, after) = (&atoms[..open], &atoms[open + 1..close], &atoms[close + 1..]);
        if inside.contains(&Atom::Brace(',')) {
            let choices = inside.split(|atom| *atom == Atom::Brace(',')).rev();
            if atoms.len() > MAX_VALUE_BYTES || choices.clone().count() > MAX_BRACE_STEPS {
                break;
            }
            pending.extend(choices.map(|choice| [before, choice, after].concat()));
        } else if let Some(range) = Some(summarize(inside).text).filter(|text| text.contains("..")) {
            if !range.split("..").all(|bound| bound.parse::<u32>().is_ok()) {
                break;
            }
            // Twice, as it stands for several arguments.
            let counted = [before, &[Atom::Hole(Shape::Counted)], after].concat();
            pending.extend([counted.clone(), counted]);
        } else if after.contains(&Atom::Brace(',')) && !before.contains(&Atom::Brace('{')) {
            break;
        } else {
            (atoms[open], atoms[close]) = (Atom::Char('{'), Atom::Char('}'));
            pending.push(atoms);
        }
    }
    vec![Arg::new("", Shape::Split)]
}
