//! What the targets share: a model on each wire, and mutations that leave JSON whole.

use std::sync::LazyLock;

use drover_model::{Client, Model, Timeouts, encode};
use drover_protocol::Request;
use fastrand::Rng;
use serde_json::{Value, json};

/// Nothing is ever sent to these. The last speaks Bedrock's frames.
pub static CLIENTS: LazyLock<[Client; 5]> = LazyLock::new(|| {
    let env = |name: &str| match name {
        _ if name.ends_with("_BASE_URL") => Some("http://127.0.0.1:1".to_owned()),
        "AWS_REGION" => Some("eu-west-1".into()),
        _ => (name.ends_with("_API_KEY") || name == "AWS_BEARER_TOKEN_BEDROCK").then(|| "key".into()),
    };
    let names = [
        "anthropic/claude-sonnet-5-5",
        "openai/gpt-6.2-sol",
        "openai-chat/local",
        "gemini/gemini-2.5-pro",
        "bedrock/us.anthropic.claude-sonnet-5-5",
    ];
    names.map(|name| Client::new(Model::resolve(name, &env).unwrap(), Timeouts::default()))
});

pub fn assert_sendable(client: &Client, request: Request<'_>) {
    let body = encode(client.model(), request, &|_| None);
    serde_json::from_slice::<serde::de::IgnoredAny>(body.bytes()).unwrap();
}

pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap().block_on(future)
}

/// For inputs with an object on most lines. Changes to bytes alone would seldom get past the JSON parser.
pub fn mutate_lines(data: &mut [u8], size: usize, most: usize, seed: u32) -> usize {
    match mutated(&data[..size], &mut Rng::with_seed(seed.into())).filter(|text| text.len() <= most) {
        Some(text) => {
            data[..text.len()].copy_from_slice(text.as_bytes());
            text.len()
        }
        None => libfuzzer_sys::fuzzer_mutate(data, size, most),
    }
}

fn mutated(data: &[u8], rng: &mut Rng) -> Option<String> {
    let mut lines: Vec<String> = str::from_utf8(data).ok()?.split_inclusive('\n').map(Into::into).collect();
    let objects = Vec::from_iter((0..lines.len()).filter(|at| lines[*at].contains('{')));
    let (one, other) = (*rng.choice(&objects)?, *rng.choice(&objects)?);
    let object = |line: &str| serde_json::from_str::<Value>(&line[line.find('{')?..]).ok();
    match rng.u8(..10) {
        0 | 1 => return None,
        2 => lines.swap(one, other),
        3 => drop(lines.remove(one)),
        4 => lines.insert(one, lines[other].clone()),
        _ => {
            let (mut value, mut donor) = (object(&lines[one])?, object(&lines[other])?);
            let odd = json!([
                null,
                true,
                0,
                1,
                -1,
                1e308,
                u64::MAX,
                i64::MAX,
                i64::MIN,
                "",
                " ",
                "é",
                [],
                {},
                [null]
            ]);
            let node = any_node(&mut value, rng);
            *node = match rng.u8(..4) {
                0 => any_node(&mut donor, rng).take(),
                1 | 2 if node.is_number() => odd[rng.usize(2..9)].clone(),
                _ => rng.choice(odd.as_array()?)?.clone(),
            };
            lines[one] = format!("{}{value}\n", lines[one].split('{').next()?);
        }
    }
    Some(lines.concat())
}

fn any_node<'a>(value: &'a mut Value, rng: &mut Rng) -> &'a mut Value {
    let count = value.as_array().map(Vec::len).or(value.as_object().map(serde_json::Map::len));
    if count.unwrap_or(0) == 0 || rng.u8(..8) == 0 {
        return value;
    }
    let child = match value {
        Value::Array(items) => rng.choice(items.iter_mut()),
        object => rng.choice(object.as_object_mut().unwrap().values_mut()),
    };
    any_node(child.unwrap(), rng)
}
