//! Tables of commands, each under the level that it should get.

use drover_protocol::Autonomy;
use proptest::prelude::*;

use crate::grade;

/// A table has `[level]` headings, `#` comments and a command a line, where `⏎` stands for a newline.
pub(crate) fn cases(table: &str) -> Vec<(&str, String)> {
    let mut level = "";
    let mut cases = Vec::new();
    for line in table.lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
        match line {
            "[off]" | "[low]" | "[medium]" | "[high]" | "[check]" | "[change]" => {
                level = line.trim_matches(['[', ']'])
            }
            command => cases.push((level, command.replace('⏎', "\n"))),
        }
    }
    cases
}

fn check(table: &str) {
    let mut wrong = String::new();
    for (level, command) in cases(table) {
        let verdict = grade(&command);
        if verdict.risk.name() != level {
            wrong += &format!("\n{command:?} is {}, not {level}: {}", verdict.risk.name(), verdict.rule);
        }
    }
    assert!(wrong.is_empty(), "{wrong}");
}

#[test]
fn everyday_commands() {
    let table = include_str!("everyday.txt");
    assert!(cases(table).len() >= 300);
    check(table);
}

#[test]
fn tricky_commands() {
    check(include_str!("tricky.txt"));
}

#[test]
fn no_surrounding_lowers_a_grade() {
    let surroundings = [
        "ls; @",
        "ls && @",
        "false || @",
        "ls | @",
        "ls & @",
        "ls\n@",
        "ls # note\n@",
        "(@)",
        "{ @; }",
        "! @",
        "echo $(@)",
        "echo \"a $(@) b\"",
        "echo `@`",
        "cat <(@)",
        "x=$(@)",
        "x=($(@))",
        "export x=$(@)",
        "echo ${x:-$(@)}",
        "echo $((1 + $(@)))",
        "[ -n \"$(@)\" ]",
        "[[ a == $(@) ]]",
        "[[ a =~ $(@) ]]",
        "cat < $(@)",
        "cat <<< $(@)",
        "cat <<E\n$(@)\nE",
        "cat <<E\n  $(@)\nE",
        "cat <<E\n`@`\nE",
        "cat <<E && @\nE",
        "cat <<E | @\nE",
        "cat <<'E'\ntext\nE\n@",
        "if @; then :; fi",
        "if :; then :; elif :; then :; else @; fi",
        "while @; do :; done",
        "for x in $(@); do :; done",
        "for x in a; do @; done",
        "for ((i = 0; i < 2; i++)); do @; done",
        "case a in a) @;; esac",
        "case a in $(@)) :;; esac",
        "bash -c '@'",
        "env @",
        "time @",
        "timeout 5 @",
        "xargs @",
        "command @",
        "find . -exec @ \\;",
        "ls\n\\@",
    ];
    for inner in ["touch a", "cargo test", "git push"] {
        for surrounding in surroundings {
            let command = surrounding.replace('@', inner);
            assert!(grade(&command).risk >= grade(inner).risk, "{command:?}");
        }
    }
}

#[test]
fn huge_or_deeply_nested_commands_are_high() {
    let nest = |open: &str, close: &str, depth| format!("{}ls{}", open.repeat(depth), close.repeat(depth));
    for command in [
        nest("echo $(", ")", 10_000),
        nest("echo $(", ")", 35),
        nest("( ", " )", 10_000),
        nest("( ", " )", 110),
        nest("if ls; then ", "; fi", 3_000),
        nest("for a in 1 2 3 4 5 6; do ", "; done", 10),
        nest("env ", "", 5_000),
        nest("find . -exec ", " \\;", 2_000),
        nest("ls && ", "", 10_000),
        nest("echo ", "", 1_000_000),
        nest("\"$(( ${", "", 10_000),
        format!("sort {}", "{a,b}".repeat(40)),
        format!("a=xx; {} touch $a", "a=$a$a; ".repeat(60)),
    ] {
        assert_eq!(grade(&command).risk, Autonomy::High, "{}", &command[..40]);
    }
}

#[test]
fn characters_that_only_look_like_spaces_hide_nothing() {
    for space in ["\r", "\u{b}", "\u{c}", "\u{a0}", "\u{2003}", "\u{feff}", "\\ ", "\0"] {
        for command in [format!("ls {space}#; touch a"), format!("{space}#; touch a"), format!("ls{space}x")]
        {
            assert_ne!(grade(&command).risk, Autonomy::Off, "{command:?}");
        }
    }
}

proptest! {
    #[test]
    fn any_text_gets_a_grade_with_a_short_rule(
        program in "(sed|awk|find|sort|git|xargs|cp|echo|\\[|cat <<E|x=)",
        rest in "([ \n;|&<>(){}$`'\"\\\\*~=/,#語-]|\\[|\\]|-e|-i|s/|E|x){0,24}",
    ) {
        let rule = grade(&format!("{program} {rest}")).rule;
        prop_assert!(!rule.is_empty() && !rule.contains('\n'));
    }
}
