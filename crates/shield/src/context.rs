//! Finds values that have no format of their own by what surrounds them: a name, a URL or a header.

use std::cell::LazyCell;
use std::ops::Range;
use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, AhoCorasickKind, MatchKind};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use crate::documentation;
use crate::randomness::{is_made_up, is_random, is_wordy};
use crate::scan::{Certainty, Hit};

/// What a name promises.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Promise {
    /// A person may have chosen the value.
    Password,
    /// A machine made the value.
    Token,
    /// It may as well be a map's key, a public key or a test vector.
    Little,
}

const CUES: [&str; 11] =
    ["://", "bearer ", "basic ", "curl ", "pass", "pw", "secret", "token", "key", "auth", "credential"];
const PASSWORDS: [&str; 6] = ["password", "passwd", "passphrase", "pwd", "pass", "pw"];
const TOKENS: [&str; 7] = ["secret", "token", "credential", "credentials", "auth", "authorization", "apikey"];
/// The words before `key` that make it a secret one.
const SECRET_KEYS: [&str; 20] = [
    "api",
    "access",
    "secret",
    "private",
    "auth",
    "app",
    "application",
    "account",
    "admin",
    "master",
    "signing",
    "encryption",
    "license",
    "licence",
    "service",
    "client",
    "consumer",
    "subscription",
    "deploy",
    "write",
];
/// The words before `token` that make it no credential.
const PLAIN_TOKENS: [&str; 14] = [
    "page",
    "next",
    "continuation",
    "pagination",
    "sync",
    "cancel",
    "idempotency",
    "request",
    "client",
    "csrf",
    "xsrf",
    "key",
    "resume",
    "change",
];
/// Words that may follow the telling one.
const TRAILERS: [&str; 10] =
    ["value", "base", "b", "hex", "str", "string", "prod", "production", "live", "staging"];
/// What people put in the passwords of tests and examples.
const STAND_INS: [&str; 19] = [
    "pass", "p@ss", "pa$$", "pa55", "pwd", "secret", "s3cr", "test", "fake", "mock", "foo", "hunter2",
    "token", "wrong", "invalid", "xxx", "***", "...", "1234",
];
const LONGEST_NAME: usize = 80;
const LONGEST_VALUE: usize = 1024;

static FINDER: LazyLock<AhoCorasick> = LazyLock::new(|| {
    let mut builder = AhoCorasick::builder();
    builder
        .ascii_case_insensitive(true)
        .match_kind(MatchKind::LeftmostFirst)
        .kind(Some(AhoCorasickKind::DFA));
    builder.build(CUES).expect("the cues are few")
});

/// `in_code` says that a string must be quoted there, so that a bare word is an identifier.
pub(crate) fn find(text: &str, in_code: bool) -> impl Iterator<Item = Hit> {
    let documentation = LazyCell::new(move || documentation::spans(text));
    FINDER.find_iter(text).filter_map(move |cue| {
        let rest = &text[cue.end()..text.floor_char_boundary(cue.end() + LONGEST_VALUE)];
        let rest = rest.split(['\n', '\r']).next()?;
        let (rule, (span, certainty)) = match CUES[cue.pattern()] {
            "://" => ("url-password", in_url(rest)?),
            "bearer " => ("authorization-header", bearer(rest)?),
            "basic " => ("authorization-header", basic(rest)?),
            "curl " => ("password", after_curl(rest)?),
            _ => assigned(&text[..cue.end()], rest, in_code)?,
        };
        let is_example = in_code && {
            let next = documentation.partition_point(|line| line.end <= cue.start());
            documentation.get(next).is_some_and(|line| line.contains(&cue.start()))
        };
        let certainty = if is_example { Certainty::Suspect } else { certainty };
        Some(Hit { span: cue.end() + span.start..cue.end() + span.end, rule, certainty })
    })
}

type Judged = Option<(Range<usize>, Certainty)>;

/// `user:password@host`.
fn in_url(rest: &str) -> Judged {
    let authority = rest.split(|c: char| c.is_whitespace() || "/\"'`<>".contains(c)).next()?;
    let (login, _host) = authority.rsplit_once('@').filter(|(_, host)| !host.is_empty())?;
    let (user, password) = login.split_once(':')?;
    Some((user.len() + 1..login.len(), judge(password, Promise::Password).filter(|_| password != user)?))
}

fn bearer(rest: &str) -> Judged {
    let token = leading(rest, |c| c.is_ascii_alphanumeric() || "-._~+/=".contains(c));
    Some((0..token.len(), judge(token, Promise::Token)?))
}

fn basic(rest: &str) -> Judged {
    let encoded = leading(rest, |c| c.is_ascii_alphanumeric() || "+/=".contains(c));
    Some((0..encoded.len(), judge_login(encoded)?))
}

/// `user:password` in base64.
fn judge_login(encoded: &str) -> Option<Certainty> {
    let login = String::from_utf8(STANDARD.decode(encoded).ok()?).ok()?;
    judge(login.split_once(':')?.1, Promise::Password)
}

/// `-u user:password`.
fn after_curl(rest: &str) -> Judged {
    let flag = ["-u ", "--user "].iter().find_map(|flag| Some(rest.find(flag)? + flag.len()))?;
    let login = leading(&rest[flag..], |c| !c.is_whitespace()).trim_end_matches(['"', '\'']);
    let (user, password) = login.split_once(':')?;
    Some((flag + user.len() + 1..flag + login.len(), judge(password, Promise::Password)?))
}

/// `NAME = VALUE` in any of its spellings. `before` ends inside the name.
fn assigned(before: &str, rest: &str, in_code: bool) -> Option<(&'static str, (Range<usize>, Certainty))> {
    let in_name = |c: char| c.is_ascii_alphanumeric() || "_-.".contains(c);
    let head = before.chars().rev().take(LONGEST_NAME).take_while(|c| in_name(*c)).count();
    let (before, head) = before.split_at(before.len() - head);
    let tail = leading(rest, in_name);
    let (value, quoted) = value_after(&rest[tail.len()..], before, head.starts_with("--"))?;
    let promise = promise(&format!("{head}{tail}"))?;
    let span = tail.len() + value.start..tail.len() + value.end;
    // In code, a bare value counts only as part of a string, such as `host=db;password=...`.
    if !quoted && (in_code && &rest[tail.len()..span.start] != "=" || rest[span.clone()].contains(['(', '[']))
    {
        return None;
    }
    let value = &rest[span.clone()];
    if !quoted && in_code && value.chars().all(in_name) && is_wordy(value) {
        return None;
    }
    let rule = if promise == Promise::Password { "password" } else { "named-secret" };
    Some((rule, (span, judge(value, promise)?)))
}

/// Where the value is in what follows a name, and whether it is quoted.
fn value_after(rest: &str, before_name: &str, is_flag: bool) -> Option<(Range<usize>, bool)> {
    const QUOTES: [char; 3] = ['"', '\'', '`'];
    let closed = rest.trim_start_matches(['"', '\'', '`', '\\', ']']);
    let spaced = closed.trim_start_matches([' ', '\t']);
    // A type may come between the name and the sign.
    let typed = || {
        let kind = spaced.strip_prefix(':').unwrap_or(spaced);
        let (kind, value) = kind.split_once(" = ")?;
        (kind.len() < 24 && kind.chars().all(|c| c.is_ascii_alphanumeric() || " &'[]<>?|".contains(c)))
            .then_some(value)
    };
    let signed = || ["=>", ":=", "?=", "<-", "=", ":"].iter().find_map(|sign| spaced.strip_prefix(sign));
    let only_quoted = || {
        let is_argument = closed.len() < rest.len() && before_name.trim_end_matches(QUOTES).ends_with('(');
        let after = spaced.strip_prefix(',').filter(|_| is_argument);
        let called = spaced.trim_start_matches([')', ' ']);
        let after =
            after.or(["||", "??", "?:", "or "].iter().find_map(|fallback| called.strip_prefix(fallback)));
        let after = after.or(spaced.strip_prefix("value=")).or(rest.strip_prefix('(')).unwrap_or(spaced);
        (after.len() < rest.len() && after.trim_start().starts_with(QUOTES)).then_some(after)
    };
    let bare = || {
        let is_directive =
            is_flag || ["ENV ", "set ", "setx "].iter().any(|word| before_name.ends_with(word));
        rest.strip_prefix('>')
            .filter(|_| before_name.ends_with('<'))
            .or(rest.strip_prefix(' ').filter(|_| is_directive))
    };
    let value = typed().or_else(signed).or_else(only_quoted).or_else(bare)?.trim_start();
    let marked = ["b", "r", "u", "@", "\\", "r#"]
        .iter()
        .find_map(|mark| value.strip_prefix(mark).filter(|rest| rest.starts_with(QUOTES)));
    let value = marked.unwrap_or(value);
    let start = rest.len() - value.len();
    match value.chars().next()? {
        quote if QUOTES.contains(&quote) => {
            let inside = value[1..].split_once(quote)?.0.trim_end_matches('\\');
            Some((start + 1..start + 1 + inside.len(), true))
        }
        _ => {
            let word = leading(value, |c| !c.is_whitespace() && !"\"'`,;<\\".contains(c));
            // In a query string, the next parameter follows.
            let word = if before_name.ends_with(['?', '&']) { leading(word, |c| c != '&') } else { word };
            Some((start..start + word.trim_end_matches([')', '}', '.']).len(), false))
        }
    }
}

fn promise(name: &str) -> Option<Promise> {
    let same_word = |a: &u8, b: &u8| {
        a.is_ascii_alphabetic()
            && b.is_ascii_alphabetic()
            && !(a.is_ascii_lowercase() && b.is_ascii_uppercase())
    };
    let words = name.as_bytes().chunk_by(same_word).filter(|word| word[0].is_ascii_alphabetic());
    let words: Vec<_> = words.map(|word| String::from_utf8_lossy(word).to_ascii_lowercase()).collect();
    if words
        .iter()
        .any(|word| ["public", "pub", "publishable", "hashed", "encrypted"].contains(&word.as_str()))
    {
        return None;
    }
    let mut words = words.iter().map(String::as_str).rev().skip_while(|word| TRAILERS.contains(word));
    let (last, previous) = (words.next()?, words.next().unwrap_or_default());
    let ends_in = |endings: &[&str]| endings.iter().any(|ending| last.ends_with(ending));
    match last {
        "key" if SECRET_KEYS.contains(&previous) => Some(Promise::Token),
        "token" if PLAIN_TOKENS.contains(&previous) => None,
        "key" => Some(Promise::Little),
        "bypass" | "compass" => None,
        _ if ends_in(&PASSWORDS) => Some(Promise::Password),
        _ if ends_in(&TOKENS) => Some(Promise::Token),
        _ => SECRET_KEYS.contains(&last.strip_suffix("key")?).then_some(Promise::Token),
    }
}

fn judge(value: &str, promise: Promise) -> Option<Certainty> {
    let is_reference = value.starts_with(['$', '%', '<', '{', '[', '/', '.', '~', '=', ':'])
        && !(value.starts_with('/') && value.len() >= 32 && is_random(value))
        || ["${", "{{", "#{", "$(", "://", "%s", "{}", "::", "->", "...", "('", "(\""]
            .iter()
            .any(|mark| value.contains(mark));
    if value.len() < 6 || is_reference || !value.is_ascii() || is_made_up(value) {
        return None;
    }
    let has = |class: fn(&u8) -> bool| value.as_bytes().iter().any(class);
    let (lower, upper, digit) =
        (has(u8::is_ascii_lowercase), has(u8::is_ascii_uppercase), has(u8::is_ascii_digit));
    let symbol = has(|byte| b"!@#$%^&*?+~".contains(byte));
    let is_plain = !has(|byte| b" \t\\|".contains(byte));
    let is_stand_in = || {
        let value = value.to_ascii_lowercase();
        STAND_INS.iter().any(|word| value.contains(word) && (word.len() > 3 || value.len() < 24))
    };
    let is_mixed = (lower || upper) && (digit || (lower && upper && (symbol || value.len() >= 20)));
    let is_machine_made = |shortest| value.len() >= shortest && is_plain && is_mixed && is_random(value);
    let is_chosen = value.len() >= 8 && is_plain && lower && digit && (upper || symbol);
    match promise {
        Promise::Password if (is_machine_made(10) || is_chosen) && !is_stand_in() => Some(Certainty::Finding),
        Promise::Password => (is_plain && (digit || symbol)).then_some(Certainty::Suspect),
        Promise::Token if is_machine_made(16) && !is_stand_in() => Some(Certainty::Finding),
        Promise::Token => (is_machine_made(8) || is_chosen).then_some(Certainty::Suspect),
        Promise::Little => is_machine_made(16).then_some(Certainty::Suspect),
    }
}

/// Quoted strings that look random, with nothing to say what they are.
pub(crate) fn unexplained(text: &str) -> impl Iterator<Item = Hit> {
    text.match_indices(['"', '\'']).filter_map(|(offset, quote)| {
        let rest = &text[offset + 1..];
        let value = leading(rest, |c| c.is_ascii_alphanumeric() || "-_+/=".contains(c));
        let classes = [u8::is_ascii_lowercase, u8::is_ascii_uppercase, u8::is_ascii_digit];
        let is_token = (20..=128).contains(&value.len())
            && rest[value.len()..].starts_with(quote)
            && classes.iter().all(|class| value.as_bytes().iter().any(class))
            && !["sha1-", "sha256-", "sha384-", "sha512-"].iter().any(|digest| value.starts_with(digest));
        let span = offset + 1..offset + 1 + value.len();
        (is_token && is_random(value)).then_some(Hit {
            span,
            rule: "random-string",
            certainty: Certainty::Suspect,
        })
    })
}

fn leading(text: &str, belongs: impl Fn(char) -> bool) -> &str {
    &text[..text.find(|c| !belongs(c)).unwrap_or(text.len())]
}
