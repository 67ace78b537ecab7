//! What one end of a JSON-RPC connection sends to the other.
#![no_main]

use drover_fuzz::{block_on, mutate_lines};
use drover_protocol::{Callback, Method, Notification};
use drover_sdk::wire::{Incoming, Peer, Transport};
use libfuzzer_sys::{fuzz_mutator, fuzz_target};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt, duplex};

const LONGEST: usize = 2_000;

fuzz_mutator!(|data: &mut [u8], size: usize, most: usize, seed: u32| {
    mutate_lines(data, size, most, seed)
});

fuzz_target!(|data: &[u8]| {
    let (messages, answers) = block_on(exchange(data, 1 << 16));
    assert_eq!((messages.clone(), answers.clone()), block_on(exchange(data, 1 + data.len() % 23)));
    for answer in answers.lines() {
        assert!(serde_json::from_str::<Value>(answer).unwrap()["error"]["code"].is_i64());
    }
    for message in &messages {
        survives::<Method>(message);
        survives::<Notification>(message);
        survives::<Callback>(message);
    }
});

/// The requests that get through when `size` bytes come at a time, and what is answered to the rest.
async fn exchange(data: &[u8], size: usize) -> (Vec<(String, Value)>, String) {
    let ((reader, mut sent), (mut heard, writer)) = (duplex(size), duplex(1 << 20));
    let (_, pump) = Peer::new(Transport::lines(reader, writer, LONGEST));
    let (mut messages, mut answers) = (Vec::new(), String::new());
    // The other end hangs up on a line that is too long or not UTF-8.
    let send = async move { sent.write_all(data).await.ok() };
    let receive = pump.run(|incoming| messages.push((incoming.method, incoming.params)));
    tokio::join!(send, receive, heard.read_to_string(&mut answers)).2.unwrap();
    (messages, answers)
}

fn survives<T: Serialize + DeserializeOwned>((method, params): &(String, Value)) {
    let Ok(message) = (Incoming { id: None, method: method.clone(), params: params.clone() }).parse::<T>()
    else {
        return;
    };
    let written = json!(message);
    assert_eq!(json!(serde_json::from_str::<T>(&written.to_string()).unwrap()), written);
}
