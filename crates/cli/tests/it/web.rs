//! `FetchUrl` and `WebSearch`, against servers on loopback.

use drover_testkit::{MODELS, ModelServer, Project, Running, Step, wait_until};
use serde_json::{Value, json};

use crate::{assert_has, assert_lacks, done, project, script};

const GO: &[&str] = &["--auto", "low", "--allow-domain", "127.0.0.1", "go"];
/// The scripted server plays its steps at these paths, so a second one can stand in for a web site.
const PAGE: &str = "/v1/messages";
const OTHER_PAGE: &str = "/v1/responses";

fn page(kind: &str, body: impl ToString) -> Step {
    Step::http(200, &[("content-type", kind)], body)
}

fn redirect(to: &str) -> Step {
    Step::http(302, &[("location", to), ("set-cookie", "id=1")], "")
}

fn fetch(site: &ModelServer) -> Step {
    Step::call("FetchUrl", json!({"url": site.url() + PAGE}))
}

fn search() -> Step {
    Step::call("WebSearch", json!({"query": "a&b=c #d"}))
}

fn result_of(call: Step) -> String {
    let project = project([call, done()]);
    project.exec(GO).exits(0);
    project.results().remove(0)
}

fn fetched(steps: impl IntoIterator<Item = Step>) -> String {
    result_of(fetch(&ModelServer::start(steps)))
}

fn configure(project: &Project, service: Value) {
    project.write(project.drover_home().join("settings.json"), json!({"webSearch": service}).to_string());
}

#[test]
fn a_page_becomes_markdown_and_nothing_secret_is_sent() {
    let html = "<style>p{}</style><nav>Menu</nav><h1>Owls</h1><script>hoot()</script>\
        <p><a href='../barn'>Barn</a><img src='data:image/png;base64,AAAA'></p>";
    let site = ModelServer::start([redirect(OTHER_PAGE), page("text/html", html)]);
    let url = site.url();
    assert_eq!(
        result_of(fetch(&site)),
        format!("[Redirected to {url}{OTHER_PAGE}]\n# Owls\n\n[Barn]({url}/barn)")
    );
    for request in site.requests() {
        let mut names: Vec<_> = request.headers.into_keys().collect();
        names.sort();
        assert_eq!(names, ["accept", "accept-encoding", "host", "user-agent"]);
    }
}

#[test]
fn text_passes_through_in_its_charset_and_other_types_are_refused() {
    assert_eq!(fetched([page("application/json", r#"{"a": "<b>"}"#)]), r#"{"a": "<b>"}"#);
    assert_eq!(fetched([page("text/plain; charset=ISO-8859-1", "é")]), "Ã©");
    assert_eq!(fetched([page("text/html", "<meta charset='latin1'>é")]), "Ã©");
    assert_has(&fetched([page("application/pdf", "%PDF")]), "its type is application/pdf");
}

#[test]
fn failures_say_what_happened() {
    assert_has(
        &fetched([Step::http(404, &[("content-type", "text/html")], "<p>Gone</p>")]),
        "HTTP 404.\nGone",
    );
    assert_has(&fetched(vec![redirect(PAGE); 11]), "redirects more than 10 times");
    assert_has(&fetched([redirect("file:///no/such/file")]), "not a plain http or https URL");
    assert_has(&result_of(Step::call("WebFetch", json!({"url": "file:///no/such/file"}))), "must be an http");
}

#[test]
fn deep_nesting_is_converted_up_to_a_limit_and_refused_beyond() {
    for tags in ["<div>", "<b>", "<blockquote>"] {
        assert_has(&fetched([page("text/html", tags.repeat(250) + "Deep")]), "Deep");
    }
    for (tags, count) in [("<ul><li>", 125), ("<table><tr><td>", 62)] {
        assert_has(&fetched([page("text/html", tags.repeat(count) + "Deep")]), "Deep");
    }
    for tags in ["<div>", "<template>"] {
        assert_has(&fetched([page("text/html", tags.repeat(400_000))]), "nested more than");
    }
}

#[test]
fn a_huge_page_is_cut_and_only_a_script_gets_all_the_rest() {
    let site = ModelServer::start(vec![page("text/plain", "123456789\n".repeat(600_000)); 2]);
    assert!(result_of(fetch(&site)).len() < 40_000);
    let url = site.url() + PAGE;
    let code = format!(
        "const p = await tools.FetchUrl({{url: '{url}'}}); return [p.url, p.status, p.content.slice(5e6)]"
    );
    assert_eq!(
        result_of(script(&code)),
        json!([url, 200, "\n[Cut: only the first 5 MB were downloaded.]"]).to_string()
    );
}

#[test]
fn a_fetch_needs_autonomy_and_can_be_interrupted() {
    let site = ModelServer::start([Step::silence()]);
    project([fetch(&site), done()]).exec(&["go"]);
    assert_eq!(site.connections(), 0);

    let project = project([fetch(&site)]);
    let running = project.start(GO);
    wait_until("the request", || !site.requests().is_empty());
    running.signal("INT");
    running.wait().exits(130);
    assert_lacks(&json!(project.log()).to_string(), "no whole answer");
}

#[test]
fn searxng_gets_the_query_as_data_and_gives_ten_results() {
    let site = ModelServer::start([]);
    let hit =
        |n| json!({"title": format!("T{n}"), "url": format!("https://{n}.test/"), "content": "two\nlines"});
    site.route(
        "/search?q=a%26b%3Dc+%23d&format=json",
        json!({"results": (1..=12).map(hit).collect::<Value>()}),
    );
    let project = project([search(), done()]);
    configure(&project, json!({"provider": "searxng", "url": site.url()}));
    project.exec(GO).exits(0);
    assert!(
        project.results()[0].ends_with("\n\n10. T10\nhttps://10.test/\ntwo lines"),
        "{:?}",
        project.results()
    );
}

#[test]
fn brave_needs_its_key() {
    let site = ModelServer::start([]);
    let hit = json!({"title": "T", "url": "https://t.test/", "description": "S"});
    site.route(
        "/res/v1/web/search?q=owls&count=10&text_decorations=false",
        json!({"web": {"results": [hit]}}),
    );
    let project = project([search(), done(), script("return await tools.WebSearch('owls')"), done()]);
    configure(&project, json!({"provider": "brave", "url": site.url()}));
    project.exec(GO).exits(0);
    assert_has(&project.results()[0], "must set BRAVE_API_KEY");
    Running::start(project.exec_command(GO).env("BRAVE_API_KEY", "test-key-brave")).wait().exits(0);
    assert_eq!(project.results(), [r#"{"results":[{"title":"T","url":"https://t.test/","snippet":"S"}]}"#]);
}

#[test]
fn braves_key_travels_in_a_header_and_is_masked_in_an_error() {
    let site = ModelServer::start([Step::http(401, &[], "test-key-brave is wrong")]);
    let path = format!("{PAGE}?q=a%26b%3Dc+%23d&count=10&text_decorations=false");
    let project = project([search(), done()]);
    configure(&project, json!({"provider": "brave", "url": site.url() + PAGE}));
    Running::start(project.exec_command(GO).env("BRAVE_API_KEY", "test-key-brave")).wait().exits(0);
    assert_has(&project.results()[0], "(HTTP 401): [key] is wrong");
    let request = &site.requests()[0];
    assert_eq!(request.path, path);
    assert_eq!(request.headers["x-subscription-token"], "test-key-brave");
}

#[test]
fn the_provider_searches_in_a_request_of_its_own_which_is_charged() {
    let source = json!({"type": "url_citation", "title": "Owls", "url": "https://owls.test/"});
    let text = json!({"type": "output_text", "text": "They hoot.", "annotations": [source]});
    let output = json!([{"type": "web_search_call"}, {"type": "message", "content": [text]}]);
    let event =
        json!({"type": "response.completed", "response": {"output": output, "usage": {"input_tokens": 900}}});
    let project = project([search(), Step::sse(format!("data: {event}\n\n")), done()]).on(MODELS[1]);
    project.exec(GO).exits(0);
    let side = &project.requests()[1];
    assert_eq!(side.body["tools"], json!([{"type": "web_search"}]));
    assert_eq!(side.user_texts(), ["a&b=c #d"]);
    assert_eq!(project.results(), ["They hoot.\n\n1. Owls\nhttps://owls.test/"]);
    assert_has(&json!(project.log()).to_string(), r#""source":"web search""#);
}

#[test]
fn a_missing_or_broken_service_says_how_to_set_one() {
    let project = project([search(), done()]).on(MODELS[2]);
    project.exec(GO).exits(0);
    assert_has(&project.results()[0], r#""webSearch": {"provider": "searxng""#);
    configure(&project, json!({"provider": "searxng"}));
    assert_has(&project.exec(GO).stderr, "`webSearch` is");
}
