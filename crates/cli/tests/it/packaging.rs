//! The release archive, and what shells and `man` make of it.

use drover_testkit::{Project, Running};

use crate::repository::root;
use crate::{assert_has, assert_lacks, done, project};

fn run(project: &Project, program: &str, args: &[&str]) -> String {
    let run = Running::start(&mut project.program(program, args)).wait().exits(0);
    assert_eq!(run.stderr, "", "{program}");
    run.stdout
}

#[test]
fn bash_completes_commands_flags_and_values() {
    let project = project([]);
    project.write("drover.bash", project.drover(&["completions", "bash"]).exits(0).stdout);
    let script = r#". ./drover.bash; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1))
        _drover drover "${COMP_WORDS[COMP_CWORD]}" "${COMP_WORDS[COMP_CWORD - 1]}"; echo "${COMPREPLY[*]}""#;
    for (typed, offered) in [
        ("--t", "--trust"),
        ("computer tu", ""),
        ("sess", "session"),
        ("exec --max-t", "--max-turns"),
        ("exec --auto me", "medium"),
    ] {
        let args = Vec::from_iter(["-c", script, "bash", "drover"].into_iter().chain(typed.split(' ')));
        assert_eq!(run(&project, "bash", &args).trim(), offered);
    }
}

/// The page is made from the definitions and the reference from `--help`, so each checks the other.
#[test]
fn the_man_page_and_the_reference_have_the_same_flags() {
    let page = project([]).drover(&["completions", "man"]).exits(0).stdout.replace("\\-", "-");
    let reference = std::fs::read_to_string(root().join("docs/cli.md")).unwrap();
    let mut count = 0;
    for section in page.split("\n.SH \"DROVER ").skip(1) {
        let (name, text) = section.split_once('"').unwrap();
        let heading = format!("\n## drover {}\n", name.to_lowercase());
        for flag in
            text.split("\\fB").filter_map(|rest| rest.split('\\').next()).filter(|it| it.starts_with("--"))
        {
            assert_has(
                reference.split_once(&heading).expect(&heading).1.split("\n## ").next().unwrap(),
                flag,
            );
            count += 1;
        }
    }
    assert!(count > 500, "{count}");
    for section in reference.split("\n## ").skip(1) {
        assert_has(&page, &format!(".SH \"{}\"", section.lines().next().unwrap().to_uppercase()));
    }
    assert_lacks(&page, "tethered");
}

#[test]
#[ignore = "needs zsh, fish, man and shasum"]
fn an_archive_is_unpacked_as_the_manual_says_and_all_of_it_works() {
    let project = project([done()]);
    let script = root().join("packaging/archive");
    run(&project, script.to_str().unwrap(), &["--binary", env!("CARGO_BIN_EXE_drover"), "--out", "dist"]);
    project.shell(
        "cd dist && shasum -a 256 -c *.sha256 && mkdir ~/.local && tar -xzf *.gz --strip-components 1 -C ~/.local",
    );
    let installed = |line: &str| run(&project, "bash", &["-c", &format!("PATH=~/.local/bin:$PATH; {line}")]);
    assert_has(&installed(&format!("drover exec --model {} Go. 2>&1", project.model)), "Done.");
    assert_has(&installed("man --warnings drover"), "DROVER SESSION REWIND");
    assert_has(&installed(r#"fish -c 'complete -C "drover session rew"'"#), "rewind");
    let zsh = "fpath+=(~/.local/share/zsh/site-functions); autoload -U compinit; compinit -u; \
        echo $_comps[drover]; source <(drover completions zsh); whence -w _drover_commands";
    assert_eq!(installed(&format!("zsh -fc '{zsh}'")), "_drover\n_drover_commands: function\n");
    project.shell("cd ~/.local/share/drover && ls LICENSE-MIT LICENSE-APACHE README.md settings.schema.json");
}

#[test]
#[ignore = "needs actionlint"]
fn linted_workflows_pass() {
    for name in ["ci.yml", "release.yml"] {
        run(&project([]), "actionlint", &[root().join(".github/workflows").join(name).to_str().unwrap()]);
    }
}
