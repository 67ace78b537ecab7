//! Checks a context-gathering report against what its author really did.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{BufRead, BufReader};

use drover_protocol::Message;
use serde_json::Value;

use crate::Gate;

const WIDENINGS: usize = 3;

pub(crate) fn schema() -> Value {
    serde_json::from_str(include_str!("prompts/agents/findings.schema.json")).expect("the schema is JSON")
}

/// Takes out of `report` whatever the session in `gate` does not bear out, and says what that was.
pub(crate) fn sift(gate: &Gate, report: &mut Value) -> Vec<String> {
    let mut faults = Vec::new();
    if let Some(references) = report["references"].as_array_mut() {
        references.retain(|reference| check(gate, reference).map_err(|fault| faults.push(fault)).is_ok());
    }
    let searches = searches(gate);
    if let Some(claims) = report["negativeFindings"].as_array_mut().filter(|_| searches < WIDENINGS) {
        faults.extend(claims.drain(..).map(|finding| {
            format!(
                "the claim {} rests on {searches} search(es), and needs {WIDENINGS} different ones",
                finding["claim"]
            )
        }));
    }
    faults
}

fn check(gate: &Gate, reference: &Value) -> Result<(), String> {
    let cited = reference.as_str().or(reference["path"].as_str()).unwrap_or_default();
    let with_line =
        cited.rsplit_once(':').and_then(|(name, lines)| Some((name, lines.split('-').next()?.parse().ok()?)));
    let (name, line) = with_line.unwrap_or((cited, reference["line"].as_u64().unwrap_or(0)));
    let path = gate.workspace().resolve(name);
    if !path.is_file() {
        return Err(format!("the reference {name} is not a file that exists"));
    }
    if !gate.journal().read(|state| state.keepsakes().has_read(&path)) {
        return Err(format!("the reference {name} was never opened with Read"));
    }
    let lines =
        |file| BufReader::new(file).split(b'\n').map_while(Result::ok).take(line as usize).count() as u64;
    if File::open(&path).map_or(0, lines) < line {
        return Err(format!("the reference {name} has no line {line}"));
    }
    Ok(())
}

/// How many different searches have succeeded.
fn searches(gate: &Gate) -> usize {
    gate.journal().read(|state| {
        let messages = state.render().map_or(&[][..], |request| request.messages);
        let answered = messages.windows(2).filter_map(|pair| match pair {
            [Message::Assistant(reply), Message::Results(results)] => Some(reply.calls.iter().zip(results)),
            _ => None,
        });
        let is_search = |name: &str| gate.toolbox().find(name).is_some_and(|tool| tool.name() != "Read");
        let searches = answered.flatten().filter(|(call, result)| is_search(&call.name) && !result.is_error);
        searches.map(|(call, _)| format!("{:?}", call.input)).collect::<BTreeSet<_>>().len()
    })
}
