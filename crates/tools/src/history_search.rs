//! `HistorySearch`: what was said and done in earlier conversations.

use drover_engine::{Input, Output, Prepared, Style, Tool};
use drover_host::Workspace;
use drover_protocol::ToolSpec;
use serde_json::json;

use crate::arguments::{Arguments, Names};
use crate::blocking;
use crate::code_search::{BUDGET_BYTES, QUERY, USUAL_LIMIT};
use crate::declaration::{description, integer, spec, string};
use crate::retrieval::{Detail, History, Recollection, Watch, pack};

const DETAIL: Names = &["detail"];

pub(crate) struct HistorySearch;

impl Tool for HistorySearch {
    fn name(&self) -> &'static str {
        "HistorySearch"
    }

    fn aliases(&self) -> &'static [&'static str] {
        &["conversation-retrieval"]
    }

    fn spellings(&self) -> &'static [Names] {
        &[QUERY]
    }

    fn is_rare(&self) -> bool {
        true
    }

    fn spec(&self, style: Style) -> ToolSpec {
        let description = description(include_str!("descriptions/history_search.md"), style);
        let optional = json!({"detail": {"type": "string", "enum": Detail::NAMES}, "limit": integer()});
        spec(self.name(), description, json!({"query": string()}), optional)
    }

    fn prepare(&self, _called_as: &str, input: Input<'_>, _workspace: &Workspace) -> Prepared {
        let arguments = Arguments::new(self.name(), QUERY, input);
        let (query, limit) =
            (arguments.required_text(QUERY)?, arguments.limit(&["limit"])?.unwrap_or(USUAL_LIMIT));
        let detail = arguments.text(DETAIL)?.map_or(Some(Detail::Excerpts), |name| Detail::named(&name));
        let detail = detail.ok_or_else(|| arguments.wrong(DETAIL, "sessions, excerpts or turns"))?;
        // Each log is judged as a file to read when the search comes to it.
        blocking::action(Vec::new(), move |grant| {
            let may_read = grant.may_read();
            let history = History::new(grant.options(), grant.workspace().dir(), &may_read);
            let found = history.search(&query, detail, limit, Some(grant.session_id()), &Watch(grant))?;
            if grant.in_script() {
                return Ok(Output::value(
                    json!({"results": found.iter().map(Recollection::json).collect::<Vec<_>>()}),
                ));
            }
            let parts: Vec<_> =
                found.into_iter().map(|found| (found.heading(), found.text.unwrap_or_default())).collect();
            Ok(Output::text(match parts.is_empty() {
                true => "Nothing found.".into(),
                false => pack(&parts, BUDGET_BYTES.min(grant.style().max_result_bytes)),
            }))
        })
    }
}
