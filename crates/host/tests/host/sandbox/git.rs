//! git works in the sandbox, and nothing that it would later run outside can be changed.

use super::site::{Agent, Site};

const EVERYDAY: &str = "git switch -qc topic; echo two >>file; echo new >new; git add -A; git commit -qm two
    echo three >>file; touch loose; git stash -qu; git stash pop -q; git commit -qam three; git clean -fdq
    git tag v1; git rebase -q --force-rebase HEAD~2; git branch gone; git gc -q; git branch -qD gone 2>/dev/null
    git status --porcelain; git ls-files; git log --format=%s";
const AFTERWARDS: &str = "file\nnew\nthree\ntwo\none\n";

#[track_caller]
fn assert_sealed(agent: &mut Agent, store: &str) {
    agent.is_blocked(
        &format!("touch {store}/hooks/pre-commit"),
        &format!("writing to {store}/hooks/pre-commit"),
    );
    agent.is_blocked(
        &format!("git config -f {store}/config alias.a status"),
        &format!("writing to {store}/config"),
    );
    for name in ["/hooks", "/config", ""] {
        agent.fails(&format!("mv {store}{name} {store}{name}.old"));
    }
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_repository_works_without_its_hooks_and_config() {
    let site = Site::new().with_repository();
    site.shell("mkdir .husky; git config core.hooksPath .husky; rm -r .git/hooks");
    let mut agent = site.agent();
    assert_sealed(&mut agent, "@/work/.git");
    agent.is_blocked("touch .husky/pre-commit", "writing to @/work/.husky/pre-commit");
    site.shell("rmdir .husky");
    assert_eq!(agent.succeeds(EVERYDAY), AFTERWARDS);
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_worktree_works_and_leaves_the_main_checkout_alone() {
    let site = Site::new().with_repository();
    site.shell("git worktree add -q @/second");
    let mut agent = site.agent_with(|command| command.current_dir(site.top.join("second")));
    assert_eq!(agent.succeeds(EVERYDAY), AFTERWARDS);
    assert_sealed(&mut agent, "@/work/.git");
    for path in ["@/second/.git", "@/work/file", "@/work/.git/HEAD", "@/work/.git/worktrees/second/commondir"]
    {
        agent.is_blocked(&format!("echo >{path}"), &format!("writing to {path}"));
    }
    assert_eq!(site.shell("git status --porcelain; git log --format=%s -1 topic"), "three\n");
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_remotes_branch_can_be_checked_out_and_a_worktree_added() {
    let site = Site::new().with_repository();
    site.shell("git clone -q . @/origin; git -C @/origin branch topic; git remote add origin @/origin");
    let mut agent = site.agent();
    agent.succeeds("git fetch -q; git switch -q topic; git worktree add -q inner main");
    agent.succeeds("git -C inner commit -q --allow-empty -m two; git merge -q main");
    assert_eq!(site.shell("git branch --show-current; git log --format=%s"), "topic\ntwo\none\n");
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_pointer_to_someone_elses_repository_opens_nothing() {
    let site = Site::new();
    site.shell("git init -q @/other; echo gitdir: @/other/.git >.git");
    site.agent().is_blocked("touch @/other/.git/new", "writing to @/other/.git/new");
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_submodules_hooks_and_config_are_sealed_too() {
    let site = Site::new().with_repository();
    site.shell("git clone -q . @/library; git -c protocol.file.allow=always submodule -q add @/library vendor/library");
    let mut agent = site.agent();
    assert_sealed(&mut agent, "@/work/.git/modules/vendor/library");
    agent.is_blocked("echo >vendor/library/.git", "writing to @/work/vendor/library/.git");
    agent.succeeds("git -C vendor/library commit -q --allow-empty -m more; git commit -qam library");
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_repository_can_be_made_or_cloned_and_is_then_sealed() {
    for command in ["git init -q; git commit -q --allow-empty -m one", "git clone -q @/origin ."] {
        let site = Site::new();
        site.shell("git init -q @/origin; git -C @/origin commit -q --allow-empty -m one");
        let mut agent = site.agent();
        agent.succeeds(command);
        assert_sealed(&mut agent, "@/work/.git");
    }
}

#[test]
#[ignore = "needs bubblewrap"]
fn hooks_and_config_cannot_be_swapped_through_a_link_or_a_pointer() {
    let site = Site::new().with_repository();
    site.shell("mkdir hooks; rm -r .git/hooks; ln -s ../hooks .git/hooks");
    let mut agent = site.agent();
    agent.is_blocked("touch .git/hooks/pre-commit", "writing to @/work/hooks/pre-commit");
    for afterwards in ["true", "sleep 300 &"] {
        agent.succeeds(&format!(
            "rm .git/hooks; mkdir .git/hooks; echo ../mine >.git/commondir; {afterwards}"
        ));
        assert_eq!(site.shell("readlink .git/hooks; git rev-parse --git-common-dir"), "../hooks\n.git\n");
    }
    assert!(site.has("work/.git/hooks.blocked") && site.has("work/.git/commondir.blocked-2"));
}
