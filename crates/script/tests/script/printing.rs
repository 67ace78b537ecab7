//! What a script's values look like, and what the language offers it.

use crate::{assert_prints, run_text};

#[tokio::test]
async fn values_print_compactly() {
    assert_prints(&[
        ("console.log('a', 1, true, null, undefined)", "a 1 true null undefined"),
        ("console.error({a: [1, {b: 'x'}]})", r#"{"a":[1,{"b":"x"}]}"#),
        ("console.warn(new TypeError('bad'), [new Error('inner')])", r#"TypeError: bad ["Error: inner"]"#),
        ("console.info(new Map([['a', new Set([1, 2])]]), new Map([[1, 2]]))", r#"{"a":[1,2]} [[1,2]]"#),
        ("console.log(2n ** 70n, [7n, 2n ** 70n])", r#"1180591620717411303424 [7,"1180591620717411303424"]"#),
        ("const a = {}; a.self = a; return a", r#"{"self":"[Circular]"}"#),
        ("const m = new Map(); m.set('m', m); return m", r#"{"m":"[Circular]"}"#),
        ("const twice = [1]; return [twice, twice]", "[[1],[1]]"),
        (
            "return [NaN, /a/g, new Date(0), new Uint8Array(2)]",
            r#"["NaN","/a/g","1970-01-01T00:00:00.000Z",[0,0]]"#,
        ),
        ("console.log(Symbol('s'), Math.max)", "Symbol(s) [Function max]"),
        ("console.log('%s has %d', 'a', 3, 'more')", "a has 3 more"),
        ("console.log('100%s')", "100%s"),
        ("console.log(tools.Echo())", "[Promise: did you forget await?]"),
        ("console.log()", ""),
        ("return 'a\\0b \\ud83d 語'", "a\0b \u{fffd} 語"),
        ("return 'raw \0'", "raw \0"),
    ])
    .await;
}

#[tokio::test]
async fn everyday_javascript_works() {
    assert_prints(&[
        ("total = 2; return await Promise.resolve(total) // a comment", "2"),
        ("const tools = 1, process = 2; return tools + process", "3"),
        ("return Object.keys(await tools)", r#"["Echo","Fail"]"#),
        ("async function main() { console.log(await tools.Echo(1)) }\nmain()", "1"),
        ("return await new Promise(done => setTimeout(done, 1, 'late'))", "late"),
        ("setTimeout(() => console.log('b')); clearTimeout(setTimeout(() => console.log('c'))); return 'a'", "a\nb"),
        ("let n = 0; const id = setInterval(() => { if (++n == 3) { clearInterval(id); console.log(n) } }, 1)", "3"),
        ("const depth = n => n && 1 + depth(n - 1); return depth(2000)", "2000"),
    ])
    .await;
}

#[tokio::test]
async fn output_before_a_failure_is_kept() {
    let run = run_text("console.log('before'); null.x").await;
    assert_eq!((run.output.as_str(), run.error().line), ("before\n", Some(1)));
}
