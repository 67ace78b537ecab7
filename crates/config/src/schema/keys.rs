//! Every key of a settings file. A test holds this table to the code that reads them.

use super::Key;
use super::Shape::{self, Any, Either, False, Flag, List, Map, Object, Positive, Share, Text, Whole, Words};

const TEXTS: Shape = Either(&[List(&Text), Text]);
const PAIRS: Shape = Map(&[], &Text);
const EFFORT: Shape = Words(&["off", "none", "minimal", "low", "medium", "high", "xhigh", "max"]);
const LEVEL: Shape = Words(&["off", "low", "medium", "high"]);
const MODE: Shape = Words(&["normal", "spec", "auto-low", "auto-medium", "auto-high"]);

const MODEL: Key = Key("model", Text, "The model, as PROVIDER/ID, or auto");
const MODEL_EFFORT: Key = Key("reasoningEffort", EFFORT, "How hard the model reasons");
const SPEC_MODEL: Key = Key("specModeModel", Text, "The model that plans in spec mode");
const SPEC_EFFORT: Key = Key("specModeReasoningEffort", EFFORT, "How hard that model reasons");
const AUTONOMY_MODE: Key = Key("autonomyMode", MODE, "Droid's older form of autonomyLevel");

pub(super) const FILE: Shape = Object(&[
    Key("$schema", Text, "Where your editor finds this schema"),
    MODEL,
    MODEL_EFFORT,
    SPEC_MODEL,
    SPEC_EFFORT,
    AUTONOMY_MODE,
    Key("sessionDefaultSettings", SESSION, "What a new session starts with"),
    Key("subagentModelSettings", TIERS, "Subagents' models, by the weight of their work"),
    Key("compactionModel", Text, "The model that writes summaries"),
    Key("customModels", List(&CUSTOM_MODEL), "Models at addresses of your own"),
    Key("fallbackModels", Either(&[List(&Text), Text, False]), "Stand-ins for a model that is down"),
    Key("router", ROUTER, "How the model auto chooses"),
    Key("modelPolicy", MODEL_POLICY, "Which models may be used"),
    Key("llmIdleTimeout", Whole(1), "Milliseconds of silence after which a stream counts as lost"),
    Key("llmRequestTimeout", Whole(1), "Milliseconds that one reply may take"),
    Key("jobHandoverTimeout", Whole(1), "Milliseconds after which a call becomes a job"),
    Key("compactionTokenLimit", Whole(1), "The most tokens of context before a compaction"),
    Key("checkpointStorageMB", Whole(1), "The cap on checkpoints, in megabytes"),
    Key("specSaveDir", Text, "The folder for approved plans"),
    Key("worktreeDirectory", Text, "The folder that holds worktrees"),
    Key("embeddings", EMBEDDINGS, "A model for search by meaning"),
    Key("webSearch", WEB_SEARCH, "Where web searches go"),
    Key("maxAutonomyLevel", LEVEL, "The highest level of any session"),
    Key("subagentAutonomyLevel", Either(&[LEVEL, Words(&["inherit"])]), "The highest level of subagents"),
    Key("commandAllowlist", TEXTS, "Commands that run unasked"),
    Key("commandDenylist", TEXTS, "Commands that always ask"),
    Key("commandBlocklist", TEXTS, "Commands that never run"),
    Key("permissions", PERMISSIONS, "Rules in Claude Code's form"),
    Key("permissionRules", Either(&[PREFIX_RULES, List(&PREFIX_RULE)]), "Rules in Droid's form"),
    Key("toolPermissions", List(&TOOL_RULE), "Rules in Auggie's form. The first that matches counts"),
    Key("tool-permissions", List(&TOOL_RULE), "Another name for toolPermissions"),
    Key("sandbox", SANDBOX, "What commands can reach"),
    Key("enableDroidShield", Flag, "Scan the agent's commits and pushes for secrets"),
    Key("shield", SHIELD, "Shield's model gates"),
    Key("discoverOtherTools", Flag, "Read other agents' folders"),
    Key("disabledSkills", TEXTS, "Skills that are left out"),
    Key("hooks", Map(EVENTS, &List(&Either(&[HOOK_GROUP, HOOK]))), "What to run, under each event"),
    Key("hooksDisabled", Flag, "Run no hooks but managed ones"),
    Key("disableAllHooks", Flag, "Another name for hooksDisabled"),
    Key("allowManagedHooksOnly", Flag, "In the managed file: run no other layer's hooks"),
    Key("enabledPlugins", Map(&[], &Flag), "Whether each NAME@MARKETPLACE is on"),
    Key("extraKnownMarketplaces", Map(&[], &MARKETPLACE), "Marketplaces, by name"),
    Key("strictKnownMarketplaces", List(&LOCATION), "In the managed file: the only marketplaces"),
    Key("mcpServers", Map(&[], &SERVER), "MCP servers, by name"),
    Key("disabledMcpServers", TEXTS, "MCP servers that are off"),
    Key("disabledMcpjsonServers", TEXTS, "Another name for disabledMcpServers"),
    Key("mcpPolicy", MCP_POLICY, "Which MCP servers may run"),
    Key("missionOrchestratorModel", Text, "The model that plans a mission"),
    Key("missionOrchestratorReasoningEffort", EFFORT, "How hard that model reasons"),
    Key("missionModelSettings", MISSION_MODELS, "A mission's workers and validators"),
    Key("missionPolicy", MISSION_POLICY, "Who may run missions"),
    Key("theme", Words(&["auto", "dark", "light"]), "The interface's colours"),
    Key("notifications", Words(&["bell", "desktop", "off"]), "How drover calls you back to its window"),
    Key("keys", Map(&[], &TEXTS), "The keys that replace each action's usual ones"),
]);

const SESSION: Shape = Object(&[
    MODEL,
    MODEL_EFFORT,
    SPEC_MODEL,
    SPEC_EFFORT,
    Key("autonomyLevel", LEVEL, "The level at which the interface starts"),
    AUTONOMY_MODE,
]);

const TIERS: Shape = Object(&[
    Key("lightModel", Text, "The model for light work"),
    Key("lightReasoningEffort", EFFORT, "How hard that model reasons"),
    Key("mediumModel", Text, "The model for medium work"),
    Key("mediumReasoningEffort", EFFORT, "How hard that model reasons"),
    Key("heavyModel", Text, "The model for heavy work"),
    Key("heavyReasoningEffort", EFFORT, "How hard that model reasons"),
]);

const CUSTOM_MODEL: Shape = Object(&[
    Key("model", Text, "The id that the server knows it by"),
    Key("displayName", Text, "It is chosen as custom: and this name"),
    Key("id", Text, "A further name to choose it by"),
    Key("provider", Words(&["anthropic", "openai", "generic-chat-completion-api"]), "The API that it speaks"),
    Key("baseUrl", Text, "The server's address"),
    Key("apiKey", Text, "The key, or ${NAME} for a variable"),
    Key("apiKeyHelper", Text, "A command that prints the key"),
    Key("apiKeyHelperTtlMs", Whole(0), "Milliseconds for which that key is kept"),
    Key("extraHeaders", PAIRS, "Headers for each request"),
    Key("extraArgs", Map(&[], &Any), "Fields for each request's body. A null removes one"),
    Key("maxContextLimit", Whole(1_024), "Its window, in tokens"),
    Key("maxOutputTokens", Whole(1), "The most tokens of one reply"),
    Key("noImageSupport", Flag, "It cannot see pictures"),
    Key("bedrock", BEDROCK, "It is served by Amazon Bedrock"),
]);

const BEDROCK: Shape = Object(&[
    Key("awsRegion", Text, "The region"),
    Key("awsProfile", Text, "The profile to take keys from"),
    Key("awsCredentialExport", Text, "A command that prints AWS keys"),
    Key("bedrockBaseUrl", Text, "An address in place of the region's"),
]);

const ROUTER: Shape = Object(&[
    Key("pool", TEXTS, "The models to choose from, cheapest first"),
    Key("exclude", TEXTS, "Patterns of models that are never chosen"),
    Key("verify", Text, "A command that fails when the work is wrong"),
    Key("planner", Text, "A model that reads each task and advises"),
    Key("guidance", Text, "What that model should know of your tasks"),
    Key("preference", Either(&[Words(&["cheapest", "balanced", "best"]), Share]), "Cost against quality"),
]);

const MODEL_POLICY: Shape = Object(&[
    Key("allowedModelIds", TEXTS, "Patterns of the only models allowed"),
    Key("blockedModelIds", TEXTS, "Patterns of models that are not allowed"),
    Key("allowedBaseUrls", TEXTS, "A model's address must start with one of these"),
    Key("allowCustomModels", Flag, "With false, a model must be at its provider's own address"),
]);

const EMBEDDINGS: Shape = Object(&[
    Key("model", Text, "OWNER/NAME, or the server's name for it"),
    Key("url", Text, "The server. Without one, drover runs the model itself"),
]);

const WEB_SEARCH: Shape = Object(&[
    Key("provider", Words(&["searxng", "brave"]), "The kind of service"),
    Key("url", Text, "Its address"),
]);

const PERMISSIONS: Shape = Object(&[
    Key("allow", TEXTS, "Calls that run unasked, such as Bash(npm run *)"),
    Key("ask", TEXTS, "Calls that always ask"),
    Key("deny", TEXTS, "Calls that never run"),
    Key("additionalDirectories", TEXTS, "Further folders that may be written"),
    Key(
        "defaultMode",
        Words(&["default", "plan", "dontAsk", "acceptEdits", "auto", "bypassPermissions"]),
        "Claude Code's form of autonomyLevel",
    ),
    Key("disableBypassPermissionsMode", Either(&[Words(&["disable"]), Flag]), "Refuse to skip permissions"),
]);

const PREFIX_RULES: Shape = Object(&[
    Key("version", Any, "Droid's number for this form"),
    Key("rules", List(&PREFIX_RULE), "The rules"),
]);

const PREFIX_RULE: Shape = Object(&[
    Key("id", Text, "Its name"),
    Key("enabled", Flag, "With false, it is passed over"),
    Key("decision", Words(&["allow", "ask", "block"]), "What happens to a command that matches"),
    Key("reason", Text, "Why, for whoever meets the rule"),
    Key(
        "match",
        Object(&[Key("prefix", List(&TEXTS), "Each word, or a list of choices")]),
        "What it matches",
    ),
    Key(
        "tests",
        Object(&[
            Key("match", TEXTS, "Commands that must match"),
            Key("noMatch", TEXTS, "Those that must not"),
        ]),
        "The rule is skipped unless these hold",
    ),
]);

const STAGE: Shape = Words(&["tool-call", "tool-response"]);
const RULING: Shape = Words(&["allow", "deny", "ask-user", "script-policy", "webhook-policy"]);

const TOOL_RULE: Shape = Object(&[
    Key("toolName", Text, "A tool, or * for every tool"),
    Key("tool-name", Text, "Another name for toolName"),
    Key("permission", Either(&[PERMISSION, RULING]), "What happens to a call that matches"),
    Key("eventType", STAGE, "Whether it judges the call or its result"),
    Key("event-type", STAGE, "Another name for eventType"),
    Key("shellInputRegex", Text, "A regular expression for the command"),
    Key("shell-input-regex", Text, "Another name for shellInputRegex"),
    Key("path", Text, "A pattern for the file"),
    Key("domain", Text, "A pattern for the host"),
]);

const PERMISSION: Shape = Object(&[
    Key("type", RULING, "The verdict, or who gives it"),
    Key("script", Text, "The program that decides"),
    Key("webhookUrl", Text, "The address that decides"),
    Key("webhook-url", Text, "Another name for webhookUrl"),
    Key("timeoutMs", Whole(0), "Milliseconds that it may take"),
]);

const SANDBOX: Shape = Object(&[
    Key("enabled", Flag, "Confine commands"),
    Key("failIfUnavailable", Flag, "Run no command if the sandbox cannot start"),
    Key("allowUnsandboxedCommands", Flag, "A command may ask to run outside it"),
    Key("excludedCommands", TEXTS, "Commands that run outside it"),
    Key("confineHooks", Flag, "Run hooks in it"),
    Key("confineMcpServers", Flag, "Run MCP servers' programs in it"),
    Key("filesystem", FILESYSTEM, "Paths"),
    Key("network", NETWORK, "Hosts"),
]);

const FILESYSTEM: Shape = Object(&[
    Key("allowWrite", TEXTS, "Further folders that may be written"),
    Key("denyWrite", TEXTS, "Patterns of what may not be written"),
    Key("allowRead", TEXTS, "Exceptions to what is hidden"),
    Key("denyRead", TEXTS, "Patterns of what may not be read"),
]);

const NETWORK: Shape = Object(&[
    Key("allowedDomains", TEXTS, "Hosts that may be reached, such as *.example.com"),
    Key("deniedDomains", TEXTS, "Hosts that may never be reached"),
]);

const GATE: Shape = Either(&[
    Object(&[Key("model", Text, "The model that is asked"), Key("threshold", Share, "How sure it must be")]),
    False,
]);

const SHIELD: Shape = Object(&[
    Key("risk", GATE, "May flag a line that the rules passed"),
    Key("downgrade", GATE, "May clear a finding"),
]);

const EVENTS: &[&str] = &[
    "PreToolUse",
    "PostToolUse",
    "UserPromptSubmit",
    "Stop",
    "SubagentStop",
    "PreCompact",
    "SessionStart",
    "SessionEnd",
    "Notification",
];

const MATCHER: Key = Key("matcher", TEXTS, "Names between bars, or a regular expression");
const COMMAND_REGEX: Key = Key("commandRegex", TEXTS, "A regular expression for the command");
const METADATA: Key = Key("metadata", Map(&[], &Flag), "Auggie's switches for further fields of the payload");

const HOOK_GROUP: Shape = Object(&[MATCHER, COMMAND_REGEX, METADATA, Key("hooks", List(&HOOK), "What runs")]);

/// It may stand where its group should.
const HOOK: Shape = Object(&[
    Key("type", Words(&["command", "http"]), "A program, or a request"),
    Key("command", Text, "A line for bash"),
    Key("args", TEXTS, "Arguments, which make the command one word"),
    Key("url", Text, "Where the payload is posted"),
    Key("headers", PAIRS, "Headers for that request"),
    Key("allowedEnvVars", TEXTS, "The variables that those headers may name"),
    Key("timeout", Positive, "Seconds that it may take"),
    Key("async", Flag, "Nothing waits for it"),
    Key("asyncRewake", Flag, "Another name for async"),
    Key("if", Text, "A rule such as Bash(git *), which the call must match"),
    Key("onFailure", Text, "With block, a failure counts as a block"),
    MATCHER,
    COMMAND_REGEX,
    METADATA,
]);

const MARKETPLACE: Shape = Object(&[Key("source", Either(&[LOCATION, Text]), "Where it is")]);

const LOCATION: Shape = Object(&[
    Key("source", Words(&["github", "git", "url", "git-subdir", "local", "directory"]), "The kind of place"),
    Key("repo", Text, "OWNER/REPO on GitHub"),
    Key("url", Text, "A git URL"),
    Key("path", Text, "A folder, here or in the repository"),
    Key("ref", Text, "A branch or a tag"),
    Key("sha", Text, "The commit that it must be at"),
]);

const TRANSPORT: Shape = Words(&["stdio", "http", "streamable-http", "sse"]);

const SERVER: Shape = Object(&[
    Key("type", TRANSPORT, "How it is reached"),
    Key("transport", TRANSPORT, "Another name for type"),
    Key("command", Text, "Its program"),
    Key("args", List(&Any), "That program's arguments"),
    Key("env", Map(&[], &Any), "Its variables"),
    Key("cwd", Text, "Its working directory"),
    Key("sandbox", Flag, "Run it in the sandbox"),
    Key("url", Text, "Its address"),
    Key("serverUrl", Text, "Another name for url"),
    Key("httpUrl", Text, "Another name for url"),
    Key("headers", PAIRS, "Headers for each request"),
    Key("oauth", Either(&[OAUTH, Flag]), "What a login cannot discover, or false for no login"),
    Key("timeoutMs", Whole(1), "Milliseconds that a call may take"),
    Key("disabled", Flag, "It is off"),
    Key("enabled", Flag, "With false, it is off"),
    Key("enabledTools", TEXTS, "Patterns of the only tools to offer"),
    Key("disabledTools", TEXTS, "Patterns of tools to leave out"),
]);

const OAUTH: Shape = Object(&[
    Key("scopes", TEXTS, "The scopes to ask for"),
    Key("clientId", Text, "A client that is registered already"),
    Key("clientSecret", Text, "That client's secret"),
    Key("clientMetadataUrl", Text, "The address of a client's metadata"),
    Key("authorizationServerIssuer", Text, "The issuer to log in at"),
    Key("callbackPort", Whole(0), "The port that the browser comes back to"),
]);

const MCP_POLICY: Shape = Object(&[
    Key("allowlist", TEXTS, "The only hosts, addresses and commands that may be servers"),
    Key("enabled", Flag, "With false, the list is passed over"),
]);

const MISSION_MODELS: Shape = Object(&[
    Key("workerModel", Text, "The model that builds"),
    Key("workerReasoningEffort", EFFORT, "How hard that model reasons"),
    Key("validationWorkerModel", Text, "The model that checks"),
    Key("validationWorkerReasoningEffort", EFFORT, "How hard that model reasons"),
    Key("skipScrutiny", Flag, "Do not review each milestone"),
    Key("skipUserTesting", Flag, "Do not try each milestone as a user"),
]);

const MISSION_POLICY: Shape = Object(&[
    Key("restrictedAccess", Flag, "Only the listed users may"),
    Key("allowedUserIds", TEXTS, "Their names on this machine"),
]);
