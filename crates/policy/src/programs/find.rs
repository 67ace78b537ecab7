//! Grades `find`, whose arguments are an expression that can delete, write and run commands.

use drover_protocol::Autonomy::{High, Low, Medium};

use super::Site;
use super::table::lists;
use crate::argument::{Arg, Shape};
use crate::grader::Grader;
use crate::places::Dirs;

const WHO: &str = "`find`";
/// Tests that pick files by name. Without one, an action also reaches everything in `.git`.
const BY_NAME: &str = "-name -iname -path -ipath -wholename -regex -iregex";
const WITH_VALUE: &str =
    "-type -maxdepth -mindepth -newer -newermt -mtime -mmin -size -user -group -perm -printf";

impl Grader<'_> {
    pub(super) fn find(&mut self, args: &[Arg], site: &Site) {
        let options =
            args.iter().take_while(|arg| ["-H", "-L", "-P", "-E"].iter().any(|flag| arg.is(flag))).count();
        let args = &args[options..];
        let roots = args.iter().take_while(|arg| !arg.text.starts_with(['-', '(', '!'])).count();
        let found = found_files(&args[..roots], &args[roots..]);
        self.unreadable_parts(args);

        let mut rest = &args[roots..];
        while let [action, after @ ..] = rest {
            rest = after;
            match action.exact().unwrap_or_default() {
                "-delete" => self.on_each(&found, |grader, file| grader.write_tree(WHO, file, &site.dirs)),
                "-fprint" | "-fprint0" | "-fprintf" | "-fls" => {
                    self.write(WHO, after.first().unwrap_or(&Arg::unknown()), &site.dirs);
                }
                action @ ("-exec" | "-ok" | "-execdir" | "-okdir") => {
                    let ends = |at: usize| {
                        after[at].is(";") || after[at].is("+") && at > 0 && after[at - 1].is("{}")
                    };
                    let command;
                    (command, rest) =
                        after.split_at((0..after.len()).find(|&at| ends(at)).unwrap_or(after.len()));
                    let dirs = if action.ends_with("dir") { Dirs::UNKNOWN } else { site.dirs.clone() };
                    let site = Site { dirs, piped: site.piped, names: None };
                    self.on_each(&found, |grader, file| {
                        let command: Vec<Arg> = command.iter().map(|arg| fill(arg, file)).collect();
                        grader.program(&command, &site);
                    });
                }
                _ => {}
            }
        }
    }

    /// Any argument that is not the value of a test could be an action, or the end of an `-exec`.
    fn unreadable_parts(&mut self, args: &[Arg]) {
        let takes_value =
            |arg: &Arg| arg.exact().is_some_and(|test| lists(BY_NAME, test) || lists(WITH_VALUE, test));
        let mut is_value = false;
        for arg in args {
            let may_be_action =
                arg.may_hide_flag() || arg.shape > Shape::Counted && arg.text.starts_with(['-', ';']);
            // No action has a dot in its name.
            let is_file =
                arg.shape == Shape::Glob && arg.text.contains(['.', '/']) && !arg.text.contains('[');
            if may_be_action && !is_file && (!is_value || arg.is_many()) {
                self.hidden_flag(WHO, arg, High);
            }
            is_value = !is_value && takes_value(arg);
        }
    }

    pub(super) fn on_each(&mut self, found: &[Arg], grade: impl Fn(&mut Self, &Arg)) {
        for file in found {
            if self.step() && self.measure(|grader| grade(grader, file)) == Low {
                self.raise(Medium, "`find` changes files that are known only at run time");
            }
        }
    }
}

/// Stand-ins for what a command prints, if it is a `find` that prints only the names of files picked by name.
pub(crate) fn printed_files(command: &[Arg]) -> Option<Vec<Arg>> {
    let (_, args) = command.split_first().filter(|(name, _)| name.is("find"))?;
    let (roots, expression) =
        args.split_at(args.iter().take_while(|arg| !arg.text.starts_with(['-', '(', '!'])).count());
    let (mut rest, mut negated, mut named) = (expression.iter().peekable(), false, false);
    while let Some(arg) = rest.next() {
        let test = arg.exact()?;
        if lists(BY_NAME, test) || lists(WITH_VALUE, test) && test != "-printf" {
            rest.next()?.exact()?;
            named |= !negated && lists(BY_NAME, test);
        } else if !(lists("! -not", test) || lists("-print -print0", test) && rest.peek().is_none()) {
            return None;
        }
        negated = lists("! -not", test);
    }
    // `xargs` splits at blanks and removes quotes, which would make another path of such a starting point.
    let is_plain =
        |root: &Arg| root.exact().is_some_and(|text| !text.contains([' ', '\t', '\n', '\'', '"', '\\']));
    (named && roots.iter().all(is_plain)).then(|| found_files(roots, expression))
}

/// Stand-ins for the files under each starting point.
fn found_files(roots: &[Arg], expression: &[Arg]) -> Vec<Arg> {
    let has = |list: &str| expression.iter().any(|arg| lists(list, &arg.text));
    if has("-files0-from -f -D --") {
        return vec![Arg::unknown()];
    }
    let narrowed = has(BY_NAME) && !expression.iter().any(|arg| arg.text.starts_with(".git"));
    let under = |root: &Arg| {
        let everything = !narrowed && root.text.trim_end_matches('/').ends_with('.');
        let pattern = if everything { ".*" } else { "*" };
        match root.shape {
            Shape::Unknown | Shape::Split => Arg::new(root.text.clone(), Shape::Unknown),
            _ if !narrowed && root.text.starts_with('/') => Arg::new(root.text.clone(), Shape::Glob),
            _ => Arg::new(format!("{}/{pattern}", root.text), Shape::Glob),
        }
    };
    if roots.is_empty() {
        vec![under(&Arg::new(".", Shape::Exact))]
    } else {
        roots.iter().map(under).collect()
    }
}

fn fill(arg: &Arg, file: &Arg) -> Arg {
    match arg.text.split_once("{}") {
        None => arg.clone(),
        Some((before, _)) if file.shape == Shape::Unknown => {
            Arg::new(format!("{before}{}", file.text), file.shape)
        }
        Some(_) => Arg::new(arg.text.replace("{}", &file.text), arg.shape.max(file.shape)),
    }
}
