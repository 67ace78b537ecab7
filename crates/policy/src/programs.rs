//! Grades one program with its arguments, by its row in the table.

mod checks;
mod find;
mod flags;
mod languages;
mod names;
mod table;
mod wrappers;

use std::path::Path;

use drover_protocol::Autonomy::{self, High, Medium, Off};

pub(crate) use self::find::printed_files;
use self::flags::Parsed;
use self::table::{Operands, Placement, Role, Row};
use crate::Allowance;
use crate::argument::{Arg, Shape};
use crate::grader::{Grader, quote};
use crate::places::Dirs;
use crate::rules::Subject;
use crate::ruling::Cover;

/// A program in one of these is taken for the one that its bare name finds.
const SYSTEM_FOLDERS: [&str; 6] =
    ["/bin", "/sbin", "/usr/bin", "/usr/sbin", "/usr/local/bin", "/opt/homebrew/bin"];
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
            return self.cannot_read("the program's name is known only at run time");
        };
        let cover = self.consult(Subject::Part(command), false);
        let mixed = self.found.mixed;
        self.covered(cover, |grader| grader.named_program(path, first, args, site));
        let excluded = self.policy.fence.iter().flat_map(|fence| &fence.excluded);
        if excluded.into_iter().any(|pattern| pattern.fit_part(command, false).is_some()) {
            self.found.wants_out.get_or_insert_with(|| quote(path));
            self.found.mixed = mixed;
        }
    }

    /// Grades the call of a function as the program of that name, if there is one.
    pub(crate) fn shadowed(&mut self, command: &[Arg], site: &Site) {
        let cover = self.consult(Subject::Part(command), false);
        if let Some((name, args)) = command.split_first() {
            self.covered(cover, |grader| grader.by_name("", &name.text, args, site));
        }
    }

    fn named_program(&mut self, path: &str, first: &Arg, args: &[Arg], site: &Site) {
        let (folder, name) =
            path.rsplit_once('/').map_or((None, path), |(folder, name)| (Some(folder), name));
        let is_local = folder.is_some_and(|folder| !SYSTEM_FOLDERS.contains(&folder));
        let offer = offer(path, args.first().filter(|arg| arg.text.chars().all(is_word_char)));
        if is_local {
            self.offering(offer.clone(), |grader| grader.script("the command", first, &site.dirs));
        }
        self.arguments_as_files(name, args, &site.dirs);
        if self.by_name("", name, args, site) {
            return;
        }
        self.found.mixed = true;
        self.offering(offer, |grader| {
            if !is_local {
                let risk = if grader.confined { Medium } else { High };
                grader.raise(risk, format!("{} is not a program that drover knows", quote(name)));
                grader.tasks("the command", std::slice::from_ref(first));
            }
            grader.tasks(&quote(path), args);
        });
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
        // `git -C sub push` is also `git push`.
        let names = path.split('/').filter(|name| !matches!(*name, "." | "*"));
        let words: Vec<_> = names.map(|name| Arg::new(name, Shape::Exact)).collect();
        let cover = self.consult(Subject::Part(&[&words[..], args].concat()), false);
        let call = Call { who, path, row, parsed, site: site.clone() };
        let offer = call.offer(&words);
        self.placement(&call);
        self.covered(cover, |grader| {
            // To allow `env` or `xargs` is not to allow all that they can run.
            let wraps = call.row.risk == Off && call.row.operands.run_another();
            grader.cover.take_if(|cover| wraps && cover.one_word);
            grader.offering(offer, |grader| grader.nested(|grader| grader.call(call)));
        });
        true
    }

    /// Notes whether a program needs to run outside the sandbox, or must stay in.
    fn placement(&mut self, Call { who, row, parsed, site, .. }: &Call) {
        let has_exit = self.policy.fence.as_ref().is_some_and(|fence| fence.has_exit);
        // A remote that the user has set up is one thing, and any address is another.
        // After an unlisted flag, the first operand may be that flag's value.
        let candidates = if parsed.unlisted.is_some() { usize::MAX } else { 1 };
        let is_address = |arg: &Arg| arg.exact().is_none_or(|text| text.contains(['/', ':']));
        let names_address = parsed.operands.iter().take(candidates).any(is_address);
        let may_open_files = |signs: &str, arg: &Arg| {
            let shows = |sign| arg.shape > Shape::Counted || arg.text.contains(sign);
            arg.is_many() || signs.split_ascii_whitespace().any(shows)
        };
        match row.placement {
            Placement::Remote if names_address => self.found.mixed = true,
            Placement::Outside | Placement::Remote if has_exit => self.want_out(who, &site.dirs),
            Placement::Anywhere(signs) if !parsed.operands.iter().any(|arg| may_open_files(signs, arg)) => {}
            _ if row.operands == Operands::Subcommand && row.risk == Off => {}
            _ => self.found.mixed = true,
        }
    }

    fn call(&mut self, mut call: Call) {
        self.raise_as_check(call.row.risk, format!("{} {}", call.who, call.row.does));
        if call.row.unknown {
            self.unseen(format!("{} {}", call.who, call.row.does));
        }
        // The paths that a check is given are its build output, or the files that it looks at.
        let cover = self.cover.clone().map(|cover| match cover.any_flags {
            true => cover,
            // To allow `git push` is not to allow `git push --force`.
            false => Cover { limit: cover.limit.min(Medium), ..cover },
        });
        self.covered(cover, |grader| {
            grader.offering(None, |grader| match call.row.check {
                Some(_) => grader.as_check(|grader| grader.flags(&mut call)),
                None => grader.flags(&mut call),
            });
        });
        match call.row.check {
            Some(_) if call.row.operands.are_paths() => self.as_check(|grader| grader.operands(&call)),
            _ => self.operands(&call),
        }
        let names_its_files = call.row.operands.are_paths() && !call.parsed.operands.is_empty();
        if call.row.risk > Off && !names_its_files && !self.may_work_in(&call.site.dirs) {
            self.raise(High, format!("{} may be working outside the workspace", call.who));
        }
    }

    fn flags(&mut self, call: &mut Call) {
        let who = &call.who;
        for flag in &call.parsed.flags {
            let value = flag.value.clone().unwrap_or_else(Arg::unknown);
            match flag.role {
                Role::Raises(risk) => self.raise(risk, format!("{who} is given {}", quote(flag.name))),
                Role::Unseen => self.unseen(format!("{who} is given {}", quote(flag.name))),
                Role::Sends if !(self.confined && call.parsed.names_only_localhost()) => {
                    self.raise(High, format!("{who} is given {}", quote(flag.name)));
                }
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
            let worst = call.row.worst_flag(self.confined && call.row.placement == Placement::Inside);
            self.hidden_flag(who, arg, worst);
        }
        if let Some(flag) = call.parsed.unlisted.filter(|_| call.row.operands.hold_code()) {
            let rule = format!("{who} is given {}, which drover does not know", flag.shown());
            // With its value attached, it leaves the command after it in plain sight.
            let is_bounded =
                call.row.risk == Medium && flag.text.starts_with("--") && flag.text.contains('=');
            if is_bounded { self.unseen(rule) } else { self.raise(High, rule) }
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
                _ if target.is("/dev/null") || target.shape >= Shape::Unknown => {}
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
            self.found.mixed = true;
            self.raise(High, format!("{} with {name} is not known to be reversible", call.who));
        }
    }

    /// Grades running a file.
    pub(crate) fn script(&mut self, who: &str, file: &Arg, dirs: &Dirs) {
        self.found.mixed = true;
        if !(self.confined || self.holds(&dirs.resolve(file))) {
            return self
                .raise(High, format!("{who} runs {}, which may be outside the workspace", file.shown()));
        }
        self.raise_as_check(Medium, format!("{who} runs {}", file.shown()));
        let start = file.text.rfind('/').map_or(0, |slash| slash + 1);
        self.tasks(who, &[file.tail(start)]);
        if !self.may_work_in(dirs) {
            self.raise(High, format!("{who} may be working outside the workspace"));
        }
    }

    /// Where the folder is known only at run time, the sandbox answers for it.
    fn may_work_in(&self, places: &Dirs) -> bool {
        self.holds(places) || self.confined && *places == Dirs::UNKNOWN
    }

    /// What a project's task does cannot be seen, but its name is a fair warning.
    fn tasks(&mut self, who: &str, names: &[Arg]) {
        self.changing_tasks(who, names);
        if let Some(name) = names::far_reaching(names) {
            self.raise(High, format!("{who} runs {}, whose name says that it reaches outside", name.shown()));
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

impl Call<'_> {
    /// The rule that would allow calls like this one. None is safe where the risk lies in the paths or the code.
    fn offer(&self, words: &[Arg]) -> Option<Allowance> {
        let start = words.iter().map(|word| word.text.as_str()).collect::<Vec<_>>().join(" ");
        let first = self.parsed.operands.first();
        match self.row.operands {
            Operands::Read | Operands::Checkout => offer(&start, None),
            Operands::Tasks => offer(&start, first),
            Operands::Subcommand | Operands::Script | Operands::Shell | Operands::Command
                if first.is_some() && self.parsed.flags.is_empty() =>
            {
                offer(&start, first)
            }
            _ => None,
        }
    }
}

fn offer(start: &str, next: Option<&Arg>) -> Option<Allowance> {
    let words = match next.filter(|next| !next.text.starts_with('-')) {
        Some(next) => format!("{start} {}", next.exact().filter(|text| !text.contains(' '))?),
        None => start.into(),
    };
    words.chars().all(|c| is_word_char(c) || " ./@".contains(c)).then_some(Allowance::Commands(words))
}

fn is_word_char(c: char) -> bool {
    c.is_alphanumeric() || "-_:".contains(c)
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

fn is_plain_setting(setting: &Arg) -> bool {
    let text = setting.text.to_ascii_lowercase();
    PLAIN_HELPERS.iter().any(|plain| setting.is(plain))
        || !setting.is_many() && PLAIN_SETTINGS.split(' ').any(|start| text.starts_with(start))
}
