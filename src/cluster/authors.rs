//! Whether admission has checked a resource's author. The CRDs outlive an uninstall, and meanwhile nothing does.

use std::time::Duration;

use k8s_openapi::api::admissionregistration::v1::ValidatingAdmissionPolicyBinding;
use kube::{Api, Resource, ResourceExt};

use super::Cluster;
use crate::{
    objects::labels,
    util::{clock::Time, error::Refusal},
};

/// The reason in a condition.
pub const NOT_CHECKED: &str = "AuthorNotChecked";
/// Creation times have whole seconds, and the API server takes up a new policy once a second.
pub const POLICY_LAG: Duration = Duration::from_secs(2);
/// Holds the installation's id, which nobody could know beforehand. Admission checks whoever writes it as an author.
const CONFIRMED: &str = "breakfix.dev/confirmed-for";
/// The chart makes and removes its policies together, so one stands for all.
const POLICY: &str = "breakfix-faults";

pub struct Installation {
    id: String,
    /// From when its policies have been in force.
    pub since: Time,
}

impl Installation {
    /// `None` while the policies are not there.
    pub async fn read(cluster: &Cluster) -> kube::Result<Option<Self>> {
        let binding = Api::<ValidatingAdmissionPolicyBinding>::all(cluster.client.clone())
            .get_metadata_opt(POLICY)
            .await?;
        Ok(binding.map(|found| Self {
            id: found.uid().unwrap_or_default(),
            since: found.creation_timestamp().as_ref().map_or_else(Time::now, Time::from) + POLICY_LAG,
        }))
    }

    pub fn is_newer_than(&self, object: &impl Resource) -> bool {
        object.creation_timestamp().as_ref().map(Time::from) < Some(self.since)
    }

    fn check<K: Resource<DynamicType = ()>>(&self, object: &K) -> Result<(), Refusal> {
        if !self.is_newer_than(object) || labels::annotation(object.meta(), CONFIRMED) == Some(&self.id) {
            return Ok(());
        }
        let namespace = object.namespace().map(|name| format!(" -n {name}")).unwrap_or_default();
        Err(Refusal(format!(
            "it is older than this installation of breakfix, so its author may never have been checked. Read it, and \
             then run: kubectl annotate {} {}{namespace} --overwrite {CONFIRMED}={}",
            K::plural(&()),
            object.name_any(),
            self.id
        )))
    }
}

/// The inner error says why the resource must not be acted on, and how to confirm it.
pub async fn check(cluster: &Cluster, object: &impl Resource<DynamicType = ()>) -> kube::Result<Result<(), Refusal>> {
    let missing = || {
        Err(Refusal(
            "the chart's admission policies are missing, so nothing checks its author".to_owned(),
        ))
    };
    Ok(Installation::read(cluster)
        .await?
        .map_or_else(missing, |installation| installation.check(object)))
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::ConfigMap;
    use serde_json::json;

    use super::*;
    use crate::testing;

    #[test]
    fn an_older_resource_counts_only_once_it_names_this_installation() {
        let installation = Installation {
            id: "this".to_owned(),
            since: Time::from_millis(10_000),
        };
        let is_checked = |millis: i64, confirmed: &str| {
            let metadata =
                json!({"creationTimestamp": Time::from_millis(millis), "annotations": {CONFIRMED: confirmed}});
            installation
                .check(&testing::object::<ConfigMap>(json!({"metadata": metadata})))
                .is_ok()
        };
        assert!(is_checked(10_000, "") && is_checked(9_000, "this"));
        assert!(!is_checked(9_000, "") && !is_checked(9_000, "earlier"));
    }
}
