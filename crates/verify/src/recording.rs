//! Saves what the tools showed: the terminal as asciicast, each step as a still, and the stills as a video.

use std::io::ErrorKind;
use std::path::Path;
use std::process::Stdio;

use drover_flow::Result;
use drover_tools::{Film, Frame, SCREEN_SIZE};
use serde_json::json;

use crate::write;

/// A script types faster than anyone can read.
const LEAST_PAUSE: f64 = 1.0;
const LONGEST_PAUSE: f64 = 2.0;
const IS_A_PAUSE: f64 = 0.1;

/// Gives the names of the recordings. `tell` hears why there is no video.
///
/// # Errors
/// A file cannot be written.
pub async fn record(film: &Film, folder: &Path, side: &str, tell: fn(&str)) -> Result<Vec<String>> {
    let mut files = Vec::new();
    if !film.output.is_empty() {
        files.push(format!("{side}.cast"));
        write(&folder.join(&files[0]), asciicast(film, side))?;
    }
    let mut screens = Vec::new();
    for (frame, number) in film.frames.iter().zip(1..) {
        let name = format!("{side}/{number:03}");
        match frame {
            Frame::Png(bytes) => write(&folder.join(name + ".png"), bytes)?,
            Frame::Screen(text) => {
                // ffmpeg draws nothing of a text whose first line is empty.
                write(&folder.join(format!("{name}.txt")), text.replace('\n', " \n") + " \n")?;
                screens.push(name);
            }
        }
    }
    if !film.frames.is_empty() {
        files.push(format!("{side}/"));
        match video(folder, side, &screens).await {
            Ok(()) => files.push(format!("{side}.mp4")),
            Err(reason) => tell(&format!("There is no video of the {side}: {reason}")),
        }
    }
    Ok(files)
}

/// Version 2.
pub(crate) fn asciicast(film: &Film, title: &str) -> String {
    let mut cast = format!(
        "{}\n",
        json!({"version": 2, "width": SCREEN_SIZE[0], "height": SCREEN_SIZE[1], "title": title})
    );
    let (mut clock, mut last, mut held) = (0.0, None, Vec::new());
    for (time, bytes) in &film.output {
        let gap = last.replace(*time).map_or(0.0, |last| time.duration_since(last).as_secs_f64());
        clock += if gap < IS_A_PAUSE { gap } else { gap.clamp(LEAST_PAUSE, LONGEST_PAUSE) };
        held.extend(bytes);
        // A character may be cut between two pieces.
        let cut = held.utf8_chunks().last().map_or(0, |chunk| chunk.invalid().len());
        let whole: Vec<u8> = held.drain(..held.len() - cut).collect();
        cast += &format!("{}\n", json!([(clock * 1e3).round() / 1e3, "o", String::from_utf8_lossy(&whole)]));
    }
    cast
}

/// Two seconds a step. Only names that drover chose are in the arguments.
async fn video(folder: &Path, side: &str, screens: &[String]) -> std::result::Result<(), String> {
    let ffmpeg = async |arguments: String| {
        let mut command = tokio::process::Command::new("ffmpeg");
        command
            .args(["-v", "error", "-y"])
            .args(arguments.split(' '))
            .current_dir(folder)
            .stdin(Stdio::null());
        match command.kill_on_drop(true).output().await {
            Ok(output) if output.status.success() => Ok(()),
            Ok(output) => Err(drover_flow::tail(String::from_utf8_lossy(&output.stderr).trim(), 300)),
            Err(error) if error.kind() == ErrorKind::NotFound => Err("ffmpeg is not on PATH".into()),
            Err(error) => Err(error.to_string()),
        }
    };
    for name in screens {
        let draw = format!(
            "drawtext=textfile={name}.txt:expansion=none:font=monospace:fontsize=20:fontcolor=white:x=24:y=24"
        );
        ffmpeg(format!("-f lavfi -i color=black:1280x800 -vf {draw} -frames:v 1 {name}.png")).await?;
    }
    ffmpeg(format!("-framerate 1/2 -i {side}/%03d.png -r 5 -pix_fmt yuv420p {side}.mp4")).await
}
