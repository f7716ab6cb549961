//! Stores what a NodePool should do, then has it done.

mod resize;

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use kube::{
    Api, ResourceExt,
    runtime::{Controller, controller::Action, watcher},
};

use super::{
    crd::{GROWTH_BLOCKED, NodePool, PoolStatus, SHRINK_BLOCKED, Work},
    providers::provider,
    rules::{self, PlanInput},
};
use crate::{
    cluster::{
        self, Cluster, EventNote, KubeContext, authors,
        holds::{self, Place},
        reconcile::{Urgency, drive, set_finalizer},
    },
    objects::{condition::ObservedGeneration, labels},
    util::clock::Time,
};

const CYCLE: Duration = Duration::from_secs(2);
/// After a failure, so that a broken provider or a budget is not hammered.
const BACK_OFF: Duration = Duration::from_secs(30);

pub async fn run(cluster: Arc<Cluster>) {
    let controller = Controller::new(Api::all(cluster.client.clone()), watcher::Config::default());
    drive(controller, cluster.clock.clone(), cluster, reconcile, urgency).await;
}

/// A node may be cordoned for the work, or parked until the pool lets go of it.
fn urgency(pool: &NodePool, cluster: &Cluster) -> Urgency {
    let has_work = pool.status.as_ref().is_some_and(|status| status.work.is_some());
    Urgency::urgent_if(has_work || pool.metadata.deletion_timestamp.is_some() || cluster.settings.uninstalling)
}

async fn reconcile(cached: NodePool, cluster: Arc<Cluster>) -> Result<Action> {
    let api = Api::<NodePool>::all(cluster.client.clone());
    // Live: old work that was done again could remove a node that has since been added back.
    let Some(mut pool) = api.get_opt(&cached.name_any()).await.doing("reading the pool")? else {
        return Ok(Action::await_change());
    };
    cluster.caches.check_fresh()?;
    let unchecked = match cluster.settings.uninstalling {
        true => None,
        false => authors::check(&cluster, &pool)
            .await
            .doing("reading the installation")?
            .err(),
    };
    // Whoever could write its spec unchecked could write its status too.
    let work = pool
        .status
        .as_mut()
        .and_then(|status| status.work.take())
        .filter(|_| unchecked.is_none());
    match work {
        // Nobody will be left to finish a drain, or to wake a parked node.
        _ if cluster.settings.uninstalling => {
            if let Some(work) = work {
                resize::abandon(&cluster, &work).await?;
                pool = cluster::write_status(&api, &pool).await.doing("recording the pool")?;
            }
            resize::release(&cluster, &pool).await?;
            set_finalizer(&api, pool, false).await?;
        }
        Some(work) => {
            let outcome = resize::perform(&cluster, &pool, &work).await;
            // The work may have taken minutes, and the spec may have changed meanwhile.
            pool = api.get(&pool.name_any()).await.doing("reading the pool")?;
            let status = pool.status.get_or_insert_default();
            record(status, &work, &outcome, cluster.clock.now());
            // The outcome is of the spec that the work was planned for.
            status.observe(status.observed_generation);
            cluster::write_status(&api, &pool).await.doing("recording the pool")?;
            cluster
                .announce(
                    &pool,
                    outcome.map_or_else(
                        |error| EventNote::Warning("Failed", format!("{error:#}")),
                        |done| EventNote::Normal("Resized", done),
                    ),
                )
                .await;
        }
        None if pool.metadata.deletion_timestamp.is_some() => {
            resize::release(&cluster, &pool).await?;
            set_finalizer(&api, pool, false).await?;
        }
        None => {
            pool = set_finalizer(&api, pool, true).await?;
            let mut status = plan(&cluster, &pool, unchecked.map(|refusal| refusal.0));
            status.observe(pool.metadata.generation);
            if pool.status.replace(status.clone()) != Some(status) {
                cluster::write_status(&api, &pool)
                    .await
                    .doing_unless(409, "recording the pool")?;
            }
        }
    }
    Ok(Action::requeue(CYCLE))
}

fn plan(cluster: &Cluster, pool: &NodePool, unchecked: Option<String>) -> PoolStatus {
    let (caches, own_node) = (&cluster.caches, cluster.settings.node.as_str());
    let (nodes, pods) = (caches.nodes.list(""), caches.pods.all());
    let mut namespaces = caches.namespaces.list("");
    namespaces.retain(|namespace| labels::is_true(&namespace.metadata, labels::EPISODE));
    let plan_input = PlanInput {
        supply: provider(pool.spec.provider).supply(),
        nodes: nodes.iter().map(|seen| &seen.object).collect(),
        pods: pods.iter().map(|seen| &seen.object).collect(),
        own_node,
        episode_namespaces: namespaces.iter().map(|namespace| namespace.name_any()).collect(),
        now: cluster.clock.now(),
    };
    let seniority = |pool: &NodePool| (pool.creation_timestamp(), pool.name_any());
    let shares_a_node = |other: &NodePool| {
        plan_input.nodes.iter().any(|node| {
            [pool, other]
                .iter()
                .all(|pool| rules::is_member(&pool.spec, node, own_node))
        })
    };
    let rival = caches
        .of::<NodePool>()
        .list("")
        .into_iter()
        .find(|other| seniority(other) < seniority(pool) && shares_a_node(other));
    let obstacle = if !cluster.settings.node_pools {
        Some((
            "Unsupported",
            "node pools need the chart value nodePools.enabled".to_owned(),
        ))
    } else if let Some(why) = unchecked {
        Some((authors::NOT_CHECKED, why))
    } else if pool
        .spec
        .settings
        .autoscaler
        .as_ref()
        .is_some_and(|it| it.driven_by_cluster_autoscaler)
    {
        Some((
            "DrivenByClusterAutoscaler",
            "cluster-autoscaler adds and removes its nodes".to_owned(),
        ))
    } else if holds::is_held_by_an_episode(cluster, Place::Nodes) {
        // Such an episode puts its nodes back as it found them, which would undo the pool's work.
        Some(("Paused", "an episode has the nodes to itself".to_owned()))
    } else {
        rival.map(|rival| {
            (
                "Overlap",
                format!("the older NodePool {} selects some of the same nodes", rival.name_any()),
            )
        })
    };
    rules::plan(pool, &plan_input, obstacle)
}

fn record(status: &mut PoolStatus, work: &Work, outcome: &Result<String>, now: Time) {
    status.work = None;
    let condition = if work.remove.is_some() {
        SHRINK_BLOCKED
    } else {
        GROWTH_BLOCKED
    };
    let Err(error) = outcome else {
        return status.conditions.set(condition, false, "Free", "", now);
    };
    status
        .conditions
        .set(condition, true, "Failed", &format!("{error:#}"), now);
    match status
        .nodes
        .iter_mut()
        .find(|state| Some(&state.name) == work.remove.as_ref())
    {
        Some(state) => state.unneeded_since = Some(now + BACK_OFF),
        None => status.no_growth_before = Some(now + BACK_OFF),
    }
}
