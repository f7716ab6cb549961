//! The entries of a scenario's `faults`: Fault specs, and plain changes that are made as the deployer.

use serde::Deserialize;
use serde_json::Value;

use super::{
    app::{self, Patch},
    operations::Operation,
};
use crate::{
    actions::types::Manifest,
    faults::crd::FaultSpec,
    objects::{
        kinds::{self, Kind},
        nodes::AUTOSCALER_TAINTS,
        undo,
    },
    observation::symptom::Symptom,
    util::input::{self, Invalid},
};

pub enum Step {
    Fault(Box<FaultSpec>),
    Patch(Patch),
    Create(Manifest),
    Delete(Named),
    /// As `kubectl rollout restart`.
    Restart(Named),
    Await(Symptom),
    Operation(Operation),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Named {
    pub kind: Kind,
    pub name: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Create {
    manifest: Value,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Await {
    until: Symptom,
}

impl Step {
    pub fn read(mut written: Value, namespace: &str) -> Result<Self, Invalid> {
        let Some(verb) = written.as_object_mut().and_then(|fields| fields.remove("do")) else {
            return fault(&written).map(Box::new).map(Self::Fault);
        };
        match verb.as_str().unwrap_or_default() {
            "patch" => {
                let Patch { kind, name, patch } = input::decode(&written)?;
                let patch = app::conformed(kind, &patch).map_err(|invalid| invalid.within("patch"))?;
                let mut keys = patch["spec"]["taints"]
                    .as_array()
                    .into_iter()
                    .flatten()
                    .map(|taint| &taint["key"]);
                if let Some(key) = keys.find(|key| AUTOSCALER_TAINTS.iter().any(|known| *key == known)) {
                    return Err(Invalid::new(
                        "patch",
                        format!("the taint {key} is an autoscaler's, and would stay"),
                    ));
                }
                Ok(Self::Patch(Patch { kind, name, patch }))
            }
            "create" => app::deployable(&input::decode::<Create>(&written)?.manifest, namespace)
                .map(Self::Create)
                .map_err(|invalid| invalid.within("manifest")),
            "delete" => match input::decode::<Named>(&written)? {
                named if named.kind.is_namespaced() => Ok(Self::Delete(named)),
                _ => Err(Invalid::new("kind", "a node cannot be deleted")),
            },
            "restart" => match input::decode::<Named>(&written)? {
                named if [kinds::DEPLOYMENT, kinds::STATEFUL_SET].contains(&named.kind) => Ok(Self::Restart(named)),
                _ => Err(Invalid::new("kind", "only a Deployment or a StatefulSet restarts")),
            },
            "await" => input::with_defaults(&written, input::decode::<Await>).map(|step| Self::Await(step.until)),
            other => {
                let known = [
                    &["patch", "create", "delete", "restart", "await"],
                    &Operation::VERBS[..],
                ]
                .concat();
                let unknown = || Invalid::new("do", input::unknown("step", other, &known));
                Operation::read(other, &written)
                    .ok_or_else(unknown)?
                    .map(Self::Operation)
            }
        }
    }

    /// The object that it breaks, if it names one that is already there.
    pub fn target(&self) -> Option<(Kind, &str)> {
        match self {
            Self::Fault(fault) => Some((fault.target.kind.kind(), &fault.target.name)),
            Self::Patch(Patch { kind, name, .. }) | Self::Restart(Named { kind, name }) => Some((*kind, name)),
            Self::Create(_) | Self::Delete(_) | Self::Await(_) | Self::Operation(_) => None,
        }
    }

    pub fn node(&self) -> Option<&str> {
        self.target()
            .filter(|(kind, _)| *kind == kinds::NODE)
            .map(|(_, name)| name)
    }

    /// Whether an existing namespace can be put back after it.
    pub fn can_be_restored(&self) -> bool {
        match self {
            Self::Patch(patch) => undo::KINDS.contains(&patch.kind) || patch.kind == kinds::NODE,
            Self::Create(_) | Self::Delete(_) | Self::Operation(_) => false,
            Self::Fault(_) | Self::Restart(_) | Self::Await(_) => true,
        }
    }
}

fn fault(written: &Value) -> Result<FaultSpec, Invalid> {
    let mut fault: FaultSpec = input::with_defaults(written, input::decode)?;
    fault.check_against_its_type()?;
    let patch = fault
        .patch
        .as_ref()
        .map(|patch| app::conformed(fault.target.kind.kind(), patch));
    fault.patch = patch.transpose().map_err(|invalid| invalid.within("patch"))?;
    Ok(fault)
}
