//! The limits, prices and abilities of known models.

use drover_protocol::Effort::{self, High, Low, Max, Medium, Minimal, Off, Xhigh};
use drover_protocol::{Price, Surcharge};

/// What is known of a model, or of a family of models.
#[derive(Debug)]
pub(crate) struct Facts {
    /// A row with a price is one model and its dated snapshots. Any other row is a prefix.
    ids: &'static [&'static str],
    pub(crate) provider: &'static str,
    /// The most input that it takes.
    pub(crate) window: u64,
    pub(crate) max_output: u64,
    pub(crate) price: Option<Price>,
    pub(crate) reasoning: Reasoning,
    pub(crate) images: bool,
    pub(crate) freeform_tools: bool,
    /// It takes tools that are added in the middle of a conversation.
    pub(crate) late_tools: bool,
    /// Anyone may serve it, with a window of their own.
    pub(crate) open_weights: bool,
    pub(crate) profile: &'static str,
}

/// How a model is told to reason.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reasoning {
    Unable,
    /// By a number of tokens.
    Budget,
    /// By one of these levels.
    Levels(&'static [Effort]),
}

pub(crate) const FREE: Price = plain(0.0, 0.0, 0.0);

const fn plain(input: f64, output: f64, cache_read: f64) -> Price {
    Price { input, output, cache_read, cache_write: input, long_prompt: None }
}

/// With a surcharge for writing to the cache.
const fn written(input: f64, output: f64, cache_read: f64) -> Price {
    Price { cache_write: input * 1.25, ..plain(input, output, cache_read) }
}

const fn above(price: Price, above: u64, input: f64, output: f64) -> Price {
    Price { long_prompt: Some(Surcharge { above, input, output }), ..price }
}

const CLAUDE: Facts = Facts {
    ids: &["claude-"],
    provider: "anthropic",
    window: 200_000,
    max_output: 64_000,
    price: None,
    reasoning: Reasoning::Levels(&[Low, Medium, High, Xhigh, Max]),
    images: true,
    freeform_tools: false,
    late_tools: true,
    open_weights: false,
    profile: "default",
};

const GPT: Facts = Facts {
    ids: &["gpt-6"],
    provider: "openai",
    window: 272_000,
    max_output: 128_000,
    freeform_tools: true,
    profile: "patch",
    ..CLAUDE
};

const GPT_4: Facts = Facts { reasoning: Reasoning::Unable, freeform_tools: false, ..GPT };

const GEMINI: Facts = Facts {
    ids: &["gemini-"],
    provider: "gemini",
    window: 1_048_576,
    max_output: 65_536,
    reasoning: Reasoning::Levels(&[Low, Medium, High]),
    late_tools: false,
    ..CLAUDE
};

const fn claude(ids: &'static [&'static str], price: Price) -> Facts {
    Facts { ids, window: 1_000_000, max_output: 128_000, price: Some(price), ..CLAUDE }
}

const fn gpt(ids: &'static [&'static str], price: Price) -> Facts {
    Facts { ids, window: 922_000, price: Some(above(price, 272_000, 2.0, 1.5)), ..GPT }
}

const fn levels(ids: &'static [&'static str], levels: &'static [Effort], family: Facts) -> Facts {
    Facts { ids, reasoning: Reasoning::Levels(levels), ..family }
}

const fn open_weights(ids: &'static [&'static str], provider: &'static str, price: Price) -> Facts {
    let row = Facts { provider, window: 1_000_000, max_output: 131_072, price: Some(price), ..CLAUDE };
    levels(ids, &[Low, High, Max], Facts { images: false, late_tools: false, open_weights: true, ..row })
}

const WITH_OFF: &[Effort] = &[Off, Low, Medium, High, Xhigh, Max];

/// The first row that matches counts. Prices are those of December 2026.
static MODELS: &[Facts] = &[
    claude(&["claude-fable-5-2"], written(8.0, 40.0, 0.20)),
    claude(&["claude-opus-5-6", "claude-opus-5-5"], written(4.0, 20.0, 0.20)),
    claude(&["claude-sonnet-5-6", "claude-sonnet-5-5"], written(2.0, 10.0, 0.10)),
    claude(&["claude-haiku-5-5"], above(written(0.10, 0.50, 0.01), 100_000, 5.0, 5.0)),
    levels(&["claude-opus-4-8", "claude-opus-4-7"], WITH_OFF, CLAUDE),
    levels(&["claude-opus-4-6", "claude-sonnet-4-6"], &[Off, Low, Medium, High, Max], CLAUDE),
    Facts {
        ids: &["claude-opus-4", "claude-sonnet-4", "claude-haiku-4", "claude-3-7"],
        max_output: 32_000,
        reasoning: Reasoning::Budget,
        late_tools: false,
        ..CLAUDE
    },
    Facts {
        ids: &["claude-3"],
        max_output: 4_096,
        reasoning: Reasoning::Unable,
        late_tools: false,
        ..CLAUDE
    },
    CLAUDE,
    gpt(&["gpt-6.3-astra"], written(8.0, 40.0, 0.40)),
    gpt(&["gpt-6.2-sol"], written(2.0, 10.0, 0.10)),
    levels(&["gpt-6.1-terra"], WITH_OFF, gpt(&[], written(1.0, 5.0, 0.05))),
    levels(&["gpt-6-luna"], WITH_OFF, gpt(&[], written(0.10, 0.50, 0.01))),
    GPT,
    levels(&["gpt-5.6"], WITH_OFF, GPT),
    levels(&["gpt-5.1"], &[Off, Low, Medium, High], GPT),
    levels(&["gpt-5."], &[Off, Low, Medium, High, Xhigh], GPT),
    levels(&["gpt-5"], &[Minimal, Low, Medium, High], GPT),
    Facts { ids: &["gpt-4.1"], window: 1_000_000, max_output: 32_768, ..GPT_4 },
    Facts { ids: &["gpt-4o"], window: 128_000, max_output: 16_384, profile: "direct", ..GPT_4 },
    levels(
        &["gemini-4-neon"],
        &[Low, Medium, High, Xhigh],
        Facts { price: Some(plain(3.0, 15.0, 0.15)), ..GEMINI },
    ),
    Facts { ids: &["gemini-3.8-flash"], price: Some(plain(0.75, 3.75, 0.075)), ..GEMINI },
    Facts { ids: &["gemini-2.5"], reasoning: Reasoning::Budget, ..GEMINI },
    Facts { ids: &["gemini-2.0"], max_output: 8_192, reasoning: Reasoning::Unable, ..GEMINI },
    GEMINI,
    open_weights(&["deepseek-flash"], "deepseek", plain(0.30, 1.20, 0.006)),
    Facts {
        images: true,
        late_tools: true,
        ..open_weights(&["kimi-k3.1-pro"], "kimi", plain(2.0, 10.0, 0.20))
    },
    open_weights(&["glm-5.4"], "glm", plain(1.40, 4.40, 0.26)),
];

/// The provider's current models: those whose price is known.
pub(crate) fn current(provider: &str) -> impl Iterator<Item = &'static str> {
    let priced = MODELS.iter().filter(move |facts| facts.provider == provider && facts.price.is_some());
    priced.flat_map(|facts| facts.ids).copied()
}

/// The full name of a provider's newest model whose id holds `word`.
pub fn latest(provider: &str, word: &str) -> Option<String> {
    current(provider).find(|id| id.contains(word)).map(|id| format!("{provider}/{id}"))
}

/// The maker's own id for what gateways and clouds call `anthropic/claude-sonnet-5.5` or `us.anthropic.claude-opus-5-5`.
pub(crate) fn makers_id(id: &str) -> String {
    let id = id.rsplit('/').next().unwrap_or(id);
    let id = id.split_once("anthropic.").map_or(id, |(_, id)| id);
    if !id.starts_with("claude-") {
        return id.into();
    }
    // Bedrock adds a version, and Vertex has its own mark before a date.
    id.split_once("-v1").map_or(id, |(id, _)| id).replace('.', "-").replace("@20", "-20")
}

/// Looks an id up, however it is spelled.
pub(crate) fn find(id: &str) -> Option<&'static Facts> {
    let id = makers_id(id);
    MODELS.iter().find(|facts| {
        let same_model = |rest: &str| {
            rest.is_empty()
                || rest == "-latest"
                || ["-20", "@", "-v1"].iter().any(|mark| rest.starts_with(mark))
        };
        let mut rests = facts.ids.iter().filter_map(|known| id.strip_prefix(known));
        rests.any(|rest| facts.price.is_none() || same_model(rest))
    })
}

/// The accepted level that is closest to `wanted`, spelled as providers do. A tie goes to the higher.
pub(crate) fn nearest_level(accepted: &[Effort], wanted: Effort) -> Option<&'static str> {
    let level = accepted.iter().rev().min_by_key(|&&level| (level as u8).abs_diff(wanted as u8))?;
    Some(match level {
        Off => "none",
        Minimal => "minimal",
        Low => "low",
        Medium => "medium",
        High => "high",
        Xhigh => "xhigh",
        Max => "max",
    })
}

/// The tokens that a level stands for, on a model that reasons by a number of them.
pub(crate) fn thinking_budget(effort: Effort) -> u64 {
    match effort {
        Off => 0,
        Minimal => 1_024,
        Low => 2_048,
        Medium => 8_192,
        High => 16_384,
        Xhigh | Max => 24_000,
    }
}
