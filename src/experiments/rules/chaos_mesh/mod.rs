//! Chaos Mesh's resources as faults. Each field is taken out as it is read, and whatever is left is refused by name.

mod fields;
mod kinds;
mod selector;
#[cfg(test)]
mod tests;

use serde_json::{Value, json};

use self::fields::Fields;
use crate::{
    experiments::crd::{Branch, ExperimentSpec, MAX_BRANCHES, Step},
    faults::crd::FaultSpec,
    util::input::{self, Invalid},
};

pub const API_VERSION: &str = "chaos-mesh.org/v1alpha1";

pub struct Imported {
    /// That of the pods, if the selector names it.
    pub namespace: Option<String>,
    pub spec: ExperimentSpec,
    /// Where breakfix reaches the same end in another way.
    pub notes: Vec<String>,
}

/// `own_namespace` is the resource's, where Chaos Mesh looks for pods by default.
pub fn import(kind: &str, spec: &Value, own_namespace: &str) -> Result<Imported, Invalid> {
    let mut spec = Fields::of("spec", spec)?;
    let pods = selector::read(&mut spec, own_namespace)?;
    let mut notes = Vec::new();
    let mut faults = match kind {
        "PodChaos" => kinds::pod(&mut spec, &pods, &mut notes)?,
        "NetworkChaos" => kinds::network(&mut spec, &pods, own_namespace)?,
        "StressChaos" => kinds::stress(&mut spec, &pods)?,
        "DNSChaos" => kinds::dns(&mut spec, &pods)?,
        "HTTPChaos" => kinds::http(&mut spec, &pods, &mut notes)?,
        _ => {
            let known = ["PodChaos", "NetworkChaos", "StressChaos", "DNSChaos", "HTTPChaos"];
            return Err(Invalid::new(
                "kind",
                input::unknown("kind of Chaos Mesh that breakfix runs named", kind, &known),
            ));
        }
    };
    let duration = spec.duration("duration")?;
    for fault in &mut faults {
        if let Some(duration) = duration {
            fault["duration"] = json!(duration);
        } else if fault["duration"].is_null() {
            return Err(spec.invalid(
                "duration",
                "give one: without it Chaos Mesh runs for ever, and no fault here does",
            ));
        }
    }
    spec.finish()?;
    let decode = |fault: &Value| {
        let decoded: FaultSpec = input::with_defaults(fault, input::decode)?;
        decoded.check_against_its_type().map(|()| Branch { fault: decoded })
    };
    let branches: Result<Vec<Branch>, Invalid> = faults.iter().map(decode).collect();
    let parallel = branches.map_err(|invalid| Invalid::new("spec", format!("as a Fault, {invalid}")))?;
    if parallel.is_empty() || parallel.len() > MAX_BRANCHES {
        return Err(Invalid::new(
            "spec",
            format!(
                "it comes to {} faults, and a step takes 1 to {MAX_BRANCHES}",
                parallel.len()
            ),
        ));
    }
    let spec = ExperimentSpec::of_steps(vec![Step {
        parallel,
        ..Step::default()
    }]);
    Ok(Imported {
        namespace: pods.namespace,
        spec,
        notes,
    })
}
