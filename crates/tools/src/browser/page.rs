//! Reads a page through its accessibility tree, and acts on it with real input events. No script is put into it.

use std::collections::HashMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use drover_engine::JobHandle;
use serde_json::{Value, json};
use url::Url;

use super::chromium::{self, Heard};
use crate::driving::{Driven, lock};
use crate::keys::Key;

/// These say nothing that their children do not.
const SILENT: [&str; 8] = [
    "none",
    "generic",
    "paragraph",
    "InlineTextBox",
    "LineBreak",
    "ListMarker",
    "LabelText",
    "MenuListPopup",
];
const STATES: [&str; 6] = ["checked", "disabled", "expanded", "selected", "pressed", "invalid"];
const DEEPEST_INDENT: usize = 12;

pub(super) struct Page<'a> {
    browser: &'a Driven<Heard>,
    job: &'a JobHandle,
}

impl<'a> Page<'a> {
    /// Opens it if need be.
    pub(super) async fn of(browser: &'a Driven<Heard>, job: &'a JobHandle) -> Result<Self, String> {
        let page = Self { browser, job };
        if lock(&browser.shown).session.is_some() {
            return Ok(page);
        }
        // By its answer, the proxy is known.
        page.call("Browser.getVersion", json!({})).await?;
        let proxy = lock(&browser.shown).proxy.clone().filter(|proxy| !proxy.is_empty());
        let context =
            json!({"proxyServer": proxy.as_deref().map_or("direct://", |proxy| proxy.trim_end_matches('/'))});
        let context = page.call("Target.createBrowserContext", context).await?["browserContextId"].take();
        page.call("Browser.setDownloadBehavior", json!({"behavior": "deny", "browserContextId": context}))
            .await?;
        let target = page
            .call("Target.createTarget", json!({"url": "about:blank", "browserContextId": context}))
            .await?;
        let attached = page
            .call("Target.attachToTarget", json!({"targetId": target["targetId"], "flatten": true}))
            .await?;
        lock(&browser.shown).session = attached["sessionId"].as_str().map(String::from);
        for method in ["Page.enable", "Runtime.enable", "Log.enable"] {
            page.call(method, json!({})).await?;
        }
        let size = json!({"width": 1280, "height": 800, "deviceScaleFactor": 1, "mobile": false});
        page.call("Emulation.setDeviceMetricsOverride", size).await?;
        Ok(page)
    }

    pub(super) async fn navigate(&self, url: &Url) -> Result<(), String> {
        let answer = self.call("Page.navigate", json!({"url": url.as_str()})).await?;
        answer["errorText"].as_str().map_or(Ok(()), |error| Err(format!("It did not load: {error}")))
    }

    pub(super) async fn click(&self, target: &str) -> Result<(), String> {
        let node = self.find(target).await?;
        self.call("DOM.scrollIntoViewIfNeeded", node.clone()).await?;
        let quads = self.call("DOM.getContentQuads", node).await?;
        let middle = |axis: usize| {
            Some((quads["quads"][0][axis].as_f64()? + quads["quads"][0][axis + 4].as_f64()?) / 2.0)
        };
        let (x, y) = middle(0).zip(middle(1)).ok_or("The target is not visible")?;
        for (kind, button) in [("mouseMoved", "none"), ("mousePressed", "left"), ("mouseReleased", "left")] {
            self.call(
                "Input.dispatchMouseEvent",
                json!({"type": kind, "x": x, "y": y, "button": button, "clickCount": 1}),
            )
            .await?;
        }
        Ok(())
    }

    pub(super) async fn write(
        &self,
        target: Option<&str>,
        text: Option<&str>,
        keys: &[Key],
    ) -> Result<(), String> {
        if let Some(target) = target {
            self.call("DOM.focus", self.find(target).await?).await?;
        }
        if let Some(text) = text {
            self.call("Input.dispatchKeyEvent", json!({"type": "rawKeyDown", "commands": ["selectAll"]}))
                .await?;
            self.call("Input.insertText", json!({"text": text})).await?;
        }
        for event in Vec::from_iter(keys.iter().flat_map(|key| [key.event("keyDown"), key.event("keyUp")])) {
            self.call("Input.dispatchKeyEvent", event).await?;
        }
        Ok(())
    }

    pub(super) async fn outline(&self) -> Result<String, String> {
        // Between two documents there is no tree.
        match self.nodes().await {
            Err(_) if self.is_loading() && self.job.ending().is_none() => Ok(String::new()),
            nodes => Ok(outline(&nodes?)),
        }
    }

    pub(super) async fn screenshot(&self) -> Result<Vec<u8>, String> {
        let shot = self.call("Page.captureScreenshot", json!({"format": "png"})).await?;
        BASE64_STANDARD.decode(text(&shot["data"])).map_err(|error| error.to_string())
    }

    pub(super) fn is_loading(&self) -> bool {
        !lock(&self.browser.shown).loading.is_empty()
    }

    pub(super) fn take_news(&self) -> String {
        std::mem::take(&mut lock(&self.browser.shown).news).join("\n")
    }

    /// By its name, a control before plain text; else as a selector. The errors do not repeat it, or it could be cited as seen.
    async fn find(&self, target: &str) -> Result<Value, String> {
        let mut named = self.nodes().await?;
        named.retain(|node| {
            let is_shown = node["ignored"] != true
                && !["RootWebArea", "InlineTextBox"].contains(&text(&node["role"]["value"]));
            is_shown
                && node["backendDOMNodeId"].is_number()
                && text(&node["name"]["value"]).trim() == target.trim_matches('"')
        });
        let controls = Vec::from_iter(named.iter().filter(|node| property(node, "focusable") == true));
        if controls.len() > 1 {
            return Err(format!("{} controls have that name. Use a CSS selector", controls.len()));
        }
        if let Some(node) = controls.first().copied().or(named.first()) {
            return Ok(json!({"backendNodeId": node["backendDOMNodeId"]}));
        }
        let root = self.call("DOM.getDocument", json!({"depth": 0})).await?["root"]["nodeId"].take();
        let found = self.call("DOM.querySelector", json!({"nodeId": root, "selector": target})).await;
        found.ok().filter(|found| found["nodeId"] != 0).ok_or_else(|| "The page has no such target".into())
    }

    async fn nodes(&self) -> Result<Vec<Value>, String> {
        let nodes = self.call("Accessibility.getFullAXTree", json!({})).await?["nodes"].take();
        Ok(if let Value::Array(nodes) = nodes { nodes } else { Vec::new() })
    }

    async fn call(&self, method: &str, params: Value) -> Result<Value, String> {
        chromium::call(self.browser, self.job, method, params).await
    }
}

/// A line for each thing on the page: its role, its name and its state.
fn outline(nodes: &[Value]) -> String {
    let mut unseen: HashMap<_, _> = nodes.iter().map(|node| (text(&node["nodeId"]), node)).collect();
    let (mut lines, mut pending) = (Vec::new(), Vec::from_iter(nodes.first().map(|root| (root, 0, ""))));
    while let Some((node, mut depth, mut said)) = pending.pop() {
        let (role, name) = (text(&node["role"]["value"]), text(&node["name"]["value"]).trim());
        let line = match role {
            _ if node["ignored"] == true || SILENT.contains(&role) => None,
            "StaticText" => Some(name.to_owned()).filter(|name| !name.is_empty() && name != said),
            "RootWebArea" => Some(format!("page \"{name}\" at {}", text(property(node, "url")))),
            _ => {
                let value = &node["value"]["value"];
                let is_on =
                    |state: &&&str| *property(node, state) == true || *property(node, state) == "true";
                let words =
                    [role.into()].into_iter().chain((!name.is_empty()).then(|| format!("\"{name}\"")));
                let words = words.chain((!value.is_null()).then(|| format!("= {value}")));
                said = value.as_str().unwrap_or(name);
                Some(
                    Vec::from_iter(
                        words.chain(STATES.iter().filter(is_on).map(|state| format!("({state})"))),
                    )
                    .join(" "),
                )
            }
        };
        if let Some(line) = line {
            lines.push(format!("{}{line}", " ".repeat(depth.min(DEEPEST_INDENT))));
            depth += 1;
        }
        let children =
            node["childIds"].as_array().into_iter().flatten().rev().filter_map(|id| unseen.remove(text(id)));
        pending.extend(children.map(|child| (child, depth, said)));
    }
    lines.join("\n")
}

fn property<'a>(node: &'a Value, name: &str) -> &'a Value {
    let found = node["properties"].as_array().into_iter().flatten().find(|property| property["name"] == name);
    found.map_or(&Value::Null, |property| &property["value"]["value"])
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
