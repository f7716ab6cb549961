//! Stores what a NodePool should do, then does it.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result, bail};
use futures::future::join_all;
use k8s_openapi::api::core::v1::Node;
use kube::{Api, ResourceExt, api::ListParams, runtime::controller::Action};
use tokio::time::Instant;

use super::set_finalizer;
use crate::{
    clock::Time,
    cluster::{self, Cluster, Doing, Note},
    crd::pool::{Addition, GROWTH_BLOCKED, MACHINE_TYPE, NodePool, PoolStatus, SHRINK_BLOCKED, Work},
    episodes::Play,
    model::labels,
    node_ops::NodeOps,
    pools::{self, World},
    providers::{self, Order},
    safety::{drain, nodes},
};

const CYCLE: Duration = Duration::from_secs(2);
/// After a failure, so that a broken provider or a budget is not hammered.
const BACK_OFF: Duration = Duration::from_secs(30);

pub async fn reconcile(cached: NodePool, cluster: Arc<Cluster>) -> Result<Action> {
    let api = Api::<NodePool>::all(cluster.client.clone());
    // Live: old work that was done again could remove a node that has since been added back.
    let Some(mut pool) = api.get_opt(&cached.name_any()).await.doing("reading the pool")? else {
        return Ok(Action::await_change());
    };
    cluster.caches.check_fresh()?;
    let work = pool.status.as_ref().and_then(|status| status.work.clone());
    match work {
        Some(work) => {
            let outcome = perform(&cluster, &pool, &work).await;
            // The work may have taken minutes, and the spec may have changed meanwhile.
            pool = api.get(&pool.name_any()).await.doing("reading the pool")?;
            record(pool.status.get_or_insert_default(), &work, &outcome, Time::now());
            cluster::write_status(&api, &pool).await.doing("recording the pool")?;
            cluster
                .announce(
                    &pool,
                    outcome.map_or_else(
                        |error| Note::Warning("Failed", format!("{error:#}")),
                        |done| Note::Normal("Resized", done),
                    ),
                )
                .await;
        }
        None if pool.metadata.deletion_timestamp.is_some() => {
            release(&cluster, &pool).await?;
            set_finalizer(&api, pool, false).await?;
        }
        None => {
            pool = set_finalizer(&api, pool, true).await?;
            let status = plan(&cluster, &pool);
            if pool.status.replace(status.clone()) != Some(status) {
                cluster::write_status(&api, &pool).await.doing_unless(409, "recording the pool")?;
            }
        }
    }
    Ok(Action::requeue(CYCLE))
}

fn plan(cluster: &Cluster, pool: &NodePool) -> PoolStatus {
    let (caches, own_node) = (&cluster.caches, cluster.settings.node.as_str());
    let (nodes, pods) = (caches.nodes.list(""), caches.pods.all());
    let mut namespaces = caches.namespaces.list("");
    namespaces.retain(|namespace| labels::is_true(&namespace.metadata, labels::EPISODE));
    let world = World {
        nodes: nodes.iter().map(|seen| &seen.object).collect(),
        pods: pods.iter().map(|seen| &seen.object).collect(),
        own_node,
        episode_namespaces: namespaces.iter().map(|namespace| namespace.name_any()).collect(),
        now: Time::now(),
    };
    let seniority = |pool: &NodePool| (pool.creation_timestamp(), pool.name_any());
    let shares_a_node = |other: &NodePool| {
        world.nodes.iter().any(|node| [pool, other].iter().all(|pool| pools::is_member(&pool.spec, node, own_node)))
    };
    let rival =
        caches.pools.list("").into_iter().find(|other| seniority(other) < seniority(pool) && shares_a_node(other));
    // Such an episode puts the nodes back as it found them, which would undo the pool's work.
    let has_the_nodes =
        |episode: &_| Play::of(episode).is_ok_and(|play| play.rules.exclusive && !play.episode.is_cleaned_up());
    let obstacle = if !cluster.settings.node_pools {
        Some(("Unsupported", "node pools need the chart value nodePools.enabled".to_owned()))
    } else if caches.episodes.list(&cluster.settings.namespace).iter().any(|seen| has_the_nodes(&seen.object)) {
        Some(("Paused", "an episode has the nodes to itself".to_owned()))
    } else {
        rival
            .map(|rival| ("Overlap", format!("the older NodePool {} selects some of the same nodes", rival.name_any())))
    };
    pools::plan(pool, &world, obstacle)
}

fn ops<'a>(cluster: &'a Cluster, name: &'a str) -> NodeOps<'a> {
    NodeOps { client: &cluster.client, caches: &cluster.caches, name }
}

async fn perform(cluster: &Cluster, pool: &NodePool, work: &Work) -> Result<String> {
    if let Some(name) = &work.remove {
        remove(cluster, pool, name).await.with_context(|| format!("node {name} stays"))?;
        return Ok(format!("removed node {name}"));
    }
    let deadline = Instant::now() + (work.since + pool.spec.provider_timeout.0).since(Time::now());
    let added = join_all(work.add.iter().map(|addition| add(cluster, pool, addition, deadline))).await;
    Ok(format!("added {}", added.into_iter().collect::<Result<Vec<String>>>()?.join(", ")))
}

fn record(status: &mut PoolStatus, work: &Work, outcome: &Result<String>, now: Time) {
    status.work = None;
    let condition = if work.remove.is_some() { SHRINK_BLOCKED } else { GROWTH_BLOCKED };
    let Err(error) = outcome else { return status.conditions.set(condition, false, "Free", "", now) };
    status.conditions.set(condition, true, "Failed", &format!("{error:#}"), now);
    match status.nodes.iter_mut().find(|state| Some(&state.name) == work.remove.as_ref()) {
        Some(state) => state.unneeded_since = Some(now + BACK_OFF),
        None => status.no_growth_before = Some(now + BACK_OFF),
    }
}

async fn add(
    cluster: &Cluster,
    pool: &NodePool,
    Addition { name, machine_type }: &Addition,
    deadline: Instant,
) -> Result<String> {
    let (node, provider) = (&ops(cluster, name), providers::provider(pool.spec.provider));
    let machine = pool.spec.machine(Some(machine_type)).context("the pool has no machine type")?;
    let order = Order { cluster, pool, node, machine, deadline };
    let added = async {
        provider.add(order).await?;
        let labelled = node.label(&pool.spec.labels_for(machine)).await.doing("labelling")?;
        node.wait_until_ready(deadline).await.map_err(anyhow::Error::msg)?;
        await_cache(cluster, &labelled).await
    };
    let Err(error) = added.await else { return Ok(format!("node {name}")) };
    // A machine that never came up must not be paid for. One that has taken pods is left to a proper drain.
    let has_pods = cluster
        .caches
        .pods
        .all()
        .iter()
        .any(|pod| crate::health::pod::node_name(pod) == Some(name) && !drain::belongs_to_its_node(pod));
    if !has_pods && let Err(error) = provider.remove(Order { deadline: Instant::now() + BACK_OFF, ..order }).await {
        cluster.announce(pool, Note::Warning("MachineLeft", format!("{name} may still exist: {error:#}"))).await;
    }
    Err(error.context(format!("node {name} was not added")))
}

/// The next plan must count what this work did.
async fn await_cache(cluster: &Cluster, written: &Node) -> Result<()> {
    let write =
        cluster::caches::Write { kind: crate::model::kinds::NODE, metadata: written.metadata.clone(), deleted: false };
    Ok(cluster::until(cluster::after(10), || cluster.caches.shows(&write).then_some(()).ok_or(cluster::caches::Stale))
        .await?)
}

async fn remove(cluster: &Cluster, pool: &NodePool, name: &str) -> Result<()> {
    // The guards again, on what is so now.
    let listed = Api::<Node>::all(cluster.client.clone()).list(&ListParams::default()).await.doing("listing nodes")?;
    let Some(target) = listed.iter().find(|node| node.name_any() == name).filter(|node| !pools::is_parked(node)) else {
        return Ok(());
    };
    let node = &ops(cluster, name);
    let removed = async {
        nodes::may_take_out(target, &listed.iter().collect::<Vec<&Node>>(), &cluster.settings.node)
            .map_err(anyhow::Error::msg)?;
        node.mark_for_drain(true).await.doing("marking it for drain")?;
        node.cordon(true).await.doing("cordoning")?;
        let options = drain::Options::from(&pool.spec.drain);
        let drained = node.drain(None, &options, Instant::now() + pool.spec.drain.timeout.0).await.doing("draining")?;
        if !drained.failures.is_empty() {
            bail!("the drain failed: {}", drained.failures.join("; "));
        }
        let machine =
            pool.spec.machine(labels::label(&target.metadata, MACHINE_TYPE)).context("the pool has no machine type")?;
        let deadline = Instant::now() + pool.spec.provider_timeout.0;
        providers::provider(pool.spec.provider).remove(Order { cluster, pool, node, machine, deadline }).await
    };
    let outcome = removed.await;
    if outcome.is_err() {
        providers::unpark(node).await.context("putting it back in service")?;
    }
    match node.mark_for_drain(false).await.doing_unless(404, "unmarking it")? {
        Some(still_there) => await_cache(cluster, &still_there).await?,
        None => {
            cluster::until(cluster::after(10), || {
                cluster.caches.nodes.get("", name).map_or(Ok(()), |_| Err(cluster::caches::Stale))
            })
            .await?
        }
    }
    outcome
}

/// A deleted pool gives its parked nodes back. Machines that it made stay, with their pods.
async fn release(cluster: &Cluster, pool: &NodePool) -> Result<()> {
    for node in cluster.caches.nodes.list("") {
        let is_ours = labels::annotation(&node.metadata, crate::crd::pool::PARKED) == Some(&pool.name_any());
        if is_ours && nodes::may_change(&node, &cluster.settings.node).is_ok() {
            providers::unpark(&ops(cluster, &node.name_any())).await?;
        }
    }
    Ok(())
}
