//! `Browser`: a page in Chromium, used as a person would.

mod chromium;
mod page;

use drover_engine::{Action, Company, Grant, Input, Output, Prepared, Style, Tool};
use drover_host::Workspace;
use drover_protocol::{Effect, ToolSpec};
use futures_util::future::BoxFuture;
use url::{Host, Url};

pub(crate) use self::chromium::Chromium;
use self::chromium::Heard;
use self::page::Page;
use crate::arguments::{Arguments, Names};
use crate::declaration::{description, spec};
use crate::driving::{self, Driven, Film, Frame, Patience};
use crate::keys::Key;

const ACTION: Names = &["action"];
const URL: Names = &["url"];
const TARGET: Names = &["target", "selector"];

pub(crate) struct Browser;

impl Tool for Browser {
    fn name(&self) -> &'static str {
        "Browser"
    }

    fn is_rare(&self) -> bool {
        true
    }

    fn spec(&self, style: Style) -> ToolSpec {
        let description = description(include_str!("descriptions/browser.md"), style);
        let actions = driving::actions(&["navigate", "click", "type", "read", "screenshot", "close"]);
        spec(self.name(), description, actions, driving::parameters(&["url", "target"]))
    }

    fn prepare(&self, _called_as: &str, input: Input<'_>, workspace: &Workspace) -> Prepared {
        let arguments = Arguments::new(self.name(), ACTION, input);
        let verb = match arguments.required_text(ACTION)?.to_ascii_lowercase().as_str() {
            "navigate" => {
                let url = address(&arguments.required_text(URL)?, workspace);
                Verb::Navigate(
                    url.ok_or_else(|| arguments.wrong(URL, "an http or https URL, or a file that exists"))?,
                )
            }
            "click" => Verb::Click(arguments.required_text(TARGET)?),
            "type" => Verb::Type {
                target: arguments.text(TARGET)?,
                text: driving::typed(&arguments),
                keys: arguments
                    .list(&["keys", "key"])?
                    .iter()
                    .map(|name| Key::parse(name))
                    .collect::<Result<_, _>>()?,
            },
            "read" => Verb::Read,
            "screenshot" => Verb::Screenshot,
            "close" => Verb::Close,
            _ => return Err(arguments.wrong(ACTION, "navigate, click, type, read, screenshot or close")),
        };
        let job = Driven::<Heard>::of(workspace).running().map(|it| it.job.id.clone());
        Ok(Box::new(Request { verb, job, patience: Patience::parse(&arguments)? }))
    }
}

/// No other scheme: `javascript:` and `data:` would let a model write the page that it then cites.
fn address(text: &str, workspace: &Workspace) -> Option<Url> {
    let path = match Url::parse(text) {
        Ok(url) if matches!(url.scheme(), "http" | "https") => return Some(url),
        Ok(url) if url.scheme() == "file" => workspace.resolve(url.to_file_path().ok()?),
        _ => workspace.resolve(text),
    };
    Url::from_file_path(&path).ok().filter(|_| path.is_file())
}

struct Request {
    verb: Verb,
    /// The browser that the gate has been asked about.
    job: Option<String>,
    patience: Patience,
}

enum Verb {
    Navigate(Url),
    Click(String),
    Type { target: Option<String>, text: Option<String>, keys: Vec<Key> },
    Read,
    Screenshot,
    Close,
}

impl Action for Request {
    fn effects(&self) -> Vec<Effect> {
        let steers = self.job.clone().map(|job| Effect::Type { job });
        match &self.verb {
            Verb::Navigate(url) => steers.into_iter().chain(reach(url)).collect(),
            Verb::Click(_) | Verb::Type { .. } => Vec::from_iter(steers),
            Verb::Read | Verb::Screenshot | Verb::Close => Vec::new(),
        }
    }

    fn company(&self) -> Option<Company> {
        Some(Company::Alone)
    }

    fn run(self: Box<Self>, grant: Grant) -> BoxFuture<'static, Output> {
        Box::pin(async move { driving::attend(&grant, self.perform(&grant)).await })
    }
}

/// The browser is a command, so loopback is for it what it is for any: in the sandbox, the session's own servers.
fn reach(url: &Url) -> Option<Effect> {
    match url.host() {
        _ if url.scheme() == "file" => url.to_file_path().ok().map(|path| Effect::Read { path }),
        Some(Host::Domain("localhost")) => None,
        Some(Host::Ipv4(address)) if address.is_loopback() => None,
        Some(Host::Ipv6(address)) if address.is_loopback() => None,
        _ => Some(Effect::Fetch { url: url.to_string() }),
    }
}

impl Request {
    async fn perform(&self, grant: &Grant) -> Result<Output, String> {
        let browser = Driven::<Heard>::of(grant.workspace());
        let job = match (browser.running().filter(|it| Some(&it.job.id) == self.job.as_ref()), &self.verb) {
            (_, Verb::Close) => return Ok(browser.close().await),
            (Some(job), _) => job,
            (None, Verb::Navigate(_)) => {
                browser.start(grant, "Browser", &Chromium::find(grant.workspace())?.command()).await?
            }
            (None, _) => return Err("The browser is not open. Navigate first.".into()),
        };
        let page = Page::of(&browser, &job).await?;
        let done = self.act(&page).await;
        let mut watch = self.patience.watch();
        while watch.wants_more(page.outline().await?, page.is_loading(), done.is_err()).await {}
        let mut output = watch.report(&page.take_news());
        if let Err(reason) = done {
            (output.text, output.failed) = (format!("[{reason}]\n{}", output.text), true);
        }
        let is_wanted = matches!(self.verb, Verb::Screenshot);
        if is_wanted || Film::is_rolling(grant.workspace()) {
            let png = page.screenshot().await?;
            Film::see(grant.workspace(), Frame::Png(png.clone()));
            if is_wanted {
                output.pictures.push(drover_host::image::prepare(png).map_err(|error| error.to_string())?);
            }
        }
        Ok(output)
    }

    async fn act(&self, page: &Page<'_>) -> Result<(), String> {
        match &self.verb {
            Verb::Navigate(url) => page.navigate(url).await,
            Verb::Click(target) => page.click(target).await,
            Verb::Type { target, text, keys } => page.write(target.as_deref(), text.as_deref(), keys).await,
            Verb::Read | Verb::Screenshot | Verb::Close => Ok(()),
        }
    }
}
