//! Follows a bash command line through its lists, loops and redirects, to the programs that it runs.

mod builtins;
mod documents;
mod expand;
mod idioms;
mod parse;
mod syntax;
mod variables;
mod words;

use std::collections::BTreeMap;
use std::path::Path;

use drover_protocol::Autonomy::{High, Medium};

use self::syntax::{Body, Command, Joint, Redirect, Word};
pub(crate) use self::variables::Visibility;
use crate::argument::{Arg, Shape, is_digits};
use crate::grader::{Grader, quote};
use crate::places::Dirs;
use crate::programs::Site;

/// What is certain about the shell at one point of a command line.
#[derive(Debug, Clone, PartialEq)]
struct State {
    dirs: Dirs,
    /// Variables that the command line itself has set.
    variables: BTreeMap<String, Arg>,
}

impl State {
    /// Keeps what holds whichever of the two is the case.
    fn merge(&mut self, other: &Self) {
        self.dirs.merge(&other.dirs);
        self.variables.retain(|name, ours| match other.variables.get(name) {
            Some(theirs) if theirs == ours => true,
            Some(theirs) if theirs.is_number() && ours.is_number() => {
                *ours = Arg::number();
                true
            }
            _ => false,
        });
    }
}

/// One shell process.
#[derive(Clone)]
struct Shell {
    now: State,
    /// All states since the innermost loop began, merged, since `break` and `continue` can leave from any.
    trail: State,
    /// Its standard input is another command's output.
    piped: bool,
    /// The functions that the command line has defined, and whether each definition has ended.
    functions: BTreeMap<String, bool>,
}

impl Grader<'_> {
    /// Grades a command line, and says whether it may leave the shell in another directory.
    pub(crate) fn run(&mut self, line: &str, cwd: &Path) -> bool {
        let dirs = Dirs::at(cwd);
        self.command_line(line, &Site { dirs: dirs.clone(), piped: false, names: None }) != dirs
    }

    /// Grades a command line that a new shell runs, and returns the directories that it may visit.
    pub(crate) fn command_line(&mut self, line: &str, site: &Site) -> Dirs {
        let now = State { dirs: site.dirs.clone(), variables: BTreeMap::new() };
        let mut shell = Shell { trail: now.clone(), now, piped: site.piped, functions: BTreeMap::new() };
        match parse::parse(line) {
            Ok(commands) => self.sequence(&commands, &mut shell),
            Err(what) => self.cannot_read(format!("the command has {what}, which drover cannot read")),
        }
        shell.trail.dirs
    }

    fn sequence(&mut self, commands: &[Command], shell: &mut Shell) {
        self.nested(|grader| {
            for list in commands.chunk_by(|_, next| next.joint != Joint::Then) {
                if list.last().is_some_and(|last| last.background) {
                    grader.list(list, &mut shell.clone());
                } else {
                    grader.list(list, shell);
                }
            }
        });
    }

    /// Follows success and failure apart, so that what comes after `cd x &&` is known to be in `x`.
    fn list(&mut self, list: &[Command], shell: &mut Shell) {
        let (mut passed, mut failed) = (shell.now.clone(), shell.now.clone());
        for pipeline in list.chunk_by(|_, next| next.joint == Joint::Pipe) {
            let joint = pipeline[0].joint;
            shell.now = if joint == Joint::Or { failed.clone() } else { passed.clone() };
            let mut on_failure = self.pipeline(pipeline, shell);
            let mut on_success = shell.now.clone();
            match joint {
                Joint::And => on_failure.merge(&failed),
                Joint::Or => on_success.merge(&passed),
                Joint::Then | Joint::Pipe => {}
            }
            (passed, failed) = (on_success, on_failure);
        }
        passed.merge(&failed);
        shell.now = passed;
    }

    /// Leaves the state after success in `shell`, and returns the state after failure.
    fn pipeline(&mut self, pipeline: &[Command], shell: &mut Shell) -> State {
        let [command] = pipeline else {
            for (index, command) in pipeline.iter().enumerate() {
                let mut shell = Shell { piped: shell.piped || index > 0, ..shell.clone() };
                if index == 0 || !self.find_into_xargs(&pipeline[index - 1], command, &mut shell) {
                    self.command(command, &mut shell);
                }
            }
            return shell.now.clone();
        };
        let before = shell.now.clone();
        self.command(command, shell);
        shell.trail.merge(&shell.now);
        let mut on_failure = shell.now.clone();
        on_failure.dirs.merge(&before.dirs);
        if !command.redirects.is_empty() {
            on_failure.merge(&before);
        }
        if command.negated {
            shell.now = on_failure.clone();
        }
        on_failure
    }

    fn command(&mut self, command: &Command, shell: &mut Shell) {
        if !self.step() {
            return;
        }
        let before = (!command.redirects.is_empty()).then(|| shell.clone());
        match &command.body {
            Body::Simple { assignments, words } => self.simple(assignments, words, shell),
            Body::Group(commands) => self.sequence(commands, shell),
            Body::Subshell(commands) => self.sequence(commands, &mut shell.clone()),
            Body::Function { name, body } => self.define(name, body, shell),
            Body::Branches(branches) => {
                for branch in branches {
                    let skipped = shell.now.clone();
                    self.sequence(branch, shell);
                    shell.now.merge(&skipped);
                }
            }
            Body::While(commands) => self.repeat(shell, |grader, shell| grader.sequence(commands, shell)),
            Body::For { name, values, body } => {
                let mut values = self.arguments(values, shell);
                values.dedup();
                self.repeat(shell, |grader, shell| {
                    let entry = shell.now.clone();
                    for value in &values {
                        let value = if value.shape == Shape::Split { Arg::unknown() } else { value.clone() };
                        shell.now = entry.clone();
                        grader.set(name, value, Visibility::Shell, shell);
                        grader.sequence(body, shell);
                    }
                });
            }
        }
        if let Some(mut before) = before {
            // A command that only assigns does so before its redirects are expanded.
            if matches!(&command.body, Body::Simple { words, .. } if words.is_empty()) {
                before.now.merge(&shell.now);
            }
            command.redirects.iter().for_each(|redirect| self.redirect(redirect, &mut before));
        }
    }

    /// Grades a function's body once, as if it could be called from anywhere and with anything.
    fn define(&mut self, name: &str, body: &[Command], shell: &mut Shell) {
        let anywhere = State { dirs: Dirs::UNKNOWN, variables: BTreeMap::new() };
        let functions = shell.functions.clone();
        let mut inside = Shell { now: anywhere.clone(), trail: anywhere, piped: true, functions };
        inside.functions.insert(name.into(), false);
        self.raise(Medium, format!("it defines the function {}", quote(name)));
        self.found.mixed = true;
        self.sequence(body, &mut inside);
        shell.functions.insert(name.into(), true);
    }

    /// Walks a loop's body until another round can teach nothing new.
    fn repeat(&mut self, shell: &mut Shell, body: impl Fn(&mut Self, &mut Shell)) {
        let outer = shell.trail.clone();
        while self.step() {
            let entry = shell.now.clone();
            shell.trail = entry.clone();
            body(self, shell);
            shell.now = shell.trail.clone();
            if shell.now == entry {
                break;
            }
        }
        shell.trail.merge(&outer);
    }

    fn simple(&mut self, assignments: &[(String, Word)], words: &[Word], shell: &mut Shell) {
        let args = self.arguments(words, shell);
        let reads = args.first().is_some_and(|name| name.is("read"));
        for (name, word) in assignments {
            let value = self.value(word, shell);
            if words.is_empty() {
                self.set(name, value, Visibility::Shell, shell);
            } else if !(reads && name == "IFS") {
                self.assignment(name, &value, Visibility::Environment);
                shell.now.variables.remove(name);
            }
        }
        if assignments.is_empty() && idioms::enters_repository_root(words) {
            shell.now.dirs = shell.now.dirs.up_to(&self.policy.workspace);
        } else if let Some(&is_defined) = args.first().and_then(|name| shell.functions.get(name.exact()?)) {
            if !is_defined {
                self.cannot_read("a function calls itself");
            }
            // The definition may have been skipped, which leaves the name to a program.
            self.shadowed(&args, &Site { dirs: shell.now.dirs.clone(), piped: shell.piped, names: None });
            shell.now = State { dirs: Dirs::UNKNOWN, variables: BTreeMap::new() };
        } else if !self.builtin(&args, shell) {
            self.program(&args, &Site { dirs: shell.now.dirs.clone(), piped: shell.piped, names: None });
        }
    }

    fn redirect(&mut self, redirect: &Redirect, shell: &mut Shell) {
        let (Redirect::From(word) | Redirect::To(word) | Redirect::Copy(word) | Redirect::Text(word)) =
            redirect;
        for target in self.arguments(std::slice::from_ref(word), shell) {
            match redirect {
                Redirect::From(_)
                    if target.text.starts_with("/dev/tcp") || target.text.starts_with("/dev/udp") =>
                {
                    self.found.mixed = true;
                    self.raise(High, "a redirect opens a network connection");
                }
                Redirect::From(_) => {
                    // Outside the sandbox, nothing would keep it from a store of keys.
                    self.found.mixed |= !self.is_workspace_file(&target, &shell.now.dirs);
                    self.read_by_command(&target, &shell.now.dirs);
                }
                Redirect::Text(_) => {}
                Redirect::Copy(_) if target.is("-") || target.exact().is_some_and(is_digits) => {}
                Redirect::To(_) | Redirect::Copy(_) => self.write("a redirect", &target, &shell.now.dirs),
            }
        }
    }
}
