//! What a start would refuse, found without starting.

use std::io::ErrorKind;
use std::sync::Arc;

use cheliped_store::{MemoryBus, MemoryRecords};

use super::{GatewayBuilder, StartError};
use crate::agents::Agents;
use crate::beats::Beats;
use crate::workers::Workers;
use crate::{GatewayConfig, channels};

impl GatewayBuilder {
    /// Finds what [`start`](Self::start) would refuse. It creates nothing and connects to nothing,
    /// so a workspace that the system will not let it create goes unnoticed.
    pub async fn check(&self) -> Result<(), StartError> {
        channels::check(&self.accounts)?;
        time_zone(&self.config)?;
        let agents = Agents::new(&self.config, &self.worker)?;
        crate::budget::check_prices(&self.config, &agents, &self.worker)?;
        let (records, bus) = (Arc::new(MemoryRecords::default()), Arc::new(MemoryBus::default()));
        Beats::new(&self.config, &agents, records.clone())?;
        self.config
            .workers
            .as_ref()
            .map(|workers| Workers::new(workers, records, bus))
            .transpose()?;
        let workspaces: Vec<_> =
            agents.iter().filter_map(|agent| agent.workspace.clone()).collect();
        for path in workspaces {
            let cause = match tokio::fs::metadata(&path).await {
                Ok(found) if !found.is_dir() => ErrorKind::NotADirectory.into(),
                Err(cause) if cause.kind() != ErrorKind::NotFound => cause,
                _ => continue,
            };
            return Err(StartError::Workspace { path, cause });
        }
        Ok(())
    }
}

pub(super) fn time_zone(config: &GatewayConfig) -> Result<(), StartError> {
    let name = config.agents.defaults.user_timezone.as_deref();
    match name.map(|name| jiff::tz::TimeZone::get(name.trim())) {
        Some(Err(error)) => {
            Err(StartError::config("agents.defaults.userTimezone".into(), error.to_string()))
        }
        _ => Ok(()),
    }
}
