//! Installs the built-in Scenarios, and says of each Scenario whether it is valid.

use std::sync::Arc;

use anyhow::Result;
use kube::{
    Api, ResourceExt,
    api::{Patch, PatchParams},
    runtime::controller::Action,
};

use crate::{
    clock::Time,
    cluster::{self, AnyStore, Cluster, Doing, caches},
    crd::scenario::{Scenario, VALID},
    scenario::{self, library},
};

/// By the server and not the chart, because Helm cannot install a resource in the release that defines its kind.
pub async fn install_library(cluster: &Cluster) -> Result<()> {
    let api = Api::<Scenario>::all(cluster.client.clone());
    let mut library = library::scenarios()?;
    let installed = |scenario: &Scenario| cluster.caches.scenarios.get("", &scenario.name_any());
    library.retain(|scenario| installed(scenario).is_none_or(|installed| installed.spec != scenario.spec));
    let install = async |scenario: &Scenario| {
        let name = scenario.name_any();
        let applied = api.patch(&name, &PatchParams::apply("breakfix").force(), &Patch::Apply(scenario)).await;
        let written = applied.doing(&format!("installing Scenario {name}"))?.metadata;
        let shown = || cluster.caches.scenarios.shows(&written).then_some(());
        anyhow::Ok(cluster::until(cluster::after(20), || shown().ok_or(caches::Stale)).await?)
    };
    futures::future::try_join_all(library.iter().map(install)).await.map(drop)
}

pub async fn reconcile(mut scenario: Scenario, cluster: Arc<Cluster>) -> Result<Action> {
    let mut status = scenario.status.clone().unwrap_or_default();
    if status.observed_generation == scenario.metadata.generation {
        return Ok(Action::await_change());
    }
    status.observed_generation = scenario.metadata.generation;
    // Planning is all computation, and a whole library arrives at once.
    let spec = scenario.spec.clone();
    let validity = {
        static ONE_AT_A_TIME: tokio::sync::Semaphore = tokio::sync::Semaphore::const_new(1);
        let _turn = ONE_AT_A_TIME.acquire().await?;
        tokio::task::spawn_blocking(move || scenario::validate(&spec)).await?
    };
    match validity {
        Ok(()) => status.conditions.set(VALID, true, "Planned", "", Time::now()),
        Err(invalid) => {
            status.conditions.set(VALID, false, "Invalid", &invalid.within("spec").to_string(), Time::now())
        }
    }
    scenario.status = Some(status);
    let written = cluster::write_status(&Api::all(cluster.client.clone()), &scenario).await;
    written.doing_unless(409, "recording the scenario's status")?;
    Ok(Action::await_change())
}
