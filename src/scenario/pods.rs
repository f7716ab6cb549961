//! What every episode's pods get. It is the same in all scenarios, so that it gives none of them away.

use serde_json::{Value, json};

/// Nobody in particular: any non-zero id satisfies Pod Security `restricted`.
const USER: u32 = 65532;

/// `home` is the worker that one workload has to itself, and whether this is that workload.
pub fn prepare(pod: &mut Value, home: Option<(&str, bool)>) {
    pod["automountServiceAccountToken"] = false.into();
    pod["enableServiceLinks"] = false.into();
    pod["terminationGracePeriodSeconds"] = 5.into();
    pod["securityContext"] = json!({"runAsNonRoot": true, "runAsUser": USER, "runAsGroup": USER, "fsGroup": USER,
        "seccompProfile": {"type": "RuntimeDefault"}});
    // Without a time: Kubernetes would otherwise mend a lost node's outage by itself after five minutes.
    pod["tolerations"] = (["unreachable", "not-ready"].into_iter())
        .map(|state| json!({"key": format!("node.kubernetes.io/{state}"), "operator": "Exists", "effect": "NoExecute"}))
        .collect();
    for list in ["containers", "initContainers"] {
        for container in pod.get_mut(list).and_then(Value::as_array_mut).into_iter().flatten() {
            container["securityContext"]["allowPrivilegeEscalation"] = false.into();
            container["securityContext"]["capabilities"]["drop"] = json!(["ALL"]);
            // Puts the end of a crashed container's log where `describe` finds it.
            container["terminationMessagePolicy"] = "FallbackToLogsOnError".into();
        }
    }
    // Preferred, not required, so that a drain can move the pods.
    if let Some((node, lives_there)) = home {
        let operator = if lives_there { "In" } else { "NotIn" };
        pod["affinity"]["nodeAffinity"]["preferredDuringSchedulingIgnoredDuringExecution"] = json!([{"weight": 100,
            "preference": {"matchFields": [{"key": "metadata.name", "operator": operator, "values": [node]}]}}]);
    }
}
