//! `memory-limit`

use k8s_openapi::api::core::v1::PodTemplateSpec;
use serde_json::{Value, json};

use super::patch::PatchFault;
use crate::{
    faults::{
        crd::FaultSpec,
        descriptor::{AuthorRight, Family, FaultKind, Kills, Parameter, Targets, WithoutServer},
        rules::shorthands,
    },
    util::{error::Refusal, units},
};

const DEFAULT_MEMORY: &str = "8Mi";

pub static KIND: FaultKind = FaultKind {
    family: Family::Object,
    targets: Targets::Workload,
    author_right: AuthorRight::PatchTarget,
    needs_helper: false,
    parameters: &[Parameter::Container, Parameter::Memory],
    kills: Kills::Nothing,
    effect: "Sets the memory limit to `memory` (8Mi by default)",
    observed_when: "A new pod fails, or replicas are lost",
    if_the_server_dies: WithoutServer::IsUndoneOnReturn,
    injector: &PatchFault { patch },
};

fn patch(spec: &FaultSpec, template: &PodTemplateSpec) -> Result<Value, Refusal> {
    let limit = spec.memory.as_deref().unwrap_or(DEFAULT_MEMORY);
    shorthands::patch(spec, template, |container| {
        let requests = container
            .resources
            .as_ref()
            .and_then(|resources| resources.requests.as_ref());
        let request = requests.and_then(|requests| units::quantity(&requests.get("memory")?.0));
        // Kubernetes refuses a request above its limit, so such a request comes down with it.
        if request > units::quantity(limit) {
            json!({"resources": {"limits": {"memory": limit}, "requests": {"memory": limit}}})
        } else {
            json!({"resources": {"limits": {"memory": limit}}})
        }
    })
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
            let patch = patch(&spec, &object(json!({"spec": {"containers": [container]}}))).unwrap();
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
            patch(&spec, &template).unwrap()["spec"]["template"]["spec"],
            json!({"initContainers": [{"name": "proxy", "resources": resources}]})
        );
    }
}
