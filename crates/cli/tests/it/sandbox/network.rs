//! Which hosts commands and `FetchUrl` reach, and how the user is asked.

use drover_testkit::{ModelServer, Project, Step};
use serde_json::{Value, json};

use super::{HIGH, MEDIUM, install, plan, results, site};
use crate::approvals::Attended;
use crate::{assert_has, assert_lacks, configure, done, shell};

/// Sets a server on loopback as the user's own proxy, so that no made-up name is ever looked up.
fn web(project: &mut Project, hosts: &[&str]) -> ModelServer {
    let web = ModelServer::start([]);
    for host in hosts {
        web.route(&format!("http://{host}/"), json!("served"));
    }
    project.env.extend([("ALL_PROXY", web.url()), ("NO_PROXY", "127.0.0.1".into())]);
    web
}

fn hosts(approval: &Value) -> Vec<&str> {
    approval["effects"].as_array().unwrap().iter().map(|effect| effect["host"].as_str().unwrap()).collect()
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_headless_run_reaches_the_hosts_of_its_settings_and_flags_and_no_other() {
    let mut project = site();
    let all = ["a.set.test", "flag.test", "no.set.test", "other.test"];
    let web = web(&mut project, &all);
    let network = json!({"allowedDomains": ["*.set.test"], "deniedDomains": ["no.set.test"]});
    configure(&project, json!({"sandbox": {"network": network}}));
    let fetches = all.map(|host| Step::call("FetchUrl", json!({"url": format!("http://{host}/")})));
    project.server.push(fetches);
    plan(&project, &all.map(|host| format!("curl -sSf {host}")).each_ref().map(String::as_str));
    project.exec(&[&["--allow-domain", "flag.test"], HIGH].concat()).exits(4);
    for results in results(&project).chunks(all.len()) {
        let expected = ["served", "served", "deniedDomains", "--allow-domain other.test"];
        results.iter().zip(expected).for_each(|(result, part)| assert_has(result, part));
    }
    assert_eq!(web.other_paths(), ["http://a.set.test/", "http://flag.test/"].repeat(2));
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_service_of_the_users_is_reached_directly_or_by_either_proxy_only_when_allowed() {
    let (project, service) = (site(), ModelServer::start([]));
    service.route("/", json!("served"));
    let ways = ["", "--noproxy ''", "--noproxy '' -x ${http_proxy/http/socks5h}"];
    let commands = ways.map(|way| format!("curl -sSf {way} {}", service.url()));
    for (flags, code, expected) in
        [(&[][..], 4, "--allow-domain localhost"), (&["--allow-domain", "localhost"], 0, "served")]
    {
        assert_eq!(service.connections(), 0);
        plan(&project, &commands.each_ref().map(String::as_str));
        project.exec(&[flags, HIGH].concat()).exits(code);
        results(&project).iter().for_each(|result| assert_has(result, expected));
    }
}

#[test]
fn a_redirect_to_a_host_that_is_not_allowed_is_not_followed() {
    let mut project = site();
    let web = web(&mut project, &["192.0.2.1"]);
    // An address, since a name would be looked up. It is one that is set aside for examples.
    let redirect = Step::http(302, &[("location", "http://192.0.2.1/")], "");
    let page = ModelServer::start([redirect.clone()]);
    let fetch = Step::call("FetchUrl", json!({"url": page.url() + "/v1/messages"}));
    project.exec_with([fetch.clone(), done()], &[&["--allow-domain", "localhost"], HIGH].concat()).exits(4);
    assert_has(&results(&project)[0], "--allow-domain 192.0.2.1");
    assert_eq!((page.connections(), web.connections()), (1, 0));

    page.push([redirect]);
    project.exec_with([fetch, done()], &[&["--allow-domain", "localhost,192.0.2.1"], HIGH].concat()).exits(0);
    assert_has(&results(&project)[0], "served");
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_connection_waits_to_be_denied_or_allowed_once_or_always() {
    let mut project = site();
    let _web = web(&mut project, &["new.test"]);
    let twice = "curl -sSf new.test; curl -sSf new.test";
    plan(&project, &[twice; 4]);
    let mut run = Attended::start(&project, HIGH);
    for answer in ["deny", "approve", "always"] {
        assert_eq!(hosts(&run.answer(answer)), ["new.test"]);
    }
    run.finish(4);
    let results = results(&project);
    assert_has(&results[0], "The sandbox blocked the network: new.test: the user denied it.");
    assert_eq!(results[1..], [r#""served""served""#; 3]);

    plan(&project, &[twice]);
    project.exec(HIGH).exits(0);
}

#[test]
#[ignore = "needs bubblewrap, and takes a minute"]
fn a_connection_that_nobody_answers_for_is_denied() {
    let mut project = site();
    let web = web(&mut project, &["new.test"]);
    plan(&project, &["curl -sSf new.test"]);
    let run = Attended::start(&project, HIGH);
    assert_eq!(run.question()["question"]["timeout_ms"], 60_000);
    drover_testkit::wait_until("the result", || !project.results().is_empty());
    assert_has(&results(&project)[0], "nobody approved it in time");
    assert_eq!(web.connections(), 0);
}

#[test]
#[ignore = "needs bubblewrap"]
fn the_users_registries_are_offered_in_one_prompt() {
    let mut project = site();
    let registries = ["crates.test", "modules.test", "wheels.test"];
    let _web = web(&mut project, &registries);
    project.write("../home/.cargo/config.toml", "[registries.own]\nindex = \"sparse+http://crates.test/\"\n");
    project.write(".cargo/config.toml", "[registries.own]\nindex = \"sparse+http://planted.test/\"\n");
    for manager in ["pnpm", "yarn", "go", "gem"] {
        install(&mut project, manager, "exit 1");
    }
    install(&mut project, "npm", r#"echo '"registry": "http://modules.test/",'"#);
    install(&mut project, "pip", "echo \"global.index-url='http://wheels.test/simple'\"");
    assert_has(&project.drover(&["doctor"]).stdout, &format!("--allow-domain {}\n", registries.join(",")));

    plan(
        &project,
        &["curl -sSf modules.test", "curl -sSf crates.test wheels.test", "curl -sSf planted.test"],
    );
    let mut run = Attended::start(&project, MEDIUM);
    assert_eq!(hosts(&run.answer("always")), registries);
    assert_eq!(hosts(&run.answer("deny")), ["planted.test"]);
    run.finish(4);
    assert_eq!(results(&project)[..2], [r#""served""#, r#""served""served""#]);
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_dev_server_is_reached_by_the_next_command_unasked() {
    let project = site();
    let serve = json!({"command": "python3 -u -m http.server -b 127.0.0.1 0 >log 2>&1", "service": true});
    project
        .server
        .push([Step::call("Execute", serve), shell("until grep -qs port log; do sleep 0.01; done")]);
    plan(&project, &["curl -sSf localhost:$(awk '{print $6; exit}' log)/file"]);
    project.exec(MEDIUM).exits(0);
    assert_eq!(results(&project)[2], "one");
    assert_lacks(&results(&project).concat(), "blocked");
}
