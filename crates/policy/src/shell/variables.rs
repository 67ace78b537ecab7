//! Grades an assignment by whether the variable changes what later programs run.

use drover_protocol::Autonomy::{High, Medium};

use super::Shell;
use crate::argument::Arg;
use crate::grader::{Grader, quote};

// In these lists, a `*` at either end stands for any text.

/// They choose programs, load code, or change how bash reads the rest of the line.
const STEERING: &str = "PATH LD_* DYLD_* GIT_* *PAGER EDITOR VISUAL BROWSER LESS* SSH_* SUDO_* *ASKPASS HOME XDG_* \
    SHELL SHELLOPTS BASH* ENV IFS CDPATH GLOBIGNORE EXECIGNORE PS4 PROMPT_COMMAND POSIXLY_CORRECT GCONV_PATH \
    RIPGREP_CONFIG_PATH TAR_OPTIONS DROVER_* PWD OLDPWD _ RANDOM SRANDOM SECONDS OPTIND HISTCMD LINENO EPOCH* \
    UID EUID PPID GROUPS FUNCNAME DIRSTACK PIPESTATUS";
const SEARCH_PATHS: &str = "PATH LD_LIBRARY_PATH DYLD_LIBRARY_PATH";
/// Tools read them for options and search paths, and they may already be exported.
const CONFIGURING: &str =
    "*PATH *HOME *OPTIONS *OPTS *FLAGS *CONFIG *_CONFIG_FILE TMPDIR npm_config_* *_proxy *_PROXY";
/// They make tests rewrite their snapshots.
const BLESSING: &str = "UPDATE_* *_UPDATE *BLESS";
/// They only change how output looks, or who is named in a commit.
const COSMETIC: &str = "LANG LANGUAGE LC_* TZ TERM COLUMNS LINES NO_COLOR FORCE_COLOR CLICOLOR* CI GREP_COLORS \
    GIT_AUTHOR_* GIT_COMMITTER_* GIT_TERMINAL_PROMPT GIT_OPTIONAL_LOCKS";
/// They name a program, which is harmless when it is one of [`IDLE_PROGRAMS`].
const HELPERS: &str = "*PAGER *EDITOR";
const IDLE_PROGRAMS: [&str; 4] = ["", "cat", "true", ":"];

/// Who sees a variable.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Visibility {
    Shell,
    Environment,
}

fn listed(list: &str, name: &str) -> bool {
    list.split_ascii_whitespace().any(|entry| match (entry.strip_prefix('*'), entry.strip_suffix('*')) {
        (Some(end), _) => name.ends_with(end),
        (_, Some(start)) => name.starts_with(start),
        _ => name == entry,
    })
}

impl Grader<'_> {
    pub(crate) fn assignment(&mut self, name: &str, value: &Arg, visibility: Visibility) {
        if listed(COSMETIC, name) || listed(HELPERS, name) && IDLE_PROGRAMS.iter().any(|idle| value.is(idle))
        {
            return;
        }
        let exported =
            visibility == Visibility::Environment && name.contains(|c: char| c.is_ascii_uppercase());
        if listed(STEERING, name) {
            self.found.mixed = true;
            // Inside the sandbox an unknown program is medium, however it is found.
            let risk = if self.confined && listed(SEARCH_PATHS, name) { Medium } else { High };
            self.raise(risk, format!("setting {} changes what runs", quote(name)));
        } else if exported || listed(CONFIGURING, name) {
            self.found.steered = true;
            self.raise_as_check(Medium, format!("setting {} may change what a program does", quote(name)));
            if listed(BLESSING, name) && !["0", "no", "false"].iter().any(|off| value.is(off)) {
                self.exceed_checks(format!("setting {} makes tests rewrite what they expect", quote(name)));
            }
        }
    }

    pub(super) fn set(&mut self, name: &str, value: Arg, visibility: Visibility, shell: &mut Shell) {
        self.assignment(name, &value, visibility);
        shell.now.variables.insert(name.into(), value);
    }
}
