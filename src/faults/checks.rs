//! Measures a fault's abort conditions and its other checks. A condition that cannot be measured has not passed.

use futures::future::join_all;

use super::{FaultContext, crd::FaultStatus};
use crate::{
    checks::{
        assertion::{self, Purpose},
        types::{Assertion, Judged, Reading, Tally},
    },
    util::clock::Time,
};

async fn read(ctx: FaultContext<'_>, namespace: Option<&str>, check: &Assertion, purpose: Purpose) -> Reading {
    match namespace.unwrap_or(ctx.namespace) {
        "" => Reading {
            value: None,
            judged: Judged::Unmeasured("the abort condition of a node's fault must name its namespace".to_owned()),
        },
        namespace => assertion::read(ctx.cluster, namespace, check, purpose).await,
    }
}

async fn read_conditions(ctx: FaultContext<'_>) -> Vec<Reading> {
    let conditions = ctx.fault.spec.abort_when.iter();
    join_all(conditions.map(async |it| read(ctx, it.namespace.as_deref(), &it.bounded(), Purpose::Aborting).await))
        .await
}

/// The first abort condition that fails, in words.
pub async fn breach(ctx: FaultContext<'_>) -> Option<String> {
    read_conditions(ctx).await.iter().find_map(Reading::problem)
}

/// The same, if a measurement is due. It adds all the checks to the record.
pub async fn watch(ctx: FaultContext<'_>, status: &mut FaultStatus, now: Time) -> Option<String> {
    let spec = &ctx.fault.spec;
    if status.checks.is_empty() {
        let all = spec
            .abort_when
            .iter()
            .map(|condition| &condition.check)
            .chain(&spec.checks);
        status.checks = all.map(|check| Tally::named(check.title())).collect();
    }
    // Each write of the record wakes the controller again.
    if !status.checks.first()?.due_in(now).is_zero() {
        return None;
    }
    let others = join_all(
        spec.checks
            .iter()
            .map(|check| read(ctx, None, check, Purpose::Watching)),
    );
    let (conditions, others) = tokio::join!(read_conditions(ctx), others);
    for (tally, reading) in status.checks.iter_mut().zip(conditions.iter().chain(&others)) {
        tally.add(reading, now);
    }
    conditions.iter().find_map(Reading::problem)
}
