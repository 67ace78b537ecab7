//! Yes-or-no questions, and the probabilities of their answers.

use drover_model::{ModelError, Odds};
use drover_protocol::Spend;
use drover_testkit::Step;
use serde_json::json;

use crate::session::{CLAUDE, GLM, GPT, Session};

async fn ask(session: &Session) -> Result<Odds, ModelError> {
    session.client.odds("Say yes or no.", "Is it?", &mut Spend::default()).await
}

#[tokio::test]
async fn the_spellings_of_yes_are_weighed_against_those_of_no() {
    let cases: [(_, &[_], f64); 4] = [
        ("Yes", &[("Yes", 0.4), ("no", 0.2), (" yes", 0.2), ("maybe", 0.1)], 0.75),
        // The drawn token need not be the likeliest.
        ("no", &[("yes", 0.9), ("no", 0.1)], 0.9),
        // An unlisted word counts as much as it could.
        ("no", &[("no", 0.72), ("hm", 0.08)], 0.1),
        ("no", &[("no", 0.99)], 0.01),
    ];
    for model in [GPT, GLM] {
        for (text, odds, expected) in cases {
            let found = ask(&Session::new(model, [Step::text(text).with_odds(odds)])).await.unwrap();
            assert!(!found.is_bare && (found.yes - expected).abs() < 1e-9, "{model} {odds:?}: {found:?}");
        }
    }
}

#[tokio::test]
async fn without_probabilities_the_word_decides_and_any_other_reply_is_an_error() {
    let replies = ["**No.**", "<think>no</think> yes", "yes and no", "nothing", ""];
    let session = Session::new(CLAUDE, replies.map(Step::text));
    assert_eq!(ask(&session).await.unwrap(), Odds { yes: 0.0, is_bare: true });
    assert_eq!(ask(&session).await.unwrap(), Odds { yes: 1.0, is_bare: true });
    for _ in 2..replies.len() {
        assert!(ask(&session).await.unwrap_err().to_string().contains("other than yes or no"));
    }
}

#[tokio::test]
async fn a_server_that_refuses_log_probabilities_is_asked_for_them_once() {
    let refusal = Step::http(400, &[], json!({"error": {"message": "logprobs are not supported"}}));
    let session = Session::new(GPT, [refusal, Step::text("yes"), Step::text("no")]);
    assert_eq!(ask(&session).await.unwrap().yes, 1.0);
    assert_eq!(ask(&session).await.unwrap().yes, 0.0);
    let asked = session.server.requests().into_iter().map(|request| request.body["top_logprobs"].is_u64());
    assert_eq!(Vec::from_iter(asked), [true, false, false]);
}
