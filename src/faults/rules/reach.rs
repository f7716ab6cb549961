//! Which namespace a Fault may reach.

use kube::ResourceExt;

use crate::{
    faults::crd::{Fault, TargetKind},
    util::error::Refusal,
};

/// The target's namespace, or `None` for a node. `system_namespace` is breakfix's own.
pub fn target_namespace(fault: &Fault, system_namespace: &str) -> Result<Option<String>, Refusal> {
    let own = fault.namespace().unwrap_or_default();
    let target = &fault.spec.target;
    let wanted = (target.kind != TargetKind::Node).then(|| target.namespace.clone().unwrap_or_else(|| own.clone()));
    let mut checked = fault
        .spec
        .abort_when
        .iter()
        .filter_map(|condition| condition.namespace.as_ref());
    if own != system_namespace && (wanted.as_ref() != Some(&own) || checked.any(|namespace| *namespace != own)) {
        return Err(Refusal(format!(
            "only a Fault in {system_namespace} may name a node or another namespace"
        )));
    }
    Ok(wanted)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn only_a_fault_in_the_system_namespace_reaches_beyond_it() {
        let reach = |namespace: &str, target: &Value| {
            let fault = json!({"metadata": {"namespace": namespace}, "spec": {"type": "patch", "target": target}});
            target_namespace(&crate::testing::object(fault), "home")
        };
        let node = json!({"kind": "Node", "name": "n"});
        let other = json!({"kind": "Service", "name": "s", "namespace": "b"});
        assert_eq!(
            reach("a", &json!({"kind": "Service", "name": "s"})),
            Ok(Some("a".to_owned()))
        );
        assert!(reach("a", &node).is_err() && reach("a", &other).is_err());
        assert_eq!(
            (reach("home", &node), reach("home", &other)),
            (Ok(None), Ok(Some("b".to_owned())))
        );
    }

    #[test]
    fn an_abort_condition_reaches_no_further_than_a_target() {
        let spec = json!({"type": "pod-kill", "target": {"kind": "Pod", "name": "p"},
            "abortWhen": [{"workload": "w", "namespace": "b"}]});
        let reaches = |namespace: &str| {
            target_namespace(
                &crate::testing::object(json!({"metadata": {"namespace": namespace}, "spec": spec})),
                "home",
            )
        };
        assert_eq!(
            ["a", "b", "home"].map(|namespace| reaches(namespace).is_ok()),
            [false, true, true]
        );
    }
}
