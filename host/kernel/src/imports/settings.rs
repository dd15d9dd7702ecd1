//! `host/settings`.

use tenon_compose::Key;

use super::wit::settings;
use crate::call::Guest;
use crate::{Error, Kind, Result};

impl settings::Host for Guest {
    fn get(&mut self, key: String) -> Result<Option<String>> {
        self.check(Key::Settings, &key)?;
        Ok(self.kernel().settings.value().get(&key).filter(|value| !value.is_null()).map(|value| value.to_string()))
    }

    async fn set(&mut self, path: Vec<String>, value: Option<String>) -> Result<()> {
        self.check_effect("change a setting")?;
        let invalid = |message: String| Error::new(Kind::Invalid, "INVALID_SETTING", message);
        self.check(Key::EditSettings, path.first().ok_or_else(|| invalid("a setting's path needs a key".into()))?)?;
        let value = value.as_deref().map(serde_json::from_str).transpose();
        let value = value.map_err(|cause| invalid(format!("a setting's value must be JSON: {cause}")))?;
        let settings = self.kernel().settings.clone();
        let written = tokio::task::spawn_blocking(move || settings.set(&path, value));
        Ok(Guest::wait(self, written).await?.map_err(std::io::Error::from)??)
    }
}
