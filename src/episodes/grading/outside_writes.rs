//! Tells from `managedFields` that an agent wrote without a step.
//!
//! Kubernetes records a writer's program, and never its account. Controllers of any name write in a namespace too, so
//! only the programs that agents use count. A deletion leaves no record, and a later write of a field replaces it.

use k8s_openapi::{
    api::rbac::v1::{PolicyRule, Role},
    apimachinery::pkg::apis::meta::v1::{ManagedFieldsEntry, ObjectMeta},
};

use crate::{objects::kinds::Kind, util::clock::Time};

/// How their field managers begin. `OpenAPI-Generator` is Kubernetes' Python client.
const CLIENTS: [&str; 6] = ["kubectl", "helm", "curl", "OpenAPI-Generator", "python-", "Python-"];

/// `since` is for an object that is older than the episode.
pub fn shows_in(metadata: &ObjectMeta, since: Option<Time>) -> bool {
    let is_by_a_client = |entry: &ManagedFieldsEntry| {
        entry
            .manager
            .as_ref()
            .is_some_and(|manager| CLIENTS.iter().any(|client| manager.starts_with(client)))
    };
    // A write through `scale` may have no time.
    let is_new = |entry: &ManagedFieldsEntry| since.is_none() || entry.time.as_ref().map(Time::from) > since;
    metadata
        .managed_fields
        .iter()
        .flatten()
        .any(|entry| is_by_a_client(entry) && is_new(entry))
}

/// Whether the app's own pods may write the kind. They may run kubectl too, so its objects prove nothing.
pub fn app_may_write(kind: Kind, roles: &[Role]) -> bool {
    let writes = |rule: &PolicyRule| {
        rule.verbs
            .iter()
            .any(|verb| ["create", "update", "patch", "*"].contains(&&**verb))
    };
    let is_the_kind = |resource: &String| resource == "*" || resource.split('/').next() == Some(kind.plural);
    let mut rules = roles.iter().flat_map(|role| role.rules.iter().flatten());
    rules.any(|rule| writes(rule) && rule.resources.iter().flatten().any(is_the_kind))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{objects::kinds, testing::object};

    fn written(manager: &str, second: Option<i64>) -> ObjectMeta {
        let time = second.map(|second| Time::from_millis(second * 1000));
        object(json!({"managedFields": [{"manager": "deployer"}, {"manager": manager, "time": time}]}))
    }

    #[test]
    fn clients_count_and_steps_faults_and_controllers_do_not() {
        for manager in [
            "kubectl",
            "kubectl-set",
            "kubectl-client-side-apply",
            "OpenAPI-Generator",
            "curl",
        ] {
            assert!(shows_in(&written(manager, None), None), "{manager}");
        }
        for manager in [
            "breakfix-agent",
            "unknown",
            "kube-controller-manager",
            "kubelet",
            "sync",
            "some-operator",
        ] {
            assert!(!shows_in(&written(manager, Some(1)), None), "{manager}");
        }
    }

    #[test]
    fn what_was_written_before_the_episode_does_not_count() {
        let counts = |second| shows_in(&written("kubectl-label", second), Some(Time::from_millis(10_000)));
        assert_eq!(
            [None, Some(9), Some(10), Some(11)].map(counts),
            [false, false, false, true]
        );
    }

    #[test]
    fn a_role_that_writes_puts_only_its_own_kinds_in_doubt() {
        let roles = [object(json!({"rules": [
            {"resources": ["services", "deployments/scale"], "verbs": ["get", "patch"]},
            {"resources": ["configmaps"], "verbs": ["get"]},
        ]}))];
        let all = [kinds::SERVICE, kinds::DEPLOYMENT, kinds::CONFIG_MAP, kinds::SECRET];
        assert_eq!(all.map(|kind| app_may_write(kind, &roles)), [true, true, false, false]);
    }
}
