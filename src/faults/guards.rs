//! What every fault must pass before it changes anything. A dry run is this and no more.

use k8s_openapi::api::core::v1::Namespace;
use kube::{Api, ResourceExt};

use super::{
    Error, Prepared, Site, abort,
    crd::{Fault, TargetKind},
    helper, injector,
    rules::victims,
};
use crate::{
    cluster::{
        authors::Installation,
        holds::{self, Holder, Place},
    },
    objects::{namespaces, nodes},
};

/// The start of the refusal that only waiting cures.
pub const TAKEN: &str = "one fault on a target at a time";

/// The CRD outlives an uninstall, and meanwhile nothing checks who writes a Fault, or its status.
pub async fn check_author(site: Site<'_>) -> Result<(), Error> {
    let missing = || Error::Refused("the chart's admission policies are missing".to_owned());
    if Installation::read(site.cluster).await?.ok_or_else(missing)?.is_newer_than(site.fault) {
        return Err(Error::Refused("it was made before this installation of breakfix".to_owned()));
    }
    Ok(())
}

pub async fn admit(site: Site<'_>) -> Result<Prepared, Error> {
    let spec = &site.fault.spec;
    if spec.r#type.needs_helper() {
        helper::api(site)?;
    }
    if spec.target.kind != TargetKind::Node {
        let namespace = Api::<Namespace>::all(site.cluster.client.clone()).get(site.namespace).await?;
        namespaces::may_change(&namespace).map_err(Error::Refused)?;
    }
    let others = if site.policy().exclusive { check_rivals(site).await? } else { Vec::new() };
    let prepared = injector(spec.r#type).prepare(site, &others).await?;
    match abort::breach(site).await {
        Some(breach) => Err(Error::Refused(format!("an abort condition fails already: {breach}"))),
        None => Ok(prepared),
    }
}

/// Returns the other faults in force there. Those of one episode may pile up on a target.
async fn check_rivals(site: Site<'_>) -> Result<Vec<Fault>, Error> {
    let (home, place, snapshot) =
        (&site.cluster.settings.namespace, Place::of_target(site.namespace), site.snapshot()?);
    let own = site.fault.episode(home);
    let is_another_episode = |holder: &Holder| matches!(holder, Holder::Episode { uid, .. } if Some(&**uid) != own);
    if holds::holders(site.cluster, place).iter().any(is_another_episode) {
        return Err(Error::Refused(format!("{TAKEN}: an episode is being played there")));
    }
    let others = super::holds::in_force(site.cluster, place).await?;
    let mut rivals = others.iter().filter(|other| own.is_none() || other.episode(home) != own);
    match rivals.find(|other| victims::overlap(&site.fault.spec.target, &other.spec.target, snapshot)) {
        Some(rival) => Err(Error::Refused(format!("{TAKEN}: Fault {} holds {}", rival.name_any(), rival.spec.target))),
        None => Ok(others),
    }
}

/// Taking the label from a namespace or a node ends every fault there.
pub fn check_still_offered(site: Site<'_>) -> Result<(), Error> {
    let (caches, target) = (&site.cluster.caches, &site.fault.spec.target);
    let offered = match target.kind {
        TargetKind::Node => caches.nodes.get("", &target.name).map(|node| nodes::check_expendable(&node)),
        _ => caches.namespaces.get("", site.namespace).map(|namespace| namespaces::may_change(&namespace)),
    };
    offered.unwrap_or(Ok(())).map_err(Error::Refused)
}
