//! Measures an experiment's checks, stores its next status, and then creates or aborts the Faults that this names.

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use futures::future::join_all;
use kube::{
    Api, Resource, ResourceExt,
    api::{ListParams, Patch, PatchParams, PostParams},
    runtime::{Controller, controller::Action, watcher},
};
use serde_json::json;

use super::{
    crd::{Experiment, ExperimentStatus, Phase, Verdict},
    rules::{self, Facts},
};
use crate::{
    checks::assertion::{self, Purpose},
    cluster::{
        self, Cluster, EventNote, KubeContext,
        authors::Installation,
        decoding::DeserializeGuard,
        pause,
        reconcile::{Urgency, drive},
    },
    faults::crd::{ABORT, ABORTED_BY, Fault},
    objects::{condition::ObservedGeneration, labels, namespaces},
    util::{clock::Time, error::Error},
};

/// On its Faults, with its UID.
const LABEL: &str = "breakfix.dev/experiment";
const CHECK_EVERY: Duration = Duration::from_secs(1);
/// Whoever asked for an experiment this long ago is no longer watching for it.
const STALE_AFTER: Duration = Duration::from_secs(120);

pub async fn run(cluster: Arc<Cluster>) {
    let controller = Controller::new(Api::all(cluster.client.clone()), watcher::Config::default());
    let urgency = |_: &Experiment, _: &Cluster| Urgency::urgent_if(true);
    drive(controller, cluster.clock.clone(), cluster, reconcile, urgency).await;
}

async fn reconcile(cached: Experiment, cluster: Arc<Cluster>) -> Result<Action> {
    if cached
        .status
        .as_ref()
        .is_some_and(|status| status.phase == Phase::Finished)
    {
        return Ok(Action::await_change());
    }
    cluster.caches.check_fresh()?;
    let namespace = cached.namespace().unwrap_or_default();
    let api = Api::<Experiment>::namespaced(cluster.client.clone(), &namespace);
    // Live: an old status could begin a step again.
    let found = api.get_opt(&cached.name_any()).await.doing("reading the experiment")?;
    let Some(mut experiment) = found.filter(|found| found.uid() == cached.uid()) else {
        return Ok(Action::await_change());
    };
    let (old, now) = (experiment.status.clone().unwrap_or_default(), cluster.clock.now());
    let (faults, obstacle) = (
        own_faults(&cluster, &experiment).await?,
        find_obstacle(&cluster, &experiment).await?,
    );
    let place = experiment.spec.check_namespace.as_ref().unwrap_or(&namespace);
    let is_due =
        old.measurement_due_in(now) == Some(Duration::ZERO) && obstacle.as_ref().is_none_or(|it| it.may_measure);
    let due = experiment.spec.all_checks().filter(|_| is_due);
    let readings = join_all(due.map(|check| assertion::read(&cluster, place, check, Purpose::Watching))).await;
    let facts = Facts {
        now,
        prefix: &prefix(&experiment),
        faults: &faults,
        readings: &readings,
        paused: pause::read(&cluster)
            .await
            .doing("reading the pause")?
            .map(|pause| pause.to_string()),
        obstacle: obstacle.as_ref().map(|it| it.why.clone()),
    };
    let mut status = rules::next(&experiment.spec, &old, &facts);
    // Without measurements no recovery could be judged.
    if obstacle.is_some_and(|it| !it.may_measure) && status.phase == Phase::Recovering {
        status.finish(now);
    }
    store(&cluster, &api, &mut experiment, status.clone()).await?;
    if status.stopping {
        abort(&cluster, &faults).await?;
    } else if let Some(why) = create_missing(&cluster, &experiment, &status).await? {
        status.stop(&format!("step/{}", status.steps.len()), &why);
        store(&cluster, &api, &mut experiment, status.clone()).await?;
    }
    Ok(Action::requeue(
        status.measurement_due_in(cluster.clock.now()).unwrap_or(CHECK_EVERY),
    ))
}

struct Obstacle {
    why: String,
    /// Whether the author's right to its checks still stands.
    may_measure: bool,
}

async fn find_obstacle(cluster: &Cluster, experiment: &Experiment) -> Result<Option<Obstacle>> {
    let installation = Installation::read(cluster).await.doing("reading the installation")?;
    let (name, spec) = (experiment.namespace().unwrap_or_default(), &experiment.spec);
    let is_at_home = name == cluster.settings.namespace;
    let namespace = cluster.caches.namespaces.get("", &name).filter(|_| !is_at_home);
    let created = experiment
        .creation_timestamp()
        .as_ref()
        .map(Time::from)
        .unwrap_or_default();
    let why = if installation.is_none_or(|found| found.is_newer_than(experiment)) {
        "it was made before this installation of breakfix".to_owned()
    } else if let Some(Err(refusal)) = namespace.map(|found| namespaces::may_change(&found)) {
        refusal.0
    } else if !is_at_home && spec.check_namespace.as_ref().is_some_and(|other| *other != name) {
        format!(
            "only an Experiment in {} may name another namespace",
            cluster.settings.namespace
        )
    } else if let Err(invalid) = spec.check() {
        invalid.within("spec").to_string()
    } else if experiment.status.is_none() && cluster.clock.now().since(created) > STALE_AFTER {
        "no server took it up in time, and it is not run late".to_owned()
    } else if labels::annotation(&experiment.metadata, ABORT) == Some("true") {
        let who = labels::annotation(&experiment.metadata, ABORTED_BY).map(|who| format!(" by {who}"));
        return Ok(Some(Obstacle {
            why: format!("it was aborted{}", who.unwrap_or_default()),
            may_measure: true,
        }));
    } else if experiment.metadata.deletion_timestamp.is_some() {
        "it is being deleted".to_owned()
    } else {
        return Ok(None);
    };
    Ok(Some(Obstacle {
        why,
        may_measure: false,
    }))
}

/// With part of its UID, so that an earlier Experiment of the same name is never in the way.
fn prefix(experiment: &Experiment) -> String {
    let (name, uid) = (experiment.name_any(), experiment.uid().unwrap_or_default());
    let name = name[..name.floor_char_boundary(200)].trim_end_matches(['.', '-']);
    format!("{name}-{}", &uid[..uid.floor_char_boundary(5)])
}

fn faults_api<K: Resource<Scope = k8s_openapi::NamespaceResourceScope, DynamicType = ()>>(
    cluster: &Cluster,
    of: &impl Resource,
) -> Api<K> {
    Api::namespaced(cluster.client.clone(), &of.namespace().unwrap_or_default())
}

async fn own_faults(cluster: &Cluster, experiment: &Experiment) -> Result<Vec<Fault>> {
    let own = ListParams::default().labels(&format!("{LABEL}={}", experiment.uid().unwrap_or_default()));
    let listed = faults_api::<DeserializeGuard<Fault>>(cluster, experiment)
        .list(&own)
        .await;
    let faults = listed
        .doing("reading its faults")?
        .into_iter()
        .filter_map(|guard| guard.0.ok());
    // Anyone who may create a Fault may copy the label, and a harmless one could then pass for a step.
    let is_planned = |fault: &Fault| {
        experiment
            .spec
            .steps
            .iter()
            .flat_map(|step| step.faults())
            .any(|it| *it == fault.spec)
    };
    Ok(faults.filter(is_planned).collect())
}

/// Gives the API server's refusal, if there is one.
async fn create_missing(
    cluster: &Cluster,
    experiment: &Experiment,
    status: &ExperimentStatus,
) -> Result<Option<String>> {
    let Some((record, step)) = status.steps.iter().zip(&experiment.spec.steps).next_back() else {
        return Ok(None);
    };
    for (record, spec) in record
        .faults
        .iter()
        .zip(step.faults())
        .filter(|(it, _)| !it.created && it.ended_at.is_none())
    {
        let mut fault = Fault::new(&record.name, spec.clone());
        fault.metadata.owner_references = Some(Vec::from_iter(experiment.controller_owner_ref(&())));
        fault
            .labels_mut()
            .insert(LABEL.to_owned(), experiment.uid().unwrap_or_default());
        let refusal = match faults_api(cluster, experiment)
            .create(&PostParams::default(), &fault)
            .await
        {
            Ok(_) => continue,
            // Its own would have been listed.
            Err(error) if cluster::refusal_code(&error) == Some(409) => {
                format!("another Fault is named {}", record.name)
            }
            Err(error) => match Error::from(error) {
                Error::Refused(why) => why,
                transient => return Err(transient.into()),
            },
        };
        return Ok(Some(format!("step {}: {refusal}", status.steps.len())));
    }
    Ok(None)
}

async fn abort(cluster: &Cluster, faults: &[Fault]) -> Result<()> {
    let patch = Patch::Merge(json!({"metadata": {"annotations": {ABORT: "true"}}}));
    let goes_on =
        |fault: &&Fault| !fault.phase().is_over() && labels::annotation(&fault.metadata, ABORT) != Some("true");
    for fault in faults.iter().filter(goes_on) {
        let patched = faults_api::<Fault>(cluster, fault)
            .patch(&fault.name_any(), &PatchParams::default(), &patch)
            .await;
        patched.doing_unless(404, "aborting a fault")?;
    }
    Ok(())
}

async fn store(
    cluster: &Cluster,
    api: &Api<Experiment>,
    experiment: &mut Experiment,
    mut new: ExperimentStatus,
) -> Result<()> {
    new.observe(experiment.metadata.generation);
    let old = experiment.status.replace(new.clone());
    if old.as_ref() == Some(&new) {
        return Ok(());
    }
    *experiment = cluster::write_status(api, experiment)
        .await
        .doing("recording the experiment")?;
    let begun = old.map_or(0, |old| old.steps.len());
    for (index, step) in experiment
        .spec
        .steps
        .iter()
        .enumerate()
        .take(new.steps.len())
        .skip(begun)
    {
        cluster
            .announce(
                experiment,
                EventNote::Normal("Step", format!("{}: {}", index + 1, step.title())),
            )
            .await;
    }
    let reason = new.reason.unwrap_or_default();
    let note = new.verdict.map(|verdict| match verdict {
        Verdict::Passed => EventNote::Normal("Passed", "every fault bit, and every check held".to_owned()),
        Verdict::Inconclusive => EventNote::Warning("Inconclusive", reason),
        Verdict::Failed => EventNote::Warning("Failed", reason),
    });
    if let Some(note) = note {
        cluster.announce(experiment, note).await;
    }
    Ok(())
}
