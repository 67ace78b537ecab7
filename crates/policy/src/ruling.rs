//! Holds each thing that the grader meets against the user's rules and the sandbox's limits.

use std::path::{Path, PathBuf};

use drover_protocol::Autonomy::{self, High};

use crate::argument::{Arg, Shape};
use crate::grader::{Grader, quote};
use crate::places::{Dirs, normalize};
use crate::rules::{Context, Fit, Subject, loose_words};
use crate::{Allowance, Fence, Referee, Ruling, Target};

/// Their arguments name files without showing what is in them.
const ONLY_NAMING: [&str; 12] =
    ["echo", "printf", "ls", "stat", "test", "basename", "dirname", "realpath", "du", "find", "git", "which"];
/// Their first operand is a pattern or a program.
const PATTERN_FIRST: [&str; 7] = ["grep", "egrep", "fgrep", "rg", "sed", "awk", "jq"];
/// No rule is longer than this, and a guess looks no further.
const GUESS_WORDS: usize = 24;

/// A rule that allows what is being graded.
#[derive(Clone)]
pub(crate) struct Cover {
    pub(crate) name: String,
    /// The highest risk that it answers for.
    pub(crate) limit: Autonomy,
    /// It answers for flags that it does not name.
    pub(crate) any_flags: bool,
    /// It names only a program, and so not whatever that program would run.
    pub(crate) one_word: bool,
}

/// What the rules and the limits have said so far.
#[derive(Default)]
pub(crate) struct Findings {
    pub(crate) denied: Option<String>,
    pub(crate) asked: Option<String>,
    pub(crate) referees: Vec<Referee>,
    /// Each of the sandbox's limits that the call would pass, and what would move it, if anything may.
    pub(crate) breaches: Vec<(String, Option<Allowance>)>,
    pub(crate) unreadable: Option<String>,
    /// A program that needs to run outside the sandbox.
    pub(crate) wants_out: Option<String>,
    /// The command line also runs something that must stay inside.
    pub(crate) mixed: bool,
    /// Something that the agent controls, such as a variable, could steer the program that wants out.
    pub(crate) steered: bool,
}

impl<'a> Grader<'a> {
    /// Notes what the rules hold against a subject, and returns the one that allows it.
    pub(crate) fn consult(&mut self, subject: Subject, whole: bool) -> Option<Cover> {
        let (policy, attempt) = (self.policy, self.attempt);
        let context = Context { tool: attempt.tool, arguments: attempt.arguments, stage: self.stage, whole };
        let mut cover: Option<Cover> = None;
        for (rule, fit) in policy.rules.matching(context, subject) {
            let name = &rule.name;
            if let Ruling::Refer(referee) = &rule.ruling
                && !self.found.referees.contains(referee)
            {
                self.found.referees.push(referee.clone());
            }
            match (&rule.ruling, fit) {
                (Ruling::Pass, _) | (Ruling::Allow | Ruling::Refer(_), Fit::Some | Fit::Maybe) => {}
                (Ruling::Allow | Ruling::Refer(_), _) => {
                    let found = Cover {
                        name: name.clone(),
                        limit: if rule.managed { High } else { policy.cap },
                        any_flags: fit == Fit::Whole,
                        one_word: matches!(&rule.target, Target::Command(pattern) if pattern.is_one_word()),
                    };
                    let reach = |cover: &Cover| (cover.limit, cover.any_flags, !cover.one_word);
                    cover = cover.into_iter().chain([found]).max_by_key(reach);
                }
                (Ruling::Ask, _) if policy.skip_permissions && !rule.managed => {}
                (_, Fit::Maybe) => {
                    self.found
                        .asked
                        .get_or_insert(format!("a value known only at run time could match {name}"));
                }
                (Ruling::Ask, _) => drop(self.found.asked.get_or_insert(format!("it matches {name}"))),
                (Ruling::Deny, _) => drop(self.found.denied.get_or_insert(format!("it matches {name}"))),
            }
        }
        cover
    }

    /// Grades under a rule that allows, or under the one in force if there is none.
    pub(crate) fn covered<T>(&mut self, cover: Option<Cover>, grade: impl FnOnce(&mut Self) -> T) -> T {
        let outer = self.cover.clone();
        self.cover = cover.or_else(|| outer.clone());
        let graded = grade(self);
        self.cover = outer;
        graded
    }

    /// Notes that nobody can tell what a command will run.
    pub(crate) fn cannot_read(&mut self, rule: impl Into<String>) {
        let rule = rule.into();
        if self.cover.as_ref().is_none_or(|cover| cover.limit < High) {
            self.found.unreadable.get_or_insert(rule.clone());
        }
        (self.opaque, self.found.mixed) = (true, true);
        self.offering(None, |grader| grader.raise(High, rule));
    }

    /// Looks for restricted commands anywhere in the words of a line.
    pub(crate) fn guess(&mut self, line: &str) {
        let words = loose_words(line);
        for start in 0..words.len() {
            self.consult(Subject::Guess(&words[start..words.len().min(start + GUESS_WORDS)]), false);
        }
    }

    /// Any argument may name a file that the program reads.
    pub(crate) fn arguments_as_files(&mut self, name: &str, args: &[Arg], dirs: &Dirs) {
        if ONLY_NAMING.contains(&name) {
            return;
        }
        let operands = args.iter().filter(|arg| !arg.text.starts_with('-'));
        for arg in operands.skip(usize::from(PATTERN_FIRST.contains(&name))) {
            self.read_by_command(arg, dirs);
        }
    }

    pub(crate) fn read_by_command(&mut self, arg: &Arg, dirs: &Dirs) {
        if arg.shape > Shape::Glob || arg.text.is_empty() || arg.text.contains('\n') {
            return;
        }
        for spelled in dirs.resolve(arg).known().unwrap_or_default() {
            let real = self.attempt.disk.locate(&spelled).filter(|real| *real != spelled);
            for path in [spelled].into_iter().chain(real) {
                self.read_file(&path, false);
            }
        }
    }

    pub(crate) fn read_file(&mut self, path: &Path, whole: bool) {
        if self.policy.reading_room.as_ref().is_some_and(|room| !room.holds(path)) {
            let rule = format!(
                "{} is not among the repository's files, which are all that you may read: those in {} that git does not ignore",
                self.name(path),
                self.policy.workspace.display()
            );
            self.found.denied.get_or_insert(rule);
        }
        let Some(fence) = self.fence() else {
            return drop(self.consult(Subject::Path { path, write: false }, whole));
        };
        if fence.hides(path) {
            let rule = format!("it reads {}, where keys or credentials are kept", self.name(path));
            self.found.breaches.push((rule, Some(Allowance::Read(path.into()))));
        }
        // Settings keep an exception only where it cuts into no other layer's denies.
        if !fence.reveals(path) {
            self.consult(Subject::Path { path, write: false }, whole);
        }
    }

    /// A rule for a link's own name restricts too, though the effect names what it leads to.
    pub(crate) fn spelled_paths(&mut self, write: bool) {
        let arguments = self.attempt.arguments.as_object().into_iter().flatten();
        for (_, text) in arguments.filter(|(key, _)| key.to_ascii_lowercase().contains("path")) {
            let path = text.as_str().map(|text| normalize(&self.attempt.dir.join(text)));
            if let Some(path) =
                path.filter(|path| write || !self.fence().is_some_and(|fence| fence.reveals(path)))
            {
                self.consult(Subject::Path { path: &path, write }, false);
            }
        }
    }

    /// Holds a write against the sandbox's limits.
    pub(crate) fn fence_write(&mut self, who: &str, path: &Path, by_command: bool) {
        let Some(fence) = self.fence() else { return };
        let (name, inside) = (self.name(path), path.starts_with(&self.policy.workspace));
        if fence.seals(path) || fence.hides(path) {
            let rule = format!("{who} writes {name}, which the sandbox protects");
            match by_command && self.confined {
                true => drop(self.found.denied.get_or_insert(format!("{rule} from every command"))),
                false => self.found.breaches.push((rule, None)),
            }
        } else if !(inside || fence.lets_write(path) || by_command && path.starts_with("/dev")) {
            let rule = format!("{who} writes {name}, outside the sandbox");
            self.found.breaches.push((rule, Some(Allowance::Write(path.into()))));
        }
    }

    pub(crate) fn reach(&mut self, host: &str, whole: bool) -> Option<Cover> {
        if self.fence().is_some_and(|fence| !fence.domains.iter().any(|domain| domain.matches(host))) {
            let rule = format!("{} is not among the sandbox's allowed domains", quote(host));
            self.found.breaches.push((rule, Some(Allowance::Domain(host.into()))));
        }
        self.consult(Subject::Host(host), whole)
    }

    /// Notes a program that needs the user's credentials, git's settings or a service of this machine.
    pub(crate) fn want_out(&mut self, who: &str, dirs: &Dirs) {
        self.found.wants_out.get_or_insert_with(|| who.into());
        // The agent can make a repository of its own, whose settings name programs to run.
        let is_ours = |dir: &PathBuf| {
            self.attempt.disk.repository(dir) == self.attempt.disk.repository(&self.policy.workspace)
        };
        self.found.steered |= !dirs.known().is_some_and(|dirs| dirs.iter().all(is_ours));
    }

    /// The limits that hold for what is being graded.
    pub(crate) fn fence(&self) -> Option<&'a Fence> {
        self.policy.fence.as_deref().filter(|_| self.fenced)
    }

    pub(crate) fn name(&self, path: &Path) -> String {
        quote(&path.strip_prefix(&self.policy.workspace).unwrap_or(path).to_string_lossy())
    }
}
