//! Claude Code's dialect: `permissions`, with rules such as `Bash(npm run *)`. Deny beats ask, and ask beats allow.

use drover_policy::{CommandPattern, DomainPattern, Rule, Ruling, Target};
use drover_protocol::Autonomy;
use serde_json::Value;

use super::Reader;
use crate::json::{at, texts};

const LISTS: [(&str, Ruling); 3] = [
    ("permissions.allow", Ruling::Allow),
    ("permissions.ask", Ruling::Ask),
    ("permissions.deny", Ruling::Deny),
];
/// Claude Code's names for tools, and ours.
const TOOLS: [(&str, &str); 8] = [
    ("bash", "Execute"),
    ("read", "Read Grep"),
    ("edit", "Edit Create ApplyPatch"),
    ("multiedit", "Edit"),
    ("write", "Create"),
    ("webfetch", "FetchUrl"),
    ("agent", "Task"),
    ("askuserquestion", "AskUser"),
];

impl Reader<'_> {
    pub(super) fn claude(&mut self) -> Result<(), String> {
        let layer = self.layer;
        for (key, ruling) in LISTS {
            for text in texts(&layer.value, key)? {
                let read = self.spelled_rule(text, &ruling, key);
                self.tolerate(read.map_err(|reason| format!("`{text}` in `{key}`: {reason}")))?;
            }
        }
        let word = |key| at(&layer.value, key).and_then(Value::as_str).map(str::to_ascii_lowercase);
        let bypass = "permissions.disableBypassPermissionsMode";
        if word(bypass).as_deref() == Some("disable") || at(&layer.value, bypass) == Some(&Value::Bool(true))
        {
            self.into.no_skipping.get_or_insert_with(|| layer.path.clone());
        }
        self.into.level = self.into.level.or(match word("permissions.defaultMode").as_deref() {
            Some("default" | "plan" | "dontask") => Some(Autonomy::Off),
            Some("acceptedits") => Some(Autonomy::Low),
            Some("auto") => Some(Autonomy::Medium),
            Some("bypasspermissions") => Some(Autonomy::High),
            _ => None,
        });
        Ok(())
    }

    fn spelled_rule(&mut self, text: &str, ruling: &Ruling, key: &str) -> Result<(), String> {
        let (name, inside) = match text.split_once('(') {
            Some((name, rest)) => {
                (name.trim(), rest.strip_suffix(')').ok_or("its bracket is not closed")?.trim())
            }
            None => (text, "*"),
        };
        if name.is_empty() || !name.chars().all(|c| c.is_alphanumeric() || "_-*.".contains(c)) {
            return Err("write a tool's name, then any details in brackets, as in `Bash(git push *)`".into());
        }
        let lower = name.to_ascii_lowercase();
        let mut tools =
            TOOLS.iter().find(|(theirs, _)| *theirs == lower).map_or(name, |(_, ours)| ours).to_owned();
        if let served @ [_, ..] = &crate::mcp::names::meant_by(name)[..] {
            tools = served.join(" ");
        }
        let restricts = *ruling > Ruling::Allow;
        let targets = match (lower.as_str(), inside.split_once(':')) {
            _ if matches!(inside, "*" | "") => vec![Target::Any],
            ("bash" | "execute", _) => {
                tools = "*".into();
                vec![Target::Command(CommandPattern::spelled(inside, self.anchors.home))]
            }
            ("read" | "edit", _) => {
                tools = "*".into();
                let patterns = self.patterns(inside, self.source_root(), restricts)?.into_iter();
                patterns.map(if lower == "read" { Target::Read } else { Target::Write }).collect()
            }
            ("write" | "multiedit" | "create" | "glob" | "grep", _) => {
                let path = self.layer.path.display();
                self.into
                    .warnings
                    .push(format!("`{text}` in {path} is never consulted. Use Read(…) or Edit(…)"));
                Vec::new()
            }
            ("webfetch" | "fetchurl", Some(("domain", host))) => {
                let domain = DomainPattern::new(host)?;
                match ruling {
                    Ruling::Allow => self.into.sandbox.domains.push(domain.clone()),
                    _ => tools = "*".into(),
                }
                vec![Target::Domain(domain)]
            }
            ("agent" | "task", None) => {
                vec![Target::Argument { name: "subagent_type".into(), pattern: inside.into() }]
            }
            (_, Some((name, pattern))) if restricts => {
                vec![Target::Argument { name: name.trim().into(), pattern: pattern.trim().into() }]
            }
            _ => {
                self.into.warnings.push(format!(
                    "`{text}` in {} is skipped: drover does not know its form",
                    self.layer.path.display()
                ));
                Vec::new()
            }
        };
        for target in targets {
            let tools = tools.split(' ').map(str::to_owned).collect();
            self.into.rules.push(Rule { tools, ..self.rule(ruling.clone(), target, text, key) });
        }
        Ok(())
    }
}
