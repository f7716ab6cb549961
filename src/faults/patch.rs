//! Changes an object with a strategic merge patch. The undo restores only what still holds our value.

use std::{net::IpAddr, time::Duration};

use futures::future::join_all;
use k8s_openapi::api::core::v1::{Namespace, Pod};
use kube::{
    Api, ResourceExt,
    api::{DynamicObject, ListParams, ObjectMeta, Patch, PatchParams, PostParams, ValidationDirective},
};
use serde_json::{Value, json};
use tokio::{net::TcpStream, time::timeout};

use super::{Applied, Attempt, Effect, Error, Injector, Prepared, Site, TARGET_GONE, Undone, pods};
use crate::{
    clock::Time,
    crd::fault::{Fault, FaultType, INJECTED, OBSERVED, REVERTED, TargetKind, Undo},
    health::{Workload, pod},
    input,
    model::labels,
    safety::{changes, harm, shorthands, victims},
};

const CONNECT_LIMIT: Duration = Duration::from_secs(1);

pub struct PatchFault;

impl Injector for PatchFault {
    fn prepare<'a>(&self, site: Site<'a>, _: &'a [Fault]) -> Attempt<'a, Prepared> {
        Box::pin(async move {
            let (target, snapshot, before) = (&site.fault.spec.target, site.snapshot()?, find(site).await?);
            if site.fault.spec.r#type != FaultType::Patch
                && let Some(workload) = Workload::find(snapshot, target.kind.kind(), &target.name)
            {
                shorthands::check_rollout(workload, site.cap()?).map_err(Error::Refused)?;
            }
            let after = send_patch(site, &before, PatchParams::default().dry_run()).await?;
            let changes = changes::between(&content(&before), &content(&after));
            if changes.is_empty() {
                return Err(Error::Refused("the patch changes nothing".to_owned()));
            }
            let mut baseline = harm::baseline(target, snapshot);
            if target.kind == TargetKind::Service {
                let ports = before.data["spec"]["ports"].as_array().into_iter().flatten();
                let ports: Vec<i32> = ports.filter_map(|port| port["port"].as_i64()?.try_into().ok()).collect();
                baseline.ports = open_ports(&before, &ports).await;
            }
            let undo = Undo { target_uid: before.uid().unwrap_or_default(), changes };
            Ok(Prepared { undo, victims: Vec::new(), baseline: Some(baseline) })
        })
    }

    fn apply<'a>(&self, site: Site<'a>) -> Attempt<'a, Applied> {
        Box::pin(async move {
            let Some(target) = site.original().await? else { return Ok(Applied::Moot) };
            let recorded = site.record().changes;
            if recorded.iter().all(|change| changes::holds(change, &content(&target))) {
                return Ok(Applied::Done);
            }
            let after = send_patch(site, &target, PatchParams::default().dry_run()).await?;
            if changes::between(&content(&target), &content(&after)) != recorded {
                return Err(Error::Refused("the target changed after its undo was recorded".to_owned()));
            }
            send_patch(site, &target, PatchParams { field_manager: field_manager(site), ..PatchParams::default() })
                .await?;
            Ok(Applied::Done)
        })
    }

    fn confirm<'a>(&self, site: Site<'a>) -> Attempt<'a, Effect> {
        Box::pin(async move {
            let harm = harm::of_change(&site.fault.spec.target, &site.baseline(), site.snapshot()?, Time::now());
            // In an episode a revert is the repair, and is for the grader to judge.
            if site.is_an_episodes() {
                return Ok(harm.map_or(Effect::NotYet, Effect::Biting));
            }
            let Some(target) = site.original().await?.filter(|target| still_holds(site, target)) else {
                return Ok(Effect::Moot);
            };
            let harm = match harm {
                None if !site.fault.holds(OBSERVED) => closed_port(site, &target).await,
                seen => seen,
            };
            Ok(harm.map_or(Effect::NotYet, Effect::Biting))
        })
    }

    /// The intent to restore is stored first. Otherwise our own undo, met again after a crash, would read as another's.
    fn undo<'a>(&self, site: Site<'a>) -> Attempt<'a, Undone> {
        Box::pin(async move {
            let namespace = Api::<Namespace>::all(site.cluster.client.clone()).get_opt(site.namespace).await?;
            let is_there = namespace.is_some_and(|found| found.metadata.deletion_timestamp.is_none());
            let Some(target) = site.original().await?.filter(|_| is_there) else {
                return Ok(Undone::Needless(TARGET_GONE));
            };
            let (intent, recorded) =
                (site.fault.status.as_ref().and_then(|status| status.conditions.get(REVERTED)), site.record().changes);
            if still_holds(site, &target) {
                if intent.is_some() {
                    let mut restored = json!(target);
                    changes::undo(&mut restored, &recorded);
                    let restored =
                        serde_json::from_value(restored).map_err(|error| Error::Refused(error.to_string()))?;
                    let params = PostParams { field_manager: field_manager(site), dry_run: false };
                    site.target_api().replace(&target.name_any(), &params, &restored).await?;
                }
                return Ok(Undone::Waiting("restoring the target".to_owned()));
            }
            if intent.is_none_or(|intent| intent.reason != "Waiting") {
                return Ok(Undone::Needless(if site.fault.holds(INJECTED) {
                    "RevertedOutside"
                } else {
                    "NeverApplied"
                }));
            }
            if site.fault.spec.target.kind == TargetKind::StatefulSet && !free_stuck_pods(site, &target).await? {
                return Ok(Undone::Waiting("waiting for the StatefulSet's controller".to_owned()));
            }
            let left = recorded.iter().filter(|change| changes::was_overwritten(change, &content(&target)));
            let left: Vec<String> =
                left.map(|change| format!("{} was left as another changed it", change.path.join("."))).collect();
            Ok(Undone::Restored(left.join("; ")))
        })
    }

    fn has_recovered<'a>(&self, site: Site<'a>) -> Attempt<'a, Option<bool>> {
        Box::pin(async move {
            if !site.baseline().ports.is_empty()
                && let Some(service) = site.original().await?
                && closed_port(site, &service).await.is_some()
            {
                return Ok(Some(false));
            }
            site.is_healthy()
        })
    }
}

/// Read live. A wrong name's error says which names exist.
async fn find(site: Site<'_>) -> Result<DynamicObject, Error> {
    let target = &site.fault.spec.target;
    if let Some(found) = site.target_api().get_opt(&target.name).await? {
        return Ok(found);
    }
    let listed = site.target_api().list_metadata(&ListParams::default().limit(100)).await?;
    let names: Vec<String> = listed.iter().map(ResourceExt::name_any).collect();
    Err(Error::Refused(input::unknown(&target.kind.kind().to_string(), &target.name, &names)))
}

/// Whether an undo would change anything.
fn still_holds(site: Site<'_>, target: &DynamicObject) -> bool {
    let mut restored = content(target);
    changes::undo(&mut restored, &site.record().changes);
    restored != content(target)
}

fn field_manager(site: Site<'_>) -> Option<String> {
    Some(if site.is_an_episodes() { labels::DEPLOYER } else { "breakfix" }.to_owned())
}

/// Only onto the version that was read.
async fn send_patch(site: Site<'_>, onto: &DynamicObject, mut params: PatchParams) -> Result<DynamicObject, Error> {
    let template = serde_json::from_value(onto.data["spec"]["template"].clone()).unwrap_or_default();
    let shorthand = shorthands::patch(&site.fault.spec, &template).map_err(Error::Refused)?;
    let Some(Value::Object(mut patch)) = shorthand.or_else(|| site.fault.spec.patch.clone()) else {
        return Err(Error::Refused("a fault of type patch needs spec.patch".to_owned()));
    };
    let Value::Object(metadata) = patch.entry("metadata").or_insert(json!({})) else {
        return Err(Error::Refused("spec.patch.metadata must be an object".to_owned()));
    };
    if let Some(key) = metadata.keys().find(|key| !["labels", "annotations"].contains(&key.as_str())) {
        return Err(Error::Refused(format!("a patch may change labels and annotations, but not metadata.{key}")));
    }
    metadata.insert("resourceVersion".to_owned(), json!(onto.metadata.resource_version));
    params.field_validation = Some(ValidationDirective::Strict);
    Ok(site.target_api().patch(&onto.name_any(), &params, &Patch::Strategic(patch)).await?)
}

/// All that a patch may change.
fn content(object: &DynamicObject) -> Value {
    let mut fields = object.data.as_object().cloned().unwrap_or_default();
    fields.remove("status");
    let (labels, annotations) = (object.metadata.labels.clone(), object.metadata.annotations.clone());
    fields.insert("metadata".to_owned(), json!(ObjectMeta { labels, annotations, ..ObjectMeta::default() }));
    Value::Object(fields)
}

/// A wrong target port leaves the endpoints as they were, so only a connection tells.
async fn open_ports(service: &DynamicObject, ports: &[i32]) -> Vec<i32> {
    let spec = &service.data["spec"];
    let Some(ip) = spec["clusterIP"].as_str().and_then(|ip| ip.parse::<IpAddr>().ok()) else { return Vec::new() };
    let try_port = |port: i32| async move {
        let connecting = TcpStream::connect((ip, u16::try_from(port).ok()?));
        timeout(CONNECT_LIMIT, connecting).await.ok()?.ok().map(|_| port)
    };
    join_all(ports.iter().copied().map(try_port)).await.into_iter().flatten().collect()
}

async fn closed_port(site: Site<'_>, service: &DynamicObject) -> Option<String> {
    let before = site.baseline().ports;
    let open = open_ports(service, &before).await;
    before.iter().find(|port| !open.contains(port)).map(|port| format!("port {port} takes no connection"))
}

/// A StatefulSet waits for ever for a pod of the broken template to be ready, even once the template is put back.
///
/// Returns false while its controller has not seen the undo.
async fn free_stuck_pods(site: Site<'_>, set: &DynamicObject) -> Result<bool, Error> {
    let status = &set.data["status"];
    if status["observedGeneration"].as_i64() < set.metadata.generation {
        return Ok(false);
    }
    let (before, listed) = (site.baseline().pods, pods::api(site).list(&ListParams::default()).await?);
    let is_stuck = |found: &&Pod| {
        victims::owner(found) == format!("StatefulSet/{}", set.name_any())
            && found.uid().is_some_and(|uid| !before.contains(&uid))
            && labels::label(&found.metadata, "controller-revision-hash") != status["updateRevision"].as_str()
            && !pod::is_ready(found)
    };
    for stuck in listed.iter().filter(is_stuck) {
        pods::delete(site, stuck, None).await?;
    }
    Ok(true)
}
