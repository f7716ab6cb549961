//! What every fault must pass before it changes anything. A dry run is this and no more.

use k8s_openapi::api::core::v1::Namespace;
use kube::{Api, ResourceExt};

use super::{
    Error, FaultContext, Prepared, checks,
    crd::{Fault, TargetKind},
    helper, injector,
    rules::victims,
};
use crate::{
    cluster::{
        authors::Installation,
        holds::{self, Holder, Place},
        pause,
    },
    objects::{namespaces, nodes},
};

/// The start of the refusal that only waiting cures.
pub const TAKEN: &str = "one fault on a target at a time";

/// The CRD outlives an uninstall, and meanwhile nothing checks who writes a Fault, or its status.
pub async fn check_author(ctx: FaultContext<'_>) -> Result<(), Error> {
    let missing = || Error::Refused("the chart's admission policies are missing".to_owned());
    if Installation::read(ctx.cluster)
        .await?
        .ok_or_else(missing)?
        .is_newer_than(ctx.fault)
    {
        return Err(Error::Refused(
            "it was made before this installation of breakfix".to_owned(),
        ));
    }
    Ok(())
}

pub async fn admit(ctx: FaultContext<'_>) -> Result<Prepared, Error> {
    let spec = &ctx.fault.spec;
    if ctx.policy().heeds_a_pause
        && let Some(pause) = pause::read(ctx.cluster).await?
    {
        return Err(Error::Refused(pause.to_string()));
    }
    if spec.r#type.kind().needs_helper {
        helper::api(ctx)?;
    }
    if spec.target.kind != TargetKind::Node {
        let namespace = Api::<Namespace>::all(ctx.cluster.client.clone())
            .get(ctx.namespace)
            .await?;
        namespaces::may_change(&namespace)?;
    }
    let others = if ctx.policy().exclusive {
        check_rivals(ctx).await?
    } else {
        Vec::new()
    };
    let prepared = injector(spec.r#type).prepare(ctx, &others).await?;
    match checks::breach(ctx).await {
        Some(breach) => Err(Error::Refused(format!("an abort condition fails already: {breach}"))),
        None => Ok(prepared),
    }
}

/// Returns the other faults in force there. Those of one episode may pile up on a target.
async fn check_rivals(ctx: FaultContext<'_>) -> Result<Vec<Fault>, Error> {
    let (system_namespace, place, snapshot) = (
        &ctx.cluster.settings.namespace,
        Place::of_target(ctx.namespace),
        ctx.snapshot()?,
    );
    let own = ctx.fault.episode(system_namespace);
    let is_another_episode = |holder: &Holder| matches!(holder, Holder::Episode { uid, .. } if Some(&**uid) != own);
    if holds::holders(ctx.cluster, place).iter().any(is_another_episode) {
        return Err(Error::Refused(format!("{TAKEN}: an episode is being played there")));
    }
    let others = super::holds::in_force(ctx.cluster, place).await?;
    let mut rivals = others
        .iter()
        .filter(|other| own.is_none() || other.episode(system_namespace) != own);
    let spec = &ctx.fault.spec;
    let is_in_the_way = |other: &&Fault| {
        !spec.r#type.kind().family.combines_with(other.spec.r#type.kind().family)
            && victims::overlap(&spec.target, &other.spec.target, snapshot)
    };
    match rivals.find(is_in_the_way) {
        Some(rival) => Err(Error::Refused(format!(
            "{TAKEN}: Fault {} holds {}",
            rival.name_any(),
            rival.spec.target
        ))),
        None => Ok(others),
    }
}

/// Taking the label from a namespace or a node ends every fault there.
pub fn check_still_offered(ctx: FaultContext<'_>) -> Result<(), Error> {
    let (caches, target) = (&ctx.cluster.caches, &ctx.fault.spec.target);
    let offered = match target.kind {
        TargetKind::Node => caches
            .nodes
            .get("", &target.name)
            .map(|node| nodes::check_expendable(&node)),
        _ => caches
            .namespaces
            .get("", ctx.namespace)
            .map(|namespace| namespaces::may_change(&namespace)),
    };
    Ok(offered.unwrap_or(Ok(()))?)
}
