//! Grades one program with its arguments, by its row in the table.

mod checks;
mod find;
mod flags;
mod languages;
mod table;
mod wrappers;

use std::path::Path;

use drover_protocol::Autonomy::{self, High, Medium, Off};

pub(crate) use self::find::printed_files;
use self::flags::Parsed;
use self::table::{Operands, Role, Row, lists};
use crate::argument::{Arg, Shape};
use crate::grader::{Grader, quote};
use crate::places::Dirs;

/// A program in one of these is taken for the one that its bare name finds.
const SYSTEM_FOLDERS: [&str; 6] =
    ["/bin", "/sbin", "/usr/bin", "/usr/sbin", "/usr/local/bin", "/opt/homebrew/bin"];
/// Words in the name of a task or script that say that it reaches beyond the workspace.
const FAR_REACHING: &str =
    "deploy publish release push upload migrate rollback destroy provision prod production";
/// Settings that `git -c` may carry, since they name nothing to run.
const PLAIN_SETTINGS: &str =
    "user.name= user.email= color. advice. core.quotepath= init.defaultbranch= commit.gpgsign=false";
const PLAIN_HELPERS: [&str; 3] = ["core.pager=cat", "core.pager=", "core.editor=true"];

/// The surroundings of a program.
#[derive(Clone)]
pub(crate) struct Site {
    pub(crate) dirs: Dirs,
    /// Its standard input is another command's output.
    pub(crate) piped: bool,
    /// Stand-ins for the file names on its standard input, when it is known to hold nothing else.
    pub(crate) names: Option<Vec<Arg>>,
}

/// A program or subcommand, matched with its row.
struct Call<'a> {
    /// The subject of a rule, such as "`git push`".
    who: String,
    /// The names that led here, such as `git/stash`.
    path: String,
    row: Row,
    parsed: Parsed<'a>,
    site: Site,
}

impl Grader<'_> {
    /// Grades a whole command: a program's name and its arguments.
    pub(crate) fn program(&mut self, command: &[Arg], site: &Site) {
        let Some((first, args)) = command.split_first() else { return };
        let Some(path) = first.exact() else {
            return self.raise(High, "the program's name is known only at run time");
        };
        let (folder, name) =
            path.rsplit_once('/').map_or((None, path), |(folder, name)| (Some(folder), name));
        let is_local = folder.is_some_and(|folder| !SYSTEM_FOLDERS.contains(&folder));
        if is_local {
            self.script("the command", first, &site.dirs);
        }
        if self.by_name("", name, args, site) {
            return;
        }
        if is_local {
            self.tasks(&quote(path), args);
        } else {
            self.raise(High, format!("{} is not a program that drover knows", quote(name)));
        }
    }

    /// Grades by the first row for this name that fits the arguments. Returns false when there is none.
    fn by_name(&mut self, parent: &str, name: &str, args: &[Arg], site: &Site) -> bool {
        let unversioned = name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
        let name = if matches!(unversioned, "python" | "pip") { unversioned } else { name };
        let mut rows = table::rows(parent, name).map(|row| (Parsed::new(&row, args), row));
        let Some((parsed, row)) = rows.find(|(parsed, row)| parsed.fits(row)) else { return false };
        let path = if parent.is_empty() { name.into() } else { format!("{parent}/{name}") };
        let who = quote(&path.trim_end_matches(['/', '*', '.']).replace('/', " "));
        if row.refused {
            self.refuse(format!("{who} {}", row.does));
        }
        if row.risk > Off
            && let Some(rule) = checks::objection(&who, &row, args, &parsed.operands)
        {
            self.exceed_checks(rule);
        }
        self.nested(|grader| grader.call(Call { who, path, row, parsed, site: site.clone() }));
        true
    }

    fn call(&mut self, mut call: Call) {
        self.raise_as_check(call.row.risk, format!("{} {}", call.who, call.row.does));
        // The paths that a check is given are its build output, or the files that it looks at.
        match call.row.check {
            Some(_) => self.as_check(|grader| grader.flags(&mut call)),
            None => self.flags(&mut call),
        }
        match call.row.check {
            Some(_) if call.row.operands.are_paths() => self.as_check(|grader| grader.operands(&call)),
            _ => self.operands(&call),
        }
        let names_its_files = call.row.operands.are_paths() && !call.parsed.operands.is_empty();
        if call.row.risk > Off && !names_its_files && !self.holds(&call.site.dirs) {
            self.raise(High, format!("{} may be working outside the workspace", call.who));
        }
    }

    fn flags(&mut self, call: &mut Call) {
        let who = &call.who;
        for flag in &call.parsed.flags {
            let value = flag.value.clone().unwrap_or_else(Arg::unknown);
            match flag.role {
                Role::Raises(risk) => self.raise(risk, format!("{who} is given {}", quote(flag.name))),
                Role::Writes if !value.is("-") => self.write(who, &value, &call.site.dirs),
                Role::Enters => call.site.dirs = call.site.dirs.resolve(&value),
                // A backup suffix can hold a path.
                Role::Edits
                    if flag
                        .value
                        .as_ref()
                        .is_some_and(|v| v.exact().is_none_or(|v| v.contains(['/', '*']))) =>
                {
                    self.raise(High, format!("{who} keeps its backups elsewhere"));
                }
                Role::Configures if !is_plain_setting(&value) => {
                    self.raise(
                        High,
                        format!("{who} is given the setting {}, which may run a program", value.shown()),
                    );
                }
                _ => {}
            }
        }
        if let Some(arg) = call.parsed.hidden {
            self.hidden_flag(who, arg, call.row.worst_flag());
        }
        if let Some(flag) = call.parsed.unlisted.filter(|_| call.row.operands.hold_code()) {
            self.raise(High, format!("{who} is given {}, which drover does not know", flag.shown()));
        }
    }

    /// Grades an argument that could turn out to be a flag as risky as `worst`.
    fn hidden_flag(&mut self, who: &str, arg: &Arg, worst: Autonomy) {
        if arg.shape == Shape::Glob {
            // It takes a file with a hostile name, which is no worse than a hostile build script.
            let rule =
                format!("{who} would take a file named like a flag for one; start {} with `./`", arg.shown());
            self.raise_as_check(worst.min(Medium), rule);
        } else {
            self.raise(
                worst,
                format!("{who} is given a value known only at run time, which could be a risky flag"),
            );
        }
    }

    fn operands(&mut self, call: &Call) {
        let Call { who, parsed, site, .. } = call;
        let operands = parsed.operands.as_slice();
        match call.row.operands {
            Operands::Read => {}
            Operands::Edited if !parsed.has(Role::Edits) => {}
            Operands::Written | Operands::Edited => {
                operands.iter().for_each(|path| self.write(who, path, &site.dirs))
            }
            Operands::Removed => operands.iter().for_each(|path| self.write_tree(who, path, &site.dirs)),
            Operands::First => operands.iter().take(1).for_each(|path| self.write(who, path, &site.dirs)),
            Operands::Date if operands.iter().all(|format| format.text.starts_with('+')) => {}
            Operands::Date => self.raise(High, "`date` sets the clock"),
            // Without a dot it is a subcommand, such as `edit`.
            Operands::Key if operands.iter().all(|key| key.text.contains('.') || key.is("list")) => {}
            Operands::Key => self.raise(High, format!("{who} may change settings")),
            Operands::Second => {
                let shifts = operands.first().filter(|first| first.is_many());
                shifts
                    .into_iter()
                    .chain(operands.iter().skip(1))
                    .for_each(|path| self.write(who, path, &site.dirs));
            }
            Operands::Copied => self.copy(call),
            Operands::Moved => {
                self.copy(call);
                let sources = operands.len().saturating_sub(usize::from(!parsed.has(Role::Writes)));
                operands[..sources].iter().for_each(|path| self.write_tree(who, path, &site.dirs));
            }
            Operands::Tasks => self.tasks(who, operands),
            Operands::Format => self.format(call),
            Operands::Subcommand => self.subcommand(call),
            Operands::Command => self.wrapped(call),
            Operands::Xargs => self.xargs(call),
            Operands::Shell => self.shell(call),
            Operands::Script => self.interpreter(call),
            Operands::Sed => self.sed(call),
            Operands::Awk => self.awk(call),
            Operands::Find => self.find(operands, site),
            Operands::Checkout
                if parsed.separated || operands.len() > 1 || operands.iter().any(is_spelled_as_path) =>
            {
                self.raise(High, format!("{who} discards uncommitted work in the files that it is given"));
            }
            Operands::Checkout => {}
        }
    }

    fn copy(&mut self, call: &Call) {
        let Call { who, parsed, site, .. } = call;
        let Some((last, others)) = parsed.operands.split_last() else { return };
        let (target, sources) = match parsed.values(Role::Writes).next() {
            Some(folder) => (folder, parsed.operands.as_slice()),
            None => (last, others),
        };
        self.write(who, target, &site.dirs);
        for source in sources {
            if parsed.ends_in_doubt {
                self.write(who, source, &site.dirs);
            }
            // If the target is a folder, the copy lands in it under the source's own name.
            let name = Path::new(&source.text).file_name().and_then(|name| name.to_str());
            match name.filter(|_| {
                source.shape < Shape::Unknown && !source.text.trim_end_matches('/').ends_with('.')
            }) {
                _ if target.is("/dev/null") => {}
                Some(name) => {
                    let landing = Arg::new(format!("{}/{name}", target.text), target.shape.max(source.shape));
                    self.write_tree(who, &landing, &site.dirs);
                }
                None => {
                    self.raise(Medium, format!("{who} writes files whose names are known only at run time"))
                }
            }
        }
    }

    fn subcommand(&mut self, call: &Call) {
        // Rustup's `+toolchain` comes before the subcommand, and its other flags may follow.
        if let [toolchain, args @ ..] = call.parsed.operands.as_slice()
            && call.path == "cargo"
            && toolchain.exact().is_some_and(|text| text.starts_with('+'))
        {
            self.raise_as_check(Medium, "`cargo` may install a toolchain");
            self.by_name("", "cargo", args, &call.site);
            return;
        }
        let operands = call.parsed.operands.as_slice();
        let known = match operands.split_first() {
            None => self.by_name(&call.path, ".", &[], &call.site),
            Some((name, args)) => name.exact().is_some_and(|name| {
                self.by_name(&call.path, name, args, &call.site)
                    || self.by_name(&call.path, "*", operands, &call.site)
            }),
        };
        if !known {
            let name = operands.first().map_or("no subcommand".into(), Arg::shown);
            self.raise(High, format!("{} with {name} is not known to be reversible", call.who));
        }
    }

    /// Grades running a file.
    pub(crate) fn script(&mut self, who: &str, file: &Arg, dirs: &Dirs) {
        if !self.holds(&dirs.resolve(file)) {
            return self
                .raise(High, format!("{who} runs {}, which may be outside the workspace", file.shown()));
        }
        self.raise_as_check(Medium, format!("{who} runs {}", file.shown()));
        let start = file.text.rfind('/').map_or(0, |slash| slash + 1);
        self.tasks(who, &[file.tail(start)]);
        if !self.holds(dirs) {
            self.raise(High, format!("{who} may be working outside the workspace"));
        }
    }

    /// What a project's task does cannot be seen, but its name is a fair warning.
    fn tasks(&mut self, who: &str, names: &[Arg]) {
        self.changing_tasks(who, names);
        for name in names.iter().filter(|name| is_task(name)) {
            if has_word(&name.text, FAR_REACHING) && !has_word(&name.text, "test tests spec build check lint")
            {
                self.raise(
                    High,
                    format!("{who} runs {}, whose name says that it reaches outside", name.shown()),
                );
            }
        }
    }

    /// The `%n` of bash's `printf` assigns to a variable.
    fn format(&mut self, call: &Call) {
        let Some(format) = call.parsed.operands.first() else { return };
        let is_modifier = |c: char| !c.is_ascii_alphabetic() || "hjlLtz".contains(c);
        let assigns =
            format.text.split('%').skip(1).any(|spec| spec.trim_start_matches(is_modifier).starts_with('n'));
        if call.parsed.operands.len() > 1 && (assigns || format.shape > Shape::Counted) {
            self.raise(Medium, format!("{} may assign to a variable", call.who));
        }
    }
}

fn is_task(name: &Arg) -> bool {
    !name.text.starts_with('-') && !name.text.contains(['=', '/', ' '])
}

/// Tells a path from a branch as far as spelling can: `src/a.rs` and `.`, but not `v1.2`, `1.x` or `src`.
fn is_spelled_as_path(arg: &Arg) -> bool {
    let text = arg.text.as_str();
    let extension = Path::new(text).extension().and_then(|extension| extension.to_str());
    arg.shape > Shape::Counted
        || text.split('/').any(|part| part.is_empty() || part.starts_with(['.', ':']))
        || text.contains(['*', '?', '[', ' '])
        || extension.is_some_and(|end| {
            end != "x" && end.starts_with(char::is_alphabetic) && end.chars().all(char::is_alphanumeric)
        })
}

fn has_word(name: &str, list: &str) -> bool {
    name.to_ascii_lowercase().split(|c: char| !c.is_alphanumeric()).any(|word| lists(list, word))
}

fn is_plain_setting(setting: &Arg) -> bool {
    let text = setting.text.to_ascii_lowercase();
    PLAIN_HELPERS.iter().any(|plain| setting.is(plain))
        || !setting.is_many() && PLAIN_SETTINGS.split(' ').any(|start| text.starts_with(start))
}
