//! Logins, against an authorisation server on loopback.

use std::collections::HashMap;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Stdio;
use std::sync::{Arc, Mutex};

use drover_testkit::{HttpAnswer, McpServer, Project, Recorded, Run, Running, wait_until};
use serde_json::{Value, json};
use url::Url;

use super::{call, listed, says, server, with, with_servers};
use crate::{assert_has, assert_lacks, configure, done};

/// What the authorisation server has issued. Each token ends in its number, and only the latest pair is good.
#[derive(Default)]
struct Issued {
    number: usize,
    is_revoked: bool,
    lifetime: Option<u64>,
    scope: String,
    grants: Vec<String>,
}

fn protected() -> (McpServer, Arc<Mutex<Issued>>) {
    let issued = Arc::new(Mutex::new(Issued::default()));
    let (seen, known) = (Arc::clone(&issued), Arc::clone(&issued));
    let server = server(&["whoami", "admin"]).answering(move |request, _| {
        let number = seen.lock().unwrap().number;
        (request["method"] == "tools/call")
            .then(|| says(format!("You sent access-token-{number}, and have refresh-token-{number}")))?
    });
    let origin = server.origin();
    server.guard(move |request| guard(request, &origin, &mut known.lock().unwrap()));
    (server, issued)
}

fn guard(request: &Recorded, origin: &str, issued: &mut Issued) -> Option<HttpAnswer> {
    let url = Url::parse(origin).unwrap().join(&request.path).unwrap();
    let form: HashMap<_, _> = url.query_pairs().chain(url::form_urlencoded::parse(&request.raw)).collect();
    let authorization = request.headers.get("authorization").map_or("", String::as_str);
    let challenge = |status, more: &str| {
        let header = format!("Bearer {more} resource_metadata=\"{origin}/resource\"");
        Some((status, vec![("www-authenticate".into(), header)], Value::Null))
    };
    let body = match url.path() {
        "/resource" => {
            json!({"resource": origin, "authorization_servers": [origin], "scopes_supported": ["read"]})
        }
        "/.well-known/oauth-authorization-server" => {
            json!({"issuer": origin, "authorization_endpoint": format!("{origin}/authorize"),
            "token_endpoint": format!("{origin}/token"), "registration_endpoint": format!("{origin}/register"),
            "response_types_supported": ["code"], "code_challenge_methods_supported": ["S256"]})
        }
        "/register" => {
            json!({"client_id": "id", "client_secret": "client-secret", "redirect_uris": request.body["redirect_uris"]})
        }
        "/authorize" => {
            issued.scope = form["scope"].to_string();
            let back = format!("{}?code=code&state={}", form["redirect_uri"], form["state"]);
            return Some((302, vec![("location".into(), back)], Value::Null));
        }
        "/token" => {
            let is_good = match form.get("refresh_token") {
                Some(token) => *token == format!("refresh-token-{}", issued.number),
                None => form.contains_key("code_verifier"),
            };
            if !is_good
                || authorization != "Basic aWQ6Y2xpZW50LXNlY3JldA=="
                || form["resource"].trim_end_matches('/') != origin
            {
                return Some((400, Vec::new(), json!({"error": "invalid_grant"})));
            }
            issued.grants.push(form["grant_type"].to_string());
            (issued.number, issued.is_revoked) = (issued.number + 1, false);
            json!({"access_token": format!("access-token-{}", issued.number), "refresh_token": format!("refresh-token-{}", issued.number),
                "token_type": "Bearer", "expires_in": issued.lifetime.take().unwrap_or(3600)})
        }
        path if path.starts_with("/.well-known") => return None,
        _ if issued.is_revoked || authorization != format!("Bearer access-token-{}", issued.number) => {
            return challenge(401, "");
        }
        _ if request.body["params"]["name"] == "admin" && !issued.scope.contains("write") => {
            return challenge(403, r#"error="insufficient_scope", scope="write","#);
        }
        _ => return None,
    };
    Some((200, Vec::new(), body))
}

/// Asks for a page on this machine as a browser would, and gives the address that it is sent on to.
fn visit(address: &str) -> Option<String> {
    let url = Url::parse(address).unwrap();
    assert!(matches!(url.host_str(), Some("127.0.0.1" | "localhost")), "{address}");
    let mut socket = TcpStream::connect(&*url.socket_addrs(|| None).unwrap()).unwrap();
    let (target, host) = (&url[url::Position::BeforePath..], url.authority());
    socket.write_all(format!("GET {target} HTTP/1.1\r\nHost: {host}\r\n\r\n").as_bytes()).unwrap();
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") {
        head.push(0);
        socket.read_exact(head.last_chunk_mut::<1>().unwrap()).unwrap();
    }
    let head = String::from_utf8(head).unwrap();
    head.lines().find_map(|line| {
        Some(line.split_once(": ").filter(|(name, _)| name.eq_ignore_ascii_case("location"))?.1.to_owned())
    })
}

/// Runs `drover mcp login s`. `user` is given the address that the login page sends the browser on to.
fn log_in_by(project: &Project, user: impl FnOnce(String, &mut Running)) -> Run {
    let mut running =
        Running::start(project.command(&["mcp", "login", "s"]).env("BROWSER", "true").stdin(Stdio::piped()));
    wait_until("the page's address", || {
        running.stderr().contains("paste here") || running.child.try_wait().unwrap().is_some()
    });
    if let Some(page) = running.stderr().lines().find(|line| line.starts_with("http")) {
        user(visit(page).unwrap(), &mut running);
    }
    running.wait()
}

pub(super) fn log_in(project: &Project) -> Run {
    log_in_by(project, |back, _| drop(visit(&back)))
}

#[test]
fn a_login_is_stored_refreshed_masked_and_forgotten() {
    for transport in [McpServer::http, McpServer::sse] {
        let (server, issued) = protected();
        let project = with_servers(json!({"s": transport(&server)}), []);
        let whoami = || project.exec_with([call("mcp__s__whoami"), done()], &["go"]).exits(0);
        assert_has(&whoami().stderr, "needs a login. Run `drover mcp login s`");
        assert_eq!(listed(&project, &[])[0]["status"], "needs_login");

        // The first token has expired when it is issued, and the second is revoked.
        issued.lock().unwrap().lifetime = Some(0);
        log_in(&project).exits(0);
        whoami();
        issued.lock().unwrap().is_revoked = true;
        whoami();
        assert_eq!(issued.lock().unwrap().grants, ["authorization_code", "refresh_token", "refresh_token"]);
        assert_eq!(project.results()[0].matches("[secret:mcp.s.").count(), 2, "{:?}", project.results());
        assert_lacks(&project.read(project.log_path()), "-token-");
        assert_lacks(&project.last_request().body.to_string(), "<secrets>");

        issued.lock().unwrap().number += 1;
        assert_has(&whoami().stderr, "needs a login");
        let store = project.drover_home().join("secrets.json");
        assert_has(&project.read(&store), "refresh-token-3");
        project.drover(&["mcp", "remove", "s"]).exits(0);
        assert_lacks(&project.read(&store), "token");
    }
}

#[test]
fn a_login_for_more_rights_keeps_the_old_ones() {
    let (server, issued) = protected();
    let project = with_servers(json!({"s": server.http()}), []);
    let admin = || project.exec_with([call("mcp__s__admin"), done()], &["go"]).exits(0);
    log_in(&project).exits(0);
    admin();
    assert_has(&project.results()[0], "needs a login with more rights");
    log_in_by(&project, |back, running| writeln!(running.child.stdin.as_mut().unwrap(), "{back}").unwrap())
        .exits(0);
    assert_eq!(issued.lock().unwrap().scope, "read write");
    admin();
    assert_has(&project.results()[0], "You sent");
}

#[test]
fn a_stray_visit_is_ignored_and_a_refused_login_leaves_the_old_one() {
    let (server, issued) = protected();
    let project = with_servers(json!({"s": server.http()}), []);
    log_in(&project).exits(0);
    let refused = log_in_by(&project, |back, _| {
        visit(&back.replace("state=", "state=other"));
        visit(&back.replace("code=code", "error=access_denied"));
    });
    assert_has(&refused.exits(1).stderr, "refused with access_denied");
    assert_eq!(issued.lock().unwrap().grants.len(), 1);
    assert_eq!(listed(&project, &[])[0]["status"], "connected");
}

#[test]
fn credentials_go_to_no_other_address() {
    let ((server, _), other) = (protected(), super::server(&["t"]));
    let heard = Arc::new(Mutex::new(Vec::new()));
    let noted = Arc::clone(&heard);
    other.guard(move |request| {
        noted.lock().unwrap().push(request.headers.get("authorization").cloned());
        None
    });
    let project = with_servers(json!({"s": server.http()}), []);
    log_in(&project).exits(0);

    let keyed = with(server.http(), json!({"headers": {"Authorization": "Bearer wrong"}}));
    configure(&project, json!({"mcpServers": {"s": keyed}}));
    assert_has(listed(&project, &[])[0]["detail"].as_str().unwrap(), "Check its `headers`");
    let elsewhere = other.http()["url"].as_str().unwrap().to_owned();
    server.guard(move |_| Some((307, vec![("location".into(), elsewhere.clone())], Value::Null)));
    assert_eq!(listed(&project, &[])[0]["status"], "failed");
    assert!(heard.lock().unwrap().is_empty());

    configure(&project, json!({"mcpServers": {"s": other.http()}}));
    assert_eq!(listed(&project, &[])[0]["status"], "connected");
    assert!(heard.lock().unwrap().iter().all(Option::is_none));
}

#[test]
fn a_login_of_format_1_is_used_and_refreshed() {
    let (server, issued) = protected();
    let project = with_servers(json!({"s": server.http()}), [call("mcp__s__whoami"), done()]);
    let url = Url::parse(server.http()["url"].as_str().unwrap()).unwrap();
    let stored = include_str!("../fixtures/logins-1.json")
        .replace("HASH", &blake3::hash(url.as_str().as_bytes()).to_hex()[..32])
        .replace("ORIGIN", &server.origin());
    project.write(project.drover_home().join("secrets.json"), stored);
    project.exec(&["go"]).exits(0);
    assert_has(&project.results()[0], "You sent");
    assert_eq!(issued.lock().unwrap().grants, ["refresh_token"]);
}
