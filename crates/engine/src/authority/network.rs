//! Decides on the connections that confined commands make.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, Weak};

use drover_policy::{Allowance, Decision};
use drover_protocol::{Answer, Approval, Effect};
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::Authority;
use crate::{Gate, lock};

const PATIENCE_MS: u64 = 60_000;
/// A command that tries more hosts than this gets no more questions, and the rest are not named.
const MOST_HOSTS: usize = 12;

/// The confined commands that are running. The proxy cannot tell which of them has connected.
#[derive(Default)]
pub(crate) struct Network(Mutex<Vec<Weak<Visit>>>);

/// One command's dealings with the network.
pub(crate) struct Visit {
    gate: Gate,
    /// Fires when the command is over.
    pub(crate) over: CancellationToken,
    /// What was decided for as long as it runs: nothing to allow, or why not.
    decided: Mutex<BTreeMap<String, Option<String>>>,
}

impl Network {
    pub(crate) fn begin(&self, gate: &Gate) -> Arc<Visit> {
        let visit =
            Arc::new(Visit { gate: gate.clone(), over: CancellationToken::new(), decided: Mutex::default() });
        let mut visits = lock(&self.0);
        visits.retain(|visit| visit.strong_count() > 0);
        visits.push(Arc::downgrade(&visit));
        visit
    }

    fn visits(&self) -> Vec<Arc<Visit>> {
        lock(&self.0).iter().filter_map(Weak::upgrade).collect()
    }
}

impl Visit {
    /// Why each blocked host was blocked.
    pub(crate) fn refusals(&self) -> Vec<String> {
        lock(&self.decided).values().flatten().take(MOST_HOSTS).cloned().collect()
    }

    fn known(&self, host: &str) -> Option<bool> {
        lock(&self.decided).get(host).map(Option::is_none)
    }
}

pub(super) async fn decide(authority: Weak<Authority>, host: String) -> bool {
    let Some(authority) = authority.upgrade() else { return false };
    let visits = authority.network.visits();
    // A one-time answer is for the latest command, and does not outlive it.
    let Some(visit) = visits.last() else { return false };
    let judge = |host: &str| {
        visit.gate.judge("Execute", &Value::Null, &[Effect::Connect { host: host.into() }], false)
    };
    let settle = |hosts: &[String], refusal: Option<String>| {
        let told = if refusal.is_some() { &visits[..] } else { std::slice::from_ref(visit) };
        for (visit, host) in told.iter().flat_map(|visit| hosts.iter().map(move |host| (visit, host))) {
            let mut decided = lock(&visit.decided);
            if decided.len() <= MOST_HOSTS || refusal.is_none() {
                decided.entry(host.clone()).or_insert(refusal.clone());
            }
        }
        refusal.is_none()
    };
    let is_plain = |host: &str| {
        Some(judge(host))
            .is_some_and(|verdict| verdict.decision == Decision::Allow && verdict.referees.is_empty())
    };
    if is_plain(&host) {
        return true;
    }
    let _floor = authority.floor.lock().await;
    if let Some(allowed) = visit.known(&host) {
        return allowed;
    }
    let verdict = judge(&host);
    let mut hosts = vec![host.clone()];
    let effects = |hosts: &[String]| {
        hosts.iter().map(|host| Effect::Connect { host: host.clone() }).collect::<Vec<_>>()
    };
    if let Err(refusal) =
        visit.gate.refer(&verdict.referees, "Execute", &effects(&hosts), None, &visit.over).await
    {
        return settle(&hosts, Some(format!("{host}: {refusal}")));
    }
    match verdict.decision {
        Decision::Allow => return settle(&hosts, None),
        Decision::Ask if authority.is_attended() && lock(&visit.decided).len() <= MOST_HOSTS => {}
        Decision::Ask => return settle(&hosts, Some(format!("{host} needs `--allow-domain {host}`"))),
        Decision::Deny | Decision::Refuse => {
            return settle(&hosts, Some(format!("{host}: {}", verdict.rule)));
        }
    }

    let mut rule = verdict.rule;
    if !verdict.always.is_empty() {
        // An install needs several hosts, and the next one others. One question covers them all.
        let registries = drover_sandbox::registries(visit.gate.workspace().root()).await;
        if let Some(registry) = registries.iter().find(|registry| registry.host == host) {
            rule = format!(
                "{} is set to use {host}. These are the hosts of all your package managers",
                registry.manager
            );
            hosts.extend(
                registries
                    .iter()
                    .map(|registry| registry.host.clone())
                    .filter(|host| !judge(host).always.is_empty()),
            );
            hosts.sort();
            hosts.dedup();
        }
    }
    let always: Vec<_> =
        hosts.iter().filter(|_| !verdict.always.is_empty()).cloned().map(Allowance::Domain).collect();
    let approval = Approval {
        timeout_ms: Some(PATIENCE_MS),
        ..visit.gate.approval("Execute", effects(&hosts), verdict.risk, rule)
    };
    let refusal = match visit.gate.ask_leave(approval, &always, &visit.over).await {
        Answer::Approve | Answer::Always => None,
        Answer::Text(words) => Some(format!("{host}: the user denied it, saying: {words}")),
        Answer::Deny => Some(format!("{host}: the user denied it")),
        Answer::Nobody => Some(format!("{host}: nobody approved it in time")),
    };
    settle(if refusal.is_some() { std::slice::from_ref(&host) } else { &hosts }, refusal)
}
