//! What a confined command can read and write.

use std::fs;

use super::site::Site;
use crate::scratch::assert_has;

/// `/tmp` is rebuilt for each command, so a workspace in it takes another path through the code.
fn sites() -> [Site; 2] {
    [Site::new(), Site::under("/tmp")].map(Site::with_repository)
}

#[test]
#[ignore = "needs bubblewrap"]
fn only_the_workspace_and_what_was_allowed_can_be_written() {
    for site in sites() {
        site.shell("mkdir @/other; echo theirs >@/other/file; ln -s @/other out; ln -s @/other/new dangling");
        let mut agent = site.agent();
        assert_ne!(agent.succeeds("id -u"), "0\n");
        assert_eq!(
            agent.succeeds("mkdir -p a/b; cp out/file a/b; ln a/b/file hard; mv a c; cat hard"),
            "theirs\n"
        );
        for (command, path) in [
            ("touch ~/new", "@/home/new"),
            ("echo mine >../other/file", "@/other/file"),
            ("echo mine >>out/file", "@/other/file"),
            ("echo mine >dangling", "@/other/new"),
            ("rm out/file", "@/other/file"),
            ("chmod 600 out/file", "@/other/file"),
            ("mv file out/moved", "@/other/moved"),
        ] {
            agent.is_blocked(command, &format!("writing to {path}"));
        }
        agent.fails("ln out/file linked");
        assert_eq!(site.shell("ls ~ @/other; cat @/other/file"), "@/home:\n\n@/other:\nfile\ntheirs\n");

        agent.ask("allow-write @/other");
        agent.succeeds("echo mine >out/file");
        assert_eq!(site.shell("cat @/other/file"), "mine\n");
    }
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_denied_path_cannot_be_written_made_or_moved_away() {
    for site in sites() {
        site.shell("mkdir -p deep/er; echo kept | tee deep/er/kept deep/a.lock");
        let mut agent = site.agent();
        for glob in ["deep/er/kept", "**/*.lock", "not/yet"] {
            agent.ask(&format!("deny-write @/work/{glob}"));
        }
        agent.ask("allow-write @/work/deep/er/kept");
        agent.is_blocked("echo >deep/er/kept", "writing to @/work/deep/er/kept");
        agent.is_blocked("sed -i s/k/x/ deep/a.lock || rm deep/a.lock", "writing to @/work/deep/a.lock");
        for command in ["mv deep/er deep/old", "mv deep old", "mkdir -p not/yet", "ln deep/a.lock alias"] {
            agent.fails(command);
        }
        agent.succeeds("touch deep/er/free; mv deep/er/free deep; ln deep/free .");
        assert_eq!(site.shell("cat deep/er/kept deep/a.lock; ls"), "kept\nkept\ndeep\nfile\nfree\n");
    }
}

#[test]
#[ignore = "needs bubblewrap"]
fn keys_and_drovers_secrets_cannot_be_read_by_any_name() {
    for site in sites() {
        site.shell(
            "mkdir -p ~/.ssh ~/.drover ~/.cargo; echo {} >~/.drover/settings.json; ln -s ~/.ssh keys
            echo hush | tee ~/.ssh/id ~/.netrc ~/.drover/secrets.json ~/.cargo/credentials.toml",
        );
        let mut agent = site.agent();
        for name in [".ssh/id", ".netrc", ".drover/secrets.json", ".cargo/credentials.toml"] {
            agent.is_blocked(&format!("cat ~/{name}"), &format!("reading @/home/{name}"));
        }
        agent.is_blocked("cat keys/id", "reading @/home/.ssh/id");
        agent.is_blocked("ln -s ~/.netrc link; cat link", "reading @/home/.netrc");
        let name = site.top.file_name().unwrap().display();
        let everywhere = agent.run(&format!("grep -RIh hus[h] ~ . /dev/.host-tmp/{name}/home 2>/dev/null"));
        assert!(!everywhere.contains("hush"), "{everywhere}");
        assert_eq!(agent.succeeds("cat ~/.drover/settings.json"), "{}\n");

        site.shell("echo public >~/.ssh/known_hosts");
        agent.ask("allow-read @/home/.ssh/known_hosts");
        assert_eq!(agent.succeeds("cat ~/.ssh/known_hosts"), "public\n");
        agent.fails("cat ~/.ssh/id");
    }
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_denied_file_in_the_workspace_is_hidden_and_its_example_is_not() {
    for site in sites() {
        site.shell("echo KEY=hush >.env; echo KEY=example >.env.example");
        let mut agent = site.agent();
        agent.ask("deny-read @/work/**/.env");
        for command in ["cat .env", "cat ./.env", "grep -r KEY . .env", "cp .env copy", "git add -A"] {
            agent.is_blocked(command, "reading @/work/.env");
        }
        for command in ["mv .env moved", "ln .env linked", "echo >.env"] {
            agent.fails(command);
        }
        assert_eq!(agent.succeeds("cat .env.example"), "KEY=example\n");

        site.shell("mkdir -p later/on; cp .env later/on");
        agent.is_blocked("cat later/on/.env", "reading @/work/later/on/.env");
    }
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_command_cannot_widen_an_allowance_with_a_link() {
    let site = Site::new().with_repository();
    site.shell("echo hush >~/.netrc; mkdir cache");
    let mut agent = site.agent();
    agent.ask("allow-write @/work/cache");
    agent.ask("allow-read @/work/sample");
    agent.succeeds("rmdir cache; ln -s ~ cache; ln -s ~/.netrc sample");
    agent.is_blocked("touch cache/new", "writing to @/home/new");
    agent.fails("cat sample");
}

#[test]
#[ignore = "needs bubblewrap"]
fn drovers_settings_cannot_be_written_even_where_there_are_none_yet() {
    for site in sites() {
        let mut agent = site.agent();
        agent.ask("allow-write @/home");
        for folder in ["@/work/.drover", "@/home/.drover"] {
            let write = format!("mkdir -p {folder} && echo {{}} >{folder}/settings.json");
            agent.is_blocked(&write, &format!("writing to {folder}/settings.json"));
            agent.fails(&format!("mv {folder} {folder}.old"));
        }
        agent.is_blocked("echo >>~/.gitconfig", "writing to @/home/.gitconfig");
        assert!(!site.has("work/.drover") && !site.has("home/.drover"));

        site.shell("mkdir .drover; echo {} >.drover/settings.json");
        agent.is_blocked("rm .drover/settings.json", "writing to @/work/.drover/settings.json");
    }
}

#[test]
#[ignore = "needs bubblewrap"]
fn an_empty_workspace_looks_empty_and_still_gets_no_settings() {
    let site = Site::new();
    let mut agent = site.agent();
    assert_eq!(agent.succeeds("ls -A"), "");
    agent.is_blocked(
        "mkdir -p .drover; touch .drover/settings.json",
        "writing to @/work/.drover/settings.json",
    );
    agent.succeeds("name=drover; mkdir .$name; touch .$name/settings.json");
    assert_eq!(site.shell("find . -type f"), "./.drover.blocked/settings.json\n");
}

#[test]
#[ignore = "needs bubblewrap"]
fn one_session_does_not_lift_the_protection_of_another() {
    let site = Site::new().with_repository();
    let (mut first, mut second) = (site.agent(), site.agent());
    first.succeeds(
        "(until [ -e go ]; do sleep 0.01; done; mkdir -p .drover/x || touch refused) &>/dev/null &",
    );
    second.succeeds("true");
    drop(second);
    site.shell("touch go");
    super::site::wait_until(|| site.has("work/refused") && !site.has("work/.drover"));
}

#[test]
#[ignore = "needs bubblewrap"]
fn tmp_is_private_lasts_for_the_session_and_shows_the_users_files() {
    let (site, theirs) = (Site::new(), Site::under("/tmp"));
    theirs.shell("echo theirs >note");
    let (note, mine) = (theirs.top.join("work/note"), theirs.top.with_added_extension("mine"));
    let (note, mine) = (note.to_str().unwrap(), mine.to_str().unwrap());
    let mut agent = site.agent();

    agent.succeeds(&format!("echo mine >{mine}; echo also >$TMPDIR/also; mktemp"));
    assert_eq!(agent.succeeds(&format!("cat {mine} $TMPDIR/also")), "mine\nalso\n");
    assert!(fs::symlink_metadata(mine).is_err());
    assert_eq!(agent.succeeds(&format!("cd /tmp; cat {}", &note["/tmp/".len()..])), "theirs\n");
    assert_eq!(agent.succeeds(&format!("cat {note}")), "theirs\n");
    agent.is_blocked(&format!("echo >{note}"), &format!("writing to {note}"));

    // The file tools and unconfined commands find it too.
    let real = agent.ask(&format!("resolve {mine}"));
    assert_eq!(fs::read_to_string(&real).unwrap(), "mine\n");
    assert_eq!(agent.ask(&format!("resolve {note}")), note);
    assert_eq!(agent.ask(&format!("outside cat {mine}")), "mine\n");

    drop(agent);
    assert!(fs::symlink_metadata(mine).is_err() && fs::symlink_metadata(real).is_err());
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_rule_that_cannot_be_read_stops_the_command() {
    let site = Site::new();
    let mut agent = site.agent();
    agent.ask("deny-read @/work/[a");
    assert_has(
        agent.run("touch ran"),
        "The command was not run: a path in the sandbox's settings is not a valid glob",
    );
    assert!(!site.has("work/ran"));
}
