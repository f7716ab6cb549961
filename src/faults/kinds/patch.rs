//! Changes an object with a strategic merge patch. The undo restores only what still holds our value.

use std::{net::IpAddr, time::Duration};

use async_trait::async_trait;
use futures::future::join_all;
use k8s_openapi::api::core::v1::{Namespace, PodTemplateSpec};
use kube::{
    Api, ResourceExt,
    api::{DynamicObject, ListParams, Patch, PatchParams, ValidationDirective},
};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::{net::TcpStream, time::timeout};

use crate::{
    cluster::{
        authors::Installation,
        undo::{Progress, Undoer},
    },
    faults::{
        Applied, Effect, Error, FaultContext, Injector, Prepared, TARGET_GONE, Trace, Undone,
        crd::{Fault, FaultSpec, INJECTED, OBSERVED, Reverting, TargetKind, Undo},
        descriptor::{AuthorRight, Family, FaultKind, Kills, Parameter, Targets, WithoutServer},
        helper,
        rules::{blast_radius, harm, recovery::Recovery},
        trace::Harm,
        undo_right,
    },
    objects::undo::{self, changes, irreversible, pods},
    util::{clock::Time, error::Refusal, input},
};

const CONNECT_LIMIT: Duration = Duration::from_secs(1);
const NEVER_APPLIED: &str = "NeverApplied";

pub static KIND: FaultKind = FaultKind {
    family: Family::Object,
    targets: Targets::Object,
    author_right: AuthorRight::PatchTarget,
    needs_helper: false,
    parameters: &[Parameter::Patch],
    kills: Kills::Nothing,
    effect: "Applies `patch`, a strategic merge patch",
    observed_when: "A new pod fails, replicas are lost, or the Service stops serving",
    if_the_server_dies: WithoutServer::IsUndoneOnReturn,
    injector: &PatchFault { patch: as_written },
};

/// Also the injector of the kinds that stand for one patch of a pod template.
pub struct PatchFault {
    /// Is given the target's pod template, which is empty if it has none.
    pub patch: fn(&FaultSpec, &PodTemplateSpec) -> Result<Value, Refusal>,
}

fn as_written(spec: &FaultSpec, _: &PodTemplateSpec) -> Result<Value, Refusal> {
    let missing = || Refusal::new("a fault of type patch needs spec.patch");
    spec.patch.clone().ok_or_else(missing)
}

#[async_trait]
impl Injector for PatchFault {
    async fn prepare(&self, ctx: FaultContext<'_>, _: &[Fault]) -> Result<Prepared, Error> {
        let (target, snapshot, before) = (&ctx.fault.spec.target, ctx.snapshot()?, find(ctx).await?);
        let after = send_patch(self, ctx, &before, PatchParams::default().dry_run()).await?;
        let changes = changes::between(&content(&before), &content(&after));
        if changes.is_empty() {
            return Err(Error::Refused("the patch changes nothing".to_owned()));
        }
        let (kind, old, new) = (target.kind.kind(), json!(before), json!(after));
        if ctx.policy().must_be_reversible {
            irreversible::check(kind, &old, &new)?;
        }
        blast_radius::check(kind, &old, &new, snapshot, ctx.cap()?)?;
        let mut baseline = harm::baseline(target, snapshot);
        if target.kind == TargetKind::Service {
            let ports = before.data["spec"]["ports"].as_array().into_iter().flatten();
            let ports: Vec<i32> = ports
                .filter_map(|port| port["port"].as_i64()?.try_into().ok())
                .collect();
            baseline.ports = open_ports(&before, &ports).await;
        }
        let undo = Undo {
            target_uid: before.uid().unwrap_or_default(),
            changes,
        };
        Ok(Prepared {
            undo,
            victims: Vec::new(),
            baseline: Some(baseline),
        })
    }

    async fn apply(&self, ctx: FaultContext<'_>) -> Result<Applied, Error> {
        let Some(target) = ctx.original().await? else {
            return Ok(Applied::TargetGone);
        };
        let recorded = ctx.record().changes;
        if recorded.iter().all(|change| changes::holds(change, &content(&target))) {
            return Ok(Applied::Done);
        }
        let after = send_patch(self, ctx, &target, PatchParams::default().dry_run()).await?;
        if changes::between(&content(&target), &content(&after)) != recorded {
            return Err(Error::Refused(
                "the target changed after its undo was recorded".to_owned(),
            ));
        }
        undo_right::acquire(ctx).await?;
        let field_manager = Some(ctx.policy().field_manager.to_owned());
        send_patch(
            self,
            ctx,
            &target,
            PatchParams {
                field_manager,
                ..PatchParams::default()
            },
        )
        .await?;
        Ok(Applied::Done)
    }

    async fn confirm(&self, ctx: FaultContext<'_>) -> Result<Effect, Error> {
        let harm = harm_so_far(ctx)?;
        if !ctx.policy().ends_with_target {
            return Ok(harm.map_or(Effect::NotYet, Effect::Observed));
        }
        let Some(target) = ctx.original().await?.filter(|target| still_holds(ctx, target)) else {
            return Ok(Effect::TargetGone);
        };
        let harm = match harm {
            None if !ctx.fault.holds(OBSERVED) => closed_port(ctx, &target).await,
            seen => seen,
        };
        Ok(harm.map_or(Effect::NotYet, Effect::Observed))
    }

    /// Only while the change holds: later trouble could be the undo's, or that of whoever took the change away.
    async fn inspect(&self, ctx: FaultContext<'_>) -> Result<Trace, Error> {
        if let Some(reverting) = reverting(ctx) {
            return Ok(Trace {
                was_applied: reverting.was_in_force,
                ..Trace::default()
            });
        }
        let Some(changed) = ctx.original().await?.filter(|found| still_holds(ctx, found)) else {
            return Ok(Trace::default());
        };
        let (target, snapshot, now) = (&ctx.fault.spec.target, ctx.snapshot()?, Time::now());
        let evidence = match harm_so_far(ctx)? {
            None => closed_port(ctx, &changed).await,
            seen => seen,
        };
        let edits = Vec::from_iter(ctx.fault.edit());
        let missing = harm::why_none(target, snapshot, |found| pods::read_a_changed_value(found, &edits, now));
        Ok(Trace {
            harm: Harm::seen_or(evidence, missing),
            ..Trace::default()
        })
    }

    async fn undo(&self, ctx: FaultContext<'_>) -> Result<Undone, Error> {
        // A Fault of a newer release is undone as a patch, and may have helpers too.
        match helper::delete_helpers(ctx).await? {
            waiting @ Undone::Waiting(_) => Ok(waiting),
            _ => undo_changes(ctx).await,
        }
    }

    async fn recovery(&self, ctx: FaultContext<'_>) -> Result<Recovery, Error> {
        let had_open_ports = !ctx.baseline().ports.is_empty();
        if had_open_ports
            && let Some(service) = ctx.original().await?
            && let Some(closed) = closed_port(ctx, &service).await
        {
            return Ok(Recovery::NotYet(closed));
        }
        let (edits, pods) = (Vec::from_iter(ctx.fault.edit()), &ctx.snapshot()?.pods);
        let restored_at = reverting(ctx)
            .and_then(|reverting| reverting.restored)
            .map(|restored| restored.at);
        let stale = restored_at.and_then(|at| pods.iter().find(|found| pods::read_a_changed_value(found, &edits, at)));
        if let Some(stale) = stale {
            return Ok(Recovery::NotYet(format!(
                "pod {} started on the changed value",
                stale.name_any()
            )));
        }
        Ok(match ctx.recovery()? {
            Recovery::NothingToJudge(_) if had_open_ports => Recovery::Recovered,
            verdict => verdict,
        })
    }
}

fn harm_so_far(ctx: FaultContext<'_>) -> Result<Option<String>, Error> {
    let (target, changes) = (&ctx.fault.spec.target, ctx.record().changes);
    Ok(harm::of_change(
        target,
        &changes,
        &ctx.baseline(),
        ctx.snapshot()?,
        Time::now(),
    ))
}

fn reverting(ctx: FaultContext<'_>) -> Option<Reverting> {
    ctx.fault.status.as_ref()?.reverting.clone()
}

/// One stored step at a time: whether the fault still holds, then the object, then its pods.
async fn undo_changes(ctx: FaultContext<'_>) -> Result<Undone, Error> {
    let namespace = Api::<Namespace>::all(ctx.cluster.client.clone())
        .get_opt(ctx.namespace)
        .await?;
    let is_there = namespace.is_some_and(|found| found.metadata.deletion_timestamp.is_none());
    let Some(target) = ctx.original().await?.filter(|_| is_there) else {
        return Ok(Undone::Needless(TARGET_GONE));
    };
    if !is_own_record(ctx).await? {
        return Ok(Undone::Needless(NEVER_APPLIED));
    }
    let Some(Reverting { was_in_force, restored }) = reverting(ctx) else {
        return Ok(Undone::Reached(Reverting {
            was_in_force: still_holds(ctx, &target),
            restored: None,
        }));
    };
    if !was_in_force && !ctx.fault.holds(INJECTED) {
        return Ok(Undone::Needless(NEVER_APPLIED));
    }
    let (edits, field_manager) = (Vec::from_iter(ctx.fault.edit()), ctx.policy().field_manager);
    let undoer = Undoer {
        client: &ctx.cluster.client,
        namespace: ctx.namespace,
        field_manager,
        edits: &edits,
    };
    let Some(restored) = restored else {
        return Ok(Undone::Reached(Reverting {
            was_in_force,
            restored: Some(undoer.restore_objects().await?),
        }));
    };
    Ok(match undoer.replace_pods(restored.at).await? {
        Progress::Waiting(what) => Undone::Waiting(what),
        Progress::Done(kept) if was_in_force => Undone::Restored([restored.left, kept].concat().join("; ")),
        Progress::Done(_) if restored.left.is_empty() => Undone::Needless("RevertedOutside"),
        Progress::Done(kept) => Undone::ChangedOutside([restored.left, kept].concat().join("; ")),
    })
}

/// Anyone who may write a status could have made up an undo record while breakfix was uninstalled.
async fn is_own_record(ctx: FaultContext<'_>) -> Result<bool, Error> {
    let is_older = Installation::read(ctx.cluster)
        .await?
        .is_some_and(|found| found.is_newer_than(ctx.fault));
    Ok(!is_older || undo_right::is_held(ctx).await?)
}

/// Read live. A wrong name's error says which names exist.
async fn find(ctx: FaultContext<'_>) -> Result<DynamicObject, Error> {
    let target = &ctx.fault.spec.target;
    if let Some(found) = ctx.target_api().get_opt(&target.name).await? {
        return Ok(found);
    }
    let listed = ctx
        .target_api()
        .list_metadata(&ListParams::default().limit(100))
        .await?;
    let names: Vec<String> = listed.iter().map(ResourceExt::name_any).collect();
    Err(Error::Refused(input::unknown(
        &target.kind.kind().to_string(),
        &target.name,
        &names,
    )))
}

/// Whether an undo would change anything.
fn still_holds(ctx: FaultContext<'_>, target: &DynamicObject) -> bool {
    let mut restored = content(target);
    changes::undo(&mut restored, &ctx.record().changes);
    restored != content(target)
}

/// Only onto the version that was read.
async fn send_patch(
    kind: &PatchFault,
    ctx: FaultContext<'_>,
    onto: &DynamicObject,
    mut params: PatchParams,
) -> Result<DynamicObject, Error> {
    let template = Deserialize::deserialize(&onto.data["spec"]["template"]).unwrap_or_default();
    let Value::Object(mut patch) = (kind.patch)(&ctx.fault.spec, &template)? else {
        return Err(Error::Refused("spec.patch must be an object".to_owned()));
    };
    let Value::Object(metadata) = patch.entry("metadata").or_insert(json!({})) else {
        return Err(Error::Refused("spec.patch.metadata must be an object".to_owned()));
    };
    if let Some(key) = metadata
        .keys()
        .find(|key| !["labels", "annotations"].contains(&key.as_str()))
    {
        return Err(Error::Refused(format!(
            "a patch may change labels and annotations, but not metadata.{key}"
        )));
    }
    metadata.insert("resourceVersion".to_owned(), json!(onto.metadata.resource_version));
    params.field_validation = Some(ValidationDirective::Strict);
    Ok(ctx
        .target_api()
        .patch(&onto.name_any(), &params, &Patch::Strategic(patch))
        .await?)
}

fn content(object: &DynamicObject) -> Value {
    undo::content(&json!(object))
}

/// A wrong target port leaves the endpoints as they were, so only a connection tells.
async fn open_ports(service: &DynamicObject, ports: &[i32]) -> Vec<i32> {
    let spec = &service.data["spec"];
    let Some(ip) = spec["clusterIP"].as_str().and_then(|ip| ip.parse::<IpAddr>().ok()) else {
        return Vec::new();
    };
    let try_port = |port: i32| async move {
        let connecting = TcpStream::connect((ip, u16::try_from(port).ok()?));
        timeout(CONNECT_LIMIT, connecting).await.ok()?.ok().map(|_| port)
    };
    join_all(ports.iter().copied().map(try_port))
        .await
        .into_iter()
        .flatten()
        .collect()
}

async fn closed_port(ctx: FaultContext<'_>, service: &DynamicObject) -> Option<String> {
    let before = ctx.baseline().ports;
    let open = open_ports(service, &before).await;
    before
        .iter()
        .find(|port| !open.contains(port))
        .map(|port| format!("port {port} takes no connection"))
}
