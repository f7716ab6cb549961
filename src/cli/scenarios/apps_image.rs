//! Gets the apps' image for the scenarios that a command is about to play.

use anyhow::Result;

use crate::{
    cli::{
        local::{KindCluster, apps},
        output::{self, Progress},
    },
    cluster::connection::Target,
    scenarios::types::{AWAITS_APPS_IMAGE, ScenarioSummary},
};

/// Says whether it has made any playable. Scenarios that nobody has named are skipped if it cannot.
pub async fn provide<'a>(
    target: &Target,
    mut wanted: impl Iterator<Item = &'a ScenarioSummary>,
    are_named: bool,
) -> Result<bool> {
    if !wanted.any(|scenario| scenario.unavailable.as_deref() == Some(AWAITS_APPS_IMAGE)) {
        return Ok(false);
    }
    let Some(kind) = KindCluster::of(target).await else {
        return Ok(false);
    };
    let progress = Progress::start();
    match apps::provide(&kind, &|stage| progress.say(stage)).await {
        Err(error) if !are_named => {
            output::note(&format!("{error:#}"));
            Ok(false)
        }
        provided => provided.map(|()| true),
    }
}
