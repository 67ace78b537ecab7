//! What goes back, what is left alone, and what is listed as lost.

use std::fs;

use drover_checkpoint::Scope;

use crate::scratch::{Scratch, both_ways};

const PROJECT: &str = "mkdir -p src/deep empty; echo a > a; echo b > b; echo m > src/main.rs; seq 500 > src/deep/x
    echo run > run.sh; chmod 755 run.sh; ln -s a link; echo h > hard; ln hard src/hard; printf '.env\n' > .gitignore
    echo KEY=1 > .env";

#[test]
fn commands_are_undone_and_so_is_the_undo() {
    for script in [
        "sed -i.bak s/a/z/ a",
        "rm b .env",
        "rm -r src",
        "mv src lib; echo more >> lib/deep/x",
        "mv a t; mv b a; mv t b",
        "mv src t; mv empty src; mv t empty",
        "chmod 600 run.sh; chmod 700 src",
        "ln -sfn b link; ln -s nowhere dangling",
        "ln -sfn a/ link",
        "rm link; echo file > link; rm a; ln -s b a",
        "rm a; mkdir -p a/b; echo c > a/b/c",
        "rm -r src; echo file > src",
        "rmdir empty; mkdir -p new/empty",
        "mkdir locked; echo x > locked/x; chmod 555 locked; rm src/main.rs; chmod 500 src",
        "echo new > src/hard",
        "ln a src/deep/twin; echo both > src/deep/twin",
        "ln -f hard a",
        "echo x > $'new\\nline'; echo y > ' -*[é]\\'",
        #[cfg(target_os = "linux")]
        "mkdir $'caf\\xe9'; ln -s $'\\xff' $'caf\\xe9/\\xfe'",
        "cp -p a ../times; echo z > a; touch -r ../times a",
        "echo src/ >> .gitignore; echo edited > src/main.rs",
    ] {
        both_ways(PROJECT, |scratch| {
            let before = scratch.state();
            let changes = scratch.command(script);
            let after = scratch.state();
            assert_ne!(before, after, "{script}");
            let undone = scratch.undo(&changes, false);
            assert_eq!(scratch.state(), before, "{script}");
            assert_eq!(scratch.preview(&changes), [""; 0], "{script}");
            scratch.undo(&undone, false);
            assert_eq!(scratch.state(), after, "{script}");
            scratch.user("chmod -R u+w .");
        });
    }
}

#[test]
fn the_whole_workspace_comes_back() {
    both_ways(PROJECT, |scratch| {
        let before = scratch.state();
        scratch.undo(&scratch.command("cd ..; rm -r work"), false);
        assert_eq!(scratch.state(), before);
        assert_eq!(scratch.names(&scratch.command("rm src/deep/x")), ["src/deep/x"]);
    });
}

#[test]
fn edits_of_the_same_size_within_one_tick_are_seen() {
    both_ways("echo 0 > a", |scratch| {
        for round in 0..200 {
            let write = || fs::write(scratch.root.join("a"), format!("{round:03}")).unwrap();
            assert_eq!(scratch.marked(Scope::Tree, write).len(), 1);
        }
    });
}

#[test]
fn only_the_agents_edits_go_back_and_git_is_untouched() {
    let git = "git -c user.name=t -c user.email=t@example.com";
    let scratch =
        Scratch::new(&format!("echo a > a; echo b > b; git init -q; git add a b; {git} commit -qm one"));
    let repository = || scratch.user("find .git -type f -exec cksum {} + | sort; ls -lR .git");
    let untouched = repository();
    let mut changes = scratch.tool("a", "echo agent > a");
    scratch.user("echo user > b");
    changes.extend(scratch.command("echo again >> a"));

    let plan = scratch.checkpoints.plan(&changes);
    assert_eq!(
        plan.diff(&scratch.checkpoints, &plan.steps[0]).unwrap(),
        "@@ -1,2 +1 @@\n-agent\n-again\n+a\n"
    );
    assert_eq!(scratch.names(&scratch.undo(&changes, false)), ["a"]);
    assert_eq!(scratch.user("cat a b"), "a\nuser\n");
    assert_eq!(repository(), untouched);
}

#[test]
fn conflicts_wait_for_force_which_can_be_undone_too() {
    let scratch =
        Scratch::new("for f in after between shared reverted; do echo 0 > $f; done; mkdir d; echo 0 > d/x");
    let mut changes = scratch.command("for f in after between shared reverted; do echo 1 > $f; done; rm d/x");
    changes.iter_mut().for_each(|change| change.shared = change.path.ends_with("shared"));
    scratch.user("echo user > after; echo user > between; echo 0 > reverted; rmdir d");
    changes.extend(scratch.command("echo 2 >> between"));
    let before = scratch.state();

    let steps = [
        "Restore after conflict",
        "Restore between conflict",
        "Recreate d/x conflict",
        "Restore shared conflict",
    ];
    assert_eq!(scratch.preview(&changes), steps);
    assert_eq!(scratch.undo(&changes, false), []);
    let undone = scratch.undo(&changes, true);
    assert_eq!(scratch.user("cat after between shared d/x"), "0\n0\n0\n0\n");
    scratch.undo(&undone, false);
    assert_eq!(scratch.state(), before);
}

#[test]
fn an_edit_after_the_preview_is_kept() {
    let scratch = Scratch::new("echo 0 > a; echo 0 > b");
    let plan = scratch.checkpoints.plan(&scratch.command("echo 1 > a; echo 1 > b"));
    scratch.user("echo user > a");
    let applied = scratch.checkpoints.apply(&plan, false);
    assert_eq!(scratch.names(&applied.changes), ["b"]);
    assert_eq!(applied.failed[0].0, scratch.root.join("a"));
    assert_eq!(scratch.user("cat a b"), "user\n0\n");
}

#[test]
fn a_folder_that_holds_the_users_file_stays() {
    let scratch = Scratch::new("");
    let changes = scratch.command("mkdir -p d/e; echo agent > d/e/x");
    scratch.user("echo user > d/e/y");
    assert_eq!(scratch.preview(&changes), ["Delete d impossible", "Delete d/e impossible", "Delete d/e/x"]);
    scratch.undo(&changes, true);
    assert_eq!(scratch.user("ls d/e"), "y\n");
}

#[test]
fn nothing_is_written_through_a_symlinked_parent() {
    let setup = "mkdir d ../outside; echo mine > d/x; echo theirs > ../outside/x";
    let by_agent = Scratch::new(setup);
    by_agent.undo(&by_agent.command("rm -r d; ln -s ../outside d"), false);
    assert_eq!(by_agent.user("cat d/x ../outside/x"), "mine\ntheirs\n");

    let by_user = Scratch::new(setup);
    let changes = by_user.command("echo theirs > d/x");
    let plan = by_user.checkpoints.plan(&changes);
    by_user.user("rm -r d; ln -s ../outside d");
    assert_eq!(by_user.preview(&changes), ["Recreate d/x impossible"]);
    assert_eq!(by_user.checkpoints.apply(&plan, true).failed.len(), 1);
    assert_eq!(by_user.user("cat ../outside/x"), "theirs\n");
}

#[test]
fn links_and_modes_survive_a_tools_edit() {
    let scratch = Scratch::new("echo old > a; chmod 755 a; ln a ../twin; ln -s a link");
    let changes = scratch.tool("link", "echo longer > link");
    assert_eq!(scratch.names(&changes), ["a"]);
    scratch.undo(&changes, false);
    assert_eq!(scratch.user("test -L link; test -x a; test a -ef ../twin; cat ../twin"), "old\n");
}

#[test]
fn a_hard_link_to_another_file_is_not_written_into() {
    let scratch = Scratch::new("echo mine > a; ln a ../twin; echo theirs > ../other");
    scratch.undo(&scratch.command("ln -f ../other a"), false);
    assert_eq!(scratch.user("cat a ../other"), "mine\ntheirs\n");
}

#[test]
fn what_was_not_saved_is_listed_and_a_moved_copy_is_not_deleted() {
    let setup = "dd if=/dev/zero of=big bs=1 count=0 seek=30000000; echo out/ > .gitignore; mkdir out; echo x > out/x";
    both_ways(setup, |scratch| {
        let changes = scratch.command("mv big huge; mv out kept");
        let steps = [
            "Recreate big impossible",
            "Delete huge impossible",
            "Delete kept conflict",
            "Delete kept/x conflict",
            "Recreate out impossible",
        ];
        assert_eq!(scratch.preview(&changes), steps);
        assert_eq!(scratch.undo(&changes, false), []);
        assert_eq!(scratch.names(&scratch.undo(&changes, true)), ["kept", "kept/x"]);
    });
}

#[test]
fn a_file_that_its_old_name_still_finds_is_not_deleted() {
    let scratch = Scratch::new("echo 0 > a");
    let changes = scratch.command("mv a b");
    // A hard link stands in for a file system that ignores case.
    scratch.user("ln b a");
    assert_eq!(scratch.preview(&changes), ["Delete b impossible"]);
}

#[test]
fn a_preview_is_bounded_and_printable() {
    let scratch = Scratch::new("(printf '\\033[2J%0900d\\n' 0; seq 5000) > long; printf 'a\\0' > binary");
    let plan = scratch.checkpoints.plan(&scratch.command("rm long binary"));
    assert_eq!(plan.diff(&scratch.checkpoints, &plan.steps[0]), None);
    let diff = plan.diff(&scratch.checkpoints, &plan.steps[1]).unwrap();
    assert!(diff.len() < 1000 && diff.ends_with("… 4922 more lines\n") && !diff.contains('\x1b'), "{diff}");
}
