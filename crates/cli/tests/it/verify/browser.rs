//! `Browser`, with real Chromium.

use drover_testkit::{Step, reserve_port};
use serde_json::{Value, json};

use super::{flow, greeter, step, verdict};
use crate::missions::answer;
use crate::{assert_has, assert_lacks, done, project};

const PAGE: &str = r#"<!doctype html><title>List</title><h1>Shopping</h1><p hidden>Unseen</p>
<form onsubmit="setTimeout(() => out.textContent = 'Added ' + item.value, 50); return false">
<label>Item <input id=item value=old></label></form><p id=out></p><a href=other.html>More</a>
<div style="height: 3000px"></div><button onclick="confirm('Sure?'); out.textContent = 'Cleared'; broken()">Clear</button>"#;

fn browser(arguments: Value) -> Step {
    Step::call("Browser", arguments)
}

#[test]
fn the_browser_opens_no_page_that_the_model_writes_into_a_url() {
    let go = |url: &str| browser(json!({"action": "navigate", "url": url}));
    let project =
        project([go("javascript:1"), go("data:text/html,Hello"), browser(json!({"action": "read"})), done()]);
    project.exec(&["--auto", "medium", "go"]).exits(0);
    for (result, expected) in project.results().iter().zip(["`url`", "`url`", "Navigate first"]) {
        assert_has(result, expected);
    }
}

fn uses_a_page(project: &drover_testkit::Project, level: &str) {
    project.write("index.html", PAGE);
    project.write("other.html", "<title>Other</title>The end");
    let port = reserve_port();
    let url = format!("http://127.0.0.1:{port}/");
    project.write("serve", format!("#!/bin/sh\nexec /usr/bin/python3 -um http.server -b 127.0.0.1 {port}\n"));
    project.shell("chmod +x serve");
    let steps = [
        Step::call("Execute", json!({"command": "./serve", "service": true})),
        Step::call("Job", json!({"action": "wait", "id": "job-1"})),
        browser(json!({"action": "navigate", "url": url, "wait_for": "Shopping"})),
        browser(
            json!({"action": "type", "target": "Item", "text": "mïlk", "keys": ["Enter"], "wait_for": "Added"}),
        ),
        browser(json!({"action": "click", "target": "Clear", "wait_for": "Cleared"})),
        browser(json!({"action": "click", "target": "Nothing here"})),
        browser(json!({"action": "click", "target": "a[href]", "wait_for": "The end"})),
        browser(json!({"action": "screenshot"})),
        verdict("confirmed", &["Added mïlk"]),
    ];
    project.server.push(steps);
    let run = project.drover(&["verify", "It adds", "--json", "--auto", level, "--model", &project.model]);
    let results = project.results();
    assert_has(&results[2], &format!("page \"List\" at {url}\n heading \"Shopping\""));
    assert_has(&results[2], "textbox \"Item\" = \"old\"");
    assert_lacks(&results[2], "Unseen");
    assert_has(&results[3], "Added mïlk");
    assert_has(
        &results[4],
        "[A dialog was accepted: Sure?]\n[Uncaught: ReferenceError: broken is not defined]",
    );
    assert_has(&results[5], "no such target");
    assert_has(&results[6], "page \"Other\"");
    let folder = run.exits(0).json()["folder"].as_str().unwrap().to_owned();
    let picture = image::open(format!("{folder}/008.png")).unwrap();
    assert_eq!((picture.width(), picture.height()), (1280, 800));
    assert_lacks(&project.shell("ps -eww -o args"), project.outside().to_str().unwrap());
    // Whatever Chromium's own services had asked for would have been refused, and logged.
    let session = project.drover(&["session", "list", "--all", "--json"]).exits(0).json();
    assert_lacks(&project.read(session["path"].as_str().unwrap()), "blocked the network");
}

#[test]
#[ignore = "needs Chromium"]
fn chromium_uses_a_served_page_and_leaves_nothing() {
    let project = project([]);
    crate::configure(&project, json!({"sandbox": {"enabled": false}}));
    uses_a_page(&project, "high");
    assert_eq!(project.shell("find ../tmp ../home -name profile"), "");
}

#[test]
#[ignore = "needs Chromium and bubblewrap"]
fn chromium_works_in_the_sandbox() {
    let project = project([]).unprivileged();
    crate::configure(&project, json!({"sandbox": {"failIfUnavailable": true}}));
    uses_a_page(&project, "medium");
}

#[test]
#[ignore = "needs Chromium and ffmpeg"]
fn chromium_and_the_terminal_make_one_video() {
    let steps = [
        step("browser_navigate", "index.html", "", "Shopping"),
        step("browser_type", "Item", "tea", "Added tea"),
        step("terminal_open", "./greet", "", "Name?"),
    ];
    let mut project = greeter([answer(json!({"setup": [], "services": [], "steps": steps}))]);
    project.env.insert("PATH", std::env::var("PATH").unwrap());
    project.write("index.html", PAGE);
    let run = flow(&project, &["demo", "--json"]).exits(0);
    let demo = run.json();
    assert_eq!(demo["base"]["shown"], json!([false, false, true]));
    assert_eq!(
        demo["candidate"]["files"],
        json!(["candidate.cast", "candidate/", "candidate.mp4"]),
        "{}",
        run.stderr
    );
    let folder = demo["folder"].as_str().unwrap();
    let seconds = project
        .shell(&format!("ffprobe -v error -show_entries format=duration -of csv=p=0 {folder}/candidate.mp4"));
    assert_eq!(seconds.trim().parse::<f64>().unwrap().round(), 6.0);
    assert!(
        image::open(format!("{folder}/candidate/003.png"))
            .unwrap()
            .to_luma8()
            .iter()
            .any(|shade| *shade > 200)
    );
}

#[test]
#[ignore = "needs Chromium"]
fn chromium_gives_the_wiki_its_screenshots() {
    let steps = vec![
        step("browser_navigate", "index.html", "", "Shopping"),
        step("browser_type", "Item", "tea", "Added tea"),
    ];
    let project = super::tour::toured(vec![steps]);
    project.write("index.html", PAGE);
    assert_has(&flow(&project, &["wiki"]).exits(0).stdout, "a tour of 2 step(s)");
    let [before, after] =
        ["01", "02"].map(|it| image::open(project.path(format!("drover-wiki/tour/{it}.png"))).unwrap());
    assert!(before.width() == 1280 && before != after);
    assert_eq!(project.read("drover-wiki/tour/tour.svg").matches("data:image/png").count(), 2);
    assert_has(&project.read("drover-wiki/tour.md"), "![Step 2](tour/02.png)");
}
