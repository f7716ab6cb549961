//! `startBroken`: the Deployment that the first fault patches is deployed with no replicas, and the patch gives it them.
//!
//! Its first revision is the working one as ever, so that a rollback mends it.

use serde_json::json;

use super::{Step, merge::merge};
use crate::{actions::types::Manifest, checks::types::Traffic, objects::kinds, util::input::Invalid};

/// Returns the Deployment's name.
pub fn arrange(objects: &mut Vec<Manifest>, steps: &mut Vec<Step>, traffic: &Traffic) -> Result<String, Invalid> {
    if traffic.write.is_some() && traffic.seed.is_none() {
        return Err(Invalid::new(
            "",
            "it needs app.traffic.seed, to store a record without the broken tier",
        ));
    }
    let unfit = || {
        Invalid::new(
            "",
            "the first fault must be a `do: patch` of the pod template of a deployed Deployment",
        )
    };
    let Some(Step::Patch(first)) = steps.first_mut() else {
        return Err(unfit());
    };
    let is_meant = |found: &&mut Manifest| found.kind == kinds::DEPLOYMENT && found.name == first.name;
    let target = objects
        .iter_mut()
        .find(is_meant)
        .filter(|_| first.kind == kinds::DEPLOYMENT);
    let target = target
        .filter(|_| first.patch["spec"]["template"].is_object())
        .ok_or_else(unfit)?;
    if first.patch["spec"]["replicas"].is_null() {
        first.patch["spec"]["replicas"] = target.object["spec"]["replicas"].as_i64().unwrap_or(1).into();
    }
    merge(&mut target.object, &json!({"spec": {"replicas": 0}}));

    // Its scaler would start the pods.
    let name = target.name.clone();
    let scales_it = |found: &mut Manifest| {
        let reference = &found.object["spec"]["targetRef"];
        found.kind == kinds::SCALER && reference["kind"] == kinds::DEPLOYMENT.name && reference["name"] == *name
    };
    steps.splice(1..1, objects.extract_if(.., scales_it).map(Step::Create));
    Ok(name)
}
