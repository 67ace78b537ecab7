//! Grades the builtins that change the shell itself, or that evaluate their arguments.

use drover_protocol::Autonomy::{High, Medium};

use super::syntax::is_name;
use super::{Shell, Visibility};
use crate::argument::{Arg, Shape};
use crate::grader::{Grader, quote};
use crate::places::Dirs;
use crate::programs::Site;
use crate::rules::Subject;

const BUILTINS: [&str; 18] = [
    "cd", "pushd", "popd", "eval", "trap", "local", "shift", "return", "export", "unset", "read", "set",
    "source", ".", "kill", "test", "[", "[[",
];
const COMPARISONS: [&str; 6] = ["-eq", "-ne", "-lt", "-le", "-gt", "-ge"];
/// Options of `set -o` and `bash -o` that leave the meaning of later commands alone.
const PLAIN_OPTIONS: [&str; 5] = ["pipefail", "errexit", "nounset", "xtrace", "verbose"];

impl Grader<'_> {
    /// Returns false for any other command.
    pub(super) fn builtin(&mut self, command: &[Arg], shell: &mut Shell) -> bool {
        let Some((name, args)) = command.split_first() else { return true };
        let name_text = name.exact().unwrap_or_default();
        if !BUILTINS.contains(&name_text) || name_text == "kill" && !kills_own_job(args) {
            return false;
        }
        let cover = self.consult(Subject::Part(command), false);
        self.covered(cover, |grader| grader.known_builtin(name, args, shell));
        true
    }

    fn known_builtin(&mut self, name: &Arg, args: &[Arg], shell: &mut Shell) {
        match name.text.as_str() {
            "cd" | "pushd" => shell.now.dirs = self.destination(name, args, &shell.now.dirs),
            "popd" => shell.now.dirs = Dirs::UNKNOWN,
            "eval" => self.evaluate(args, shell),
            "trap" => self.trap(args, shell),
            "local" => args
                .iter()
                .filter(|variable| !variable.exact().is_some_and(is_name))
                .for_each(|variable| self.cannot_read(format!("`local` is given {}", variable.shown()))),
            "shift" | "return" => {}
            "export" => {
                for variable in args {
                    let value = shell.now.variables.get(&variable.text).cloned().unwrap_or_else(Arg::unknown);
                    self.name_variable(variable, value, Visibility::Environment, shell);
                }
            }
            "unset" => args
                .iter()
                .for_each(|variable| self.name_variable(variable, Arg::unknown(), Visibility::Shell, shell)),
            "read" => self.read(args, shell),
            // It exports later assignments, so it steers programs as each of those would.
            "set" if matches!(args, [flag] if flag.is("-a") || flag.is("+a")) => {
                self.found.mixed = true;
                self.raise_as_check(Medium, "`set -a` exports every variable that is set");
            }
            "set" => self.shell_options(args),
            "source" | "." => {
                let file = args.first().cloned().unwrap_or_else(Arg::unknown);
                self.read_by_command(&file, &shell.now.dirs);
                self.script("`source`", &file, &shell.now.dirs);
                shell.now.variables.clear();
            }
            "kill" => self.raise_as_check(Medium, "`kill` ends a job that the command started"),
            "[[" => self.conditional(args),
            _ => self.test(args),
        }
    }

    fn evaluate(&mut self, args: &[Arg], shell: &mut Shell) {
        let Some(words) = args.iter().map(Arg::exact).collect::<Option<Vec<_>>>() else {
            return self.cannot_read("`eval` runs text that is known only at run time");
        };
        self.raise(Medium, "`eval` runs text as a command");
        let site = Site { dirs: shell.now.dirs.clone(), piped: shell.piped, names: None };
        shell.now.dirs = self.command_line(&words.join(" "), &site);
        shell.now.variables.clear();
    }

    /// A trap's command runs later, from wherever the shell then is.
    fn trap(&mut self, args: &[Arg], shell: &Shell) {
        let Some(action) = args.iter().find(|arg| !arg.is("--")).filter(|action| !action.is("-")) else {
            return;
        };
        let Some(line) = action.exact() else {
            return self.cannot_read("`trap` runs text that is known only at run time");
        };
        self.raise(Medium, "`trap` sets a command to run later");
        self.command_line(line, &Site { dirs: Dirs::UNKNOWN, piped: shell.piped, names: None });
    }

    fn destination(&self, name: &Arg, args: &[Arg], dirs: &Dirs) -> Dirs {
        let args = if args.first().is_some_and(|first| first.is("--")) { &args[1..] } else { args };
        match args {
            [] if name.is("cd") => self.policy.home.as_deref().map_or(Dirs::UNKNOWN, Dirs::at),
            [path] if !path.text.starts_with(['-', '+']) => dirs.resolve(path),
            _ => Dirs::UNKNOWN,
        }
    }

    /// Sets a variable that an argument names. A subscript in such a name would be evaluated.
    fn name_variable(&mut self, variable: &Arg, value: Arg, visibility: Visibility, shell: &mut Shell) {
        match variable.exact().filter(|name| is_name(name)) {
            Some(name) => self.set(name, value, visibility, shell),
            None => self.raise(High, format!("{} is not a plain variable name", variable.shown())),
        }
    }

    fn read(&mut self, args: &[Arg], shell: &mut Shell) {
        shell.now.variables.remove("REPLY");
        let mut args = args.iter();
        while let Some(arg) = args.next() {
            match arg.exact() {
                Some("-r" | "-s" | "-a" | "-ra") => {}
                Some("-d" | "-rd" | "-n" | "-t" | "-u")
                    if args.next().is_some_and(|value| !value.is_many()) => {}
                _ => self.name_variable(arg, Arg::unknown(), Visibility::Shell, shell),
            }
        }
    }

    pub(crate) fn shell_options(&mut self, args: &[Arg]) {
        for arg in args {
            let text = arg.exact().unwrap_or_default();
            let letters =
                text.strip_prefix(['-', '+']).is_some_and(|rest| rest.chars().all(|c| "euxvo".contains(c)));
            if !letters && !PLAIN_OPTIONS.contains(&text) {
                self.raise(High, format!("the shell option {} changes how commands are read", arg.shown()));
            }
        }
    }

    /// `-v 'a[$(…)]'` runs a command, so no argument may turn out to be `-v` with a name after it.
    fn test(&mut self, args: &[Arg]) {
        self.variable_tests(args);
        let hidden = |pair: &[Arg]| {
            pair[0].may_hide_flag() && (pair[1].shape > Shape::Counted || pair[1].text.len() > 3)
        };
        if args.iter().any(|arg| arg.shape == Shape::Split) || args.windows(2).any(hidden) {
            self.raise(Medium, "an unquoted value in a test can make it run a command");
        }
    }

    fn conditional(&mut self, args: &[Arg]) {
        self.variable_tests(args);
        for triple in
            args.windows(3).filter(|triple| COMPARISONS.iter().any(|operator| triple[1].is(operator)))
        {
            self.operand_of_arithmetic(&triple[0]);
            self.operand_of_arithmetic(&triple[2]);
        }
    }

    fn variable_tests(&mut self, args: &[Arg]) {
        for pair in args.windows(2).filter(|pair| pair[0].is("-v") || pair[0].is("-R")) {
            if !pair[1].exact().is_some_and(is_name) {
                self.raise(High, format!("the test {} evaluates {}", quote(&pair[0].text), pair[1].shown()));
            }
        }
    }
}

fn kills_own_job(args: &[Arg]) -> bool {
    args.last().is_some_and(is_own_job) && args.iter().rev().skip(1).all(is_signal_or_job)
}

/// `%1`, or a number such as `$!` that the command line itself came by.
fn is_own_job(arg: &Arg) -> bool {
    *arg == Arg::number() || arg.exact().is_some_and(|text| text.starts_with('%'))
}

fn is_signal_or_job(arg: &Arg) -> bool {
    is_own_job(arg) || ["-0", "-2", "-9", "-15", "-INT", "-TERM", "-KILL"].iter().any(|signal| arg.is(signal))
}
