//! Lends the agent a function, approves what it asks for, streams a turn, and gets a typed answer.

use drover_sdk::protocol::{Answer, Progress, Update};
use drover_sdk::{Client, Options, Result, Tool};

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Ticket {
    id: u32,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let title = |ticket: Ticket| async move { Result::Ok(format!("Ticket {}: add a greeting", ticket.id)) };
    let options = Options::new(".").tool(Tool::new("ticket", "Look up a ticket", title));
    let session = Client::start().await?.open(options.on_question(|_| async { Answer::Approve })).await?;
    let print = |update| {
        if let Update::Progress(Progress::Text { delta }) = update {
            print!("{delta}");
        }
    };
    session.stream("Do what ticket 7 says", print).await?;
    println!("\nClosed ticket {}", session.ask::<Ticket>("Which ticket did you close?").await?.id);
    session.close().await
}
