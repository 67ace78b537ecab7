//! Words a script's failure for its author, and finds the line.

use rquickjs::{Coerced, Function, Object, Value};

use super::host::Host;
use super::{FILE, Failure, out_of_memory};
use crate::ScriptError;

pub(super) const ONLY_TOOLS: &str =
    "a script has no modules, files, network or system of its own; call `await tools.Name({…})` instead";

pub(super) fn failure<'js>(
    failure: Failure<'js>,
    prelude: Option<&Object<'js>>,
    host: &Host,
    code: &str,
) -> ScriptError {
    let (message, line) = match &failure {
        Failure::Said(message) => (message.clone(), None),
        Failure::Syntax(error) => syntax(error, code, host),
        // An interrupt carries the line of the last call, which need not be in the loop.
        Failure::Thrown(error) if error.is_uncatchable_error() && host.halted().is_some() => {
            (String::new(), None)
        }
        Failure::Thrown(error) => (describe(error, prelude, host), line(error)),
        Failure::Unhandled(error) => {
            (format!("{} (in a promise that was never awaited)", describe(error, prelude, host)), line(error))
        }
    };
    ScriptError::new(&host.halted().unwrap_or(message)).at(line, code)
}

/// Why the JSON of a call's argument has no form in Rust.
pub(super) fn unsendable(error: &serde_json::Error) -> String {
    if error.to_string().contains("recursion") {
        "its argument is nested too deeply".into()
    } else {
        "its argument holds half of a surrogate pair, as when a string is cut inside an emoji; \
         cut elsewhere or use `.toWellFormed()`"
            .into()
    }
}

fn syntax(error: &Value, code: &str, host: &Host) -> (String, Option<usize>) {
    let (message, last) = (describe(error, None, host), code.trim_end().lines().count());
    let Some(line) = line(error) else { return (message, None) };
    let text = code.lines().nth(line.saturating_sub(1)).unwrap_or_default().trim_start();
    if line > last {
        (format!("{message} at the end of the script; check its brackets and quotes"), Some(last))
    } else if ["import ", "import{", "export "].iter().any(|keyword| text.starts_with(keyword)) {
        (format!("SyntaxError: {ONLY_TOOLS}"), Some(line))
    } else {
        (message, Some(line))
    }
}

fn describe<'js>(error: &Value<'js>, prelude: Option<&Object<'js>>, host: &Host) -> String {
    // QuickJS throws null when there is no room left for an error.
    if error.is_null() {
        return format!("{}, unless it threw null itself", out_of_memory(&host.link.limits));
    }
    if !error.is_error() {
        let shown = prelude.and_then(|prelude| prelude.get::<_, Function>("show").ok()?.call((error,)).ok());
        return format!("the script threw {}", shown.unwrap_or_else(|| String::from("a value")));
    }
    let message = property(error, "message").unwrap_or_default();
    match (property(error, "tool"), property(error, "name").unwrap_or_default()) {
        (Some(tool), _) => format!("tools.{tool} failed: {message}"),
        (_, name) if name == "InternalError" && message.contains("out of memory") => {
            out_of_memory(&host.link.limits)
        }
        (_, name) if message.starts_with("could not load module") => format!("{name}: {ONLY_TOOLS}"),
        (_, name) => format!("{name}: {message}"),
    }
}

/// The innermost frame of the script itself, such as `at read (script:3:14)`.
fn line(error: &Value) -> Option<usize> {
    property(error, "stack")?.lines().find_map(|frame| {
        let place = frame.rsplit([' ', '(']).next()?.strip_prefix(FILE)?.strip_prefix(':')?;
        place.split([':', ')']).next()?.parse().ok()
    })
}

fn property(error: &Value, name: &str) -> Option<String> {
    let text = error.as_object()?.get::<_, Option<Coerced<rquickjs::String>>>(name).ok()??;
    text.0.to_string_lossy().ok()
}
