//! Builds the start of every request, and keeps it as it is for as long as the user's wishes allow.

use std::sync::Arc;

use drover_model::{Model, Profile};
use drover_protocol::{Effort, Setup};

use crate::{Gate, Style};

const ADDITION_HEADING: &str = "\n\n# Further instructions from the user\n";

/// How the user wants the model set up. What is absent stays as the session had it.
#[derive(Debug, Clone)]
pub struct Wishes {
    pub profile: &'static Profile,
    pub effort: Option<Effort>,
    /// Text for the end of the system prompt.
    pub addition: Option<String>,
}

/// How tools present themselves to `model`.
pub fn style(model: &Model, profile: &Profile) -> Style {
    Style {
        terse: profile.terse,
        freeform: model.has_freeform_tools(),
        line_numbers: profile.line_numbers,
        images: model.accepts_images(),
        max_result_bytes: profile.max_result_bytes,
    }
}

/// The set-up to log, or nothing when the logged one stands. An upgrade that rewords the prompt or a tool
/// does not reach a running session: that would cost it its cache and its reasoning.
pub(crate) fn revise(gate: &Gate, model: &Model, wishes: &Wishes) -> Option<Arc<Setup>> {
    let logged = gate.journal().setup();
    let old_addition = logged.as_ref().and_then(|old| Some(old.system.split_once(ADDITION_HEADING)?.1));
    let addition = wishes.addition.as_deref().or(old_addition);
    let effort = wishes.effort.or_else(|| logged.as_ref()?.effort);
    let stands = |old: &&Setup| {
        old.model == model.name() && old.profile == wishes.profile.name && addition == old_addition
    };
    let setup = match logged.as_deref().filter(stands) {
        Some(old) if old.effort == effort => return None,
        Some(old) => Setup { effort, ..old.clone() },
        None => Setup {
            model: model.name().into(),
            profile: wishes.profile.name.clone(),
            effort,
            system: system_prompt(wishes.profile, addition),
            tools: (wishes.profile.tools.iter())
                .filter_map(|name| Some(gate.toolbox().find(name)?.spec(gate.style())))
                .collect(),
        },
    };
    Some(Arc::new(setup))
}

fn system_prompt(profile: &Profile, addition: Option<&str>) -> String {
    let base = match profile.prompt.as_str() {
        "minimal" => include_str!("prompts/minimal.md"),
        _ => include_str!("prompts/default.md"),
    };
    let addition = addition.map(|text| format!("{ADDITION_HEADING}{text}")).unwrap_or_default();
    format!("{}{addition}", base.trim_end())
}
