//! Carries out a scenario's faults, one at a time, since a later one may build on an earlier.

use anyhow::{Context, Result, anyhow, bail, ensure};
use kube::{
    Client, Resource,
    api::{DeleteParams, Patch, PatchParams},
};
use serde::Deserialize;
use serde_json::Value;

use super::{operate, prepare::Attempt};
use crate::{
    actions::types::Manifest,
    checks::assertion,
    cluster::{self, Cluster, KubeContext, caches::Write},
    episodes::{
        EpisodeRef, Episodes,
        crd::INTERRUPTED,
        rules::preparation::Progress,
        sandbox::{self, Writer},
    },
    faults::crd::{Fault, FaultPhase, FaultSpec, INJECTED, TargetKind},
    objects::{
        health::{pod, restart_patch},
        kinds::{self, Kind},
        labels, nodes,
    },
    observation::{self, symptom::Symptom, types::Observation},
    scenarios::rules::{Step, operations::Operation},
};

/// Carries out the next entry. It may be called again for the same one.
pub async fn run(attempt: Attempt<'_>) -> Result<Progress> {
    let Attempt {
        episodes,
        episode_ref,
        preparation,
        plan,
        ..
    } = attempt;
    let done = usize::try_from(preparation.faults_done)?;
    let write = match plan.steps.get(done).context("the scenario has no further fault")? {
        Step::Fault(spec) => {
            let earlier = plan
                .steps
                .iter()
                .take(done)
                .filter(|step| matches!(step, Step::Fault(_)));
            let name = episode_ref.fault_names().nth(earlier.count()).unwrap_or_default();
            return start(attempt, &name, spec).await;
        }
        Step::Await(symptom) => {
            return Ok(match confirm(episodes, episode_ref, symptom).await {
                Ok(()) => Progress::Done,
                Err(missing) => Progress::NotYet(format!("{missing:#}")),
            });
        }
        Step::Operation(operation) => return operate(attempt, operation).await,
        Step::Patch(step) if step.kind == kinds::NODE => {
            check_node(&episodes.cluster, &step.name)?;
            Some(
                patch(
                    &episodes.cluster.client,
                    episode_ref,
                    step.kind,
                    &step.name,
                    step.patch.clone(),
                )
                .await?,
            )
        }
        Step::Patch(step) => Some(
            patch(
                &breaker(attempt).await?,
                episode_ref,
                step.kind,
                &step.name,
                step.patch.clone(),
            )
            .await?,
        ),
        Step::Restart(step) => {
            // With the stored time, so that a second try starts no second rollout.
            let restart = restart_patch(preparation.since);
            Some(patch(&breaker(attempt).await?, episode_ref, step.kind, &step.name, restart).await?)
        }
        Step::Create(manifest) => Some(create(attempt, &breaker(attempt).await?, manifest).await?),
        Step::Delete(step) => delete(attempt, step.kind, &step.name).await?,
    };
    // So that whatever is awaited next is not read from before the write.
    let shown = || {
        ensure!(
            write.iter().all(|write| episodes.cluster.caches.shows(write)),
            "a change was not seen in time"
        );
        Ok(Progress::Done)
    };
    cluster::until(attempt.deadline, shown).await
}

async fn operate(attempt: Attempt<'_>, operation: &Operation) -> Result<Progress> {
    // Nothing shows whether an earlier server has run the program, and it may not be safe to run twice.
    ensure!(
        !attempt.is_repeat || !matches!(operation, Operation::Exec(_)),
        INTERRUPTED
    );
    let (episodes, since) = (attempt.episodes, attempt.preparation.since);
    let until = operate::run(episodes, attempt.episode_ref, operation, since, attempt.deadline).await?;
    Ok(if episodes.now() < until {
        Progress::NotYet("the spike has not ended".to_owned())
    } else {
        Progress::Done
    })
}

async fn breaker(attempt: Attempt<'_>) -> Result<Client> {
    let sandbox = attempt.episodes.sandbox(attempt.episode_ref);
    Ok(sandbox.recording(sandbox.deployer().await?, Writer::Scenario))
}

pub async fn create(attempt: Attempt<'_>, deployer: &Client, manifest: &Manifest) -> Result<Write> {
    let Manifest { kind, name, object } = manifest;
    let api = cluster::dynamic(deployer, *kind, attempt.episode_ref.namespace);
    let doing = format!("creating {kind}/{name}");
    let mut created = api
        .create(&sandbox::deployer(), &Deserialize::deserialize(object)?)
        .await;
    // A full quota refuses the second try before the API server has seen that the object exists.
    if created.is_err()
        && attempt.is_repeat
        && let Ok(Some(earlier)) = api.get_opt(name).await
    {
        created = Ok(earlier);
    }
    Ok(Write {
        kind: *kind,
        metadata: created.doing(&doing)?.metadata,
        deleted: false,
    })
}

async fn delete(attempt: Attempt<'_>, kind: Kind, name: &str) -> Result<Option<Write>> {
    let api = cluster::dynamic(&breaker(attempt).await?, kind, attempt.episode_ref.namespace);
    let doing = format!("deleting {kind}/{name}");
    let metadata = match api.get_metadata(name).await {
        Err(error) if attempt.is_repeat && cluster::refusal_code(&error) == Some(404) => return Ok(None),
        found => found.doing(&doing)?.metadata,
    };
    api.delete(name, &DeleteParams::background()).await.doing(&doing)?;
    Ok(Some(Write {
        kind,
        metadata,
        deleted: true,
    }))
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

async fn start(attempt: Attempt<'_>, name: &str, spec: &FaultSpec) -> Result<Progress> {
    let Attempt {
        episodes, episode_ref, ..
    } = attempt;
    let cluster = &episodes.cluster;
    let seen = || cluster.caches.of::<Fault>().get(&cluster.settings.namespace, name);
    if seen().is_none() {
        check_no_pinned_pod(cluster, episode_ref, spec)?;
        let mut fault = Fault::new(name, spec.clone());
        fault.metadata.owner_references = Some(Vec::from_iter(episode_ref.episode.controller_owner_ref(&())));
        let created = cluster.system_api::<Fault>().create(&sandbox::deployer(), &fault).await;
        created.doing_unless(409, "creating the Fault")?;
    }
    let has_begun = || {
        seen()
            .filter(|it| !matches!(it.phase(), FaultPhase::Pending | FaultPhase::Injecting))
            .ok_or(())
    };
    let Ok(begun) = cluster::until(cluster::after(1).min(attempt.deadline), has_begun).await else {
        return Ok(Progress::NotYet("the fault was not injected in time".to_owned()));
    };
    ensure!(
        begun.episode(&cluster.settings.namespace) == episode_ref.episode.metadata.uid.as_deref(),
        "a Fault named {name} exists already"
    );
    if let Some(edit) = begun.edit().filter(|_| begun.holds(INJECTED)) {
        episodes.sandbox(episode_ref).record_fault(edit).await?;
    }
    Ok(Progress::Done)
}

/// A StatefulSet's pod cannot leave a lost node, so no repair could work.
fn check_no_pinned_pod(cluster: &Cluster, episode_ref: EpisodeRef<'_>, spec: &FaultSpec) -> Result<()> {
    let node = &spec.target.name;
    let is_pinned_there = |found: &_| {
        pod::node_name(found) == Some(node) && pod::workload(found).is_some_and(|(kind, _)| kind == kinds::STATEFUL_SET)
    };
    let pods = cluster.caches.pods.list(episode_ref.namespace);
    if spec.target.kind == TargetKind::Node && pods.iter().any(|seen| is_pinned_there(&seen.object)) {
        bail!("the scheduler put a StatefulSet's pod on {node}, the node that was to fail");
    }
    Ok(())
}

/// With the part that must be measured.
pub async fn confirm(episodes: &Episodes, episode_ref: EpisodeRef<'_>, symptom: &Symptom) -> Result<()> {
    showing(episodes, episode_ref, symptom)?;
    let Some(name) = &symptom.failed_check else {
        return Ok(());
    };
    let check = episode_ref.rules.checks.iter().find(|check| check.name == *name);
    let check = check.with_context(|| format!("the scenario has no check {name}"))?;
    let measured = assertion::measure(&episodes.cluster, episode_ref.namespace, check).await;
    let value = measured.with_context(|| format!("check {name} could not be measured"))?;
    ensure!(
        check.violation(&value).is_some(),
        "the symptom was not seen: check {name} holds"
    );
    Ok(())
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
