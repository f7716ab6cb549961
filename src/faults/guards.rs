//! What every fault must pass before it changes anything. A dry run is this and no more.

use std::time::Duration;

use k8s_openapi::api::{admissionregistration::v1::ValidatingAdmissionPolicyBinding, core::v1::Namespace};
use kube::{Api, ResourceExt, api::ListParams, core::DeserializeGuard};

use super::{Error, Prepared, Site, abort, helper, injector};
use crate::{
    clock::Time,
    cluster::Cluster,
    crd::fault::{Fault, TargetKind},
    safety::{reach, victims},
};

/// The start of the refusal that only waiting cures.
pub const TAKEN: &str = "one fault on a target at a time";
/// The chart's policy that checks a Fault's author.
const AUTHOR_POLICY: &str = "breakfix-faults";
/// Creation times have whole seconds, and the API server takes up a new policy once a second.
pub const POLICY_LAG: Duration = Duration::from_secs(2);

/// From when this installation's policy has been in force.
pub async fn authors_checked_since(cluster: &Cluster) -> Result<Time, Error> {
    let policies = Api::<ValidatingAdmissionPolicyBinding>::all(cluster.client.clone());
    let installed = policies.get_metadata(AUTHOR_POLICY).await?.metadata.creation_timestamp;
    Ok(installed.as_ref().map_or_else(Time::now, Time::from) + POLICY_LAG)
}

pub async fn admit(site: Site<'_>) -> Result<Prepared, Error> {
    let spec = &site.fault.spec;
    if spec.r#type.needs_helper() {
        helper::api(site)?;
    }
    if spec.target.kind != TargetKind::Node {
        let namespace = Api::<Namespace>::all(site.cluster.client.clone()).get(site.namespace).await?;
        reach::may_change(&namespace).map_err(Error::Refused)?;
    }
    let others = if site.is_an_episodes() { Vec::new() } else { others_in_force(site).await? };
    let snapshot = site.snapshot()?;
    if let Some(rival) = others.iter().find(|other| victims::overlap(&spec.target, &other.spec.target, snapshot)) {
        // The name and the target of an episode's fault are its secret.
        return Err(Error::Refused(match rival.episode(&site.cluster.settings.namespace) {
            Some(_) => format!("{TAKEN}: an episode is being played there"),
            None => format!("{TAKEN}: Fault {} holds {}", rival.name_any(), rival.spec.target),
        }));
    }
    let prepared = injector(spec.r#type).prepare(site, &others).await?;
    match abort::breach(site).await {
        Some(breach) => Err(Error::Refused(format!("an abort condition fails already: {breach}"))),
        None => Ok(prepared),
    }
}

/// Whether the namespace is still offered. Taking its label away ends the faults on its pods.
pub fn check_still_offered(site: Site<'_>) -> Result<(), Error> {
    let namespace = site.cluster.caches.namespaces.get("", site.namespace);
    let affected = namespace.filter(|_| site.fault.spec.r#type.hits_pods());
    affected.map_or(Ok(()), |namespace| reach::may_change(&namespace).map_err(Error::Refused))
}

/// Read live: a cache may not yet show the fault that was admitted a moment ago.
async fn others_in_force(site: Site<'_>) -> Result<Vec<Fault>, Error> {
    let home = site.cluster.settings.namespace.as_str();
    let mut others = Vec::new();
    for namespace in [home].into_iter().chain(Some(site.namespace).filter(|name| !["", home].contains(name))) {
        let api = Api::<DeserializeGuard<Fault>>::namespaced(site.cluster.client.clone(), namespace);
        others.extend(api.list(&ListParams::default()).await?.into_iter().filter_map(|guard| guard.0.ok()));
    }
    others.retain(|other| {
        other.phase().holds_its_target()
            && reach::target_namespace(other, home).is_ok_and(|found| found.unwrap_or_default() == site.namespace)
    });
    Ok(others)
}
