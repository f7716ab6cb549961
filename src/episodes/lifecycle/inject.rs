//! Carries out a scenario's faults, one at a time, since a later one may build on an earlier.

use anyhow::{Result, anyhow, bail};
use kube::{
    Client, Resource, ResourceExt,
    api::{DeleteParams, Patch, PatchParams},
};
use serde_json::Value;
use tokio::time::Instant;

use super::prepare::CHECK_EVERY;
use crate::{
    actions::types::Manifest,
    cluster::{self, Cluster, KubeContext, caches::Write},
    episodes::{
        EpisodeRef, Episodes,
        sandbox::{self, existing_namespace},
    },
    faults::crd::{Fault, FaultPhase, FaultSpec, INJECTED, TargetKind},
    objects::{
        health::{pod, restart_patch},
        kinds::{self, Kind},
        labels, nodes,
    },
    observation::{self, symptom::Symptom, types::Observation},
    scenarios::rules::Step,
    util::clock::Time,
};

pub async fn run(
    episodes: &Episodes,
    episode_ref: EpisodeRef<'_>,
    deployer: &Client,
    steps: Vec<Step>,
    deadline: Instant,
) -> Result<()> {
    let cluster = &episodes.cluster;
    let mut fault_names = episode_ref.fault_names();
    for step in steps {
        if let Some(why) = episodes.withdrawn(episode_ref) {
            bail!("{why}");
        }
        let write = match step {
            Step::Fault(spec) => {
                start(
                    cluster,
                    episode_ref,
                    &fault_names.next().unwrap_or_default(),
                    *spec,
                    deadline,
                )
                .await?;
                continue;
            }
            Step::Await(symptom) => {
                let seen = || showing(episodes, episode_ref, &symptom);
                cluster::poll(deadline, CHECK_EVERY, || async { seen() }).await?;
                continue;
            }
            Step::Patch(step) if step.kind == kinds::NODE => {
                check_node(cluster, &step.name)?;
                patch(&cluster.client, episode_ref, step.kind, &step.name, step.patch).await?
            }
            Step::Patch(step) => patch(deployer, episode_ref, step.kind, &step.name, step.patch).await?,
            Step::Restart(step) => {
                patch(deployer, episode_ref, step.kind, &step.name, restart_patch(Time::now())).await?
            }
            Step::Create(manifest) => create(deployer, episode_ref, &manifest).await?,
            Step::Delete(step) => {
                let (api, doing) = (
                    cluster::dynamic(deployer, step.kind, episode_ref.namespace),
                    format!("deleting {}/{}", step.kind, step.name),
                );
                let metadata = api.get_metadata(&step.name).await.doing(&doing)?.metadata;
                api.delete(&step.name, &DeleteParams::background())
                    .await
                    .doing(&doing)?;
                Write {
                    kind: step.kind,
                    metadata,
                    deleted: true,
                }
            }
        };
        // So that whatever is awaited next is not read from before the write.
        let shown = || {
            cluster
                .caches
                .shows(&write)
                .then_some(())
                .ok_or_else(|| anyhow!("a change was not seen in time"))
        };
        cluster::until(deadline, shown).await?;
    }
    Ok(())
}

pub async fn create(
    deployer: &Client,
    episode_ref: EpisodeRef<'_>,
    Manifest { kind, name, object }: &Manifest,
) -> Result<Write> {
    let api = cluster::dynamic(deployer, *kind, episode_ref.namespace);
    let created = api
        .create(&sandbox::deployer(), &serde_json::from_value(object.clone())?)
        .await;
    Ok(Write {
        kind: *kind,
        metadata: created.doing(&format!("creating {kind}/{name}"))?.metadata,
        deleted: false,
    })
}

async fn patch(client: &Client, episode_ref: EpisodeRef<'_>, kind: Kind, name: &str, patch: Value) -> Result<Write> {
    // Custom resources take no strategic merge.
    let patch = if kind == kinds::SCALER {
        Patch::Merge(patch)
    } else {
        Patch::Strategic(patch)
    };
    let params = PatchParams {
        field_manager: Some(labels::DEPLOYER.to_owned()),
        ..PatchParams::default()
    };
    let patched = cluster::dynamic(client, kind, episode_ref.namespace)
        .patch(name, &params, &patch)
        .await;
    Ok(Write {
        kind,
        metadata: patched.doing(&format!("patching {kind}/{name}"))?.metadata,
        deleted: false,
    })
}

fn check_node(cluster: &Cluster, name: &str) -> Result<()> {
    let all = cluster.caches.nodes.list("");
    let node = cluster
        .caches
        .nodes
        .get("", name)
        .ok_or_else(|| anyhow!("there is no node {name}"))?;
    nodes::may_take_out(
        &node,
        &Vec::from_iter(all.iter().map(|seen| &seen.object)),
        &cluster.settings.node,
    )
    .map_err(anyhow::Error::msg)
}

async fn start(
    cluster: &Cluster,
    episode_ref: EpisodeRef<'_>,
    name: &str,
    spec: FaultSpec,
    deadline: Instant,
) -> Result<()> {
    // A StatefulSet's pod cannot leave a lost node, so no repair could work.
    let is_pinned_there = |found: &_| {
        pod::node_name(found) == Some(&spec.target.name)
            && pod::workload(found).is_some_and(|(kind, _)| kind == kinds::STATEFUL_SET)
    };
    if spec.target.kind == TargetKind::Node
        && cluster
            .caches
            .pods
            .list(episode_ref.namespace)
            .iter()
            .any(|seen| is_pinned_there(&seen.object))
    {
        bail!(
            "the scheduler put a StatefulSet's pod on {}, the node that was to fail",
            spec.target.name
        );
    }
    let mut fault = Fault::new(name, spec);
    fault.metadata.owner_references = Some(Vec::from_iter(episode_ref.episode.controller_owner_ref(&())));
    cluster
        .system_api::<Fault>()
        .create(&sandbox::deployer(), &fault)
        .await
        .doing("creating the Fault")?;
    let begun = cluster::until(deadline, || {
        let seen = cluster.caches.of::<Fault>().get(&cluster.settings.namespace, name);
        let begun = seen.filter(|seen| !matches!(seen.phase(), FaultPhase::Pending | FaultPhase::Injecting));
        begun.ok_or_else(|| anyhow!("the fault was not injected in time"))
    })
    .await?;
    // Among the episode's own edits, so that taking back the agent's repair does not bring the fault back.
    match begun
        .edit()
        .filter(|_| episode_ref.rules.in_existing_namespace && begun.holds(INJECTED))
    {
        Some(edit) => Ok(existing_namespace::append(cluster, &episode_ref.episode.name_any(), edit).await?),
        None => Ok(()),
    }
}

/// Gives up at once if a fault has failed.
pub async fn await_symptom(
    episodes: &Episodes,
    episode_ref: EpisodeRef<'_>,
    symptom: &Symptom,
    deadline: Instant,
) -> Result<()> {
    cluster::poll(deadline, CHECK_EVERY, || async {
        match episodes.fault_ended_early(episode_ref) {
            Some(why) => Ok(Err(anyhow!("the fault failed: {why}"))),
            None => showing(episodes, episode_ref, symptom).map(|_| Ok(())),
        }
    })
    .await?
}

/// The observation, if it shows the symptom.
pub fn showing(episodes: &Episodes, episode_ref: EpisodeRef<'_>, symptom: &Symptom) -> Result<Observation> {
    let (seen, probes) = (episodes.observe(episode_ref)?, episodes.prober(episode_ref).recent());
    match observation::missing_symptom(symptom, &episode_ref.rules.workloads, &seen, &probes) {
        Some(missing) => bail!("the symptom was not seen: {missing}"),
        None if probes.round_trips.is_empty() => bail!("no request has finished"),
        None => Ok(seen),
    }
}
