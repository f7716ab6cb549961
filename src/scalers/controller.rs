//! Carries out the scaler's state machine, one step a reconcile.

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use http::{Request, header::CONTENT_TYPE};
use k8s_openapi::api::apps::v1::{Deployment, StatefulSet};
use kube::{
    Api, ResourceExt,
    api::{DynamicObject, Patch, PatchParams},
    runtime::{Controller, controller::Action, watcher},
};
use serde::Deserialize;
use serde_json::json;

use super::{
    hook::{HookAnswer, HookCall, HookName, Reply},
    rules::{self, Obstacle, Step, Target},
};
use crate::{
    checks::service_request,
    cluster::{
        self, Cluster, EventNote, KubeContext, authors,
        changes::Changed,
        decoding::DeserializeGuard,
        reconcile::{Urgency, drive},
    },
    objects::{
        health::Workload,
        kinds, namespaces,
        scaler::{CONTESTED, RETRY, ScalerStatus, StackableScaler, Stage},
        snapshot::Snapshot,
    },
    util::{clock::Time, web},
};

/// While a hook is in progress, or the caches show something to do.
const LOOK_EVERY: Duration = Duration::from_millis(500);
/// At rest, a change in the caches wakes the scaler. This is the fallback.
const AT_REST: Duration = Duration::from_secs(30);
const DEBOUNCE: Duration = Duration::from_millis(100);
/// A hook that needs longer answers that it is in progress.
const CALL_LIMIT: Duration = Duration::from_secs(10);

pub async fn run(cluster: Arc<Cluster>) {
    let controller = Controller::new(Api::all(cluster.client.clone()), watcher::Config::default());
    let controller = cluster
        .caches
        .workload_changes()
        .trigger(controller, DEBOUNCE, is_woken_by);
    drive(controller, cluster.clock.clone(), cluster, reconcile, urgency).await;
}

/// A hook keeps its own pace.
fn is_woken_by(changed: &Changed, guard: &DeserializeGuard<StackableScaler>) -> bool {
    let scaler = guard.0.as_ref();
    scaler.is_ok_and(|scaler| changed.touches_namespace_of(scaler) && scaler.hook(scaler.stage()).is_none())
}

/// How long a scaler that has nothing to do may be left alone.
fn rest(scaler: &StackableScaler, now: Time) -> Duration {
    if scaler.hook(scaler.stage()).is_some() {
        return LOOK_EVERY;
    }
    // A contested scaler rests beyond its deadline.
    let deadline = rules::stage_deadline(scaler).filter(|deadline| *deadline > now);
    deadline.map_or(AT_REST, |deadline| deadline.since(now).min(AT_REST))
}

fn urgency(scaler: &StackableScaler, _: &Cluster) -> Urgency {
    let deadline = rules::stage_deadline(scaler);
    Urgency {
        is_urgent: deadline.is_some(),
        deadline,
    }
}

async fn reconcile(cached: StackableScaler, cluster: Arc<Cluster>) -> Result<Action> {
    let namespace = cached.namespace().unwrap_or_default();
    let (snapshot, now) = (cluster.caches.snapshot(&namespace)?, cluster.clock.now());
    let Some(allowed) = may_act(&cluster, &snapshot, &cached) else {
        return Ok(Action::requeue(rest(&cached, now)));
    };
    let (kind, name) = cached.target();
    let seen = Workload::find(&snapshot, kind, &name);
    let target = |allowed: Result<(), Obstacle>, found: Option<Target>| {
        allowed.and(found.ok_or(("TargetNotFound", format!("there is no {kind} {name}"))))
    };
    if rules::next(&cached, target(allowed.clone(), seen.map(Target::of)).as_ref(), now) == Step::Rest {
        return Ok(Action::requeue(rest(&cached, now)));
    }

    // A cache does not show this controller's own last write at once, which would read as someone else's edit.
    let scalers = Api::<StackableScaler>::namespaced(cluster.client.clone(), &namespace);
    let workloads = cluster::dynamic(&cluster.client, kind, &namespace);
    let Some(scaler) = scalers.get_opt(&cached.name_any()).await.doing("reading the scaler")? else {
        return Ok(Action::await_change());
    };
    if scaler.uid() != cached.uid() {
        return Ok(Action::requeue(LOOK_EVERY));
    }
    let workload = workloads.get_opt(&name).await.doing("reading the workload")?;
    let version = workload.as_ref().and_then(ResourceExt::resource_version);
    let checked = authors::check(&cluster, &scaler)
        .await
        .doing("reading the installation")?;
    let allowed = allowed.and(checked.map_err(|why| (authors::NOT_CHECKED, why.0)));
    let mut step = rules::next(
        &scaler,
        target(allowed, workload.map(read_target).transpose()?).as_ref(),
        cluster.clock.now(),
    );
    if let Step::CallHook(call) = &step {
        step = rules::answered(
            &scaler,
            &call_hook(&cluster, &scaler, seen, call).await,
            cluster.clock.now(),
        );
    }
    match step {
        Step::Rest | Step::CallHook(_) => {}
        Step::Store(status) => store(&cluster, &scalers, scaler, *status).await?,
        Step::RemoveRetry => {
            let patch = Patch::Merge(json!({"metadata": {"annotations": {RETRY: null}}}));
            scalers
                .patch(&scaler.name_any(), &PatchParams::default(), &patch)
                .await
                .doing("removing the annotation")?;
        }
        Step::SetReplicas { replicas, edit } => {
            let patch = Patch::Merge(json!({"metadata": {"resourceVersion": version}, "spec": {"replicas": replicas}}));
            let scaled = workloads.patch_scale(&name, &PatchParams::default(), &patch).await;
            if scaled.doing_unless(409, "scaling the workload")?.is_some() && edit {
                let why = format!(
                    "{kind} {name} was put back to {replicas} replicas: StackableScaler {} owns its count, so scale that",
                    scaler.name_any()
                );
                cluster
                    .announce(&scaler, EventNote::Warning("ReplicasPutBack", why))
                    .await;
            }
            return Ok(Action::requeue(Duration::from_millis(50)));
        }
    }
    Ok(Action::requeue(LOOK_EVERY))
}

/// `None` while the caches have yet to see the scaler, and when its namespace is on its way out.
fn may_act(cluster: &Cluster, snapshot: &Snapshot, scaler: &StackableScaler) -> Option<Result<(), Obstacle>> {
    let namespace = cluster
        .caches
        .namespaces
        .get("", &scaler.namespace()?)
        .filter(|found| found.metadata.deletion_timestamp.is_none())?;
    let (kind, name) = scaler.target();
    let owner = rules::owner(&snapshot.scalers, kind, &name)?.name_any();
    Some(match namespaces::may_change(&namespace) {
        Err(why) => Err(("NamespaceNotEnabled", why.0)),
        Ok(()) if owner != scaler.name_any() => {
            Err(("TargetTaken", format!("StackableScaler {owner} owns {kind} {name}")))
        }
        Ok(()) => Ok(()),
    })
}

/// `try_parse` would compile a second decoder for each kind.
fn read_target(object: DynamicObject) -> Result<Target> {
    let object = json!(object);
    Ok(if object["kind"] == kinds::DEPLOYMENT.name {
        Target::of(Workload::Deployment(&Deployment::deserialize(&object)?))
    } else {
        Target::of(Workload::StatefulSet(&StatefulSet::deserialize(&object)?))
    })
}

async fn store(
    cluster: &Cluster,
    api: &Api<StackableScaler>,
    mut scaler: StackableScaler,
    new: ScalerStatus,
) -> Result<()> {
    let old = scaler.status.replace(new.clone()).unwrap_or_default();
    // A conflict means a newer spec, whose own reconcile follows.
    if cluster::write_status(api, &scaler)
        .await
        .doing_unless(409, "recording the scaler")?
        .is_none()
    {
        return Ok(());
    }
    let counts = new.operation.map_or(format!("at {} replicas", new.replicas), |change| {
        format!("from {} to {} replicas", change.from, change.to)
    });
    let note = match (new.state.state, new.conditions.get(CONTESTED)) {
        (_, Some(contested)) if new.conditions.holds(CONTESTED) && !old.conditions.holds(CONTESTED) => {
            EventNote::Warning(CONTESTED, contested.message.clone())
        }
        (stage, _) if stage == old.state.state => return Ok(()),
        (Stage::Failed, _) => EventNote::Warning(
            "Failed",
            new.state.details.and_then(|details| details.reason).unwrap_or_default(),
        ),
        (Stage::Idle, _) => EventNote::Normal("Idle", counts),
        (Stage::PreScaling, _) => EventNote::Normal("PreScaling", counts),
        (Stage::Scaling, _) => EventNote::Normal("Scaling", counts),
        (Stage::PostScaling, _) => EventNote::Normal("PostScaling", counts),
    };
    cluster.announce(&scaler, note).await;
    Ok(())
}

async fn call_hook(
    cluster: &Cluster,
    scaler: &StackableScaler,
    workload: Option<Workload<'_>>,
    call: &HookCall,
) -> HookAnswer {
    let Some(hook) = scaler.hook(scaler.stage()) else {
        return HookAnswer::new(Reply::Done, "");
    };
    let Some(service) = cluster.caches.services.get(&call.namespace, &hook.service) else {
        return HookAnswer::new(Reply::InProgress, format!("there is no Service {}", hook.service));
    };
    let url = match service_request::service_url(&service, hook.port, &hook.path) {
        Ok(url) => url,
        Err(why) => return HookAnswer::new(Reply::Error, why),
    };
    // A workload that serves its own hooks has nobody to ask at zero replicas, and could never leave zero.
    let running = if call.hook == HookName::PreScale {
        call.old_replicas
    } else {
        call.new_replicas
    };
    if running == 0 && workload.is_some_and(|workload| workload.is_behind(&service)) {
        return HookAnswer::new(Reply::Done, "");
    }
    let request = Request::post(url).header(CONTENT_TYPE, "application/json");
    match web::send(request, json!(call).to_string(), CALL_LIMIT.min(hook.timeout.0)).await {
        Ok((status, body)) => HookAnswer::read(status.as_u16(), &body),
        // The hook's pod may only be restarting.
        Err(cause) => HookAnswer::new(Reply::InProgress, format!("Service {}: {cause}", hook.service)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_scaler_wakes_for_its_hook_and_its_timeout() {
        let rest_at = |seconds: i64, state: &str| {
            let spec = json!({"replicas": 1, "scalingTimeout": "60s", "hooks": {"preScale": {"service": "db"}}});
            let status = json!({"state": {"state": state}, "lastTransitionTime": Time::default()});
            let scaler = crate::testing::object(json!({"metadata": {}, "spec": spec, "status": status}));
            rest(&scaler, Time::from_millis(seconds * 1000))
        };
        assert_eq!(rest_at(58, "idle"), AT_REST);
        assert_eq!(rest_at(58, "preScaling"), LOOK_EVERY);
        assert_eq!(rest_at(0, "scaling"), AT_REST);
        assert_eq!(rest_at(58, "scaling"), Duration::from_secs(2));
        assert_eq!(rest_at(61, "scaling"), AT_REST);
    }
}
