//! Deletes pods with next to no time to stop, and then each replacement. The server does it, so it ends with it.

use std::time::Duration;

use async_trait::async_trait;
use futures::future::try_join_all;
use k8s_openapi::api::core::v1::Pod;
use kube::{Api, ResourceExt};

use crate::{
    faults::{
        Applied, Effect, Error, FaultContext, Injector, Prepared, Trace, Undone,
        crd::{Fault, INJECTED, OBSERVED, Victim, VictimState},
        descriptor::{AuthorRight, Family, FaultKind, Kills, Parameter, Targets, WithoutServer},
        pods,
        rules::victims,
        trace::Harm,
    },
    objects::health::pod,
    util::clock::Time,
};

const DEFAULT_INTERVAL: Duration = Duration::from_secs(10);
/// Zero would free a StatefulSet pod's name while its process still runs.
const GRACE_SECONDS: u32 = 1;

pub static KIND: FaultKind = FaultKind {
    family: Family::Processes,
    targets: Targets::Pods,
    author_right: AuthorRight::DeletePods,
    needs_helper: false,
    parameters: &[Parameter::Interval],
    kills: Kills::Pod,
    effect: "Deletes pods, and deletes each replacement after `interval` (10s by default)",
    observed_when: "A pod is gone",
    if_the_server_dies: WithoutServer::Stops,
    injector: &PodKill,
};

struct PodKill;

#[async_trait]
impl Injector for PodKill {
    async fn prepare(&self, ctx: FaultContext<'_>, others: &[Fault]) -> Result<Prepared, Error> {
        pods::prepare(ctx, others, |_| Ok(()))
    }

    async fn apply(&self, ctx: FaultContext<'_>) -> Result<Applied, Error> {
        if pods::is_target_gone(ctx).await? {
            return Ok(Applied::TargetGone);
        }
        let running = pods::running(ctx)?;
        for victim in &running {
            pods::delete(ctx, victim, GRACE_SECONDS).await?;
        }
        Ok(if running.is_empty() {
            Applied::Waiting("no victim is running".to_owned())
        } else {
            Applied::Done
        })
    }

    async fn confirm(&self, ctx: FaultContext<'_>) -> Result<Effect, Error> {
        let snapshot = ctx.snapshot()?;
        let killed = ctx.fault.victims().iter().find(|victim| victim.pod(snapshot).is_none());
        let effect = killed.map(evidence).map_or(Effect::NotYet, Effect::Observed);
        // A named pod's going is first of all this fault's harm, and only then the end of its target.
        if pods::is_target_gone(ctx).await? {
            let is_own_doing = ctx
                .fault
                .victims()
                .iter()
                .any(|victim| victim.uid == ctx.record().target_uid);
            return Ok(if is_own_doing && !ctx.fault.holds(OBSERVED) {
                effect
            } else {
                Effect::TargetGone
            });
        }
        let first = ctx.baseline().pods;
        for victim in pods::running(ctx)? {
            let is_replacement = victim.uid().is_some_and(|uid| !first.contains(&uid));
            if is_replacement && Self.is_due(ctx, victim) {
                pods::delete(ctx, victim, GRACE_SECONDS).await?;
            }
        }
        Ok(effect)
    }

    async fn inspect(&self, ctx: FaultContext<'_>) -> Result<Trace, Error> {
        let all = ctx.fault.victims();
        let outcomes = try_join_all(all.iter().map(|victim| was_killed(ctx, victim))).await?;
        let killed: Vec<&Victim> = all
            .iter()
            .zip(outcomes)
            .filter_map(|(victim, is)| is.then_some(victim))
            .collect();
        Ok(Trace {
            was_applied: !killed.is_empty(),
            hit: killed.iter().map(|victim| victim.uid.clone()).collect(),
            harm: Harm::seen_or(killed.first().copied().map(evidence), "no pod has gone"),
        })
    }

    async fn undo(&self, ctx: FaultContext<'_>) -> Result<Undone, Error> {
        ctx.nothing_to_restore().await
    }

    fn is_due(&self, ctx: FaultContext<'_>, replacement: &Pod) -> bool {
        let interval = ctx.fault.spec.interval.map_or(DEFAULT_INTERVAL, |span| span.0);
        victims::can_be_hit(replacement) && pod::age(replacement, Time::now()) >= interval
    }
}

fn evidence(victim: &Victim) -> String {
    format!("pod {} was killed", victim.name)
}

/// Read live, since the deletion may be a moment old.
async fn was_killed(ctx: FaultContext<'_>, victim: &Victim) -> Result<bool, Error> {
    if victim.state != VictimState::Chosen {
        return Ok(true);
    }
    let api = Api::<Pod>::namespaced(ctx.cluster.client.clone(), ctx.namespace);
    let found = api
        .get_metadata_opt(&victim.name)
        .await?
        .filter(|found| found.uid().as_ref() == Some(&victim.uid));
    Ok(match found {
        Some(found) => found
            .metadata
            .deletion_grace_period_seconds
            .is_some_and(|grace| grace <= GRACE_SECONDS.into()),
        // Before the injection, it was someone else who deleted it.
        None => ctx.fault.holds(INJECTED),
    })
}
