//! `bad-image`, `bad-command` and `memory-limit`: the patch that each stands for.

use k8s_openapi::api::core::v1::{Container, PodTemplateSpec};
use serde_json::{Value, json};

use super::victims;
use crate::{
    faults::crd::{FaultSpec, FaultType},
    objects::health::pod,
    util::units,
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
            let found = template
                .spec
                .iter()
                .flat_map(pod::long_running)
                .find(|found| found.name == name);
            json!({"name": name, "resources": memory(found, limit)})
        }
        _ => return Ok(None),
    };
    let is_main = template
        .spec
        .iter()
        .flat_map(|spec| &spec.containers)
        .any(|main| container["name"] == main.name);
    let list = if is_main { "containers" } else { "initContainers" };
    Ok(Some(json!({"spec": {"template": {"spec": {list: [container]}}}})))
}

/// Whether the container has the image or the command that a shorthand gives it.
pub fn cannot_start(container: &Value) -> bool {
    container["image"] == MISSING_IMAGE || container["command"][0] == MISSING_COMMAND
}

/// Kubernetes refuses a request above its limit, so such a request comes down with it.
fn memory(container: Option<&Container>, limit: &str) -> Value {
    let request = container.and_then(|found| found.resources.as_ref()?.requests.as_ref()?.get("memory"));
    match request.and_then(|request| units::quantity(&request.0)) > units::quantity(limit) {
        true => json!({"limits": {"memory": limit}, "requests": {"memory": limit}}),
        false => json!({"limits": {"memory": limit}}),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::object;

    #[test]
    fn a_request_comes_down_only_if_it_is_above_the_new_limit() {
        let resources = |request: &str| {
            let spec = object(json!({"type": "memory-limit", "target": {"kind": "Deployment", "name": "web"}}));
            let container = json!({"name": "main", "resources": {"requests": {"memory": request}}});
            let patch = patch(&spec, &object(json!({"spec": {"containers": [container]}})))
                .unwrap()
                .unwrap();
            patch["spec"]["template"]["spec"]["containers"][0]["resources"].clone()
        };
        assert_eq!(
            resources("1Gi"),
            json!({"limits": {"memory": "8Mi"}, "requests": {"memory": "8Mi"}})
        );
        assert_eq!(resources("4Mi"), json!({"limits": {"memory": "8Mi"}}));
    }

    #[test]
    fn a_native_sidecar_is_patched_among_the_init_containers() {
        let proxy = json!({"name": "proxy", "restartPolicy": "Always", "resources": {"requests": {"memory": "1Gi"}}});
        let template = object(json!({"spec": {"containers": [{"name": "app"}], "initContainers": [proxy]}}));
        let spec = object(json!({"type": "memory-limit", "container": "proxy", "target": {"kind": "Deployment"}}));
        let resources = json!({"limits": {"memory": "8Mi"}, "requests": {"memory": "8Mi"}});
        assert_eq!(
            patch(&spec, &template).unwrap().unwrap()["spec"]["template"]["spec"],
            json!({"initContainers": [{"name": "proxy", "resources": resources}]})
        );
    }
}
