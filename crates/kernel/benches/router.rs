//! Times the router's choice for a short prompt, and for one with a large paste.

use std::hint::black_box;
use std::sync::Arc;
use std::time::Instant;

use drover_kernel::State;
use drover_kernel::router::{Candidate, Router};
use drover_protocol::{Entry, Event, Prompt};

const RUNS: usize = 1_001;

fn main() {
    let candidate = |model: &str| Candidate {
        model: model.into(),
        price: None,
        window: None,
        sees_images: true,
        cache_life_ms: 0,
    };
    let pool = ["small", "middle", "large"].map(candidate);
    let router = Router { pool: &pool, preference: 0.5, verifies: false };
    for text in ["Add a flag that prints the version".into(), "the next line of a log\n".repeat(50_000)] {
        let (bytes, mut state) = (text.len(), State::default());
        let events = [
            Event::Configured(Arc::default()),
            Event::Prompted(Prompt { text, ..Prompt::default() }),
            Event::Delivered { context: Vec::new() },
        ];
        for (seq, event) in (0..).zip(events) {
            state.apply(&Entry { seq, at: 0, event });
        }
        let time = |_| {
            let began = Instant::now();
            black_box(router.choose(black_box(&state), 0, None));
            began.elapsed()
        };
        let mut times: Vec<_> = (0..RUNS).map(time).collect();
        times.sort();
        println!("A prompt of {bytes} bytes: median {:?}", times[RUNS / 2]);
    }
}
