//! A session's log, as the engine reads it and the kernel folds it.
#![no_main]

#[allow(dead_code)]
#[path = "../../../crates/engine/src/log.rs"]
mod log;

use std::ops::ControlFlow;

use drover_fuzz::{CLIENTS, assert_sendable, mutate_lines};
use drover_kernel::State;
use drover_protocol::{Entry, Message, StopCause};
use libfuzzer_sys::{fuzz_mutator, fuzz_target};

fuzz_mutator!(|data: &mut [u8], size: usize, most: usize, seed: u32| {
    mutate_lines(data, size, most, seed)
});

fuzz_target!(|data: &[u8]| {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, data).unwrap();
    let mut state = State::default();
    let fold = |entry| {
        state.apply(&entry);
        let _ = (state.next(), state.context_tokens(), state.over_budget());
    };
    // It is of a later format.
    if log::replay(file.path(), fold).is_err() {
        return;
    }
    let _ = (state.summary(StopCause::Completed), state.unfinished());
    if let Some(request) = state.render() {
        for pair in request.messages.windows(2) {
            let Message::Assistant(reply) = &pair[0] else { continue };
            let results = if let Message::Results(results) = &pair[1] { &results[..] } else { &[] };
            if !std::ptr::eq(&pair[1], request.messages.last().unwrap()) {
                assert_eq!(results.len(), reply.calls.len());
            }
        }
        assert_sendable(&CLIENTS[data.len() % CLIENTS.len()], request);
    }

    let entry: Entry = serde_json::from_str(r#"{"seq":9,"at":1,"type":"prompted","text":"More."}"#).unwrap();
    log::Writer::open(file.path()).unwrap().append(&entry).unwrap();
    let mut last = None;
    log::read(file.path(), |entry| {
        last = Some(entry);
        ControlFlow::Continue(())
    })
    .unwrap();
    assert_eq!(last, Some(entry));
});
