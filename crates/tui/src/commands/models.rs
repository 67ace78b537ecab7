//! Choosing a model: `/model`, and the walk that a first run takes to a working one.

use drover_protocol::{ClientMessage, Effort, ProviderOffer, Query, Report};

use crate::app::{App, Errand};
use crate::dialog::{Choice, Dialog};
use crate::status::effort_name;
use crate::text::{Ink, Line};

const AUTO: &str = "auto";
const EFFORTS: [Effort; 7] =
    [Effort::Off, Effort::Minimal, Effort::Low, Effort::Medium, Effort::High, Effort::Xhigh, Effort::Max];

/// `words` may be a model, an effort, or both.
pub(super) fn choose(app: &mut App, words: &str) {
    let Some(chosen) = app.status.as_ref().map(|status| status.chosen().to_owned()) else { return };
    if !words.is_empty() {
        let effort_of =
            |word: &str| EFFORTS.into_iter().find(|effort| effort_name(*effort).eq_ignore_ascii_case(word));
        let model =
            words.split_whitespace().find(|word| effort_of(word).is_none()).map_or(chosen, str::to_owned);
        return app
            .send(ClientMessage::SetModel { model, effort: words.split_whitespace().find_map(effort_of) });
    }
    app.query(Query::Models, move |app, report| {
        let Report::Models(offers) = report else { return };
        let models = offers.iter().flat_map(|offer| &offer.models).map(String::as_str);
        let others = [AUTO].into_iter().chain(models).filter(|model| *model != chosen);
        let choice = |model: &str| {
            let name = model.to_owned();
            let detail = match model {
                _ if model == chosen => "in use",
                AUTO => "the router chooses for each turn",
                _ => "",
            };
            Choice::opening(model, detail, move |app| efforts(app, &name))
        };
        let mut choices: Vec<_> = [chosen.as_str()].into_iter().chain(others).map(choice).collect();
        choices.push(Choice::opening("Another model…", "by name", |_| by_name()));
        choices.push(Choice::opening("Add a key…", "for another provider", move |_| providers(&offers)));
        app.offer(Dialog::search("Choose a model", choices));
    });
}

/// `reason` is empty when nothing was tried yet.
pub(crate) fn set_up(app: &mut App, reason: String) {
    app.query(Query::Models, move |app, report| {
        let Report::Models(offers) = report else { return };
        let local: Vec<_> =
            offers.iter().filter(|offer| offer.local).flat_map(|offer| offer.models.clone()).collect();
        let found = if local.is_empty() { "Ollama, llama.cpp or LM Studio".into() } else { local.join(", ") };
        let choices = vec![
            Choice::opening("Paste an API key", "Anthropic, OpenAI, OpenRouter and more", move |_| {
                providers(&offers)
            }),
            Choice::opening("Use a local server", found, move |_| servers(&local)),
        ];
        let body = match reason.as_str() {
            "" => {
                vec![Line::of("It works with a provider's key, or with a model on this machine.", Ink::Muted)]
            }
            reason => reason.lines().map(|line| Line::of(line, Ink::Warn)).collect(),
        };
        let dialog = Dialog::menu("drover needs a model", choices).with_body(body);
        app.offer(dialog.on_escape("quit", |app| app.errand = Some(Errand::Quit)));
    });
}

fn efforts(app: &App, model: &str) -> Dialog {
    let levels: Vec<_> = [None].into_iter().chain(EFFORTS.map(Some)).collect();
    let choice = |&effort: &Option<Effort>| {
        let (label, model) = (effort.map_or("the model's default".into(), effort_name), model.to_owned());
        Choice::new(&label, "", move |app| app.send(ClientMessage::SetModel { model: model.clone(), effort }))
    };
    let current =
        levels.iter().position(|level| app.status.as_ref().is_some_and(|status| status.effort == *level));
    Dialog::menu(&format!("How hard should {model} reason?"), levels.iter().map(choice).collect())
        .starting_at(current.unwrap_or(0))
}

fn by_name() -> Dialog {
    Dialog::question("Which model?", "provider/id, such as openai-chat/qwen3-coder", choose)
}

fn providers(offers: &[ProviderOffer]) -> Dialog {
    let choice = |offer: &ProviderOffer| {
        let name = offer.name.clone();
        Choice::opening(&offer.name, if offer.models.is_empty() { "" } else { "is set up" }, move |_| {
            key(name.clone())
        })
    };
    Dialog::menu("Whose key is it?", offers.iter().filter(|offer| !offer.local).map(choice).collect())
}

fn key(provider: String) -> Dialog {
    let title = format!("Paste your {provider} key");
    let body =
        vec![Line::of("It goes to drover's secrets store, and never into a session's log.", Ink::Muted)];
    let submit = move |app: &mut App, key: &str| {
        app.send(ClientMessage::SignIn { provider: provider.clone(), key: key.into() });
        app.hint("Checking the key…");
    };
    Dialog::question(&title, "", submit).secret().with_body(body)
}

fn servers(models: &[String]) -> Dialog {
    let choice = |model: &String| {
        let name = model.clone();
        Choice::new(model, "", move |app| {
            app.save_setting("model", &name);
            app.send(ClientMessage::SetModel { model: name.clone(), effort: None });
        })
    };
    let again = Choice::new("Look again", "", |app| set_up(app, String::new()));
    let dialog = Dialog::menu("Models on this machine", models.iter().map(choice).chain([again]).collect());
    let advice = "No server answers. Start Ollama, llama.cpp or LM Studio with a model. For any other compatible \
        server, start drover with OPENAI_BASE_URL set.";
    dialog.with_body(models.is_empty().then(|| Line::of(advice, Ink::Muted)).into_iter().collect())
}
