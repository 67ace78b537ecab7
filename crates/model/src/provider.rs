//! Where each provider is, how it knows its user, and which wire it speaks.

use url::Url;

use crate::cloud::Cloud;
use crate::dialect::{self, Dialect};
use crate::wire::Wire;

#[derive(Debug)]
pub(crate) struct Provider {
    pub(crate) name: &'static str,
    pub(crate) wire: Wire,
    pub(crate) hosting: Hosting,
    /// On a cloud, the wire follows from the model and the address from the account.
    pub(crate) cloud: Option<Cloud>,
    pub(crate) base_url: &'static str,
    pub(crate) base_url_var: &'static str,
    /// The first variable that is set counts.
    pub(crate) keys: &'static [(&'static str, Auth)],
    dialect: &'static Dialect,
    /// How the ids of its own models start.
    id_prefixes: &'static [&'static str],
    /// What a first run uses. Without one, the server is asked.
    pub(crate) default_model: Option<&'static str>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Hosting {
    /// Someone else's, behind a key.
    Service,
    /// The user's own server, which a first run tries only when its address is set.
    Own,
    /// The user's own, on a usual port that a first run tries.
    Desktop,
}

/// The header that carries a key.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Auth {
    Bearer,
    Header(&'static str),
}

const OPENAI_CHAT: Provider = Provider {
    name: "openai-chat",
    wire: Wire::Chat,
    hosting: Hosting::Service,
    cloud: None,
    base_url: "https://api.openai.com/v1",
    base_url_var: "OPENAI_BASE_URL",
    keys: &[("OPENAI_API_KEY", Auth::Bearer)],
    dialect: &dialect::PLAIN,
    id_prefixes: &[],
    default_model: None,
};

/// In the order in which a first run prefers them.
pub(crate) static PROVIDERS: &[Provider] = &[
    Provider {
        name: "anthropic",
        wire: Wire::Messages,
        base_url: "https://api.anthropic.com",
        base_url_var: "ANTHROPIC_BASE_URL",
        keys: &[("ANTHROPIC_API_KEY", Auth::Header("x-api-key")), ("ANTHROPIC_AUTH_TOKEN", Auth::Bearer)],
        default_model: Some("claude-sonnet-5-5"),
        ..OPENAI_CHAT
    },
    Provider {
        name: "openai",
        wire: Wire::Responses,
        dialect: &dialect::OPENAI,
        id_prefixes: &["gpt-4", "gpt-5", "gpt-6"],
        default_model: Some("gpt-6.2-sol"),
        ..OPENAI_CHAT
    },
    OPENAI_CHAT,
    Provider {
        name: "gemini",
        wire: Wire::Gemini,
        base_url: "https://generativelanguage.googleapis.com/v1beta",
        base_url_var: "GEMINI_BASE_URL",
        keys: &[("GEMINI_API_KEY", Auth::Header("x-goog-api-key"))],
        default_model: Some("gemini-3.8-flash"),
        ..OPENAI_CHAT
    },
    Provider {
        name: "openrouter",
        base_url: "https://openrouter.ai/api/v1",
        base_url_var: "OPENROUTER_BASE_URL",
        keys: &[("OPENROUTER_API_KEY", Auth::Bearer)],
        dialect: &dialect::OPENROUTER,
        default_model: Some("anthropic/claude-sonnet-5.5"),
        ..OPENAI_CHAT
    },
    Provider {
        name: "deepseek",
        base_url: "https://api.deepseek.com/v1",
        base_url_var: "DEEPSEEK_BASE_URL",
        keys: &[("DEEPSEEK_API_KEY", Auth::Bearer)],
        dialect: &dialect::DEEPSEEK,
        id_prefixes: &["deepseek-"],
        default_model: Some("deepseek-flash"),
        ..OPENAI_CHAT
    },
    Provider {
        name: "kimi",
        base_url: "https://api.moonshot.ai/v1",
        base_url_var: "MOONSHOT_BASE_URL",
        keys: &[("MOONSHOT_API_KEY", Auth::Bearer)],
        dialect: &dialect::KIMI,
        id_prefixes: &["kimi-"],
        default_model: Some("kimi-k3.1-pro"),
        ..OPENAI_CHAT
    },
    Provider {
        name: "glm",
        base_url: "https://api.z.ai/api/paas/v4",
        base_url_var: "ZAI_BASE_URL",
        keys: &[("ZAI_API_KEY", Auth::Bearer)],
        dialect: &dialect::GLM,
        id_prefixes: &["glm-"],
        default_model: Some("glm-5.4"),
        ..OPENAI_CHAT
    },
    Provider {
        name: "groq",
        base_url: "https://api.groq.com/openai/v1",
        base_url_var: "GROQ_BASE_URL",
        keys: &[("GROQ_API_KEY", Auth::Bearer)],
        dialect: &dialect::GROQ,
        default_model: Some("openai/gpt-oss-120b"),
        ..OPENAI_CHAT
    },
    Provider {
        name: "mistral",
        base_url: "https://api.mistral.ai/v1",
        base_url_var: "MISTRAL_BASE_URL",
        keys: &[("MISTRAL_API_KEY", Auth::Bearer)],
        dialect: &dialect::MISTRAL,
        id_prefixes: &["mistral-", "magistral-", "devstral-", "codestral-", "ministral-"],
        default_model: Some("mistral-medium-latest"),
        ..OPENAI_CHAT
    },
    Provider {
        name: "vertex",
        cloud: Some(Cloud::Vertex),
        base_url: "https://aiplatform.googleapis.com",
        base_url_var: "VERTEX_BASE_URL",
        keys: &[("VERTEX_ACCESS_TOKEN", Auth::Bearer)],
        ..OPENAI_CHAT
    },
    Provider {
        name: "bedrock",
        cloud: Some(Cloud::Bedrock),
        base_url: "https://bedrock-runtime.us-east-1.amazonaws.com",
        base_url_var: "BEDROCK_BASE_URL",
        keys: &[("AWS_BEARER_TOKEN_BEDROCK", Auth::Bearer)],
        ..OPENAI_CHAT
    },
    Provider {
        name: "azure",
        cloud: Some(Cloud::Azure),
        base_url: "https://NAME.openai.azure.com",
        base_url_var: "AZURE_OPENAI_ENDPOINT",
        keys: &[("AZURE_OPENAI_API_KEY", Auth::Header("api-key"))],
        dialect: &dialect::OPENAI,
        ..OPENAI_CHAT
    },
    Provider {
        name: "vllm",
        hosting: Hosting::Own,
        base_url: "http://127.0.0.1:8000/v1",
        base_url_var: "VLLM_BASE_URL",
        keys: &[("VLLM_API_KEY", Auth::Bearer)],
        dialect: &dialect::TEMPLATED,
        ..OPENAI_CHAT
    },
    Provider {
        name: "ollama",
        hosting: Hosting::Desktop,
        base_url: "http://127.0.0.1:11434/v1",
        base_url_var: "OLLAMA_HOST",
        keys: &[("OLLAMA_API_KEY", Auth::Bearer)],
        ..OPENAI_CHAT
    },
    Provider {
        name: "llamacpp",
        hosting: Hosting::Desktop,
        base_url: "http://127.0.0.1:8080/v1",
        base_url_var: "LLAMACPP_BASE_URL",
        keys: &[("LLAMACPP_API_KEY", Auth::Bearer)],
        dialect: &dialect::TEMPLATED,
        ..OPENAI_CHAT
    },
    Provider {
        name: "lmstudio",
        hosting: Hosting::Desktop,
        base_url: "http://127.0.0.1:1234/v1",
        base_url_var: "LMSTUDIO_BASE_URL",
        keys: &[("LMSTUDIO_API_KEY", Auth::Bearer)],
        ..OPENAI_CHAT
    },
];

impl Provider {
    pub(crate) fn named(name: &str) -> Option<&'static Self> {
        PROVIDERS.iter().find(|provider| provider.name == name)
    }

    /// The provider that stands for any compatible server.
    pub(crate) fn compatible() -> &'static Self {
        &OPENAI_CHAT
    }

    /// For a compatible server, the dialect of the service at that host, else of the model's maker.
    pub(crate) fn dialect(&'static self, base: &Url, id: &str) -> &'static Dialect {
        if self.name != OPENAI_CHAT.name {
            return self.dialect.for_model(id);
        }
        let services = || PROVIDERS.iter().filter(|provider| provider.hosting == Hosting::Service);
        let by_host = services().find(|service| service.base_url.split('/').nth(2) == base.host_str());
        let by_id =
            || services().find(|service| service.id_prefixes.iter().any(|start| id.starts_with(start)));
        by_host.or_else(by_id).unwrap_or(self).dialect.for_model(id)
    }
}
