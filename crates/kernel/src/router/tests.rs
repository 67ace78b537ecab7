//! The policy on made-up logs, with a clock that the test sets.

use std::sync::Arc;

use drover_protocol::{Entry, Event, Prompt, Reply, StopCause, Summary};

use super::*;

const MINUTE: i64 = 60_000;

fn pool() -> Vec<Candidate> {
    let candidate = |(model, input, cache_read): (&str, f64, f64)| Candidate {
        model: model.into(),
        price: Some(Price {
            input,
            output: input * 5.0,
            cache_read,
            cache_write: input * 1.25,
            long_prompt: None,
        }),
        window: Some(1_000_000),
        sees_images: true,
        cache_life_ms: 5 * MINUTE as u64,
    };
    [("small", 0.1, 0.01), ("middle", 2.0, 0.1), ("large", 4.0, 0.2)].map(candidate).into()
}

/// A session in which `model` answered at time 0 with `tokens` in its context, and then heard `prompt`.
fn after(model: &str, tokens: u64, between: Option<Event>, prompt: &str) -> State {
    let say = |text: &str| {
        [
            Event::Prompted(Prompt { text: text.into(), ..Prompt::default() }),
            Event::Delivered { context: Vec::new() },
        ]
    };
    let usage = Usage { cache_read_input_tokens: tokens, ..Usage::default() };
    let reply = Arc::new(Reply { model: model.into(), text: "Done.".into(), usage, ..Reply::default() });
    let ending = [
        Event::Replied { reply, request: Vec::new(), duration_ms: 0 },
        Event::Stopped { cause: StopCause::Completed, detail: String::new(), summary: Summary::default() },
    ];
    let events = [Event::Configured(Arc::default())].into_iter().chain(say("go")).chain(ending);
    let mut state = State::default();
    for (seq, event) in (0..).zip(events.chain(between).chain(say(prompt))) {
        state.apply(&Entry { seq, at: 0, event });
    }
    state
}

fn choice(pool: &[Candidate], preference: f64, state: &State, now: i64) -> (String, RouteCause) {
    let route = Router { pool, preference, verifies: false }.choose(state, now, None).unwrap();
    (route.model, route.cause)
}

#[test]
fn a_warm_cache_is_left_only_for_a_greater_gain() {
    use RouteCause::{Cache, Escalation, Task};
    let (easy, hard) = ("fix the typo", "find the deadlock");
    for (model, tokens, minutes, preference, prompt, expected) in [
        ("large", 200_000, 1, 0.5, easy, ("large", Cache)),
        ("large", 200_000, 6, 0.5, easy, ("small", Task)),
        ("large", 8_000, 1, 0.5, easy, ("small", Task)),
        ("large", 200_000, 1, 0.0, easy, ("small", Task)),
        ("middle", 400_000, 1, 0.5, hard, ("middle", Cache)),
        ("middle", 400_000, 6, 0.5, hard, ("large", Task)),
        ("middle", 400_000, 1, 1.0, easy, ("large", Task)),
        ("middle", 8_000, 1, 0.5, hard, ("large", Task)),
        ("large", 8_000, 60, 0.5, "Yes, go ahead.", ("large", Task)),
        ("middle", 400_000, 1, 0.5, "No, that's wrong.", ("large", Escalation)),
        ("large", 8_000, 60, 0.5, "That didn't work. Fix the typo", ("large", Task)),
    ] {
        let (chosen, cause) =
            choice(&pool(), preference, &after(model, tokens, None, prompt), minutes * MINUTE);
        assert_eq!((chosen.as_str(), cause), expected, "{model} {tokens} {minutes} {preference} {prompt}");
    }
}

#[test]
fn a_switch_is_free_after_a_compaction() {
    let compacted = Event::Compacted { context: Vec::new(), text: "x".repeat(400_000), images: Vec::new() };
    let (state, pool) = (after("large", 200_000, Some(compacted), "fix the typo"), pool());
    let route = Router { pool: &pool, preference: 0.5, verifies: false }.choose(&state, 0, None).unwrap();
    assert_eq!((route.model.as_str(), route.switch_cost_usd), ("small", 0.0));
}

#[test]
fn a_model_whose_window_is_too_small_is_passed_over() {
    let mut pool = pool();
    pool[0].window = Some(32_000);
    assert_eq!(choice(&pool, 0.5, &after("large", 100_000, None, "fix the typo"), 60 * MINUTE).0, "middle");
}

#[test]
fn words_place_a_task_and_the_preference_outweighs_them() {
    let long = format!("rename it. {}", "é and so on ".repeat(2_000));
    for (task, expected) in [
        ("Fix the typo in README.md", 0),
        ("What does parse_args return?", 0),
        ("add a --verbose flag", 1),
        ("修复登录错误", 1),
        ("", 1),
        ("embrace the trace ", 1),
        ("rename the lock, and fix the race in the pool", 2),
        (&long, 2),
    ] {
        let score = difficulty(task).score;
        assert_eq!(
            [0.0, 0.5, 1.0].map(|preference| rung(score, preference, false, 3)),
            [0, expected, 2],
            "{task}"
        );
    }
}

#[test]
fn an_easy_task_starts_on_the_cheapest_of_any_pool() {
    for task in ["fix the typo", "where is the parser?"] {
        assert_eq!(
            [1, 2, 5, 20].map(|size| rung(difficulty(task).score, 0.5, false, size)),
            [0; 4],
            "{task}"
        );
    }
}
