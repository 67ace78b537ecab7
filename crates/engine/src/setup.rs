//! Builds the start of every request, and keeps it as it is for as long as the user's wishes allow.

use std::sync::Arc;

use drover_model::{Client, Model, Profile};
use drover_protocol::{Effort, Setup, ToolSpec};

use crate::{Gate, Style};

const ADDITION_HEADING: &str = "\n\n# Further instructions from the user\n";
pub(crate) const EXIT_SPEC_MODE: &str = "ExitSpecMode";

/// A model, and how the user wants it set up.
#[derive(Debug, Clone)]
pub struct Seat {
    pub client: Client,
    pub profile: &'static Profile,
    pub effort: Option<Effort>,
    /// Text for the end of the system prompt. When absent, what the session had stays.
    pub addition: Option<String>,
    /// Tools to declare beyond the profile's.
    pub more_tools: Vec<String>,
    /// What the user chose, when that is not this model.
    pub stands_for: Option<String>,
    /// With `auto`, the seats that the router chooses from, cheapest first.
    pub pool: Arc<[Seat]>,
}

impl Seat {
    /// With the model's own effort, and nothing added.
    pub fn new(client: Client, profile: &'static Profile) -> Self {
        let (effort, addition, more_tools, stands_for, pool) = Default::default();
        Self { client, profile, effort, addition, more_tools, stands_for, pool }
    }

    /// The model that is asked.
    pub fn name(&self) -> &str {
        self.client.model().name()
    }

    /// The name that gives this seat again.
    pub fn chosen(&self) -> &str {
        self.stands_for.as_deref().unwrap_or(self.name())
    }

    /// This seat, as the router's choice from `pool`.
    #[must_use]
    pub fn among(&self, pool: Arc<[Self]>) -> Self {
        Self { stands_for: Some(crate::AUTO.into()), pool, ..self.clone() }
    }

    /// The same model, with no router to change it.
    #[must_use]
    pub fn fixed(self) -> Self {
        Self { stands_for: None, pool: Arc::default(), ..self }
    }
}

/// How tools present themselves to `model`.
pub fn style(model: &Model, profile: &Profile) -> Style {
    Style {
        terse: profile.terse,
        freeform: model.has_freeform_tools(),
        line_numbers: profile.line_numbers,
        images: model.accepts_images(),
        late_tools: model.takes_late_tools(),
        unforeseen_tools: model.takes_unforeseen_tools(),
        max_result_bytes: profile.max_result_bytes,
    }
}

/// The user's addition to a system prompt.
pub(crate) fn addition_in(setup: &Setup) -> Option<&str> {
    Some(setup.system.split_once(ADDITION_HEADING)?.1)
}

/// The set-up to log, or nothing when the logged one stands. An upgrade that rewords the prompt or a tool
/// does not reach a running session: that would cost it its cache and its reasoning.
pub(crate) fn revise(gate: &Gate, seat: &Seat) -> Option<Arc<Setup>> {
    let (model, logged) = (seat.client.model(), gate.journal().setup());
    let old_addition = logged.as_deref().and_then(addition_in);
    let new_addition = seat.addition.as_deref().map(|text| gate.options().secrets.now().mask.text(text));
    let addition = new_addition.as_deref().or(old_addition);
    let same_model = logged.as_deref().filter(|old| old.model == model.name());

    let mut needed = seat.more_tools.clone();
    needed.extend(gate.in_spec_mode().then(|| EXIT_SPEC_MODE.into()));
    let has_skills = gate.options().extensions().active().any(|document| document.is_listed());
    needed.extend(has_skills.then(|| "Skill".into()));
    let has_servers = gate.may_have_servers();
    needed.extend(has_servers.then(|| "ToolSearch".into()));
    let declares = |old: &Setup, name: &str| {
        gate.toolbox().find(name).is_none_or(|tool| {
            let logged = old.tools.iter().find(|spec| spec.name == tool.name());
            logged.is_some_and(|spec| !tool.is_lent() || *spec == tool.spec(gate.style()))
        })
    };
    let remains =
        |spec: &ToolSpec| spec.name == crate::DISPATCHER || gate.toolbox().find(&spec.name).is_some();
    let stands = |old: &&Setup| {
        (&old.profile, old_addition) == (&seat.profile.name, addition)
            && needed.iter().all(|name| declares(old, name))
            && old.tools.iter().chain(&old.deferred).all(remains)
            && (!has_servers || gate.toolbox().reaches_servers(&old.tools, gate.style()))
    };
    let prefix = same_model.filter(stands).cloned().unwrap_or_else(|| {
        let wanted = [seat.profile.tools.as_slice(), &needed].concat();
        let (tools, deferred) = gate.toolbox().declarations(&wanted, gate.style(), has_servers);
        Setup {
            model: model.name().into(),
            profile: seat.profile.name.clone(),
            system: system_prompt(gate, seat.profile, addition),
            tools,
            deferred,
            prompt_for_calls: seat.profile.recover_calls,
            ..Setup::default()
        }
    });
    let setup = Setup {
        effort: seat.effort,
        stands_for: seat.stands_for.clone(),
        window: model.window().or_else(|| same_model?.window),
        compaction_limit: gate.options().settings.compaction_limit,
        ..prefix
    };
    (logged.as_deref() != Some(&setup)).then(|| Arc::new(setup))
}

fn system_prompt(gate: &Gate, profile: &Profile, addition: Option<&str>) -> String {
    let base = match profile.prompt.as_str() {
        "minimal" => include_str!("prompts/minimal.md"),
        _ => include_str!("prompts/default.md"),
    };
    let agent = gate.role().map(|role| &role.agent);
    let (base, role) = match agent {
        Some(agent) if agent.file.as_ref().is_some_and(|file| file.replaces_prompt) => {
            (agent.prompt.as_str(), None)
        }
        _ => (base, agent.map(|agent| format!("\n{}{}", include_str!("prompts/subagent.md"), agent.prompt))),
    };
    let addition = addition.map(|text| format!("{ADDITION_HEADING}{text}")).unwrap_or_default();
    format!("{}{addition}", [base, &role.unwrap_or_default()].concat().trim_end())
}
