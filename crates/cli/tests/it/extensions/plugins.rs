//! Marketplaces and plugins.

use std::path::PathBuf;

use drover_testkit::{Project, Run, Step};
use serde_json::{Value, json};

use super::{complaints, document, hook, listed, names, told};
use crate::{assert_has, assert_lacks, done, project};

const COMMIT: &str =
    "git add -A; git -c user.name=Ann -c user.email=ann@a.test commit -qm change; git rev-parse HEAD";

/// A repository beside the project, whose marketplace `shop` has the plugin `kit`. Gives its folder.
pub(crate) fn market(project: &Project, manifests: &str) -> PathBuf {
    let root = project.outside().join("market");
    let write = |name: &str, text: String| project.write(root.join(name), text);
    write(
        &format!("{manifests}/marketplace.json"),
        json!({"name": "shop", "plugins": [{"name": "kit", "source": "./kit"}]}).to_string(),
    );
    write(
        &format!("kit/{manifests}/plugin.json"),
        json!({"name": "kit", "description": "A kit", "version": "1.0"}).to_string(),
    );
    write("kit/commands/hello.md", "first-edition".into());
    write("kit/skills/pack/SKILL.md", document("description: Packs", "Pack."));
    write("kit/agents/packer.md", "You pack.".into());
    write("kit/note", "from-the-plugin".into());
    write(
        "kit/hooks/hooks.json",
        json!({"hooks": hook("SessionStart", "", "cat ${CLAUDE_PLUGIN_ROOT:-$DROID_PLUGIN_ROOT}/note")})
            .to_string(),
    );
    project.shell(&format!("git init -q -b main {}", root.display()));
    root
}

fn commit(project: &Project) -> String {
    project.shell(&format!("cd {}/market; {COMMIT}", project.outside().display())).trim().into()
}

fn plugin(project: &Project, args: &[&str]) -> Run {
    project.drover(&[&["plugin"], args].concat())
}

fn stock(project: &Project) -> Vec<Value> {
    plugin(project, &["list", "--json"]).exits(0).lines()
}

fn offer(project: &Project, plugins: Value) {
    project.write(
        "../market/.claude-plugin/marketplace.json",
        json!({"name": "shop", "plugins": plugins}).to_string(),
    );
}

/// A project that has added the marketplace from git.
fn shopping() -> (Project, String) {
    let project = project([]);
    let url = format!("file://{}", market(&project, ".claude-plugin").display());
    commit(&project);
    plugin(&project, &["marketplace", "add", &url]).exits(0);
    (project, url)
}

#[test]
fn a_plugin_of_each_kind_installs_shows_what_it_runs_and_works() {
    for manifests in [".claude-plugin", ".factory-plugin", ".augment-plugin"] {
        let project = project([done()]);
        plugin(&project, &["marketplace", "add", market(&project, manifests).to_str().unwrap()]).exits(0);
        assert_eq!(plugin(&project, &["marketplace", "list", "--json"]).json()["plugins"], json!(["kit"]));
        assert_has(
            &plugin(&project, &["install", "kit"]).exits(0).stdout,
            "SessionStart hook: cat ${CLAUDE_PLUGIN_ROOT",
        );
        std::fs::remove_dir_all(project.path("../market")).unwrap();
        project.exec(&["/kit:hello"]).exits(0);
        ["first-edition", "from-the-plugin", "kit:pack: Packs", "kit:packer"]
            .iter()
            .for_each(|text| assert_has(&told(&project), text));
    }
}

#[test]
fn a_plugin_stays_at_its_commit_until_it_is_updated() {
    let (project, _) = shopping();
    plugin(&project, &["install", "kit@shop"]).exits(0);
    let first = stock(&project).remove(0);
    project.write("../market/kit/commands/hello.md", "second-edition");
    let second = commit(&project);
    plugin(&project, &["marketplace", "update"]).exits(0);
    assert_eq!(stock(&project), std::slice::from_ref(&first));

    assert_lacks(&plugin(&project, &["update"]).exits(0).stdout, "runs these");
    assert_eq!(stock(&project)[0]["commit"], second);
    assert_eq!(listed(&project, "commands")[0]["description"], "second-edition");
    // A session may still be running from the old copy.
    assert!(PathBuf::from(first["path"].as_str().unwrap()).exists());

    project.write("../market/kit/.mcp.json", json!({"db": {"command": "db-server"}}).to_string());
    commit(&project);
    assert_has(
        &plugin(&project, &["update", "kit"]).exits(0).stdout,
        "MCP server db: {\"command\":\"db-server\"}",
    );
}

#[test]
fn a_marketplace_or_a_plugin_can_be_pinned() {
    let project = project([]);
    let url = format!("file://{}", market(&project, ".claude-plugin").display());
    let first = commit(&project);
    offer(
        &project,
        json!([{"name": "kit", "source": {"source": "git-subdir", "url": url, "path": "kit", "sha": first}}]),
    );
    project.write("../market/kit/commands/hello.md", "second-edition");
    let second = commit(&project);
    plugin(&project, &["marketplace", "add", &format!("{url}#{second}")]).exits(0);
    offer(&project, json!([]));
    commit(&project);
    plugin(&project, &["install", "kit"]).exits(0);
    plugin(&project, &["update"]).exits(0);
    assert_eq!(
        (&stock(&project)[0]["commit"], &listed(&project, "commands")[0]["description"]),
        (&json!(first), &json!("first-edition"))
    );
}

#[test]
fn a_failed_update_leaves_the_plugin_as_it_was() {
    let (project, _) = shopping();
    plugin(&project, &["install", "kit"]).exits(0);
    let before = stock(&project);
    project.write("../market/kit/.claude-plugin/plugin.json", "{broken");
    commit(&project);
    assert_has(&plugin(&project, &["update"]).exits(1).stderr, "plugin.json");
    plugin(&project, &["marketplace", "remove", "shop"]).exits(0);
    assert_eq!(stock(&project), before);
    assert_eq!(project.drover_home().join("plugins/copies").read_dir().unwrap().count(), 1);
}

#[test]
fn scopes_are_settings_files_and_a_teammate_installs_by_name() {
    let (mut project, url) = shopping();
    plugin(&project, &["install", "kit", "--scope", "project"]).exits(0);
    assert_eq!(names(&listed(&project, "commands")), ["kit:hello"]);
    assert_has(&project.read(".drover/settings.json"), &url);
    let elsewhere = project.drover(&["commands", "list", "--json", "--cwd", "../tmp"]);
    assert_eq!(elsewhere.exits(0).stdout, "");

    plugin(&project, &["install", "kit"]).exits(0);
    assert_has(
        &plugin(&project, &["uninstall", "kit", "--scope", "user"]).exits(0).stdout,
        "stays installed",
    );
    let copy = PathBuf::from(stock(&project)[0]["path"].as_str().unwrap());
    project.env.insert("DROVER_HOME", project.outside().join("teammate").display().to_string());
    assert!(listed(&project, "commands").is_empty());
    project.drover(&["policy", "trust", "--yes"]).exits(0);
    assert_has(&complaints(&project, &[]), "drover plugin install kit@shop");
    plugin(&project, &["install", "kit@shop", "--scope", "local"]).exits(0);
    assert_eq!(names(&listed(&project, "commands")), ["kit:hello"]);

    project.env.remove("DROVER_HOME");
    plugin(&project, &["uninstall", "kit"]).exits(0);
    assert!(stock(&project).is_empty());
    assert!(!copy.exists());
}

#[test]
fn an_install_does_not_trust_what_else_the_project_asks_for() {
    let (project, _) = shopping();
    project.write(".drover/settings.json", json!({"hooks": hook("Stop", "", "touch ran")}).to_string());
    assert_has(
        &plugin(&project, &["install", "kit", "--scope", "project"]).exits(0).stdout,
        "waits for this project's trust",
    );
    project.exec_with([done()], &["go"]).exits(0);
    assert!(!project.path("ran").exists());
}

#[test]
fn nothing_is_read_or_written_outside_a_plugins_folders() {
    let project = project([]);
    let root = market(&project, ".claude-plugin");
    project.write("../private/key", "private-text");
    project.shell("cd ../market; echo shared > common; ln -s ../common kit/common; ln -s ../../private kit/door; ln -s . kit/loop; ln -s ../private out");
    let entry = |name, source: Value| json!({"name": name, "source": source});
    let command = json!({"source": "url", "url": "ext::touch ran"});
    let (up, through, npm) = (json!("../private"), json!("./out"), json!({"source": "npm"}));
    let entries = [
        entry("../../up", json!("./kit")),
        entry("up", up),
        entry("through", through),
        entry("ext", command),
        entry("npm", npm),
    ];
    offer(&project, entries.iter().cloned().chain([entry("kit", json!("./kit"))]).collect());
    plugin(&project, &["marketplace", "add", root.to_str().unwrap()]).exits(0);
    let reasons =
        ["must be letters", "not a folder within", "not a folder within", "not allowed", "only from git"];
    for (entry, reason) in entries.iter().zip(reasons) {
        assert_has(&plugin(&project, &["install", entry["name"].as_str().unwrap()]).exits(1).stderr, reason);
    }
    assert_has(&plugin(&project, &["install", "kit"]).exits(0).stdout, "door is left out");
    let copy = PathBuf::from(stock(&project)[0]["path"].as_str().unwrap());
    assert_eq!(project.read(copy.join("common")), "shared\n");
    assert_eq!(project.shell("find ~/.drover -type l -o -name key -o -name ran"), "");
}

#[test]
fn a_marketplace_can_pick_a_plugins_parts() {
    let project = project([]);
    let root = market(&project, ".claude-plugin");
    ["pdf", "xlsx"]
        .iter()
        .for_each(|name| project.write(root.join(format!("skills/{name}/SKILL.md")), "Body."));
    offer(
        &project,
        json!([{"name": "docs.v2", "source": "./", "strict": false, "skills": ["./skills/pdf"]}]),
    );
    plugin(&project, &["marketplace", "add", root.to_str().unwrap()]).exits(0);
    plugin(&project, &["install", "docs.v2"]).exits(0);
    assert_eq!(names(&listed(&project, "skills")), ["docs.v2:pdf"]);
}

#[test]
fn an_organisation_can_limit_the_marketplaces() {
    let (mut project, url) = shopping();
    let managed = project.outside().join("managed.json");
    project.env.insert("DROVER_MANAGED_SETTINGS", managed.display().to_string());
    project.write(&managed, r#"{"strictKnownMarketplaces": []}"#);
    for args in [&["install", "kit"][..], &["marketplace", "add", &url]] {
        assert_has(&plugin(&project, args).exits(2).stderr, "strictKnownMarketplaces");
    }
    project.write(&managed, json!({"strictKnownMarketplaces": [{"source": "url", "url": url}]}).to_string());
    plugin(&project, &["install", "kit"]).exits(0);
}

#[test]
fn a_folder_is_a_plugin_for_one_run() {
    let project = project([Step::call("Skill", json!({"skill": "pack"})), done()]);
    let folder = market(&project, ".factory-plugin").join("kit");
    project.exec(&["--plugin-dir", folder.to_str().unwrap(), "go"]).exits(0);
    assert_has(&project.results()[0], "Pack.");
    assert!(listed(&project, "skills").is_empty());
    project.exec(&["--plugin-dir", "absent", "go"]).exits(2);
}

#[test]
fn the_ledger_of_every_released_format_opens() {
    let project = project([]);
    project.write(
        project.drover_home().join("plugins/installed.json"),
        include_str!("../fixtures/plugins-1.json"),
    );
    project.write(project.drover_home().join("plugins/copies/b2/commands/hello.md"), "Hello.");
    crate::configure(&project, json!({"enabledPlugins": {"kit@shop": true}}));
    assert_eq!(names(&listed(&project, "commands")), ["kit:hello"]);
    assert_eq!(
        plugin(&project, &["marketplace", "list", "--json"]).json()["source"],
        "https://git.example/shop.git#main"
    );
}

#[test]
fn a_plugin_that_is_not_plainly_on_is_off() {
    let project = project([]);
    let market = market(&project, ".claude-plugin");
    plugin(&project, &["marketplace", "add", market.to_str().unwrap()]).exits(0);
    plugin(&project, &["install", "kit"]).exits(0);
    for off in [json!("false"), json!(0), json!(null)] {
        crate::configure(&project, json!({"enabledPlugins": {"kit@shop": off}}));
        assert_eq!(stock(&project)[0]["enabled"], false, "{off}");
    }
}
