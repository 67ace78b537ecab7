//! OpenTelemetry: what a collector on loopback gets, decoded with the protocol's own types.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use drover_testkit::{Daemon, ModelServer, Project, Step, reserve_port, wait_until};
use opentelemetry_proto::tonic::collector::metrics::v1::ExportMetricsServiceRequest;
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::common::v1::{KeyValue, any_value};
use opentelemetry_proto::tonic::metrics::v1::{metric, number_data_point};
use opentelemetry_proto::tonic::trace::v1::Span;
use prost::Message;
use serde_json::{Value, json};

use crate::{assert_has, assert_lacks, done, script, shell};

const ENDPOINT: &str = "OTEL_EXPORTER_OTLP_ENDPOINT";

/// The head and body of each request.
type Requests = Vec<(String, Vec<u8>)>;

#[derive(Clone, Default)]
struct Collector(Arc<Mutex<Requests>>);

impl Collector {
    fn listen(&self) -> String {
        let (listener, collector) = (TcpListener::bind("127.0.0.1:0").unwrap(), self.clone());
        let url = format!("http://{}", listener.local_addr().unwrap());
        std::thread::spawn(move || {
            for (stream, collector) in listener.incoming().flatten().zip(std::iter::repeat(collector)) {
                std::thread::spawn(move || collector.serve(BufReader::new(stream)));
            }
        });
        url
    }

    fn serve(&self, mut stream: BufReader<TcpStream>) -> Option<()> {
        loop {
            let lines = stream.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
            let head = lines.collect::<Vec<_>>().join("\n");
            let mut body =
                vec![0; head.lines().find_map(|line| line.strip_prefix("content-length: "))?.parse().ok()?];
            stream.read_exact(&mut body).ok()?;
            self.0.lock().unwrap().push((head, body));
            stream.get_mut().write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 0\r\n\r\n").ok()?;
        }
    }

    fn requests(&self) -> Requests {
        self.0.lock().unwrap().clone()
    }

    fn decoded<T: Message + Default>(&self, path: &str) -> Vec<T> {
        let own = self.requests().into_iter().filter(|(head, _)| head.lines().next().unwrap().contains(path));
        own.map(|(_, body)| T::decode(&body[..]).unwrap()).collect()
    }

    fn spans(&self) -> Vec<Span> {
        let resources =
            self.decoded::<ExportTraceServiceRequest>("traces").into_iter().flat_map(|it| it.resource_spans);
        resources.flat_map(|it| it.scope_spans).flat_map(|it| it.spans).collect()
    }

    /// The latest total of a metric, over the series that have this label.
    fn total(&self, name: &str, (key, value): (&str, &str)) -> f64 {
        let mut last = self.decoded::<ExportMetricsServiceRequest>("metrics").pop().unwrap();
        let metrics = last.resource_metrics.remove(0).scope_metrics.remove(0).metrics;
        let points: Vec<_> =
            match metrics.into_iter().find(|metric| metric.name == name).and_then(|it| it.data) {
                Some(metric::Data::Histogram(data)) => {
                    data.data_points.into_iter().map(|it| (it.sum(), it.attributes)).collect()
                }
                Some(metric::Data::Sum(data)) => {
                    let amount = |value| {
                        if let Some(number_data_point::Value::AsDouble(sum)) = value { sum } else { 0.0 }
                    };
                    data.data_points.into_iter().map(|it| (amount(it.value), it.attributes)).collect()
                }
                other => panic!("{name} is {other:?}"),
            };
        points.iter().filter(|(_, labels)| attribute(labels, key) == value).map(|(sum, _)| sum).sum()
    }

    fn everything(&self) -> String {
        self.requests()
            .iter()
            .map(|(head, body)| format!("{head}\n{}", String::from_utf8_lossy(body)))
            .collect()
    }
}

fn attribute(attributes: &[KeyValue], key: &str) -> Value {
    match attributes.iter().find(|it| it.key == key).and_then(|it| it.value.clone()?.value) {
        Some(any_value::Value::StringValue(text)) => text.into(),
        Some(any_value::Value::IntValue(number)) => number.into(),
        Some(any_value::Value::DoubleValue(number)) => number.into(),
        other => other.map(|value| format!("{value:?}")).into(),
    }
}

/// The model waits until the collector has been heard from, as a real one is slow enough to.
fn observed(steps: Vec<Step>) -> (Project, Collector) {
    let (collector, mut steps) = (Collector::default(), steps.into_iter());
    let watched = collector.clone();
    let server = ModelServer::answering(move |_| {
        wait_until("the first count", || !watched.requests().is_empty());
        steps.next().unwrap_or_else(done)
    });
    let mut project = Project::new(env!("CARGO_BIN_EXE_drover"), server);
    crate::configure(&project, json!({"sandbox": {"enabled": false}}));
    project.env.insert(ENDPOINT, collector.listen());
    (project, collector)
}

/// Each span's name under those of its ancestors, in the order in which they ended.
fn lineages(spans: &[Span]) -> Vec<String> {
    let parent = |span: &&Span| spans.iter().find(|other| other.span_id == span.parent_span_id);
    let lineage = |span| {
        let mut names: Vec<_> =
            std::iter::successors(Some(span), parent).map(|span| span.name.as_str()).collect();
        names.reverse();
        names.join(" > ").replace("invoke_agent ", "").replace("execute_tool ", "")
    };
    spans.iter().map(lineage).collect()
}

#[test]
fn a_turn_is_one_trace_of_requests_calls_and_subagents_with_no_content() {
    let (project, collector) = observed(vec![
        script("await tools.Read({file_path: 'private.txt'})").with_usage(100, 7),
        Step::call("Task", json!({"subagent_type": "research", "prompt": "A private task"}))
            .with_usage(200, 8),
        Step::text("A private report").with_usage(300, 9),
        shell("touch private").with_usage(400, 10),
        Step::text("A private answer").with_usage(500, 11),
    ]);
    project.write("private.txt", "private text");
    let result = project.exec(&["-o", "json", "A private prompt"]).exits(4).json();
    let spans = collector.spans();
    let chat = "drover > chat claude-sonnet-5-5";
    let expected = [
        chat,
        "drover > Script > Read",
        "drover > Script",
        chat,
        "drover > Task > research > chat claude-sonnet-5-5",
        "drover > Task > research",
        "drover > Task",
        chat,
        "drover > Execute",
        chat,
        "drover",
    ];
    assert_eq!(lineages(&spans), expected);
    let turn = &spans[10];
    for span in &spans {
        assert_eq!(
            (&span.trace_id, attribute(&span.attributes, "gen_ai.conversation.id")),
            (&turn.trace_id, result["session_id"].clone())
        );
        assert!(
            span.start_time_unix_nano <= span.end_time_unix_nano
                && span.end_time_unix_nano <= turn.end_time_unix_nano
        );
    }
    for (place, key, value) in [
        (0, "gen_ai.operation.name", json!("chat")),
        (0, "gen_ai.provider.name", json!("anthropic")),
        (0, "gen_ai.usage.input_tokens", json!(100)),
        (1, "error.type", json!(null)),
        (8, "error.type", json!("denied")),
        (10, "gen_ai.usage.output_tokens", json!(45)),
        (10, "drover.cost_usd", result["total_cost_usd"].clone()),
    ] {
        assert_eq!(attribute(&spans[place].attributes, key), value, "{key} of {}", spans[place].name);
    }
    assert_eq!(collector.total("gen_ai.client.token.usage", ("gen_ai.token.type", "input")), 1500.0);
    assert_eq!(collector.total("drover.tool.invocations", ("user.id", "owner")), 3.0);
    assert!(collector.total("gen_ai.client.operation.duration", ("gen_ai.agent.name", "drover")) > 0.0);
    let cost = collector.total("drover.cost", ("drover.model", &project.model));
    assert!((cost - result["total_cost_usd"].as_f64().unwrap()).abs() < 1e-8, "{cost}");
    assert_lacks(&collector.everything(), "private");
    assert_lacks(&collector.everything(), project.dir.to_str().unwrap());
}

#[test]
fn content_is_sent_on_request_without_stored_secrets_and_headers_reach_only_the_collector() {
    for [endpoint, headers, content] in [
        [ENDPOINT, "OTEL_EXPORTER_OTLP_HEADERS", "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"],
        ["OTEL_TELEMETRY_ENDPOINT", "OTEL_TELEMETRY_HEADERS", "OTEL_LOG_MESSAGE_CONTENT"],
    ] {
        let (mut project, collector) =
            observed(vec![shell("cat note; env | grep -c opensesam[e]"), Step::text("Read.")]);
        crate::secrets::set(&project, "TOKEN", "plain words for a test").exits(0);
        project.write("note", "it is plain words for a test\n");
        let url = project.env.remove(ENDPOINT).unwrap();
        project.env.extend([(endpoint, format!("{url}/otlp/")), (content, "True".into())]);
        project.env.extend([
            (headers, "x-key=Basic%20opensesame=, x-team=a".into()),
            ("OTEL_SERVICE_NAME", "ci-bot".into()),
        ]);
        project.exec(&["--auto", "high", "Read the note"]).exits(0);
        let spans = collector.spans();
        let text = |place: usize, key| attribute(&spans[place].attributes, key).as_str().unwrap().to_owned();
        let messages = |place, key| serde_json::from_str::<Value>(&text(place, key)).unwrap();
        assert_eq!(messages(0, "gen_ai.output.messages")[0]["parts"][0]["name"], "Execute");
        assert_has(&text(1, "gen_ai.tool.call.arguments"), "cat note");
        ["it is ", "\n0"].iter().for_each(|part| assert_has(&text(1, "gen_ai.tool.call.result"), part));
        let asked = json!([{"role": "user", "parts": [{"type": "text", "content": "Read the note"}]}]);
        assert_eq!(messages(3, "gen_ai.input.messages"), asked);
        assert_eq!(messages(3, "gen_ai.output.messages")[0]["parts"][0]["content"], "Read.");
        for part in ["POST /otlp/v1/traces ", "x-key: Basic opensesame=", "x-team: a", "ci-bot"] {
            assert_has(&collector.everything(), part);
        }
        assert_lacks(&collector.everything(), "plain words");
    }
}

#[test]
fn a_daemon_traces_each_users_turns_apart_and_a_failed_request_too() {
    let refusal = Step::http(400, &[], json!({"error": {"message": "quoting something private"}}));
    let (project, collector) = observed(vec![done(), refusal]);
    let daemon = Daemon::start(&project, &[]);
    let mut client = daemon.dial(&project.token("ann", "member"));
    let session = client.open(&project, json!({}));
    ["One", "Two"].iter().for_each(|prompt| drop(client.run(&session, prompt)));
    project.drover(&["daemon", "stop"]).exits(0);
    daemon.running.wait().exits(0);
    let spans = collector.spans();
    let errors: Vec<_> = spans.iter().map(|span| attribute(&span.attributes, "error.type")).collect();
    assert_eq!(Value::from(errors), json!([null, null, "provider_error", "provider_error"]));
    assert_ne!(spans[1].trace_id, spans[3].trace_id);
    assert_eq!(collector.total("drover.prompts", ("user.id", "ann")), 2.0);
    assert_lacks(&collector.everything(), "private");
}

#[test]
fn subagents_that_run_at_once_or_as_jobs_are_each_under_their_own_call() {
    let collector = Collector::default();
    let task =
        |kind, prompt| ("Task", json!({"subagent_type": kind, "prompt": prompt, "run_in_background": true}));
    let mut calls = Some(Step::calls([task("research", "One"), task("worker", "Two")]));
    let server = ModelServer::answering(move |_| calls.take().unwrap_or_else(done));
    let mut project = Project::new(env!("CARGO_BIN_EXE_drover"), server);
    project.env.extend([(ENDPOINT, collector.listen()), ("OTEL_BSP_SCHEDULE_DELAY", "10".into())]);
    let daemon = Daemon::start(&project, &[]);
    let mut client = daemon.owner();
    let session = client.open(&project, json!({"autonomy": "high"}));
    client.run(&session, "Go");
    wait_until("the turn's span", || collector.spans().iter().any(|span| span.name == "invoke_agent drover"));
    let (spans, calls) = (collector.spans(), client.entry("replied")["reply"]["calls"].take());
    for (kind, call) in ["research", "worker"].into_iter().zip(calls.as_array().unwrap()) {
        let own = spans.iter().find(|span| span.name == format!("invoke_agent {kind}")).unwrap();
        let parent = spans.iter().find(|span| span.span_id == own.parent_span_id).unwrap();
        assert_eq!(attribute(&parent.attributes, "gen_ai.tool.call.id"), call["id"]);
    }
}

#[test]
fn a_collector_that_never_answers_or_is_not_there_changes_nothing() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    for port in [silent.local_addr().unwrap().port(), reserve_port()] {
        let mut project = crate::project([done()]);
        project.env.insert(ENDPOINT, format!("http://127.0.0.1:{port}"));
        let run = project.exec(&["Go"]).exits(0);
        assert_eq!(run.stdout, "Done.\n");
        assert_lacks(&run.stderr, "warning");
    }
}

#[test]
fn nothing_is_sent_when_it_is_turned_off_or_set_up_wrongly() {
    let collector = Collector::default();
    let url = collector.listen();
    for (variable, value, warning) in [
        (ENDPOINT, " ", None),
        ("OTEL_SDK_DISABLED", "TRUE", None),
        (ENDPOINT, &url["http://".len()..], Some("OTEL_EXPORTER_OTLP_ENDPOINT must be a URL")),
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc", Some("not gRPC")),
    ] {
        let mut project = crate::project([done()]);
        project.env.extend([(ENDPOINT, url.clone()), (variable, value.into())]);
        let stderr = project.exec(&["Go"]).exits(0).stderr;
        warning
            .map_or_else(|| assert_lacks(&stderr, "OpenTelemetry"), |warning| assert_has(&stderr, warning));
    }
    assert_eq!(collector.everything(), "");
}
