//! Stores that a time was due, and then creates its run.

use std::{fmt::Debug, sync::Arc, time::Duration};

use anyhow::Result;
use k8s_openapi::NamespaceResourceScope;
use kube::{
    Api, Resource, ResourceExt,
    api::{DeleteParams, ListParams, PostParams},
    runtime::{Controller, controller::Action, watcher},
};
use serde::{Serialize, de::DeserializeOwned};

use super::{
    crd::{READY, Schedule},
    rules::{self, Obstacle, Run},
};
use crate::{
    cluster::{
        self, Cluster, EventNote, KubeContext, authors, pause,
        reconcile::{Urgency, drive},
    },
    experiments::crd::Experiment,
    faults::crd::Fault,
    objects::{condition::ObservedGeneration, namespaces},
};

/// On its runs, with its UID.
const LABEL: &str = "breakfix.dev/schedule";
/// For the end of a run, and for a pause.
const CHECK_EVERY: Duration = Duration::from_secs(10);

trait Namespaced:
    Resource<Scope = NamespaceResourceScope, DynamicType = ()> + Clone + Debug + Serialize + DeserializeOwned
{
}
impl Namespaced for Schedule {}
impl Namespaced for Fault {}
impl Namespaced for Experiment {}

fn api<K: Namespaced>(cluster: &Cluster, schedule: &Schedule) -> Api<K> {
    Api::namespaced(cluster.client.clone(), &schedule.namespace().unwrap_or_default())
}

pub async fn run(cluster: Arc<Cluster>) {
    let controller = Controller::new(Api::all(cluster.client.clone()), watcher::Config::default());
    let urgency = |schedule: &Schedule, _: &Cluster| Urgency {
        is_urgent: false,
        deadline: schedule.status.as_ref().and_then(|status| status.next_schedule_time),
    };
    drive(controller, cluster.clock.clone(), cluster, reconcile, urgency).await;
}

/// The status is written with the cached version, so a stale Schedule begins nothing.
async fn reconcile(mut schedule: Schedule, cluster: Arc<Cluster>) -> Result<Action> {
    cluster.caches.check_fresh()?;
    let mut runs = Vec::from_iter(list::<Fault>(&cluster, &schedule).await?.iter().map(Run::of_fault));
    runs.extend(
        list::<Experiment>(&cluster, &schedule)
            .await?
            .iter()
            .map(Run::of_experiment),
    );
    let obstacle = find_obstacle(&cluster, &schedule).await?;
    let is_trusted = obstacle
        .as_ref()
        .is_none_or(|(reason, _)| *reason != authors::NOT_CHECKED);
    let mut plan = rules::plan(&schedule, runs, obstacle, cluster.clock.now());
    plan.status.observe(schedule.metadata.generation);
    let old = schedule.status.replace(plan.status.clone()).unwrap_or_default();
    if old != plan.status {
        schedule = cluster::write_status(&api(&cluster, &schedule), &schedule)
            .await
            .doing("recording the schedule")?;
    }
    if let Some(name) = plan.status.last_run.as_ref().filter(|_| plan.begins) {
        let created = match (schedule.spec.fault.clone(), schedule.spec.experiment.clone()) {
            (Some(spec), _) => create(&cluster, &schedule, Fault::new(name, spec)).await,
            (_, Some(spec)) => create(&cluster, &schedule, Experiment::new(name, spec)).await,
            (None, None) => Ok(()),
        };
        let note = match created {
            Ok(()) => EventNote::Normal("Started", name.clone()),
            Err(error) => EventNote::Warning("NotStarted", format!("{name}: {}", cluster::explain(&error))),
        };
        cluster.announce(&schedule, note).await;
    }
    let is_new = |ready: &&crate::objects::condition::Condition| {
        old.conditions.get(READY).is_none_or(|was| was.reason != ready.reason)
    };
    if let Some(ready) = plan
        .status
        .conditions
        .get(READY)
        .filter(is_new)
        .filter(|it| ["RunFailed", "Invalid"].contains(&&*it.reason))
    {
        cluster
            .announce(&schedule, EventNote::Warning("Stopped", ready.message.clone()))
            .await;
    }
    for run in plan.expired.iter().filter(|_| is_trusted) {
        match run.is_a_fault {
            true => delete::<Fault>(&cluster, &schedule, &run.name).await?,
            false => delete::<Experiment>(&cluster, &schedule, &run.name).await?,
        }
    }
    let until_due = plan.status.next_schedule_time.map(|due| due.since(cluster.clock.now()));
    Ok(Action::requeue(until_due.unwrap_or(CHECK_EVERY).min(CHECK_EVERY)))
}

async fn find_obstacle(cluster: &Cluster, schedule: &Schedule) -> Result<Option<Obstacle>> {
    if let Err(why) = authors::check(cluster, schedule)
        .await
        .doing("reading the installation")?
    {
        return Ok(Some((authors::NOT_CHECKED, why.0)));
    }
    let name = schedule.namespace().filter(|name| *name != cluster.settings.namespace);
    if let Some(Err(why)) = name
        .and_then(|name| cluster.caches.namespaces.get("", &name))
        .map(|it| namespaces::may_change(&it))
    {
        return Ok(Some(("NamespaceNotEnabled", why.0)));
    }
    Ok(pause::read(cluster)
        .await
        .doing("reading the pause")?
        .map(|pause| ("Paused", pause.to_string())))
}

/// Read live: a cache may not yet show the run of a moment ago.
async fn list<K: Namespaced>(cluster: &Cluster, schedule: &Schedule) -> Result<Vec<K>> {
    let own = ListParams::default().labels(&format!("{LABEL}={}", schedule.uid().unwrap_or_default()));
    Ok(api::<K>(cluster, schedule)
        .list(&own)
        .await
        .doing("listing its runs")?
        .items)
}

async fn create<K: Namespaced>(cluster: &Cluster, schedule: &Schedule, mut run: K) -> kube::Result<()> {
    run.meta_mut().owner_references = Some(Vec::from_iter(schedule.controller_owner_ref(&())));
    run.labels_mut()
        .insert(LABEL.to_owned(), schedule.uid().unwrap_or_default());
    run.annotations_mut()
        .insert(rules::SPEC_DIGEST.to_owned(), rules::digest(&schedule.spec));
    api(cluster, schedule)
        .create(&PostParams::default(), &run)
        .await
        .map(drop)
}

async fn delete<K: Namespaced>(cluster: &Cluster, schedule: &Schedule, name: &str) -> Result<()> {
    let deleted = api::<K>(cluster, schedule)
        .delete_opt(name, &DeleteParams::background())
        .await;
    deleted.doing("deleting an old run").map(drop)
}
