//! The language that a file's extension stands for.

const LANGUAGES: &[(&str, &[&str])] = &[
    ("C", &[".c", ".h"]),
    ("C#", &[".cs"]),
    ("C++", &[".cc", ".cpp", ".cxx", ".hh", ".hpp"]),
    ("CSS", &[".css", ".less", ".scss"]),
    ("Dart", &[".dart"]),
    ("Elixir", &[".ex", ".exs"]),
    ("Go", &[".go"]),
    ("HTML", &[".htm", ".html"]),
    ("Haskell", &[".hs"]),
    ("JSON", &[".json", ".jsonc"]),
    ("Java", &[".java"]),
    ("JavaScript", &[".cjs", ".js", ".jsx", ".mjs"]),
    ("Kotlin", &[".kt", ".kts"]),
    ("Lua", &[".lua"]),
    ("Markdown", &[".md", ".mdx"]),
    ("PHP", &[".php"]),
    ("Python", &[".ipynb", ".py", ".pyi"]),
    ("Ruby", &[".rb"]),
    ("Rust", &[".rs"]),
    ("SQL", &[".sql"]),
    ("Scala", &[".scala"]),
    ("Shell", &[".bash", ".sh", ".zsh"]),
    ("Svelte", &[".svelte"]),
    ("Swift", &[".swift"]),
    ("TOML", &[".toml"]),
    ("Terraform", &[".tf"]),
    ("TypeScript", &[".cts", ".mts", ".ts", ".tsx"]),
    ("Vue", &[".vue"]),
    ("YAML", &[".yaml", ".yml"]),
    ("Zig", &[".zig"]),
];

pub(crate) fn of(extension: &str) -> Option<&str> {
    LANGUAGES.iter().find(|(_, extensions)| extensions.contains(&extension)).map(|(name, _)| *name)
}
