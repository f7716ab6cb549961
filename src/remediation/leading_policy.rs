//! Reads what a namespace's policy remembers, for a diagnosis.

use kube::{Api, Client, ResourceExt};

use super::{
    crd::{Mode, RemediationPolicy},
    rules,
};
use crate::{
    diagnosis::{
        evidence::list,
        rules::{Ceilings, Memory},
    },
    util::clock::Time,
};

/// What the namespace's leading policy knows and allows, so that a diagnosis shows what that policy would do.
pub async fn of_policy(client: &Client, namespace: &str) -> (Memory, Ceilings) {
    let policies = list(Api::<RemediationPolicy>::namespaced(client.clone(), namespace))
        .await
        .unwrap_or_default();
    let leading = policies
        .into_iter()
        .min_by_key(|it| (it.spec.mode != Mode::Auto, it.creation_timestamp()));
    let of = |policy: RemediationPolicy| {
        (
            rules::memory(&policy.status.unwrap_or_default(), Time::now()),
            rules::ceilings(&policy.spec),
        )
    };
    leading.map(of).unwrap_or_default()
}
