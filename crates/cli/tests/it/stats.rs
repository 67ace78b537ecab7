//! Analytics: what real runs add up to, and what written logs do.

use std::fs;
use std::path::PathBuf;

use drover_analytics::{Error, KINDS, Params, report};
use drover_testkit::{Daemon, Project, Step};
use serde_json::{Value, json};

use crate::extensions::hook;
use crate::{assert_has, assert_lacks, configure, done, project, script, shell};

/// Noon on 2026-03-01.
const NOON: i64 = 1_772_366_400_000;
const DAY: i64 = 86_400_000;

fn total(project: &Project, kind: &str) -> Value {
    project.drover(&["stats", kind, "--json"]).exits(0).json()["total"].take()
}

#[track_caller]
fn assert_fields(row: &Value, expected: Value) {
    for (field, value) in expected.as_object().unwrap() {
        assert_eq!(&row[field], value, "{field} of {row:#}");
    }
}

/// Writes a session of `user`'s, whose events happen this many days after [`NOON`].
fn write_log(project: &Project, id: &str, user: &str, client: &str, events: &[(i64, Value)]) -> PathBuf {
    let header = json!({"type": "started", "format": 1, "id": id, "cwd": "/", "cache_key": id, "client": client, "user": user});
    let mut text = String::new();
    for (seq, (day, mut event)) in [&[(0, header)], events].concat().into_iter().enumerate() {
        (event["seq"], event["at"]) = (seq.into(), (NOON + day * DAY).into());
        text += &format!("{event}\n");
    }
    let path = project.drover_home().join(format!("sessions/shelf/{id}/log.jsonl"));
    project.write(&path, text);
    path
}

fn prompted() -> Value {
    json!({"type": "prompted", "text": "go"})
}

fn usage([input, output, read, written]: [u64; 4]) -> Value {
    json!({"input_tokens": input, "output_tokens": output, "cache_read_input_tokens": read, "cache_creation_input_tokens": written})
}

fn replied(model: &str, tokens: [u64; 4], cost: f64) -> Value {
    let reply = json!({"model": model, "finish": "complete", "usage": usage(tokens), "cost_usd": cost});
    json!({"type": "replied", "reply": reply, "request": [{"name": "model", "items": 1, "digest": model}], "duration_ms": 1})
}

fn march(project: &Project, kind: &str, query: Value, only_user: Option<&str>) -> Result<Value, Error> {
    let mut params: Params = serde_json::from_value(query).unwrap();
    params.start_date.get_or_insert("2026-03-01".into());
    params.end_date.get_or_insert("2026-03-10".into());
    report(&project.drover_home(), kind, &params, only_user)
}

#[test]
fn a_runs_tools_files_commits_and_extensions_are_counted_and_its_undo_is_not() {
    let project = project([
        Step::call("Skill", json!({"skill": "tidy"})),
        Step::call("create", json!({"file_path": "new.rs", "content": "fn main() {}\n"})),
        shell("echo more >> old.py; echo again >> new.rs"),
        shell("git add . && git -c user.name=t -c user.email=t@example.com commit -qm work"),
        shell("sh gh pr create"),
        done(),
    ]);
    project.write("old.py", "pass\n");
    project.write("gh", "echo https://example.com/a/b/pull/7\n");
    project
        .write(project.drover_home().join("skills/tidy/SKILL.md"), "---\ndescription: Tidies\n---\nTidy up.");
    project.write(project.drover_home().join("commands/ship.md"), "Ship it.");
    configure(&project, json!({"hooks": hook("PostToolUse", "Create", "true")}));
    project.exec(&["--auto", "high", "/ship"]).exits(0);
    let tools = json!({
        "tool_calls": 5,
        "by_tool": [{"tool": "Execute", "invocations": 3}, {"tool": "Create", "invocations": 1}, {"tool": "Skill", "invocations": 1}],
        "skills_by_name": [{"name": "tidy", "count": 1}],
        "slash_commands_by_name": [{"name": "ship", "count": 1}],
        "hooks_by_event": [{"event": "PostToolUse", "matcher": "Create", "command": "true", "count": 1}],
        "autonomy_ratio_p90": 5.0,
        "tool_autonomy_level_ratio": {"auto-high": 1.0},
    });
    assert_fields(&total(&project, "tools"), tools);
    let work = json!({"files_created": 1, "files_edited": 1, "git_commits": 1, "git_prs_created": 1,
        "by_language": [{"language": "Python", "count": 1}, {"language": "Rust", "count": 1}]});
    assert_fields(&total(&project, "productivity"), work);

    project.write("gone.md", "text");
    project.exec_with([shell("rm gone.md"), done()], &["--auto", "high", "go"]).exits(0);
    let id = project.sessions()[0]["session_id"].clone();
    project.drover(&["session", "rewind", id.as_str().unwrap(), "--turn", "1", "--files", "--yes"]).exits(0);
    assert_eq!(project.read("gone.md"), "text");
    assert_eq!(total(&project, "productivity")["files_created"], 1);
}

#[test]
fn subagents_and_forks_are_paid_for_once() {
    let task = Step::call("Task", json!({"subagent_type": "research", "prompt": "Look."}));
    let project = project([task.with_usage(100, 1), done().with_usage(20, 2), done().with_usage(3, 4)]);
    project.exec(&["go"]).exits(0);
    assert_fields(&total(&project, "tokens"), json!({"input_tokens": 123, "output_tokens": 7}));
    let id = project.sessions()[0]["session_id"].clone();
    project.exec_with([done().with_usage(1000, 10)], &["--fork", id.as_str().unwrap(), "on"]).exits(0);
    assert_fields(&total(&project, "tokens"), json!({"input_tokens": 1123, "output_tokens": 17}));
    assert_fields(&total(&project, "activity"), json!({"sessions": 2, "user_messages": 2, "messages": 6}));
}

#[test]
fn a_script_saves_what_it_read_less_what_it_printed() {
    let code = "await tools.Execute({command: 'cat big.txt'}); console.log('ok')";
    let project = project([script(code), done()]);
    project.write("big.txt", "abcdefg\n".repeat(1000));
    project.exec(&["go"]).exits(0);
    let printed = project.results()[0].len();
    assert_fields(
        &total(&project, "tokens"),
        json!({"script_calls": 1, "script_saved_tokens": (8000 - printed) / 4}),
    );
    assert_has(&project.drover(&["stats"]).exits(0).stdout, "Scripts saved   about 1,9");
}

#[test]
fn cost_cache_breaks_and_the_routers_saving_add_up() {
    let project = project([]);
    let price = json!({"input": 1000.0, "output": 0.0, "cache_read": 0.0, "cache_write": 0.0});
    let events = [
        prompted(),
        replied("a/big", [0, 10, 0, 10_000], 1.0),
        replied("a/big", [0, 10, 10_000, 0], 0.5),
        replied("a/big", [0, 10, 0, 10_000], 1.0),
        json!({"type": "compacted", "context": [], "text": "summary"}),
        replied("a/big", [0, 10, 2_000, 1_000], 0.25),
        json!({"type": "spent", "source": "router", "usage": usage([0, 5, 0, 0]), "cost_usd": 0.125}),
        json!({"type": "routed", "model": "a/small", "cause": "task", "reason": "", "switch_cost_usd": 0, "top_model": "a/big", "top_price": price}),
        replied("a/small", [7_000, 10, 0, 0], 2.0),
    ];
    write_log(&project, "one", "ann", "web", &events.map(|event| (0, event)));
    let expected = json!({
        "billable_tokens": 40_055, "cache_hit_rate": 0.3, "cost_usd": 4.875, "routed_replies": 1, "router_saved_usd": 4.875,
        "cache_breaks": [
            {"cause": "compaction", "count": 1, "lost_tokens": 8_000},
            {"cause": "expired", "count": 1, "lost_tokens": 10_000},
            {"cause": "model", "count": 1, "lost_tokens": 3_000},
        ],
    });
    assert_fields(&march(&project, "tokens", json!({}), None).unwrap()["total"], expected);
    let grouped = march(&project, "tokens", json!({"group_by": "model"}), None).unwrap();
    assert_fields(
        &grouped["data"][1],
        json!({"date": "2026-03-01", "group_key": "a/small", "cost_usd": 2.0}),
    );
    assert_eq!(
        project.drover(&["stats", "tokens", "--until", "2026-03-02"]).exits(0).stdout,
        "\
Day         Input  Output  Cache read  Cache write  Hit rate   Cost
2026-03-01  7,000      55      12,000       21,000       30%  $4.88
Total       7,000      55      12,000       21,000       30%  $4.88

Model    Input  Output  Cache read  Cache write  Hit rate     Cost
a/big        0      40      12,000       21,000       36%    $2.75
a/small  7,000      10           0            0        0%    $2.00
router       0       5           0            0         -  $0.1250

Cache break  Times  Tokens lost
compaction       1        8,000
expired          1       10,000
model            1        3,000
"
    );
}

#[test]
fn users_are_active_by_day_come_in_pages_and_can_be_kept_to_their_own_figures() {
    let project = project([]);
    write_log(&project, "one", "ann", "web", &[(-1, prompted()), (8, prompted())]);
    write_log(
        &project,
        "two",
        "bob",
        "terminal-ui",
        &[(0, prompted()), (0, replied("b/private", [1; 4], 1.0))],
    );
    let days = march(&project, "activity", json!({}), None).unwrap()["data"].take();
    assert_eq!(days.as_array().unwrap().len(), 10);
    let first = json!({"daily_active_users": 1, "weekly_active_users": 2, "daily_active_users_by_client": {"terminal-ui": 1}});
    assert_fields(&days[0], first);
    assert_fields(
        &days[7],
        json!({"date": "2026-03-08", "weekly_active_users": 0, "monthly_active_users": 2, "sessions": 0}),
    );

    let page = march(&project, "users", json!({"limit": "1"}), None).unwrap();
    assert_eq!(page["data"][0]["user_id"], "ann");
    let page =
        march(&project, "users", json!({"limit": "1", "cursor": page["meta"]["next_cursor"]}), None).unwrap();
    assert_fields(&page["data"][0], json!({"user_id": "bob", "primary_model": "b/private", "messages": 2}));
    assert_eq!(page["meta"]["next_cursor"], Value::Null);

    let own = |only_user| KINDS.map(|kind| march(&project, kind, json!({}), only_user).unwrap());
    let among_others = own(Some("ann"));
    fs::remove_dir_all(project.drover_home().join("sessions/shelf/two")).unwrap();
    assert_eq!(among_others, own(Some("ann")));
    let cache = fs::read(project.drover_home().join("analytics/counts")).unwrap();
    assert_lacks(&String::from_utf8_lossy(&cache), "b/private");
}

#[test]
fn only_changed_logs_are_read_and_a_bad_cache_is_rebuilt() {
    let project = project([]);
    let prompts = || march(&project, "activity", json!({}), None).unwrap()["total"]["user_messages"].take();
    let log = write_log(&project, "one", "ann", "web", &[(0, prompted())]);
    assert_eq!(prompts(), 1);
    write_log(&project, "one", "ann", "web", &[(0, prompted()), (0, prompted())]);
    assert_eq!(prompts(), 2);

    // One line is spoilt, and neither the size nor the time shows it.
    let (text, changed) = (project.read(&log), log.metadata().unwrap().modified().unwrap());
    project.write(&log, text.replacen("prompted", "\0\0\0\0\0\0\0\0", 1));
    fs::File::open(&log).unwrap().set_modified(changed).unwrap();
    assert_eq!(prompts(), 2);
    let path = project.drover_home().join("analytics/counts");
    let good = fs::read(&path).unwrap();
    for place in ["drover analytics ".len(), good.len() - 1] {
        let mut bad = good.clone();
        bad[place] ^= 2;
        project.write(&path, bad);
        assert_eq!(prompts(), 1);
    }

    project.write(&log, text.replace("\"format\":1", "\"format\":999"));
    let run = project.drover(&["stats", "--until", "2026-03-02"]).exits(0);
    assert_eq!(run.stdout, "No sessions from 2026-02-01 to 2026-03-02.\n");
    assert_has(&run.stderr, "1 session(s) cannot be read");
}

#[test]
fn a_log_of_the_first_format_is_counted() {
    let (project, log) = (project([]), include_str!("fixtures/log-format-1.jsonl"));
    project.write(project.drover_home().join("sessions/shelf/old/log.jsonl"), log);
    let all = project
        .drover(&["stats", "--json", "--since", "2022-01-01", "--until", "2030-01-01"])
        .exits(0)
        .json();
    assert_eq!(all["tools"]["total"]["tool_calls"], log.matches("\"type\":\"call_started\"").count());
    assert_eq!(all["users"]["data"][0]["assistant_messages"], log.matches("\"type\":\"replied\"").count());
}

#[test]
fn bad_parameters_say_what_is_wrong() {
    let project = project([]);
    for (kind, query, reason) in [
        ("money", json!({}), "one of: tokens, tools"),
        ("tokens", json!({"startDate": "2026-02-30"}), "YYYY-MM-DD"),
        ("tokens", json!({"endDate": "20260302"}), "YYYY-MM-DD"),
        ("tokens", json!({"startDate": "2026-04-01"}), "after the end date"),
        ("tokens", json!({"startDate": "1970-01-01"}), "at most 3660 days"),
        ("tokens", json!({"group_by": "client"}), "only by `model`"),
        ("tokens", json!({"limit": "5"}), "no pages"),
        ("users", json!({"group_by": "model"}), "no groups"),
        ("users", json!({"limit": "101"}), "from 1 to 100"),
    ] {
        assert_has(&march(&project, kind, query, None).unwrap_err().to_string(), reason);
    }
    assert_has(&project.drover(&["stats", "--since", "monday"]).exits(2).stderr, "YYYY-MM-DD");
    assert!(!project.drover_home().join("analytics").exists());
}

#[test]
fn over_http_a_manager_sees_everyone_a_member_only_themselves_and_nobody_else_anything() {
    let project = project([]);
    write_log(&project, "a", "ann", "web", &[(0, prompted()), (0, replied("a/small", [1, 2, 0, 0], 0.5))]);
    write_log(
        &project,
        "b",
        "boris",
        "acp",
        &[(0, prompted()), (0, replied("b/large", [10, 20, 0, 0], 2.0))],
    );
    let daemon = Daemon::start(&project, &[]);
    let (member, manager) = (project.token("ann", "member"), project.token("cy", "manager"));
    let mut owner = daemon.owner();
    let session = owner.open(&project, json!({}));
    let guest = owner.call("session/share", json!({"session": session}));
    let path = |kind: &str| format!("/api/v1/analytics/{kind}?startDate=2026-03-01&endDate=2026-03-10");
    for kind in KINDS {
        assert_eq!(daemon.status_of(&path(kind), &[]), 401);
        for (token, status) in [(&*format!("{manager}x"), 401), (guest.as_str().unwrap(), 403)] {
            let (given, body) = daemon.get(&path(kind), token);
            assert_eq!((given, &body["status"], body.get("data")), (status, &json!(status), None));
        }
        let own = daemon.get(&path(kind), &member);
        ["boris", "b/large", "acp"].into_iter().for_each(|part| assert_lacks(&own.1.to_string(), part));
        assert_eq!(own, (200, march(&project, kind, json!({}), Some("ann")).unwrap()));
        assert_eq!(daemon.get(&path(kind), &manager), (200, march(&project, kind, json!({}), None).unwrap()));
    }
    let cost = |token| daemon.get(&path("tokens"), token).1["total"]["cost_usd"].take();
    assert_eq!([cost(&member), cost(&manager)], [0.5, 2.5]);
    for (rest, status, reason) in [
        ("money", 404, "one of: tokens"),
        ("tokens?startDate=soon", 400, "YYYY-MM-DD"),
        ("users?user=boris", 400, "unknown field `user`"),
    ] {
        let (given, body) = daemon.get(&format!("/api/v1/analytics/{rest}"), &member);
        assert_eq!(given, status);
        assert_has(body["detail"].as_str().unwrap(), reason);
    }
}
