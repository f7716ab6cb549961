//! The Faults that hold a namespace or the nodes.

use kube::{Api, ResourceExt, api::ListParams};

use super::{
    crd::{Fault, FaultPhase},
    rules::reach,
};
use crate::cluster::{
    Cluster,
    decoding::DeserializeGuard,
    holds::{Holder, Place},
};

pub fn holders(cluster: &Cluster, place: Place<'_>) -> Vec<Holder> {
    let system_namespace = &cluster.settings.namespace;
    let mut faults = cluster.caches.of::<Fault>().all();
    faults.retain(|fault| {
        !fault.phase().is_over()
            && !fault.spec.dry_run
            && fault.episode(system_namespace).is_none()
            && is_in(fault, place, system_namespace)
    });
    faults.iter().map(|fault| Holder::Fault(fault.name_any())).collect()
}

/// The Faults that have been admitted there. Read live: a cache may not yet show the one of a moment ago.
pub async fn in_force(cluster: &Cluster, place: Place<'_>) -> kube::Result<Vec<Fault>> {
    let system_namespace = cluster.settings.namespace.as_str();
    let mut namespaces = vec![system_namespace];
    if let Place::Namespace(name) = place
        && name != system_namespace
    {
        namespaces.push(name);
    }
    let mut found = Vec::new();
    for namespace in namespaces {
        let api = Api::<DeserializeGuard<Fault>>::namespaced(cluster.client.clone(), namespace);
        found.extend(
            api.list(&ListParams::default())
                .await?
                .into_iter()
                .filter_map(|guard| guard.0.ok()),
        );
    }
    found.retain(|fault| {
        fault.phase() != FaultPhase::Pending && !fault.phase().is_over() && is_in(fault, place, system_namespace)
    });
    Ok(found)
}

fn is_in(fault: &Fault, place: Place<'_>, system_namespace: &str) -> bool {
    reach::target_namespace(fault, system_namespace).is_ok_and(|target| match place {
        Place::Namespace(name) => target.as_deref() == Some(name),
        Place::Nodes => target.is_none(),
    })
}
