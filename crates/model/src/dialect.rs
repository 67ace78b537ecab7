//! The ways in which servers of Chat Completions differ.

use drover_protocol::Effort::{self, High, Low, Max, Medium, Minimal, Off, Xhigh};

/// One server's departures from plain Chat Completions.
#[derive(Debug)]
pub(crate) struct Dialect {
    /// The field that caps the output.
    pub(crate) cap_field: &'static str,
    /// The levels of effort that it takes. With none, no level is sent.
    pub(crate) levels: &'static [Effort],
    /// The level goes in `reasoning.effort`, not in `reasoning_effort`.
    pub(crate) nested_effort: bool,
    pub(crate) switch: Option<Switch>,
    /// Fields that every request sets to `true`.
    pub(crate) flags: &'static [&'static str],
    /// It takes `stream_options`.
    pub(crate) usage_on_request: bool,
    /// It takes `prompt_cache_key`.
    pub(crate) cache_key: bool,
    /// It caches only up to `cache_control` marks.
    pub(crate) cache_marks: bool,
    /// The header that keeps a session on the upstream that holds its cache.
    pub(crate) session_header: Option<&'static str>,
    /// Its usage says what the request cost.
    pub(crate) reports_cost: bool,
    pub(crate) replay: Replay,
    /// Call ids must be nine letters and digits.
    pub(crate) short_ids: bool,
    /// A user message may not follow a tool result.
    pub(crate) strict_turns: bool,
    /// Other dialects for the ids that start with these prefixes.
    variants: &'static [(&'static str, &'static Dialect)],
}

/// A field that turns reasoning on or off, with its two values as JSON.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Switch {
    pub(crate) field: &'static str,
    pub(crate) on: &'static str,
    pub(crate) off: &'static str,
    /// `on` is sent also when no effort was chosen.
    pub(crate) always: bool,
}

/// Whether reasoning goes back to the server.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Replay {
    Never,
    /// In the field in which it came.
    AsReceived,
    /// Likewise, and a message with calls must have `reasoning_content`, if only an empty one.
    Required,
}

impl Dialect {
    /// It passes requests on to other providers, in a form of its own.
    pub(crate) fn is_gateway(&self) -> bool {
        self.session_header.is_some()
    }

    pub(crate) fn for_model(&'static self, id: &str) -> &'static Self {
        self.variants.iter().find(|(prefix, _)| id.starts_with(prefix)).map_or(self, |(_, variant)| variant)
    }
}

const THINKING: Switch =
    Switch { field: "thinking", on: r#"{"type":"enabled"}"#, off: r#"{"type":"disabled"}"#, always: false };

pub(crate) const PLAIN: Dialect = Dialect {
    cap_field: "max_tokens",
    levels: &[Off, Low, Medium, High],
    nested_effort: false,
    switch: None,
    flags: &[],
    usage_on_request: true,
    cache_key: false,
    cache_marks: false,
    session_header: None,
    reports_cost: false,
    replay: Replay::AsReceived,
    short_ids: false,
    strict_turns: false,
    variants: &[],
};

pub(crate) const OPENAI: Dialect = Dialect {
    cap_field: "max_completion_tokens",
    levels: &[Off, Minimal, Low, Medium, High, Xhigh],
    cache_key: true,
    ..PLAIN
};

/// llama.cpp and vLLM, where the chat template decides.
pub(crate) const TEMPLATED: Dialect = Dialect {
    levels: &[Low, Medium, High],
    switch: Some(Switch {
        field: "chat_template_kwargs",
        on: r#"{"enable_thinking":true}"#,
        off: r#"{"enable_thinking":false}"#,
        always: false,
    }),
    ..PLAIN
};

const ROUTED: Dialect = Dialect {
    levels: OPENAI.levels,
    nested_effort: true,
    session_header: Some("x-session-id"),
    reports_cost: true,
    ..PLAIN
};

pub(crate) const OPENROUTER: Dialect =
    Dialect { variants: &[("anthropic/", &Dialect { cache_marks: true, ..ROUTED })], ..ROUTED };

pub(crate) const DEEPSEEK: Dialect =
    Dialect { levels: &[Low, High, Max], switch: Some(THINKING), replay: Replay::Required, ..PLAIN };

pub(crate) const KIMI: Dialect =
    Dialect { switch: None, variants: &[("kimi-k2", &Dialect { levels: &[], ..DEEPSEEK })], ..DEEPSEEK };

const EARLY_GLM: Dialect = Dialect {
    levels: &[],
    switch: Some(Switch { on: r#"{"type":"enabled","clear_thinking":false}"#, always: true, ..THINKING }),
    flags: &["tool_stream"],
    ..PLAIN
};

pub(crate) const GLM: Dialect = Dialect {
    levels: &[Low, High, Max],
    variants: &[("glm-4", &EARLY_GLM), ("glm-5.1", &EARLY_GLM)],
    ..EARLY_GLM
};

/// Its usage comes unasked, under `x_groq`.
pub(crate) const GROQ: Dialect =
    Dialect { levels: &[Low, Medium, High], usage_on_request: false, replay: Replay::Never, ..PLAIN };

pub(crate) const MISTRAL: Dialect = Dialect {
    levels: &[],
    usage_on_request: false,
    replay: Replay::Never,
    short_ids: true,
    strict_turns: true,
    ..PLAIN
};
