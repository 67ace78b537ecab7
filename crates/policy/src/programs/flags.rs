//! Sorts a program's arguments into flags and operands, the way `getopt_long` would.

use drover_protocol::Autonomy;

use super::table::{Operands, Role, Row, lists};
use crate::argument::{Arg, Shape, is_digits};
use crate::rules::host_of;

pub(super) struct Flag {
    /// As the table spells it.
    pub(super) name: &'static str,
    pub(super) role: Role,
    pub(super) value: Option<Arg>,
}

#[derive(Default)]
pub(super) struct Parsed<'a> {
    pub(super) flags: Vec<Flag>,
    pub(super) operands: Vec<Arg>,
    /// The first flag that the row does not list.
    pub(super) unlisted: Option<&'a Arg>,
    /// The least readable argument that could turn out to be a flag.
    pub(super) hidden: Option<&'a Arg>,
    /// The last operand follows an unlisted flag, and may be that flag's value.
    pub(super) ends_in_doubt: bool,
    /// Some operands come after `--`.
    pub(super) separated: bool,
}

/// What a flag does to the argument after it.
#[derive(Clone, Copy, PartialEq)]
enum Next {
    Free,
    Taken,
    Doubtful,
}

impl<'a> Parsed<'a> {
    pub(super) fn new(row: &Row, args: &'a [Arg]) -> Self {
        let mut parsed = Self::default();
        if row.operands == Operands::Find {
            parsed.operands = args.to_vec();
            return parsed;
        }
        // Where the grade vouches that nothing else happens, a flag that may be another's value shields
        // nothing. In `--unlisted -e --risky`, the last may well be a flag.
        let wary = row.risk <= Autonomy::Low;
        let mut doubt = false;
        let mut rest = args.iter();
        while let Some(arg) = rest.next() {
            let doubted = std::mem::take(&mut doubt);
            if arg.may_hide_flag() {
                parsed.hide(arg);
            }
            if arg.is("--") {
                // In `git stash -- list`, the last is a path.
                if row.operands == Operands::Subcommand {
                    parsed.unlisted.get_or_insert(arg);
                }
                if doubted && wary {
                    continue;
                }
                parsed.separated = rest.len() > 0;
                break;
            }
            let is_first = rest.len() + 1 == args.len();
            if !(is_flag(arg) || is_first && is_bare_bundle(row, arg)) {
                parsed.operands.push(arg.clone());
                parsed.ends_in_doubt = doubted;
                if row.operands.end_flags() {
                    break;
                }
                continue;
            }
            match parsed.flag(row, arg) {
                Next::Free => {}
                Next::Doubtful => doubt = true,
                Next::Taken => {
                    let Some(value) = rest.next() else { break };
                    if let Some(flag) = parsed.flags.last_mut() {
                        flag.value = Some(value.clone());
                    }
                    if value.is_many() || doubted && wary && value.may_hide_flag() {
                        parsed.hide(value);
                    } else if doubted && wary && is_flag(value) {
                        parsed.flag(row, value);
                    }
                    // An unquoted substitution can be empty, which moves the next argument into its place.
                    doubt = value.shape == Shape::Counted || doubted && is_flag(value);
                }
            }
            if row.operands == Operands::Script && (parsed.has(Role::Code) || parsed.has(Role::Module)) {
                break;
            }
        }
        parsed.operands.extend(rest.cloned());
        parsed
    }

    fn hide(&mut self, arg: &'a Arg) {
        if self.hidden.is_none_or(|earlier| arg.shape > earlier.shape) {
            self.hidden = Some(arg);
        }
    }

    fn flag(&mut self, row: &Row, arg: &'a Arg) -> Next {
        let (name, attached) = match arg.text.split_once('=') {
            Some((name, _)) => (name, Some(arg.tail(name.len() + 1))),
            None => (arg.text.as_str(), None),
        };
        let is_long = name.starts_with("--");
        // Go's tools, among others, spell long flags with one dash and accept two.
        let exact =
            find(row, |listed| listed.len() > 2 && (listed == name || is_long && listed == &name[1..]));
        if exact.is_none() && !is_long {
            return self.bundle(row, arg);
        }
        if arg.shape > Shape::Counted && attached.is_none() {
            self.hide(arg);
        }
        if let Some((name, role)) = exact {
            let next = if role.takes_value() && attached.is_none() { Next::Taken } else { Next::Free };
            self.flags.push(Flag { name, role, value: attached });
            return next;
        }
        // An abbreviation counts for every flag that it might stand for, as long as that adds risk.
        self.unlisted.get_or_insert(arg);
        for (listed, role) in all(row).filter(|(listed, _)| name.len() > 2 && listed.starts_with(name)) {
            if role.risk() > Autonomy::Off || role == Role::Enters {
                self.flags.push(Flag { name: listed, role, value: attached.clone() });
            }
        }
        if attached.is_some() { Next::Free } else { Next::Doubtful }
    }

    /// Reads short flags written together, such as `-rno file`.
    fn bundle(&mut self, row: &Row, arg: &'a Arg) -> Next {
        let mut next = Next::Free;
        for (offset, letter) in arg.text.char_indices().skip(usize::from(is_flag(arg))) {
            let Some((name, role)) = find(row, |listed| listed.len() == 2 && listed.ends_with(letter)) else {
                if !is_digits(&arg.text[1..]) || row.operands.name_a_command() {
                    self.unlisted.get_or_insert(arg);
                }
                next = if letter.is_ascii_digit() { Next::Free } else { Next::Doubtful };
                continue;
            };
            let rest = arg.tail(offset + 1);
            let attached = (!rest.is("")).then_some(rest);
            if role.takes_value() || role == Role::Edits {
                // An unlisted letter before this one may have taken it as its value.
                let sure = next == Next::Free && attached.as_ref().is_none_or(|value| !value.text.is_empty());
                let takes = attached.is_none() && role != Role::Edits;
                self.flags.push(Flag { name, role, value: attached });
                if role == Role::Edits {
                    // To a program whose flag takes no suffix, the rest is more flags.
                    if row.operands != Operands::Sed {
                        continue;
                    }
                } else if takes && !sure && row.risk <= Autonomy::Low && role == Role::Value {
                    return Next::Doubtful;
                }
                return match (takes, sure) {
                    (true, _) => Next::Taken,
                    (false, true) => Next::Free,
                    (false, false) => Next::Doubtful,
                };
            }
            self.flags.push(Flag { name, role, value: None });
        }
        if arg.shape > Shape::Counted {
            self.hide(arg);
        }
        next
    }

    /// Whether the row's conditions hold.
    pub(super) fn fits(&self, row: &Row) -> bool {
        let within = |max| self.operands.len() <= max && !self.operands.iter().any(Arg::is_many);
        // A value could switch it off, as in `--dry-run=false`.
        let is_set = |wanted, flag: &Flag| lists(wanted, flag.name) && flag.value.is_none();
        row.when.is_none_or(|wanted| self.flags.iter().any(|flag| is_set(wanted, flag)))
            && (!row.closed || self.unlisted.is_none() && self.hidden.is_none())
            && row.max_operands.is_none_or(within)
    }

    /// Whether each operand is an address of this machine, with no unlisted flag that could name another.
    pub(super) fn names_only_localhost(&self) -> bool {
        let is_local = |arg: &Arg| {
            let url =
                if arg.text.contains("://") { arg.text.clone() } else { format!("http://{}", arg.text) };
            // Programs disagree on where the host is in an address that has these.
            let is_plain = arg.shape <= Shape::Counted && !url.contains(['\\', '@', '{']);
            is_plain && host_of(&url).is_some_and(|host| host == "localhost")
        };
        self.unlisted.is_none() && self.operands.iter().all(is_local)
    }

    pub(super) fn has(&self, role: Role) -> bool {
        self.flags.iter().any(|flag| flag.role == role)
    }

    pub(super) fn values(&self, role: Role) -> impl Iterator<Item = &Arg> {
        self.flags.iter().filter(move |flag| flag.role == role).filter_map(|flag| flag.value.as_ref())
    }
}

fn is_flag(arg: &Arg) -> bool {
    arg.text.starts_with('-') && !arg.is("-")
}

/// Without a dash, values follow in the order of the letters, which reads the same only if the last takes one.
fn is_bare_bundle(row: &Row, arg: &Arg) -> bool {
    let start = arg.exact().and_then(|text| text.strip_suffix(|c: char| c.is_ascii_alphabetic()));
    row.bare.zip(start).is_some_and(|(letters, start)| start.chars().all(|c| letters.contains(c)))
}

fn all(row: &Row) -> impl Iterator<Item = (&'static str, Role)> {
    row.flags.iter().flat_map(|&(role, names)| names.split_ascii_whitespace().map(move |name| (name, role)))
}

fn find(row: &Row, matches: impl Fn(&str) -> bool) -> Option<(&'static str, Role)> {
    all(row).find(|(name, _)| matches(name))
}
