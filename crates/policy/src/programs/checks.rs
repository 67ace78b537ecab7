//! Tells commands that only build, test or lint from those that change the project.

use super::names::{has_word, is_task};
use super::table::{Row, lists};
use crate::argument::{Arg, Shape};
use crate::grader::{Grader, quote};

/// Flags that turn any check into a rewrite.
const FIXING: &str = "--fix --fix-only --autofix --write --in-place --inplace --bless --update --update-snapshot \
    --update-snapshots --updateSnapshot --snapshot-update --test-update-snapshots";
/// Words in the name of a task or script that say that it changes things.
const CHANGING: &str = "install uninstall reinstall setup bootstrap init add new create generate gen codegen \
    scaffold makemigrations startapp seed upgrade bump sync vendor tidy clean distclean reset prune remove \
    delete rm rimraf format fmt prettier commit";
/// As the last word of a name, these say so even of a check, as in `test:update`.
const REWRITING: &str = "fix autofix write update bless apply";
/// Modules that check code without saying so in their names.
const CHECKING_MODULES: &str = "doctest py_compile compileall build pyflakes pycodestyle pydocstyle";

/// Says why a program that fits `row` is more than a check, if it is.
pub(super) fn objection(who: &str, row: &Row, args: &[Arg], operands: &[Arg]) -> Option<String> {
    let Some(needed) = row.check else { return Some(format!("{who} {}", row.does)) };
    let is_given = |wanted: &str| match operands.first() {
        _ if wanted.starts_with('-') => args.iter().any(|arg| arg.is(wanted)),
        first => first.and_then(Arg::exact).is_some_and(|name| name.split([':', '-']).next() == Some(wanted)),
    };
    if let Some(example) = needed.split_ascii_whitespace().next()
        && !needed.split_ascii_whitespace().any(is_given)
    {
        return Some(format!("{who} is not known to only check, as it would with {}", quote(example)));
    }
    fixing(who, args, row.unless)
}

fn fixing(who: &str, args: &[Arg], also: &str) -> Option<String> {
    let fixes = |arg: &&Arg| {
        let name = arg.text.split('=').next().unwrap_or_default();
        let bundle = name.strip_prefix('-').filter(|rest| rest.chars().all(|c| c.is_ascii_alphabetic()));
        lists(FIXING, name)
            || lists(also, name)
            || bundle.is_some_and(|letters| letters.chars().any(|letter| lists(also, &format!("-{letter}"))))
            || arg.shape >= Shape::Unknown
                && (arg.may_hide_flag() || name == arg.text && name.starts_with('-'))
    };
    args.iter()
        .find(fixes)
        .map(|arg| format!("{who} is given {}, which may make it change files", arg.shown()))
}

impl Grader<'_> {
    /// What a task or script of the project does cannot be seen, so it counts as a check unless its name or
    /// its arguments say otherwise.
    pub(super) fn changing_tasks(&mut self, who: &str, names: &[Arg]) {
        if let Some(rule) = fixing(who, names, "") {
            self.exceed_checks(rule);
        }
        for name in names.iter().filter(|name| is_task(name)) {
            let text = name.text.as_str();
            let last = text.rsplit([':', '-', '_']).next().unwrap_or(text);
            let changes = has_word(text, CHANGING) || has_word(text, REWRITING);
            if lists(REWRITING, last) || changes && !has_word(text, "test tests spec check") {
                self.exceed_checks(format!(
                    "{who} runs {}, whose name says that it changes files",
                    name.shown()
                ));
            }
        }
    }

    /// A module that the table does not know may be any installed tool.
    pub(super) fn unknown_module(&mut self, who: &str, module: &Arg) {
        if !module.exact().is_some_and(|name| lists(CHECKING_MODULES, name) || has_word(name, "test tests")) {
            self.exceed_checks(format!("{who} runs {}, which is not known to be a check", module.shown()));
        }
    }
}
