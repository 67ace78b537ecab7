//! A model that drover fetches and runs itself. This one is tiny, and knows one pair of synonyms.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::mpsc::{self, Receiver};

use drover_testkit::Project;
use serde_json::{Map, Value, json};

use super::{library, paths};
use crate::{assert_has, assert_lacks, configure, done};

const NAME: &str = "acme/tiny";
const FOLDER: &str = "../hub/acme/tiny";

fn config() -> Value {
    json!({
        "model_type": "bert", "hidden_size": 4, "intermediate_size": 4, "num_hidden_layers": 1,
        "num_attention_heads": 2, "max_position_embeddings": 64,
    })
}

/// Its layer passes each token through, and `evict` and `purge` are the only words with a direction.
fn weights() -> Vec<u8> {
    let (mut header, mut data) = (Map::new(), Vec::new());
    let mut add = |name: String, shape: &[usize], start: &[f32]| {
        let from = data.len();
        let numbers = start.iter().chain(std::iter::repeat(&0.0)).take(shape.iter().product());
        data.extend(numbers.flat_map(|number| number.to_le_bytes()));
        header.insert(name, json!({"dtype": "F32", "shape": shape, "data_offsets": [from, data.len()]}));
    };
    let (eviction, start) = ([1.0, -1.0, 0.0, 0.0], [0.0, 0.0, 1.0, -1.0]);
    add("embeddings.word_embeddings.weight".into(), &[5, 4], &[eviction, eviction, start].concat());
    add("embeddings.position_embeddings.weight".into(), &[64, 4], &[]);
    add("embeddings.token_type_embeddings.weight".into(), &[1, 4], &[]);
    let layer = |name| format!("encoder.layer.0.{name}");
    let attention = ["attention.self.query", "attention.self.key", "attention.self.value"];
    for name in attention.into_iter().chain(["attention.output.dense", "intermediate.dense", "output.dense"])
    {
        add(layer(name) + ".weight", &[4, 4], &[]);
        add(layer(name) + ".bias", &[4], &[]);
    }
    for name in ["embeddings".into(), layer("attention.output"), layer("output")] {
        add(format!("{name}.LayerNorm.weight"), &[4], &[1.0; 4]);
        add(format!("{name}.LayerNorm.bias"), &[4], &[]);
    }
    let header = Value::from(header).to_string();
    [&(header.len() as u64).to_le_bytes(), header.as_bytes(), &data].concat()
}

/// A project, and the requests to its hub, which redirects each to the file itself.
fn with_hub() -> (Project, Receiver<String>) {
    let mut project = library([]);
    project.write(format!("{FOLDER}/config.json"), config().to_string());
    project.write(format!("{FOLDER}/vocab.txt"), "evict\npurge\n[CLS]\n[UNK]\n[SEP]\n");
    project.write(format!("{FOLDER}/model.safetensors"), weights());
    let (listener, (sender, requests)) = (TcpListener::bind("127.0.0.1:0").unwrap(), mpsc::channel());
    project.env.insert("HF_ENDPOINT", format!("http://{}/", listener.local_addr().unwrap()));
    let root = project.outside().join("hub");
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map(Result::unwrap);
            let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            let path = head[0].split(' ').nth(1).unwrap();
            let (status, body) = match (path.split_once("/resolve/main"), fs::read(root.join(&path[1..]))) {
                (Some((model, file)), _) => (format!("302 Found\r\nlocation: {model}{file}"), Vec::new()),
                (None, Ok(bytes)) => ("200 OK".into(), bytes),
                (None, Err(_)) => ("404 Not Found".into(), Vec::new()),
            };
            let _ = sender.send(path.to_owned());
            let head = format!("HTTP/1.1 {status}\r\nconnection: close\r\n\r\n");
            let _ = stream.write_all(&[head.as_bytes(), &body].concat());
        }
    });
    (project, requests)
}

fn use_model(project: &Project, model: &str) {
    configure(project, json!({"embeddings": {"model": model}}));
}

fn warning(project: &Project) -> String {
    let run = project.drover(&["search", "Backoff"]).exits(0);
    assert_has(&run.stdout, "net/retry.py");
    run.stderr
}

#[test]
fn a_model_is_fetched_only_on_command_and_then_finds_what_shares_no_word() {
    let (project, requests) = with_hub();
    use_model(&project, NAME);
    assert_has(&warning(&project), "`drover models fetch acme/tiny`");
    assert_eq!(requests.try_iter().count(), 0);

    assert_has(&project.drover(&["models", "fetch", NAME]).exits(0).stdout, "models/acme/tiny\n");
    requests.try_iter().for_each(drop);
    project.exec_with([done()], &["--wait-for-indexing", "go"]).exits(0);
    assert_eq!(paths(&project, "purge"), ["store/cache.rs"]);
    assert_eq!(requests.try_iter().count(), 0);

    configure(&project, json!({"embeddings": {"model": NAME}, "modelPolicy": {"blockedModelIds": ["tiny"]}}));
    assert_has(&warning(&project), "blockedModelIds");
}

#[test]
fn a_failed_fetch_says_why_and_keeps_the_earlier_copy() {
    let (project, requests) = with_hub();
    project.drover(&["models", "fetch", NAME]).exits(0);
    let fails =
        |name, reason| assert_has(&project.drover(&["models", "fetch", name]).exits(1).stderr, reason);
    fails("acme/absent", "Check the name");
    project.write(format!("{FOLDER}/model.safetensors"), &weights()[..900]);
    fails(NAME, "cannot use model.safetensors");

    requests.try_iter().for_each(drop);
    project.write(format!("{FOLDER}/config.json"), r#"{"model_type": "mpnet"}"#);
    fails(NAME, r#"is "mpnet", and drover runs only "bert""#);
    assert_lacks(&requests.try_iter().collect::<String>(), "safetensors");
    for name in ["tiny", "../tiny", "acme/..", "acme/a/b", "acme/a?b"] {
        assert_has(&project.drover(&["models", "fetch", name]).exits(2).stderr, "is not a name such as");
    }
    assert_eq!(requests.try_iter().count(), 0);

    use_model(&project, NAME);
    assert_eq!(warning(&project), "");
    assert_eq!(project.drover_home().join("models").read_dir().unwrap().count(), 1);
}

#[test]
fn a_folder_is_a_model_too_and_a_damaged_one_leaves_search_lexical() {
    let (project, _) = with_hub();
    use_model(&project, project.path(FOLDER).to_str().unwrap());
    assert_eq!(warning(&project), "");
    for (key, value, reason) in [
        ("hidden_size", json!(8), "does not fit the model"),
        ("num_hidden_layers", json!(2), "it has no encoder.layer.1"),
        ("num_attention_heads", json!(0), "do not fit together"),
        ("max_position_embeddings", json!(65), "does not fit the model"),
        ("hidden_size", json!("4"), "cannot read config.json"),
    ] {
        let mut config = config();
        config[key] = value;
        project.write(format!("{FOLDER}/config.json"), config.to_string());
        assert_has(&warning(&project), reason);
    }
    use_model(&project, "all-minilm");
    assert_has(&warning(&project), "a server needs a `url`");
}
