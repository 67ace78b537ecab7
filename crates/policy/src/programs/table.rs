//! Looks up rows in `table.txt`, whose head explains the format.
//!
//! Only the rows that are asked for are parsed, so the first command pays nothing for the table's size.

use drover_protocol::Autonomy;

const TABLE: &str = include_str!("table.txt");

pub(super) struct Row {
    pub(super) risk: Autonomy,
    /// The predicate of the rule, such as "changes a remote".
    pub(super) does: &'static str,
    pub(super) operands: Operands,
    pub(super) flags: Vec<(Role, &'static str)>,
    /// The row fits only when one of these flags is given.
    pub(super) when: Option<&'static str>,
    /// The row fits only when it lists every flag that is given.
    pub(super) closed: bool,
    pub(super) max_operands: Option<usize>,
    /// Operands that come before a wrapped command.
    pub(super) skip: usize,
    /// Marks a check. If it lists words, it is one only with one of them.
    pub(super) check: Option<&'static str>,
    /// Arguments with which it is no longer a check.
    pub(super) unless: &'static str,
    /// Letters that the first argument may bundle without a dash, before a last one of any kind.
    pub(super) bare: Option<&'static str>,
    pub(super) refused: bool,
    /// It is graded as an unknown program is.
    pub(super) unknown: bool,
    pub(super) placement: Placement,
}

/// On which side of the sandbox a program belongs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Placement {
    Inside,
    /// It needs the user's credentials, git's settings or a service of this machine.
    Outside,
    /// Outside, unless it is given an address.
    Remote,
    /// It touches no file, so it may go along with one that runs outside. Not so if an operand may hold one of
    /// these words.
    Anywhere(&'static str),
}

/// What a flag means.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Switch,
    Value,
    Writes,
    Enters,
    Edits,
    Code,
    Module,
    Placeholder,
    Configures,
    Sends,
    Unseen,
    Raises(Autonomy),
}

impl Role {
    pub(super) fn takes_value(self) -> bool {
        !matches!(self, Self::Switch | Self::Edits | Self::Unseen | Self::Raises(_))
    }

    /// The most that it can add to a grade.
    pub(super) fn risk(self) -> Autonomy {
        match self {
            Self::Switch | Self::Value | Self::Placeholder | Self::Enters => Autonomy::Off,
            Self::Raises(risk) => risk,
            _ => Autonomy::High,
        }
    }

    /// Whether the sandbox keeps all that it can do to the workspace.
    fn is_contained(self) -> bool {
        matches!(self, Self::Writes | Self::Edits | Self::Code | Self::Unseen)
    }
}

/// What a program does with the arguments that are not flags.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Operands {
    Read,
    Written,
    Edited,
    Removed,
    First,
    Second,
    Copied,
    Moved,
    Tasks,
    Date,
    Key,
    Format,
    Subcommand,
    Command,
    Xargs,
    Shell,
    Script,
    Sed,
    Awk,
    Find,
    Checkout,
}

impl Operands {
    pub(super) fn are_paths(self) -> bool {
        matches!(self, Self::Written | Self::Removed | Self::Copied | Self::Moved)
    }

    /// An unknown flag before such an operand might take it for a value, and leave another to be run.
    pub(super) fn hold_code(self) -> bool {
        self.name_a_command() || self == Self::Sed
    }

    pub(super) fn run_another(self) -> bool {
        matches!(self, Self::Command | Self::Xargs | Self::Shell | Self::Find)
    }

    pub(super) fn name_a_command(self) -> bool {
        matches!(self, Self::Subcommand | Self::Command | Self::Xargs | Self::Shell)
    }

    /// Whether the program's own flags end at its first operand.
    pub(super) fn end_flags(self) -> bool {
        self.name_a_command() || matches!(self, Self::Script | Self::Format)
    }
}

impl Row {
    pub(super) fn worst_flag(&self, confined: bool) -> Autonomy {
        // A flag of an interpreter or a wrapper decides what it runs, which may be anything that is high.
        let confined = confined && self.operands != Operands::Script && !self.operands.name_a_command();
        let risk = |role: Role| if confined && role.is_contained() { Autonomy::Medium } else { role.risk() };
        self.flags.iter().map(|(role, _)| risk(*role)).max().unwrap_or_default()
    }

    fn parse(text: &'static str) -> Option<Self> {
        let mut clauses = text.split(';').map(|clause| {
            let clause = clause.trim();
            clause.split_once(' ').unwrap_or((clause, ""))
        });
        let (risk, does) = clauses.next()?;
        let mut row = Self {
            risk: level(risk)?,
            does,
            operands: Operands::Read,
            flags: Vec::new(),
            when: None,
            closed: false,
            max_operands: None,
            skip: 0,
            check: None,
            unless: "",
            bare: None,
            refused: false,
            unknown: false,
            placement: Placement::Inside,
        };
        for (key, value) in clauses {
            match key {
                "operands" => row.operands = operands(value)?,
                "check" => row.check = Some(value),
                "unless" => row.unless = value,
                "bare" => row.bare = Some(value),
                "refused" => row.refused = true,
                "unknown" => row.unknown = true,
                "outside" => row.placement = Placement::Outside,
                "remote" => row.placement = Placement::Remote,
                "anywhere" => row.placement = Placement::Anywhere(value),
                "max" => row.max_operands = Some(value.parse().ok()?),
                "skip" => row.skip = value.parse().ok()?,
                _ => row.flags.push((role(key)?, value)),
            }
            row.closed |= key == "only";
            row.when = row.when.or((key == "when").then_some(value));
        }
        (row.risk == Autonomy::Off || !does.is_empty()).then_some(row)
    }
}

fn level(name: &str) -> Option<Autonomy> {
    [Autonomy::Off, Autonomy::Low, Autonomy::Medium, Autonomy::High]
        .into_iter()
        .find(|level| level.name() == name)
}

fn role(name: &str) -> Option<Role> {
    Some(match name {
        "switch" | "only" | "when" => Role::Switch,
        "value" => Role::Value,
        "writes" => Role::Writes,
        "enters" => Role::Enters,
        "edits" => Role::Edits,
        "code" => Role::Code,
        "module" => Role::Module,
        "placeholder" => Role::Placeholder,
        "configures" => Role::Configures,
        "sends" => Role::Sends,
        "unseen" => Role::Unseen,
        _ => Role::Raises(level(name)?),
    })
}

fn operands(name: &str) -> Option<Operands> {
    Some(match name {
        "written" => Operands::Written,
        "edited" => Operands::Edited,
        "removed" => Operands::Removed,
        "first" => Operands::First,
        "date" => Operands::Date,
        "key" => Operands::Key,
        "second" => Operands::Second,
        "copied" => Operands::Copied,
        "moved" => Operands::Moved,
        "tasks" => Operands::Tasks,
        "format" => Operands::Format,
        "subcommand" => Operands::Subcommand,
        "command" => Operands::Command,
        "xargs" => Operands::Xargs,
        "shell" => Operands::Shell,
        "script" => Operands::Script,
        "sed" => Operands::Sed,
        "awk" => Operands::Awk,
        "find" => Operands::Find,
        "checkout" => Operands::Checkout,
        _ => return None,
    })
}

pub(super) fn lists(list: &str, name: &str) -> bool {
    list.contains(name) && list.split_ascii_whitespace().any(|entry| entry == name)
}

/// Every entry, as its section's parents, its names and its clauses.
fn entries() -> impl Iterator<Item = (&'static str, &'static str, &'static str)> {
    let (mut rest, mut parents) = (TABLE, "");
    std::iter::from_fn(move || {
        loop {
            let mut end = rest.find('\n')?;
            while rest[end + 1..].starts_with(' ') {
                end += 1 + rest[end + 1..].find('\n')?;
            }
            let entry = rest[..end].trim_end();
            rest = &rest[end + 1..];
            if let Some(heading) = entry.strip_prefix('[') {
                parents = heading.trim_end_matches(']');
            } else if !entry.is_empty() && !entry.starts_with('#') {
                let (names, clauses) = entry.split_once('=').unwrap_or((entry, ""));
                return Some((parents, names, clauses));
            }
        }
    })
}

/// The rows for a program, or for a subcommand of `parent`, in order.
pub(super) fn rows(parent: &str, name: &str) -> impl Iterator<Item = Row> {
    let in_section =
        move |parents: &str| if parent.is_empty() { parents.is_empty() } else { lists(parents, parent) };
    entries()
        .filter(move |(parents, names, _)| in_section(parents) && lists(names, name))
        .filter_map(|(_, _, clauses)| Row::parse(clauses))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_row_parses_and_lists_only_flags() {
        for (parents, names, clauses) in entries() {
            let row = Row::parse(clauses).unwrap_or_else(|| panic!("[{parents}] {names} does not parse"));
            assert!(row.check.is_some() || row.unless.is_empty(), "[{parents}] {names} is not a check");
            assert!(row.check.is_none() || row.risk > Autonomy::Off, "[{parents}] {names} only reads");
            for flag in row.flags.iter().flat_map(|(_, flags)| flags.split_ascii_whitespace()) {
                assert!(flag.starts_with('-'), "[{parents}] {names} lists {flag}");
            }
        }
    }

    #[test]
    fn every_section_belongs_to_a_row_with_subcommands() {
        for path in entries().flat_map(|(parents, ..)| parents.split_ascii_whitespace()) {
            let (parent, name) = path.rsplit_once('/').unwrap_or(("", path));
            assert!(rows(parent, name).any(|row| row.operands == Operands::Subcommand), "{path}");
        }
    }
}
