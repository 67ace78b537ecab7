//! The user's rules, in the one form that every dialect is translated to.

mod commands;
mod places;

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::Value;

pub use self::commands::{CommandPattern, wildcard};
pub(crate) use self::commands::{Fit, loose_words};
pub(crate) use self::places::host_of;
pub use self::places::{DomainPattern, PathPattern};
use crate::argument::Arg;

/// Every rule in force, from all layers of settings.
#[derive(Debug, Clone, Default)]
pub struct Rules(pub Vec<Rule>);

/// What to do about some calls.
#[derive(Debug, Clone)]
pub struct Rule {
    pub ruling: Ruling,
    /// Names of tools, in which `*` stands for any text.
    pub tools: Vec<String>,
    pub target: Target,
    pub stage: Stage,
    /// Among the rules of one list only the first that matches counts. Otherwise the strictest does.
    pub list: Option<usize>,
    /// How a person would find it, such as "`git push` in commandDenylist".
    pub name: String,
    pub managed: bool,
}

/// A rule's answer, from the most lenient to the strictest.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Ruling {
    /// It leaves the call to the level of autonomy, and to other lists.
    Pass,
    Allow,
    /// It allows the call if the referee does, and else denies it.
    Refer(Referee),
    Ask,
    Deny,
}

/// A program or a service of the user's that judges calls.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Referee {
    Script { path: PathBuf, timeout: Duration },
    Webhook { url: String, timeout: Duration },
}

/// The calls of its tools that a rule is about.
#[derive(Debug, Clone)]
pub enum Target {
    Any,
    Command(CommandPattern),
    /// To allow this allows reading. Any other ruling holds for writing too.
    Read(PathPattern),
    Write(PathPattern),
    /// Reading or writing.
    Path(PathPattern),
    Domain(DomainPattern),
    Argument {
        name: String,
        pattern: String,
    },
}

/// When a rule is applied.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    Call,
    /// After the call has run, and before the model sees its result.
    Response,
}

/// One thing about a call that rules may match.
#[derive(Clone, Copy)]
pub(crate) enum Subject<'a> {
    /// A call that has no effects.
    Call,
    Line(&'a str),
    /// One program in a command line, with its arguments.
    Part(&'a [Arg]),
    /// A place in the words of a command line that could not be read.
    Guess(&'a [Arg]),
    Path {
        path: &'a Path,
        write: bool,
    },
    Host(&'a str),
}

/// The call that a subject belongs to.
#[derive(Clone, Copy)]
pub(crate) struct Context<'a> {
    pub(crate) tool: &'a str,
    pub(crate) arguments: &'a Value,
    pub(crate) stage: Stage,
    /// The subject stands for a whole effect, so rules for all calls of the tool match it too.
    pub(crate) whole: bool,
}

impl Rules {
    /// Whether a rule denies every call of this tool, wherever it stands among the others.
    pub fn remove(&self, tool: &str) -> bool {
        self.0.iter().any(|rule| {
            matches!((&rule.ruling, &rule.target, rule.list), (Ruling::Deny, Target::Any, None))
                && rule.is_for(tool)
        })
    }

    /// The globs that no command may read, and those that none may write.
    pub fn denied_paths(&self) -> (Vec<String>, Vec<String>) {
        let (mut read, mut write) = (Vec::new(), Vec::new());
        let binding =
            |rule: &&Rule| rule.ruling == Ruling::Deny && rule.stage == Stage::Call && rule.is_for("Execute");
        for rule in self.0.iter().filter(binding) {
            match &rule.target {
                Target::Read(pattern) | Target::Path(pattern) => read.push(pattern.glob().to_owned()),
                Target::Write(pattern) => write.push(pattern.glob().to_owned()),
                _ => {}
            }
        }
        (read, write)
    }

    /// Whether some rule forbids particular commands.
    pub(crate) fn block_commands(&self) -> bool {
        self.0.iter().any(|rule| rule.ruling == Ruling::Deny && matches!(rule.target, Target::Command(_)))
    }

    /// The rules that count for this subject.
    pub(crate) fn matching(&self, context: Context, subject: Subject) -> Vec<(&Rule, Fit)> {
        let mut found: Vec<(&Rule, Fit)> = Vec::new();
        for rule in self.0.iter().filter(|rule| rule.stage == context.stage) {
            let is_settled =
                rule.list.is_some() && found.iter().any(|(earlier, _)| earlier.list == rule.list);
            if !is_settled && let Some(fit) = rule.fit(context, subject) {
                found.push((rule, fit));
            }
        }
        found
    }
}

impl Rule {
    fn is_for(&self, tool: &str) -> bool {
        self.tools.iter().any(|name| wildcard(&name.to_ascii_lowercase(), &tool.to_ascii_lowercase()))
    }

    fn fit(&self, context: Context, subject: Subject) -> Option<Fit> {
        let restricts = self.ruling > Ruling::Allow;
        let sure = |matches: bool| matches.then_some(Fit::Whole);
        let fit = match (&self.target, subject) {
            (Target::Any, _) => sure(context.whole),
            (Target::Argument { name, pattern }, _) => sure(
                context.whole
                    && context.arguments.get(name).is_some_and(|value| match value {
                        Value::String(text) => wildcard(&pattern.to_lowercase(), &text.to_lowercase()),
                        value => wildcard(pattern, &value.to_string()),
                    }),
            ),
            (Target::Command(pattern), Subject::Line(line)) => pattern.fit_line(line, restricts),
            (Target::Command(pattern), Subject::Part(words)) => pattern.fit_part(words, restricts),
            (Target::Command(pattern), Subject::Guess(words)) if restricts => pattern.fit_part(words, true),
            (Target::Read(pattern), Subject::Path { path, write }) => {
                sure((restricts || !write) && pattern.covers(path))
            }
            (Target::Write(pattern), Subject::Path { path, write: true })
            | (Target::Path(pattern), Subject::Path { path, .. }) => sure(pattern.covers(path)),
            (Target::Domain(pattern), Subject::Host(host)) => sure(pattern.matches(host)),
            _ => None,
        };
        fit.filter(|_| self.is_for(context.tool))
    }
}
