//! Who may do what over the network, and how much.

use drover_testkit::{Daemon, Step};
use serde_json::json;

use super::{project, resume};
use crate::{assert_has, assert_lacks, done};

const FORBIDDEN: i64 = 2;
const NOT_FOUND: i64 = 3;
const LIMIT: i64 = 4;

fn bearer(token: &str) -> String {
    format!("Authorization: Bearer {token}")
}

#[test]
fn every_route_wants_a_token_its_own_origin_and_a_known_name() {
    let project = project([]);
    let (daemon, token) =
        (Daemon::start(&project, &["--allow-host", "team.test"]), project.token("ann", "manager"));
    let (right, wrong) = (bearer(&token), bearer(&format!("{token}x")));
    for path in ["/", "/rpc", "/api/v1/schema", "/api/v1/analytics/tokens", "/manifest.json", "/nowhere"] {
        for (headers, status) in [
            (&[][..], 401),
            (&[wrong.as_str()], 401),
            (&["Authorization: Bearer "], 401),
            (&[&right, "Origin: http://other.test"], 403),
            (&[&right, "Origin: null"], 403),
            (&[&right, "Host: other.test"], 403),
        ] {
            assert_eq!(daemon.status_of(path, headers), status, "{path} {headers:?}");
        }
    }
    for headers in [&[right.as_str()][..], &[&right, "Host: team.test", "Origin: https://team.test"]] {
        assert_eq!(daemon.status_of("/api/v1/schema", headers), 200);
    }
    assert_eq!(daemon.status_of(&format!("/api/v1/schema?token={token}"), &[]), 401);
}

#[test]
fn a_member_has_only_their_own_sessions_and_changes_nothing_shared() {
    let project = project([done(), done()]);
    let daemon = Daemon::start(&project, &[]);
    let [mut ann, mut bo, mut boss] = [("ann", "member"), ("bo", "member"), ("cy", "manager")]
        .map(|(user, role)| daemon.dial(&project.token(user, role)));
    let session = ann.open(&project, json!({}));
    ann.run(&session, "Go");
    assert_eq!(project.log()[0]["user"], "ann");
    for is_hosted in [true, false] {
        for (method, params) in [
            ("session/open", json!({"resume": session})),
            ("session/open", json!({"fork": session})),
            ("session/watch", json!({"session": session})),
            ("session/close", json!({"session": session})),
            ("session/share", json!({"session": session})),
            ("session/unshare", json!({"session": session})),
            ("session/send", json!({"session": session, "message": "continue"})),
            ("session/prompt", json!({"session": session, "prompt": {"text": "Mine"}})),
        ] {
            assert_eq!(bo.refusal(method, params)["code"], NOT_FOUND, "{method} {is_hosted}");
        }
        assert_eq!(bo.call("session/list", json!({})), json!([]));
        assert_eq!(boss.call("session/list", json!({}))[0]["user"], "ann");
        ann.call("session/close", json!({"session": session}));
    }
    resume(&mut ann, &session);
    let send = |message| ("session/send", json!({"session": session, "message": message}));
    for (method, params) in [
        ("daemon/stop", json!({})),
        ("daemon/status", json!({})),
        ("session/open", json!({"cwd": project.dir, "options": {"trust": true}})),
        (
            "session/open",
            json!({"cwd": project.dir, "options": {"mcp_servers": {"own": {"command": "true"}}}}),
        ),
        send(json!({"shell": {"command": "true"}})),
        send(json!({"trust": true})),
        send(json!({"sign_in": {"provider": "openai", "key": "own"}})),
        send(json!({"query": "sessions"})),
        send(json!({"query": "prompts"})),
        send(json!({"operate": {"type": "answer", "id": "any", "answer": "always"}})),
    ] {
        assert_eq!(ann.refusal(method, params)["code"], FORBIDDEN);
    }
}

#[test]
fn a_guest_watches_one_session_without_its_secrets_until_it_is_unshared() {
    let key = format!("ghp_{}", "aB3dE5gH7jK9mN1pQ2sT4vW6yZ8bC0eF1hJ3");
    let project = project([Step::text(format!("I will use {key} for that.")), done()]);
    project.write("AGENTS.md", "House rules stay private.");
    let daemon = Daemon::start(&project, &[]);
    let mut owner = daemon.owner();
    let (session, other) = (owner.open(&project, json!({})), owner.open(&project, json!({})));
    let token = owner.call("session/share", json!({"session": session})).as_str().unwrap().to_owned();
    let [mut early, mut late] = [(); 2].map(|()| daemon.dial(&token));
    early.call("session/watch", json!({"session": session}));
    owner.run(&session, &format!("Deploy with {key}"));
    late.call("session/watch", json!({"session": session}));
    for guest in [&mut early, &mut late] {
        guest.entry("stopped");
        let heard = json!(guest.heard).to_string();
        assert_has(&heard, "I will use");
        [&key[4..], "House rules", "\"system\""].into_iter().for_each(|part| assert_lacks(&heard, part));
    }
    assert_eq!(late.refusal("session/watch", json!({"session": other}))["code"], NOT_FOUND);
    for (method, params) in [
        ("session/list", json!({})),
        ("session/open", json!({"resume": session})),
        ("session/close", json!({"session": session})),
        ("session/share", json!({"session": session})),
        ("session/send", json!({"session": session, "message": {"query": "files"}})),
        ("session/prompt", json!({"session": session, "prompt": {"text": "Mine"}})),
    ] {
        assert_eq!(late.refusal(method, params)["code"], FORBIDDEN, "{method}");
    }
    owner.call("session/unshare", json!({"session": session}));
    early.until(|heard| heard["error"]["message"] == "the token was revoked");
    assert_eq!((early.read(), daemon.status_of("/api/v1/schema", &[&bearer(&token)])), (None, 401));
}

#[test]
fn tokens_are_stored_as_hashes_and_one_of_format_1_works_until_it_is_revoked() {
    let project = project([]);
    let fresh = project.token("bo", "member");
    assert_lacks(&project.shell("cd ~/.drover/daemon/tokens; ls; cat *"), &fresh);
    project.write(
        project
            .drover_home()
            .join("daemon/tokens/cb8864a13bb59c3749de975082325c5762559338fc30c3ad59d511eef34eea5e"),
        include_str!("../fixtures/token-1.json"),
    );
    let daemon = Daemon::start(&project, &[]);
    let mut client = daemon.dial("drv_fixture");
    assert_eq!(
        (&client.heard[0]["result"]["user"], &client.heard[0]["result"]["role"]),
        (&json!("ann"), &json!("manager"))
    );
    let listed = project.drover(&["daemon", "token", "list", "--json"]).exits(0).lines();
    let id = listed.iter().find(|token| token["user"] == "ann").unwrap()["id"].as_str().unwrap();
    project.drover(&["daemon", "token", "revoke", id]).exits(0);
    client.until(|heard| heard["error"]["code"] == FORBIDDEN);
    project.drover(&["daemon", "token", "revoke", id]).exits(2);
    daemon.dial(&fresh);
}

#[test]
fn a_message_that_is_too_long_or_too_many_are_refused_and_others_go_on() {
    let project = project([]);
    let (daemon, token) = (Daemon::start(&project, &[]), project.token("ann", "manager"));
    for mut client in [daemon.owner(), daemon.dial(&token)] {
        client.write(&"x".repeat((32 << 20) + 1));
        assert!(client.read().is_none_or(|refusal| refusal["error"]["code"] == LIMIT));
        assert_eq!(client.read(), None);
    }
    let mut client = daemon.owner();
    let is_limited = (0..200).any(|_| {
        client.heard.clear();
        let last = (0..1000).map(|_| client.begin("session/leave", json!({"session": ""}))).max().unwrap();
        client.outcome(last).is_err() || client.heard.iter().any(|heard| heard["error"]["code"] == LIMIT)
    });
    assert!(is_limited && (0..20_000).any(|_| daemon.status_of("/api/nowhere", &[&bearer(&token)]) == 429));
    daemon.owner().call("daemon/status", json!({}));
}
