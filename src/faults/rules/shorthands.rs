//! What the kinds that stand for one patch of a container have in common.

use k8s_openapi::api::core::v1::{Container, PodTemplateSpec};
use serde_json::{Value, json};

use super::victims;
use crate::{faults::crd::FaultSpec, objects::health::pod, util::error::Refusal};

/// A pull from the node itself fails at once, and asks no registry for a name that someone could claim.
pub const MISSING_IMAGE: &str = "localhost/breakfix/no-such-image:0";
pub const MISSING_COMMAND: &str = "/breakfix-no-such-command";

/// The patch of a workload that sets `fields` in the fault's container.
pub fn patch(
    spec: &FaultSpec,
    template: &PodTemplateSpec,
    fields: impl FnOnce(&Container) -> Value,
) -> Result<Value, Refusal> {
    let metadata = template.metadata.clone().unwrap_or_default();
    let name = victims::container(spec.container.as_deref(), &metadata, template.spec.as_ref())?;
    let mut containers = template.spec.iter().flat_map(pod::long_running);
    let container = containers
        .find(|found| found.name == name)
        .ok_or_else(|| Refusal(format!("there is no container {name}")))?;
    let is_main = template.spec.iter().any(|spec| spec.containers.contains(container));
    let list = if is_main { "containers" } else { "initContainers" };
    let mut change = fields(container);
    change["name"] = name.into();
    Ok(json!({"spec": {"template": {"spec": {list: [change]}}}}))
}

/// Whether the container has the image or the command that a shorthand gives it.
pub fn cannot_start(container: &Value) -> bool {
    container["image"] == MISSING_IMAGE || container["command"][0] == MISSING_COMMAND
}
