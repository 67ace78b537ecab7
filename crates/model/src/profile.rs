//! How drover presents itself to each kind of model.

use std::sync::LazyLock;

/// The prompt, tools and limits that suit a kind of model.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Profile {
    pub name: String,
    /// Which system prompt: `default` or `minimal`.
    pub prompt: String,
    /// The tools that are declared, in order.
    pub tools: Vec<String>,
    /// Whether `Read` numbers lines unless told otherwise.
    pub line_numbers: bool,
    /// Whether tools get their short descriptions.
    pub terse: bool,
    /// Whether a call written as JSON in the text counts as a call.
    pub recover_calls: bool,
    /// The most that the model sees of one tool result.
    pub max_result_bytes: usize,
    /// A cap on one reply, below the model's own.
    pub max_output_tokens: Option<u64>,
}

static PROFILES: LazyLock<[Profile; 4]> = LazyLock::new(|| {
    let row = |name: &str, tools: &[&str]| Profile {
        name: name.to_owned(),
        prompt: "default".to_owned(),
        tools: tools.iter().map(|&tool| tool.to_owned()).collect(),
        line_numbers: true,
        terse: false,
        recover_calls: false,
        max_result_bytes: 30_000,
        max_output_tokens: None,
    };
    [
        row(
            "default",
            &[
                "Read",
                "Create",
                "Edit",
                "Glob",
                "Grep",
                "CodeSearch",
                "Execute",
                "TodoWrite",
                "Script",
                "Task",
                "Job",
                "ToolSearch",
            ],
        ),
        Profile {
            // A patch finds its place by context, so numbers would be paid for and not used.
            line_numbers: false,
            ..row(
                "patch",
                &[
                    "Read",
                    "ApplyPatch",
                    "Glob",
                    "Grep",
                    "CodeSearch",
                    "Execute",
                    "TodoWrite",
                    "Script",
                    "Task",
                    "Job",
                    "ToolSearch",
                ],
            )
        },
        row(
            "direct",
            &[
                "Read",
                "Create",
                "Edit",
                "LS",
                "Glob",
                "Grep",
                "CodeSearch",
                "Execute",
                "TodoWrite",
                "Task",
                "Job",
                "ToolSearch",
            ],
        ),
        Profile {
            prompt: "minimal".to_owned(),
            // Small models copy the numbers into their edits.
            line_numbers: false,
            terse: true,
            recover_calls: true,
            max_result_bytes: 6_000,
            // Enough to write back a file as large as one result, and soon over when a model repeats itself.
            max_output_tokens: Some(2_048),
            ..row("minimal", &["Read", "Create", "Edit", "Execute"])
        },
    ]
});

impl Profile {
    /// The built-in profile of that name.
    pub fn named(name: &str) -> Option<&'static Self> {
        PROFILES.iter().find(|profile| profile.name == name)
    }

    /// The names of the built-in profiles.
    pub fn names() -> Vec<&'static str> {
        PROFILES.iter().map(|profile| profile.name.as_str()).collect()
    }

    pub(crate) fn named_or_default(name: &str) -> &'static Self {
        Self::named(name).unwrap_or(&PROFILES[0])
    }
}
