//! Shield's settings. A project that is not trusted can only switch it on.

use serde_json::Value;

use crate::json::{at, flag, get};

const THRESHOLD: f64 = 0.9;

/// The two model gates.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum GateKind {
    /// May flag a line that the rules passed.
    Risk,
    /// May clear a finding.
    Downgrade,
}

#[derive(Debug, Clone, PartialEq)]
pub struct GateSettings {
    pub model: String,
    /// How sure the model must be for the gate to act: above 0, and at most 1.
    pub threshold: f64,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct ShieldSettings {
    switch: Option<bool>,
    gates: [Option<GateSettings>; 2],
}

impl GateKind {
    pub const BOTH: [Self; 2] = [Self::Risk, Self::Downgrade];

    /// Its key under `shield`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Risk => "risk",
            Self::Downgrade => "downgrade",
        }
    }
}

impl ShieldSettings {
    /// Whether the agent's commits and pushes are guarded.
    pub fn is_enabled(&self) -> bool {
        self.switch != Some(false)
    }

    pub fn gate(&self, kind: GateKind) -> Option<&GateSettings> {
        self.gates[kind as usize].as_ref()
    }

    /// A gate is taken whole, since a threshold suits one model only. No layer undoes another's `true`.
    pub(crate) fn take(&mut self, file: &Value) -> Result<(), String> {
        self.switch = self.switch.max(flag(file, "enableDroidShield")?);
        if at(file, "shield").is_some_and(|section| !section.is_object()) {
            return Err(
                "`shield` must be an object. To switch Shield off, set `enableDroidShield` to false".into()
            );
        }
        for kind in GateKind::BOTH {
            let key = format!("shield.{}", kind.name());
            let wrong = |value| {
                format!(
                    r#"`{key}` is {value}, but must be false or {{"model": "PROVIDER/ID", "threshold": {THRESHOLD}}}, with a threshold above 0 and at most 1"#
                )
            };
            match at(file, &key) {
                None => {}
                Some(Value::Bool(false)) => self.gates[kind as usize] = None,
                Some(gate) => {
                    self.gates[kind as usize] = Some(GateSettings::of(gate).ok_or_else(|| wrong(gate))?)
                }
            }
        }
        Ok(())
    }
}

impl GateSettings {
    fn of(object: &Value) -> Option<Self> {
        let threshold = get(object, "threshold").map_or(Some(THRESHOLD), Value::as_f64)?;
        let model = get(object, "model")?.as_str()?.to_owned();
        (threshold > 0.0 && threshold <= 1.0).then_some(Self { model, threshold })
    }
}
