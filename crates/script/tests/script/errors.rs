//! What a failure says, and which line it names.

use crate::run_text;

#[tokio::test]
async fn failures_name_their_cause_and_line() {
    for (code, line, expected) in [
        ("missing()", Some(1), "ReferenceError: missing is not defined"),
        ("const a = 1;\n\nconst b = ;\nreturn a", Some(3), "SyntaxError"),
        ("if (true) {\n  console.log(1)\n\n", Some(2), "check its brackets"),
        ("const s = `a\nb`;\nlet t = 'open\nreturn t", Some(3), "SyntaxError"),
        ("function f(x) {\n  return x.y.z\n}\nf({})", Some(2), "TypeError"),
        ("await tools.Echo()\nawait tools.Fail()\nreturn 1", Some(2), "tools.Fail failed: no such file"),
        ("await Promise.all([1].map(n =>\n  tools.Fail(n)))", Some(2), "no such file"),
        ("let a\ntools.Fail()\nreturn 1", Some(2), "never awaited"),
        ("[1].forEach(async () => {\n  throw new Error('lost')\n})", Some(2), "Error: lost"),
        ("setTimeout(() => {\n  throw new Error('late')\n})", Some(2), "Error: late"),
        ("\nJSON.parse('{')", Some(2), "SyntaxError"),
        ("\nthrow new Error('half \\ud83d')", Some(2), "half \u{fffd}"),
        ("throw {code: 7}", None, r#"threw {"code":7}"#),
        ("@input a <<END\none\ntwo\nEND\nmissing()", Some(5), "missing"),
        ("```js\r\n#!/usr/bin/env drover\r\nmissing()\r\n```", Some(3), "missing"),
        ("\nconst fs = require('fs')", Some(2), "tools.Name"),
        ("\nimport fs from 'fs'", Some(2), "tools.Name"),
        ("await import('fs')", None, "tools.Name"),
        ("await fetch('x')", Some(1), "tools.Name"),
        ("return process.env.HOME", Some(1), "tools.Name"),
        ("await new Promise(() => {})", None, "nothing will ever resolve"),
        ("\nconst f = () => f() + 1; f()", Some(2), "call stack"),
    ] {
        let run = run_text(code).await;
        assert!(run.error().message.contains(expected), "{code}: {}", run.error());
        assert_eq!(run.error().line, line, "{code}: {}", run.error());
    }
}

#[tokio::test]
async fn an_error_shows_its_source_line() {
    let run = run_text("let a\n  await tools.Fail({path: 'x'})").await;
    assert_eq!(
        run.error().to_string(),
        "line 2: tools.Fail failed: no such file\n    await tools.Fail({path: 'x'})"
    );
}

#[tokio::test]
async fn a_huge_message_or_line_is_cut() {
    let run = run_text(&format!("throw new Error('語'.repeat(1e6)) // {}", "語".repeat(10_000))).await;
    assert!(run.error().message.chars().count() < 5_000);
}
