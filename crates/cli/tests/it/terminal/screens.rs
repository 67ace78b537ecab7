//! How the transcript and the live area look.

use super::*;
use crate::{assert_has, assert_lacks, done, script, shell};

const CART: &str = "\
def total(items, coupon=None):
    subtotal = sum(item.price * item.count for item in items)
    if coupon:
        subtotal -= subtotal * coupon.percent // 100
    return subtotal
";
const TESTS: &str = "\
#!/bin/sh
python3 -B - <<'END'
from types import SimpleNamespace as Given
from cart import total
items = [Given(price=1999, count=1)]
for percent, due in [(0, 1999), (15, 1699), (100, 0)]:
    assert total(items, Given(percent=percent)) == due
print('3 passed')
END
";
const ANSWER: &str = "\
The discount was **rounded down**, so `total` overcharged by a cent. It now rounds to the nearest:

| Coupon | Before | After |
|---|--:|--:|
| 15% of $19.99 | $17.00 | $16.99 |
| 100% of $19.99 | $0.00 | $0.00 |

```python
total([Item(price=1999, count=1)], Coupon(percent=15))  # 1699
```";

/// The tools really run. Only the model's replies are scripted.
fn mend_the_cart(project: &Project, command: Command, size: (u16, u16), palette: Palette) -> Terminal {
    project.write("cart.py", CART);
    project.write("test.sh", TESTS);
    let edit = json!({"file_path": "cart.py", "old_str": "subtotal * coupon.percent // 100",
        "new_str": "round(subtotal * coupon.percent / 100)"});
    project.server.push([
        Step::call("Grep", json!({"pattern": "coupon"}))
            .with_reasoning("A cent too much smells of integer division."),
        Step::call("Read", json!({"file_path": "cart.py"})),
        Step::call("Edit", edit),
        shell("sh test.sh"),
        Step::text(ANSWER),
    ]);
    let terminal = Terminal::start(command, size, palette, "");
    terminal.sees(READY).ask("A 15% coupon on $19.99 charges a cent too much. Fix it.", "# 1699");
    terminal
}

#[test]
fn a_new_session() {
    open(&project([]), &[]).looks_like("new");
}

#[test]
fn a_turn_in_every_kind_of_terminal() {
    for (name, size, palette) in [("turn", SIZE, Palette::Dark), ("turn-narrow", (60, 40), Palette::Light)] {
        let project = project([]);
        let terminal = mend_the_cart(&project, command(&project, &["--auto", "high"]), size, palette);
        terminal.looks_like(name);
        assert!(
            terminal.screen().received(";48;2;") > 0,
            "tints suit the background that the terminal reported"
        );
    }
}

#[test]
fn no_color_leaves_no_colour_and_still_marks_the_words_that_changed() {
    let project = project([]);
    let mut plain = command(&project, &["--auto", "high"]);
    plain.env("NO_COLOR", "1");
    let terminal = mend_the_cart(&project, plain, SIZE, Palette::Dark);
    save_picture(&terminal, "turn-plain");
    let sent = String::from_utf8_lossy(&terminal.screen().bytes).into_owned();
    assert_eq!(Regex::new(r"\x1b\[[0-9;]*;(3\d|4\d|9\d)[0-9;]*m").unwrap().find(&sent), None);
    assert_has(&sent, ";4mround");
}

#[test]
fn work_in_progress_shows_output_todos_and_waiting_prompts() {
    let todos = json!({"todos": [{"content": "Find the cause", "status": "completed"},
        {"content": "Build it", "status": "in_progress"}, {"content": "Commit", "status": "pending"}]});
    let project = project([Step::call("TodoWrite", todos), until_released("seq -f 'compiling part %g' 9")]);
    project.server.push([Step::text("Built."), Step::text("Pushed.")]);
    let terminal = open(&project, &["--auto", "high", "Build it"]);
    terminal.sees("compiling part 9").enter("Use the fast profile").sees("at the next step");
    terminal.press("Then push\t").looks_like("working");

    project.write("release", "");
    terminal.finishes("Pushed.");
    let said: Vec<_> = project.requests().iter().map(|request| request.user_texts().pop().unwrap()).collect();
    assert_eq!(said[2..], ["Use the fast profile", "Then push"]);
    project.assert_append_only();
}

#[test]
fn scripts_subagents_and_jobs_show_their_progress() {
    let code =
        "for (const file_path of ['a.txt', 'b.txt']) await tools.Read({file_path}); return 'both read'";
    let serve = json!({"command": "echo listening; echo $$ > pid; sleep 600", "service": true});
    let task = json!({"subagent_type": "worker", "description": "Check the build", "prompt": "Check it."});
    let project = project([script(code), Step::call("Execute", serve), Step::call("Task", task)]);
    project.server.push([until_released("true"), Step::text("It builds."), done()]);
    ["a.txt", "b.txt"].iter().for_each(|name| project.write(name, "text"));
    let terminal = open(&project, &["--auto", "high", "Go"]);
    terminal.sees("1 call").looks_like("delegating");

    // The list shows what a job had printed when it was opened.
    project.pid_in("pid");
    project.write("release", "");
    terminal
        .finishes("Done.")
        .enter("/jobs")
        .looks_like("jobs")
        .press(ENTER)
        .sees("Stop job-1?")
        .press(ENTER);
    terminal.sees("job-1 was stopped").loses("1 job");
}

#[test]
fn the_full_transcript_is_searchable_and_leaves_the_scrollback_alone() {
    let project = project([shell("seq -f 'row %g' 100").with_reasoning("First thought.\nSecond."), done()]);
    let terminal = open(&project, &["--auto", "high", "Count"]);
    let before = terminal.finishes("Done.").screen().text();
    assert_lacks(&before, "row 17");
    terminal
        .press(&ctrl('o'))
        .sees("Transcript")
        .press("/")
        .enter("ROW 17")
        .sees("row 17")
        .looks_like("transcript");
    terminal.press("/").enter("absent").sees("not found");
    terminal.press("q").until("the old screen", |screen| screen.text() == before);
}

#[test]
fn escape_sequences_from_a_model_or_a_file_stay_text() {
    let hostile = "\x1b]52;c;aGk=\x07\x1b[2J\x1b]0;title\x07\u{9b}31m";
    let read = Step::call("Read", json!({"file_path": "odd.txt"})).with_reasoning(hostile);
    let project = project([
        read,
        Step::call("Read", json!({"file_path": hostile})),
        Step::text(format!("a{hostile}z")),
    ]);
    project.write("odd.txt", hostile);
    let terminal = open(&project, &["Look"]);
    terminal.finishes("a␛]52;c;aGk=␇␛[2J␛]0;title␇<U+009B>31mz");
    assert_eq!(terminal.screen().received("\x1b[2J"), 0);
    terminal.press(&ctrl('o')).sees("Transcript");
    for sequence in ["\x1b]52", "\x1b]0;", "\u{9b}"] {
        assert_eq!(terminal.screen().received(sequence), 0, "{sequence:?}");
    }
}

#[test]
fn a_retry_counts_down_and_a_failure_is_explained() {
    let project = project([Step::http(529, &[("retry-after", "50")], "Overloaded")]);
    let terminal = open(&project, &["Go"]);
    terminal.sees("Retrying in ").sees("attempt 2").press(ESC).finishes("Interrupted.");
    project.server.push([Step::http(400, &[], r#"{"error":{"message":"no such model here"}}"#)]);
    terminal.ask("Again", "no such model here");
}

#[test]
fn the_status_line_names_the_model_that_answered_and_a_cache_break() {
    let chunk = json!({"model": "other-model", "choices": [{"delta": {"content": "Hello."}, "finish_reason": "stop"}]});
    let project =
        project([Step::sse(format!("data: {chunk}\n\ndata: [DONE]\n\n")), done()]).on("openai-chat/glm-5.4");
    let terminal = open(&project, &[]);
    terminal.ask("Hi", "Hello.").sees("other-model");
    terminal.enter("/model anthropic/claude-sonnet-5-5").sees("  claude-sonnet-5-5 ·");
    terminal.ask("Again", "Done.").sees("cache broke: ");
}

#[test]
fn the_sandbox_sets_the_usual_autonomy() {
    let project = project([]);
    open(&project, &[]).sees("auto low · no sandbox");
    crate::configure(&project, json!({}));
    let status = open(&project, &[]).screen().visible();
    assert_has(&status, if status.contains("no sandbox") { "auto low" } else { "auto medium" });
}

#[test]
#[ignore = "docs/picture runs it, to draw the README's picture"]
fn readme_picture() {
    let project = project([]);
    crate::configure(&project, json!({}));
    let terminal = mend_the_cart(&project, command(&project, &[]), (100, 40), Palette::Dark);
    save_picture(terminal.sees("3 passed").sees("· sandbox ─"), "terminal");
}

#[test]
fn a_progress_bar_leaves_its_last_state_and_a_wait_for_jobs_is_named() {
    let job = Step::call("Execute", json!({"command": "sleep 600", "background": true}));
    let project = project([crate::shell(r"printf '%s%%\r' 10 50; echo 100%"), job, crate::done()]);
    open(&project, &["--auto", "high", "Go"]).sees("Waiting for jobs").sees("│ 100%");
}
