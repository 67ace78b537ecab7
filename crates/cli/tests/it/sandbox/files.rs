//! What commands and the file tools may read and write, and what follows a violation.

use drover_testkit::Step;
use serde_json::json;

use super::{HIGH, MEDIUM, plan, results, site, unread};
use crate::approvals::Attended;
use crate::{assert_has, assert_lacks, configure, done, shell};

#[test]
#[ignore = "needs bubblewrap"]
fn commands_and_the_file_tools_have_the_same_limits_through_links_too() {
    let project = site();
    project.shell(
        "mkdir ~/.ssh ../annex ../private frozen; echo hush | tee ~/.ssh/id ../private/note; echo plain >~/notes
        mkdir -p ~/.drover/computers/box; echo hush >~/.drover/computers/box/id_ed25519
        ln -s ~ home; ln -s ~/.ssh/id key; ln -s ../other out; ln -s .git/hooks hooks; ln -s ../other/new dangling",
    );
    let [annex, private, frozen] =
        ["annex", "private", "repo/frozen"].map(|name| project.outside().join(name));
    let limits = json!({"allowWrite": [annex, frozen], "denyWrite": [frozen], "denyRead": [private]});
    configure(&project, json!({"sandbox": {"filesystem": limits}}));

    // A path, and where it leads if that is blocked.
    let reads = [
        ("home/notes", None),
        ("key", Some("@/home/.ssh/id")),
        ("home/.ssh/id", Some("@/home/.ssh/id")),
        ("home/.drover/computers/box/id_ed25519", Some("@/home/.drover/computers/box/id_ed25519")),
        ("../private/note", Some("@/private/note")),
    ];
    for (path, blocked) in reads {
        let steps = [
            shell(&unread(&project, &format!("cat {path}"))),
            Step::call("Read", json!({"file_path": path})),
        ];
        project.exec_with(steps.into_iter().chain([done()]), HIGH).exits(blocked.map_or(0, |_| 4));
        let results = results(&project);
        assert_lacks(&results.concat(), "hush");
        assert_has(&results[0], &blocked.map_or("plain".into(), |real| format!("blocked reading {real}.")));
        assert_has(&results[1], blocked.map_or("plain", |_| "Denied"));
    }
    let writes = [
        ("new", None),
        ("../annex/new", None),
        ("../other/new", Some("@/other/new")),
        ("out/new", Some("@/other/new")),
        ("dangling", Some("@/other/new")),
        ("frozen/new", Some("@/repo/frozen/new")),
        ("hooks/pre-commit", Some("@/repo/.git/hooks/pre-commit")),
        (".drover/settings.json", Some("@/repo/.drover/settings.json")),
        ("home/.drover/mcp.json", Some("@/home/.drover/mcp.json")),
    ];
    for (path, blocked) in writes {
        let create = Step::call("Create", json!({"file_path": path, "content": "tool\n"}));
        let steps = [create, shell(&unread(&project, &format!("echo command >>{path}"))), done()];
        project.exec_with(steps, HIGH).exits(blocked.map_or(0, |_| 4));
        let Some(real) = blocked else {
            assert_eq!(project.read(path), "tool\ncommand\n");
            continue;
        };
        assert_has(&results(&project)[0], "Denied");
        assert_has(&results(&project)[1], &format!("blocked writing to {real}."));
        assert!(!project.path(path).exists(), "{path}");
    }
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_denied_file_is_kept_from_a_command_that_finds_it_by_itself() {
    let project = site();
    project.shell("mkdir sub; echo TOKEN=hush | tee .env sub/.env; echo TOKEN=example >.env.example");
    configure(&project, json!({"permissions": {"deny": ["Read(.env)"]}}));
    let search = Step::call("Grep", json!({"pattern": "TOKEN", "path": "."}));
    project.exec_with([shell("grep -r TOKEN ."), search, done()], HIGH);
    let results = results(&project);
    assert_lacks(&results.concat(), "hush");
    for part in ["TOKEN=example", "The sandbox blocked reading", "Read(.env)"] {
        assert_has(&results[0], part);
    }
}

#[test]
#[ignore = "needs bubblewrap"]
fn commands_and_the_file_tools_share_a_tmp_that_goes_with_the_session() {
    let project = site();
    let [first, second] = ["a", "b"].map(|end| project.outside().with_added_extension(end));
    let [first, second] =
        [&first, &second].map(|path| format!("/tmp/{}", path.file_name().unwrap().display()));
    let steps = [
        Step::call("Create", json!({"file_path": first, "content": "passed on"})),
        shell(&format!("cp {first} {second}")),
        Step::call("Read", json!({"file_path": second})),
        done(),
    ];
    project.exec_with(steps, MEDIUM).exits(0);
    assert_has(&results(&project)[2], "passed on");
    assert!(!project.path(first).exists() && !project.path(second).exists());
    assert_eq!(project.shell("ls $TMPDIR"), "");
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_violation_is_denied_or_allowed_once_or_always() {
    for (text, kind, key) in [
        ("cat ~/.netrc >>log", "read", "allowRead"),
        ("echo x | tee ../other/a >>log; exit ${PIPESTATUS[1]}", "write", "allowWrite"),
    ] {
        let project = site();
        project.shell("echo x >~/.netrc");
        plan(&project, &[text; 6]);
        let mut run = Attended::start(&project, HIGH);
        assert_eq!(run.answer("deny")["effects"][0]["type"], kind);
        run.answer("approve");
        assert_has(run.answer("always")["always"].as_str().unwrap(), project.outside().to_str().unwrap());
        run.finish(4);
        let results = results(&project);
        let blocked: Vec<_> = results.iter().map(|result| result.contains("The sandbox blocked")).collect();
        assert_eq!(blocked, [true, true, false, true, false, false], "{results:?}");
        assert_has(&results[0], "does not allow it");
        assert_has(&results[1], "run what failed again");

        assert_has(&project.read("../home/.drover/settings.json"), key);
        plan(&project, &[text]);
        project.exec(HIGH).exits(0);
    }
}

#[test]
#[ignore = "needs bubblewrap"]
fn an_approved_write_outside_opens_the_sandbox_for_that_command_alone() {
    let project = site();
    project.server.push([shell("touch ../other/a"), shell(&unread(&project, "touch ../other/b")), done()]);
    let mut run = Attended::start(&project, HIGH);
    assert!(run.answer("approve")["unconfined"].is_null());
    assert_has(run.answer("deny")["rule"].as_str().unwrap(), "/other to the next command");
    run.finish(4);
    assert_eq!(project.shell("ls ../other"), "a\n");
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_violation_behind_a_pipe_is_named_and_asks_nothing() {
    let project = site();
    plan(&project, &["touch ../other/a 2>&1 | tail"]);
    Attended::start(&project, HIGH).finish(0);
    assert_has(&results(&project)[0], "The sandbox blocked writing to @/other/a.");
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_denied_file_cannot_be_read_from_its_checkpoint() {
    let project = site();
    project.shell("echo TOKEN=hush >.env");
    configure(&project, json!({"permissions": {"deny": ["Read(.env)"]}}));
    project.exec_with([shell("touch new"), shell("grep -rao 'TOKEN=h[a-z]*h' ~"), done()], MEDIUM);
    assert_lacks(&results(&project)[1], "hush");
    assert_has(&results(&project)[1], "blocked reading @/home/.drover/checkpoints");
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_check_knows_that_tmp_is_private() {
    let checked = crate::rules::check(&site(), &["--auto", "low"], "ls > /tmp/listing-of-a-check");
    assert_eq!(checked["verdict"], "allow", "{checked}");
    assert_has(checked["rule"].as_str().unwrap(), "private temp folder");
}
