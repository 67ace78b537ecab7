//! `AskUser` and `ExitSpecMode`: the two calls that wait for the user.

use drover_engine::{Action, Company, Grant, Input, Output, Prepared, Style, Tool};
use drover_host::Workspace;
use drover_protocol::{Answer, Effect, Fact, Question, ToolSpec};
use futures_util::future::BoxFuture;
use serde_json::{Value, json};

use crate::arguments::{Arguments, Names};
use crate::declaration::{description, spec, string, strings};

const QUESTION: Names = &["question", "questionnaire", "prompt"];
const PLAN: Names = &["plan", "spec"];
const NOBODY: &str =
    "Nobody is here to answer. Make the most reasonable choice, and say in your answer which you made.";

pub(crate) struct AskUser;
pub(crate) struct ExitSpecMode;

impl Tool for AskUser {
    fn name(&self) -> &'static str {
        "AskUser"
    }

    fn aliases(&self) -> &'static [&'static str] {
        &["AskUserQuestion"]
    }

    fn is_rare(&self) -> bool {
        true
    }

    fn spec(&self, style: Style) -> ToolSpec {
        let description = description(include_str!("descriptions/ask_user.md"), style);
        spec(self.name(), description, json!({"question": string()}), json!({"options": strings()}))
    }

    fn prepare(&self, _called_as: &str, input: Input<'_>, _workspace: &Workspace) -> Prepared {
        let arguments = Arguments::new("AskUser", QUESTION, input);
        let questions =
            match arguments.get(&["questions"]).and_then(Value::as_array).filter(|many| !many.is_empty()) {
                Some(many) => many
                    .iter()
                    .map(|one| choice(&Arguments::new("AskUser", QUESTION, Input::Json(one))))
                    .collect(),
                None => choice(&arguments).map(|one| vec![one]),
            };
        Ok(Box::new(Ask::Choices(questions?)))
    }
}

fn choice(arguments: &Arguments<'_>) -> Result<(String, Vec<String>), String> {
    let given = arguments.get(&["options", "choices"]).and_then(Value::as_array).into_iter().flatten();
    let options = given.filter_map(|option| option.as_str().or(option["label"].as_str())).map(str::to_owned);
    Ok((arguments.required_text(QUESTION)?, options.collect()))
}

impl Tool for ExitSpecMode {
    fn name(&self) -> &'static str {
        "ExitSpecMode"
    }

    fn aliases(&self) -> &'static [&'static str] {
        &["ExitPlanMode"]
    }

    fn spec(&self, style: Style) -> ToolSpec {
        let description = description(include_str!("descriptions/exit_spec_mode.md"), style);
        spec(self.name(), description, json!({"plan": string()}), json!({"title": string()}))
    }

    fn prepare(&self, _called_as: &str, input: Input<'_>, _workspace: &Workspace) -> Prepared {
        let arguments = Arguments::new("ExitSpecMode", PLAN, input);
        let plan = arguments.required_text(PLAN)?;
        let heading = plan.lines().find_map(|line| line.strip_prefix("# ")).unwrap_or("Plan").to_owned();
        Ok(Box::new(Ask::Plan { title: arguments.text(&["title"])?.unwrap_or(heading), plan }))
    }
}

enum Ask {
    Choices(Vec<(String, Vec<String>)>),
    Plan { title: String, plan: String },
}

impl Action for Ask {
    fn effects(&self) -> Vec<Effect> {
        Vec::new()
    }

    fn company(&self) -> Option<Company> {
        Some(Company::Alone)
    }

    fn run(self: Box<Self>, grant: Grant) -> BoxFuture<'static, Output> {
        Box::pin(async move {
            let choices = match *self {
                Self::Plan { title, plan } => return grant.propose(title, plan).await,
                Self::Choices(choices) => choices,
            };
            let (mut lines, mut facts) = (Vec::new(), Vec::new());
            for (question, options) in choices {
                let answer = match grant.ask(Question::Choice { question: question.clone(), options }).await {
                    Answer::Text(answer) => answer,
                    Answer::Approve | Answer::Always => "Yes".into(),
                    Answer::Deny => "I would rather not say.".into(),
                    Answer::Nobody => {
                        lines.push(NOBODY.to_owned());
                        break;
                    }
                };
                facts.push(Fact::Told { words: format!("Asked \"{question}\": {answer}") });
                lines.push(format!("The user answers: {answer}"));
            }
            Output::text(lines.join("\n")).with_facts(facts)
        })
    }
}
