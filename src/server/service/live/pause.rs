//! The pause switch, written with the caller's token.

use super::LiveService;
use crate::{
    cluster::{self, KubeContext, pause},
    server::{
        service::{Caller, Error, access::Right},
        types::live::PauseState,
    },
};

impl LiveService {
    /// Any caller may know that it is paused, since every refusal says so.
    pub async fn pause_state(&self, caller: &Caller) -> Result<PauseState, Error> {
        let paused_by = pause::seen(&self.cluster).map(|pause| pause.by);
        Ok(PauseState {
            paused: paused_by.is_some(),
            paused_by,
            may_change: self.access.may(caller, Right::Pause).await?,
        })
    }

    pub async fn set_pause(&self, caller: &Caller, paused: bool) -> Result<PauseState, Error> {
        self.access.require(caller, Right::Pause).await?;
        let (cluster, by) = (&self.cluster, paused.then(|| caller.name()));
        let client = cluster.callers.with_token(&caller.token)?;
        pause::set(client, &cluster.settings.namespace, by)
            .await
            .doing("writing the pause")?;
        tracing::info!(caller = caller.name(), paused, "pause");
        let is_shown = || (pause::seen(cluster).is_some() == paused).then_some(()).ok_or(());
        // The switch stands even if the cache lags.
        let _ = cluster::until(cluster::after(2), is_shown).await;
        self.pause_state(caller).await
    }
}
