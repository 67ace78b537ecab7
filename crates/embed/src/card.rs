//! What a model's small files say about it: its shape, and how text goes in and a vector comes out.

use std::path::Path;
use std::{fs, io};

use serde::Deserialize;
use serde_json::Value;

use crate::wordpiece::Casing;
use crate::{Side, unreadable};

const CONFIG: &str = "config.json";
const TOKENIZER: &str = "tokenizer_config.json";
const MODULES: &str = "modules.json";
const POOLING: &str = "1_Pooling/config.json";
const LIMITS: &str = "sentence_bert_config.json";
const PROMPTS: &str = "config_sentence_transformers.json";

/// Families that need a prefix on queries and on passages, and say so only in prose. Each is a word of the folder's name.
const PREFIXES: [(&str, [&str; 2]); 2] = [
    ("e5", ["query: ", "passage: "]),
    ("bge", ["Represent this sentence for searching relevant passages: ", ""]),
];

/// A model that drover can run, but for its vocabulary and weights.
pub struct Card {
    pub(crate) shape: Shape,
    pub(crate) casing: Casing,
    pub(crate) max_tokens: usize,
    /// The first token stands for the text, and not the mean of them all.
    pub(crate) pools_first: bool,
    prefixes: [String; 2],
}

#[derive(Deserialize)]
pub(crate) struct Shape {
    pub(crate) hidden_size: usize,
    pub(crate) intermediate_size: usize,
    pub(crate) num_hidden_layers: usize,
    pub(crate) num_attention_heads: usize,
    pub(crate) max_position_embeddings: usize,
    pub(crate) layer_norm_eps: Option<f32>,
}

impl Card {
    /// Only the first is required.
    pub const FILES: [&str; 6] = [CONFIG, TOKENIZER, MODULES, POOLING, LIMITS, PROMPTS];

    /// # Errors
    /// Which file is missing or damaged, or what kind of model it is instead.
    pub fn read(folder: &Path) -> Result<Self, String> {
        let [config, tokenizer, modules, pooling, limits, prompts] =
            Self::FILES.map(|name| match fs::read_to_string(folder.join(name)) {
                Ok(text) => serde_json::from_str::<Value>(text.trim_start_matches('\u{feff}'))
                    .map_err(unreadable(name)),
                Err(error) if error.kind() == io::ErrorKind::NotFound && name != CONFIG => Ok(Value::Null),
                Err(error) => Err(unreadable(name)(error)),
            });
        let (config, tokenizer, pooling, prompts) = (config?, tokenizer?, pooling?, prompts?);
        for (file, key, known) in [
            (&config, "model_type", "bert"),
            (&config, "hidden_act", "gelu"),
            (&config, "position_embedding_type", "absolute"),
            (&tokenizer, "tokenizer_class", "BertTokenizer"),
        ] {
            if let Some(found) = file[key].as_str().filter(|found| found.trim_end_matches("Fast") != known) {
                return Err(format!("its `{key}` is {found:?}, and drover runs only {known:?}"));
            }
        }
        let is_plain =
            |kind: &&str| ["Transformer", "Pooling", "Normalize"].iter().any(|end| kind.ends_with(end));
        let modules = modules?;
        let mut kinds = modules.as_array().into_iter().flatten().filter_map(|module| module["type"].as_str());
        if let Some(kind) = kinds.find(|kind| !is_plain(kind)) {
            return Err(format!("it has a module {kind:?}, which drover does not run"));
        }
        let pools_first = pooling["pooling_mode_cls_token"] == true;
        if !pools_first && pooling["pooling_mode_mean_tokens"] == false {
            return Err("it pools neither by the mean nor by the first token".into());
        }
        let shape = Shape::deserialize(&config).map_err(unreadable(CONFIG))?;
        let Shape { hidden_size, num_attention_heads, max_position_embeddings, .. } = shape;
        if hidden_size == 0 || !hidden_size.is_multiple_of(num_attention_heads) || max_position_embeddings < 2
        {
            return Err(format!("the sizes in {CONFIG} do not fit together"));
        }
        let lowers = tokenizer["do_lower_case"] != false;
        let max_tokens = limits?["max_seq_length"].as_u64().map_or(usize::MAX, |tokens| tokens as usize);
        let name = folder.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        let family = PREFIXES.iter().find(|(family, _)| name.split(['-', '_']).any(|word| word == *family));
        let [query, passage] = family.map(|(_, prefixes)| *prefixes).unwrap_or_default();
        let prompt = |key: &str| prompts["prompts"][key].as_str().filter(|prompt| !prompt.is_empty());
        Ok(Self {
            casing: Casing { lowers, strips_accents: tokenizer["strip_accents"].as_bool().unwrap_or(lowers) },
            max_tokens: max_tokens.clamp(2, max_position_embeddings),
            pools_first,
            prefixes: [
                prompt("query").unwrap_or(query).into(),
                prompt("document").or(prompt("passage")).unwrap_or(passage).into(),
            ],
            shape,
        })
    }

    pub(crate) fn prefix(&self, side: Side) -> &str {
        &self.prefixes[usize::from(side == Side::Passage)]
    }
}
