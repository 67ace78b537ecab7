//! What the scanner takes for a secret, and what it leaves alone. Every fake is made at run time.

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use drover_shield::{Baseline, Candidate, Certainty, Mask, Passage, Scanner};
use proptest::prelude::*;

const BASE62: &[u8] = b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";

fn noise(seed: u64, length: usize) -> String {
    let mut dice = fastrand::Rng::with_seed(seed);
    std::iter::repeat_with(|| dice.alphanumeric()).take(length).collect()
}

fn scan(path: &str, text: &str) -> Vec<Candidate> {
    let scanner = Scanner { stored: &Mask::default(), baseline: &Baseline::default(), suspects: true };
    scanner.scan(&Passage { path: path.into(), commit: None, first_line: 1, text: text.into() })
}

/// The rules of the findings. In `text`, `§` stands for 32 random characters.
fn rules(path: &str, text: &str) -> String {
    let found = scan(path, &text.replace('§', &noise(7, 32))).into_iter();
    let findings = found.filter(|candidate| candidate.certainty == Certainty::Finding);
    Vec::from_iter(findings.map(|candidate| candidate.finding.rule)).join(" ")
}

#[test]
fn a_value_is_judged_by_what_surrounds_it() {
    let cases = [
        (".env", "STRIPE_API_KEY=§", "named-secret"),
        ("a.yml", "  client-secret: §\r\n", "named-secret"),
        ("a.rs", "const ACCESS_TOKEN: &str = \"§\";", "named-secret"),
        ("a.py", "os.getenv('APP_SECRET', '§')", "named-secret"),
        ("a.ts", "const key = process.env.API_KEY ?? '§';", "named-secret"),
        ("a.py", "os.getenv('DB_PW') or '§'", "password"),
        ("a.ts", "const who = token || 'anonymous_visitor_1';", ""),
        ("a.py", "# api_key = '§'", "named-secret"),
        ("a.xml", "<password>§</password>", "password"),
        ("a.sh", "tool --password § run", "password"),
        ("a.sh", "curl -u me:§ localhost", "password"),
        ("a.cs", "var c = \"Server=db;Password=§;\";", "password"),
        ("a.toml", "url = \"postgres://app:§@db/main\"", "url-password"),
        ("a.js", "headers: {Authorization: 'Bearer §'}", "authorization-header"),
        (".env", "API_KEY=${FROM_ELSEWHERE_2}", ""),
        (".env", "API_KEY=your_api_key_goes_here_1", ""),
        (".env", "PUBLIC_API_KEY=§", ""),
        ("a.toml", "url = \"postgres://app:password@db/main\"", ""),
        ("a.js", "const token = parseAuthorizationHeader2(request);", ""),
        ("a.json", "{\"nextPageToken\": \"§\", \"integrity\": \"sha512-§\", \"key\": \"§\"}", ""),
        ("a.json", "{\"token\": \"§...\"}", ""),
        ("a.rs", "/// let token = \"§\";", ""),
        ("a.py", "def f():\n    \"\"\"Gives\n    token='§'\n    \"\"\"", ""),
        ("a.py", "def f():\n    \"\"\"Logs in.\"\"\"\n    token='§'", "named-secret"),
        ("a.py", "    ends here.\n    \"\"\"\n    token='§'", "named-secret"),
        ("a.rs", "/// tvly-§", "tavily"),
        ("a.txt", "tvly-xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx and §tvly-§", ""),
    ];
    for (path, text, expected) in cases {
        assert_eq!(rules(path, text), expected, "{text}");
    }
}

#[test]
fn a_token_with_a_wrong_checksum_is_only_a_suspect() {
    let body = noise(1, 30);
    let sum = crc32fast::hash(body.as_bytes());
    let base62: String =
        (0..6).rev().map(|place| char::from(BASE62[(sum / 62_u32.pow(place) % 62) as usize])).collect();
    let grafana = format!("glsa_{}", noise(2, 32));
    let hex = format!("{:08x}", crc32fast::hash(grafana.as_bytes()).swap_bytes());
    for token in [format!("ghp_{body}{base62}"), format!("npm_{body}{base62}"), format!("{grafana}_{hex}")] {
        let mut slipped = token.clone();
        slipped.replace_range(10..12, "Zz");
        let [whole, slipped] = [token, slipped].map(|text| scan("a", &text)[0].certainty);
        assert_eq!((whole, slipped), (Certainty::Finding, Certainty::Suspect));
    }
}

#[test]
fn a_private_key_is_one_finding_and_its_frame_alone_is_none() {
    let frame = |body: &str| format!("-----BEGIN {0}-----\n{body}\n-----END {0}-----\n", "RSA PRIVATE KEY");
    let pem = frame(&[noise(1, 64), noise(2, 64)].join("\n"));
    for text in [pem.clone(), serde_json::json!({"private_key": pem}).to_string(), STANDARD.encode(&pem)] {
        assert_eq!(rules("a", &text), "private-key", "{text}");
        assert!(!scan("a", &text)[0].excerpt.contains(&noise(1, 8)));
    }
    for text in [frame(""), frame("..."), pem.replace("PRIVATE", "PUBLIC")] {
        assert_eq!(rules("a", &text), "", "{text}");
    }
}

#[test]
fn a_web_token_counts_only_if_it_is_signed() {
    for (algorithm, expected) in [("HS256", "jwt"), ("none", "")] {
        let parts = [format!(r#"{{"alg":"{algorithm}"}}"#), r#"{"sub":"5820417396"}"#.into(), noise(1, 32)];
        assert_eq!(rules("a", &parts.map(|part| URL_SAFE_NO_PAD.encode(part)).join(".")), expected);
    }
}

#[test]
fn nothing_of_a_password_shows() {
    assert_eq!(scan(".env", &format!("PASSWORD={}", noise(1, 24)))[0].finding.masked, "********");
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(2000))]
    #[test]
    fn any_text_can_be_scanned(
        text in "(pass|key|token|://|Bearer |Basic |curl -u |BEGIN |PRIVATE KEY|tvly-|[:=@'\"<>(\\\\ \r\né§—]|[a-zA-Z0-9]{32}){0,30}"
    ) {
        for path in ["a.py", "a"] {
            prop_assert!(scan(path, &text).iter().all(|found| found.finding.line <= text.lines().count()));
        }
    }
}
