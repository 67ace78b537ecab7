//! The settings of missions: their models, their validators, and who may start one.

use serde_json::Value;

use crate::json::{flag, get, texts};
use crate::{Layer, ModelChoice, SettingsError};

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct MissionSettings {
    pub planner: ModelChoice,
    pub worker: ModelChoice,
    pub validator: ModelChoice,
    pub skips_review: bool,
    pub skips_trial: bool,
}

impl MissionSettings {
    /// `layers` has the strongest first.
    ///
    /// # Errors
    /// A value is wrong, or a layer's `missionPolicy` does not allow `user`.
    pub fn for_user(layers: &[Layer], user: &str) -> Result<Self, SettingsError> {
        let mut settings = Self::default();
        for layer in layers.iter().rev() {
            settings.take(&layer.value, user).map_err(|reason| layer.fault(reason))?;
        }
        Ok(settings)
    }

    fn take(&mut self, file: &Value, user: &str) -> Result<(), String> {
        if flag(file, "missionPolicy.restrictedAccess")? == Some(true)
            && !texts(file, "missionPolicy.allowedUserIds")?.contains(&user)
        {
            return Err(format!("`missionPolicy` does not let {user} run missions"));
        }
        let models = get(file, "missionModelSettings").unwrap_or(&Value::Null);
        self.planner.take(file, "missionOrchestratorModel", "missionOrchestratorReasoningEffort")?;
        self.worker.take(models, "workerModel", "workerReasoningEffort")?;
        self.validator.take(models, "validationWorkerModel", "validationWorkerReasoningEffort")?;
        self.skips_review = flag(file, "missionModelSettings.skipScrutiny")?.unwrap_or(self.skips_review);
        self.skips_trial = flag(file, "missionModelSettings.skipUserTesting")?.unwrap_or(self.skips_trial);
        Ok(())
    }
}
