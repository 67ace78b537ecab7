//! The semantic stage, against a server that knows one pair of synonyms.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::mpsc::{self, Receiver};

use drover_testkit::Step;
use serde_json::{Value, json};

use super::{library, paths};
use crate::{assert_has, assert_lacks, configure, done, script};

/// The settings that name it, and each request as it came.
fn server() -> (Value, Receiver<String>) {
    let (listener, (sender, requests)) = (TcpListener::bind("127.0.0.1:0").unwrap(), mpsc::channel());
    let url = format!("http://{}/v1/", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten().map(BufReader::new) {
            let head: Vec<_> =
                stream.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
            let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")).unwrap();
            let body: Value = serde_json::from_reader(stream.by_ref().take(length.parse().unwrap())).unwrap();
            let item = |(index, text): (usize, &Value)| {
                let is_about_eviction = ["evict", "purge"].iter().any(|word| text.to_string().contains(word));
                json!({"index": index, "embedding": [u8::from(is_about_eviction), 0.2]})
            };
            let data: Vec<_> = body["input"].as_array().unwrap().iter().enumerate().rev().map(item).collect();
            let _ = sender.send(format!("{head:?} {body}"));
            let _ = write!(
                stream.get_mut(),
                "HTTP/1.1 200 OK\r\nconnection: close\r\n\r\n{}",
                json!({"data": data})
            );
        }
    });
    (json!({"url": url, "model": "tiny"}), requests)
}

#[test]
fn filled_vectors_find_what_shares_no_word_and_are_not_asked_for_twice() {
    let (mut project, (embeddings, requests)) = (library([done()]), server());
    let sent = || requests.try_iter().collect::<String>();
    project.write("denied.py", "walrus = 1\n");
    assert!(paths(&project, "purge").is_empty());

    project.env.insert("DROVER_EMBEDDINGS_API_KEY", "test-key-vectors".into());
    configure(
        &project,
        json!({"embeddings": embeddings, "sandbox": {"filesystem": {"denyRead": ["denied.py"]}}}),
    );
    project.exec(&["--wait-for-indexing", "go"]).exits(0);
    let filling = sent();
    for part in ["POST /v1/embeddings", "Bearer test-key-vectors", "\"model\":\"tiny\"", "evict_oldest"] {
        assert_has(&filling, part);
    }
    assert_lacks(&filling, "walrus");
    assert_eq!(paths(&project, "purge"), ["store/cache.rs"]);
    assert_has(&sent(), r#""input":["purge"]"#);

    project.write("net/retry.py", "def fresh(): pass\n");
    assert_eq!(paths(&project, "fresh")[0], "net/retry.py");
    assert_has(&sent(), r#""input":["net/retry.py fresh\ndef fresh(): pass","fresh"]"#);
}

#[test]
fn code_goes_to_no_server_that_is_untrusted_or_forbidden() {
    let (project, (embeddings, requests)) = (library([]), server());
    project.write(".drover/settings.json", json!({"embeddings": embeddings}).to_string());
    assert_has(&project.drover(&["search", "Backoff"]).exits(0).stderr, "not trusted yet");
    configure(&project, json!({"modelPolicy": {"allowCustomModels": false}}));
    assert_has(&project.drover(&["search", "--trust", "Backoff"]).exits(0).stderr, "allowCustomModels");
    assert_eq!(requests.try_iter().count(), 0);
}

#[test]
fn search_works_while_the_server_does_not() {
    let project = library([]);
    configure(
        &project,
        json!({"embeddings": {"url": format!("{}/v1", project.server.url()), "model": "tiny"}}),
    );
    let warns = |warning| {
        let run = project.drover(&["search", "Backoff"]).exits(0);
        assert_has(&run.stdout, "net/retry.py");
        assert_has(&run.stderr, warning);
    };
    project.server.route_status("/v1/embeddings", 503);
    warns("HTTP 503");
    project.server.route("/v1/embeddings", json!({"data": []}));
    warns("one embedding for each text");
    configure(&project, json!({"embeddings": "on"}));
    assert_has(&project.drover(&["search", "Backoff"]).exits(2).stderr, "embeddings");
}

#[test]
fn secrets_are_masked_in_what_is_returned_and_sent() {
    const VALUE: &str = "plain words for a test";
    let (project, (embeddings, requests)) = (library([]), server());
    configure(&project, json!({"embeddings": embeddings}));
    crate::secrets::set(&project, "PHRASE", VALUE).exits(0);
    crate::secrets::set(&project, "NAME", "walrus_tusk_1234").exits(0);
    project.write("keys.py", format!("def walrus_tusk_1234():\n    return '{VALUE}'\n"));
    // Wherever a long text is cut for the embedder, it goes through a value.
    (0..3).for_each(|at| project.write(format!("{at}.txt"), "-".repeat(at * 7) + &VALUE.repeat(90)));

    let query = format!("walrus {VALUE}");
    let code = "return await tools.CodeSearch({query: 'walrus'})";
    let steps = [Step::call("CodeSearch", json!({"query": "walrus"})), script(code), done()];
    project.exec_with(steps, &["--wait-for-indexing", "go"]).exits(0);
    let mut texts = project.results();
    texts.push(project.drover(&["search", &query]).exits(0).stdout);
    texts.push(project.drover(&["search", "--json", &query]).exits(0).stdout);
    texts.push(requests.try_iter().collect());
    for text in texts {
        assert_has(&text, "def [secret:NAME]()");
        assert_has(&text, "return '[secret:PHRASE]'");
        for part in ["plain", "words", "tusk"] {
            assert_lacks(&text, part);
        }
    }
}
