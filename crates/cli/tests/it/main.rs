//! Tests of the real binary against a scripted model.

mod acp;
mod approvals;
mod catalogue;
mod compaction;
mod computers;
mod console;
mod context;
mod custom;
mod daemon;
mod doctor;
mod evals;
mod experts;
mod extensions;
mod failover;
mod flags;
mod formats;
#[cfg(target_os = "linux")]
mod full_disk;
mod gate;
mod jobs;
mod layers;
mod marathon;
mod mcp;
mod missions;
mod models;
mod output;
mod packaging;
mod providers;
mod readiness;
mod recovery;
mod repository;
mod review;
mod rewind;
mod router;
mod rules;
#[cfg(target_os = "linux")]
mod sandbox;
mod script;
mod search;
mod secrets;
mod sessions;
mod shield;
mod stats;
mod steering;
mod stops;
mod strain;
mod subagents;
mod sweep;
mod telemetry;
mod terminal;
mod tools;
mod verify;
mod web;
mod wiki;

use drover_testkit::{ModelServer, Project, Step};
use serde_json::json;

fn project(steps: impl IntoIterator<Item = Step>) -> Project {
    Project::new(env!("CARGO_BIN_EXE_drover"), ModelServer::start(steps))
}

fn shell(command: &str) -> Step {
    Step::call("Execute", json!({"command": command}))
}

fn script(code: &str) -> Step {
    Step::call("Script", json!({"code": code}))
}

fn done() -> Step {
    Step::text("Done.")
}

/// Writes the user's own settings.
fn configure(project: &Project, settings: serde_json::Value) {
    project.write(project.drover_home().join("settings.json"), settings.to_string());
}

/// The model that each request so far names.
fn asked(project: &Project) -> Vec<String> {
    project.requests().iter().map(|request| request.body["model"].as_str().unwrap().to_owned()).collect()
}

fn png(width: u32, height: u32) -> Vec<u8> {
    let mut bytes = std::io::Cursor::new(Vec::new());
    image::GrayImage::new(width, height).write_to(&mut bytes, image::ImageFormat::Png).unwrap();
    bytes.into_inner()
}

#[track_caller]
fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in:\n{text}");
}

#[track_caller]
fn assert_lacks(text: &str, part: &str) {
    assert!(!text.contains(part), "{part:?} is in:\n{text}");
}
