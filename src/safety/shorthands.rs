//! `bad-image`, `bad-command` and `memory-limit`: the patch that each stands for, and how far it would reach.

use k8s_openapi::{
    api::core::v1::{Container, PodTemplateSpec},
    apimachinery::pkg::util::intstr::IntOrString,
};
use serde_json::{Value, json};

use super::victims::{self, Cap};
use crate::{
    crd::fault::{FaultSpec, FaultType},
    health::Workload,
    units,
};

/// A pull from the node itself fails at once, and asks no registry for a name that someone could claim.
const MISSING_IMAGE: &str = "localhost/breakfix/no-such-image:0";
const MISSING_COMMAND: &str = "/breakfix-no-such-command";
const DEFAULT_MEMORY: &str = "8Mi";

/// `None` for a type that is no shorthand.
pub fn patch(spec: &FaultSpec, template: &PodTemplateSpec) -> Result<Option<Value>, String> {
    let name = || {
        victims::container(
            spec.container.as_deref(),
            &template.metadata.clone().unwrap_or_default(),
            template.spec.as_ref(),
        )
    };
    let container = match spec.r#type {
        FaultType::BadImage => json!({"name": name()?, "image": MISSING_IMAGE}),
        FaultType::BadCommand => json!({"name": name()?, "command": [MISSING_COMMAND]}),
        FaultType::MemoryLimit => {
            let (name, limit) = (name()?, spec.memory.as_deref().unwrap_or(DEFAULT_MEMORY));
            let found = template.spec.iter().flat_map(|spec| &spec.containers).find(|found| found.name == name);
            json!({"name": name, "resources": memory(found, limit)})
        }
        _ => return Ok(None),
    };
    Ok(Some(json!({"spec": {"template": {"spec": {"containers": [container]}}}})))
}

/// Kubernetes refuses a request above its limit, so such a request comes down with it.
fn memory(container: Option<&Container>, limit: &str) -> Value {
    let request = container.and_then(|found| found.resources.as_ref()?.requests.as_ref()?.get("memory"));
    match request.and_then(|request| units::quantity(&request.0)) > units::quantity(limit) {
        true => json!({"limits": {"memory": limit}, "requests": {"memory": limit}}),
        false => json!({"limits": {"memory": limit}}),
    }
}

/// A rollout of pods that never work takes down as many as its strategy allows, and then stalls.
pub fn check_rollout(workload: Workload<'_>, cap: Cap) -> Result<(), String> {
    let size = workload.counts().wanted.unsigned_abs() as usize;
    let of_size = |amount: Option<&IntOrString>, default: usize| match amount {
        Some(IntOrString::Int(count)) => count.unsigned_abs() as usize,
        Some(IntOrString::String(share)) => size * share.trim_end_matches('%').parse::<usize>().unwrap_or(100) / 100,
        None => default,
    };
    let lost = match workload {
        Workload::Deployment(deployment) => match deployment.spec.as_ref().and_then(|spec| spec.strategy.as_ref()) {
            Some(strategy) if strategy.type_.as_deref() == Some("Recreate") => size,
            other => of_size(other.and_then(|found| found.rolling_update.as_ref()?.max_unavailable.as_ref()), size / 4),
        },
        Workload::StatefulSet(set) => {
            let rolling = set.spec.as_ref().and_then(|spec| spec.update_strategy.as_ref()?.rolling_update.as_ref());
            of_size(rolling.and_then(|rolling| rolling.max_unavailable.as_ref()), 1)
        }
    };
    match lost.min(size) {
        lost if lost > cap.allowance(size) => Err(cap.exceeded(&format!("a rollout that stops {lost} of {size} pods"))),
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{deployment, object};

    #[test]
    fn a_request_comes_down_only_if_it_is_above_the_new_limit() {
        let resources = |request: &str| {
            let spec = object(json!({"type": "memory-limit", "target": {"kind": "Deployment", "name": "web"}}));
            let container = json!({"name": "main", "resources": {"requests": {"memory": request}}});
            let patch = patch(&spec, &object(json!({"spec": {"containers": [container]}}))).unwrap().unwrap();
            patch["spec"]["template"]["spec"]["containers"][0]["resources"].clone()
        };
        assert_eq!(resources("1Gi"), json!({"limits": {"memory": "8Mi"}, "requests": {"memory": "8Mi"}}));
        assert_eq!(resources("4Mi"), json!({"limits": {"memory": "8Mi"}}));
    }

    #[test]
    fn a_strategy_that_stops_more_than_the_cap_is_refused() {
        let rolling = |most: Value| json!({"type": "RollingUpdate", "rollingUpdate": {"maxUnavailable": most}});
        for (size, strategy, allowed) in [
            (4, json!({"type": "Recreate"}), false),
            (1, json!({"type": "Recreate"}), true),
            (4, rolling(json!("50%")), true),
            (4, rolling(json!("75%")), false),
            (4, rolling(json!(3)), false),
            (1, rolling(json!(3)), true),
        ] {
            let mut web = deployment("web", size, size);
            web.spec.as_mut().unwrap().strategy = Some(object(strategy.clone()));
            assert_eq!(check_rollout(Workload::Deployment(&web), Cap(50)).is_ok(), allowed, "{size} {strategy}");
        }
    }
}
