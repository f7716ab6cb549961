//! What the faults that hit running pods have in common.

use k8s_openapi::api::core::v1::Pod;
use kube::api::DeleteParams;

use super::{
    Error, FaultContext, Prepared,
    crd::{Baseline, Fault, TargetKind, Undo, Victim},
    injector,
    rules::{harm, victims},
};
use crate::{
    cluster::{self, undo},
    objects::{
        health::{Workload, pod},
        kinds,
    },
    util::error::Refusal,
};

/// Chooses the victims. `check` may refuse one for the type's own reasons.
pub fn prepare(
    ctx: FaultContext<'_>,
    others: &[Fault],
    check: impl Fn(&Pod) -> Result<(), Refusal>,
) -> Result<Prepared, Error> {
    let (spec, snapshot) = (&ctx.fault.spec, ctx.snapshot()?);
    let elsewhere: Vec<Victim> = others.iter().flat_map(Fault::current_victims).cloned().collect();
    let chosen = victims::choose(spec, snapshot, ctx.cap()?, &elsewhere)?;
    chosen
        .iter()
        .filter_map(|victim| victim.pod(snapshot))
        .try_for_each(check)?;
    let present = victims::pods_of(&spec.target, snapshot)?;
    let target_uid = match spec.target.kind {
        TargetKind::Pod => chosen
            .first()
            .filter(|_| spec.target.is_named())
            .map(|only| only.uid.clone()),
        TargetKind::DaemonSet | TargetKind::Job => present
            .first()
            .and_then(|found| Some(pod::controller(found)?.uid.clone())),
        kind => Workload::find(snapshot, kind.kind(), &spec.target.name).and_then(|found| found.metadata().uid.clone()),
    };
    Ok(Prepared {
        undo: Undo {
            target_uid: target_uid.unwrap_or_default(),
            changes: Vec::new(),
        },
        victims: chosen,
        baseline: Some(Baseline {
            pods: harm::uids(present),
            ..Baseline::default()
        }),
    })
}

/// The victims from now on. The caller stores them, and only then are the new ones touched.
pub async fn follow(ctx: FaultContext<'_>, known: &[Victim]) -> Result<Vec<Victim>, Error> {
    if known.is_empty() {
        return Ok(Vec::new());
    }
    let (spec, snapshot) = (&ctx.fault.spec, ctx.snapshot()?);
    let too_young = victims::active_pods(snapshot).filter(|found| !injector(spec.r#type).is_due(ctx, found));
    let spared = [ctx.baseline().pods, harm::uids(too_young)].concat();
    let next = victims::follow(&spec.target, known, &spared, snapshot, ctx.cap()?);
    // The cache may show a namesake's pods before it shows that the target has gone.
    Ok(if next == known || ctx.target_is_gone().await? {
        known.to_vec()
    } else {
        next
    })
}

/// Whether the fault has lost its target.
pub async fn is_target_gone(ctx: FaultContext<'_>) -> Result<bool, Error> {
    Ok(ctx.policy().ends_with_target && ctx.target_is_gone().await?)
}

/// The victims that are running now.
pub fn running(ctx: FaultContext<'_>) -> Result<Vec<&Pod>, Error> {
    let snapshot = ctx.snapshot()?;
    Ok(ctx
        .fault
        .current_victims()
        .filter_map(|victim| victim.pod(snapshot))
        .filter(|found| victims::can_be_hit(found))
        .collect())
}

/// This very pod, and never one that has taken its name.
pub async fn delete(ctx: FaultContext<'_>, found: &Pod, grace_seconds: u32) -> Result<(), Error> {
    let (api, params) = (
        cluster::dynamic(&ctx.cluster.client, kinds::POD, ctx.namespace),
        DeleteParams::default(),
    );
    Ok(undo::delete_exactly(&api, &found.metadata, params.grace_period(grace_seconds)).await?)
}
