//! `patch`

use kube::api::Patch;
use serde_json::Value;

use super::{Actor, Error, Output, cordon, types};
use crate::objects::kinds;

pub async fn run(
    actor: &mut Actor<'_>,
    types::Patch {
        resource_type: kind,
        name,
        patch,
    }: &types::Patch,
) -> Output {
    let before = actor.find(*kind, name).await?;
    let patch = Value::Object(patch.clone());
    if *kind == kinds::NODE {
        let adds_taints = patch["spec"]["taints"].as_array().into_iter().flatten().any(|taint| {
            let mut present = before.data["spec"]["taints"].as_array().into_iter().flatten();
            !present.any(|old| old["key"] == taint["key"] && old["effect"] == taint["effect"])
        });
        cordon::guard(actor, name, adds_taints || patch["spec"]["unschedulable"] == true).await?;
    }
    // Custom resources take no strategic merge.
    let patch = if *kind == kinds::SCALER {
        Patch::Merge(patch)
    } else {
        Patch::Strategic(patch)
    };
    let after = actor
        .patch(*kind, name, &patch)
        .await
        .map_err(|error| without_object(*kind, error))?;
    // A dry run leaves the version as it was in any case.
    let unchanged = after == before;
    Ok(format!(
        "{kind}/{name} patched{}",
        if unchanged { " (no change)" } else { "" }
    ))
}

/// When it refuses a patch, the API server quotes the whole patched object: noise, and for a Secret its values.
fn without_object(kind: kinds::Kind, error: Error) -> Error {
    let Error::Refused(message) = error else { return error };
    Error::Refused(
        match message
            .split_once("patch: Invalid value: ")
            .and_then(|(_, rest)| rest.rsplit_once("\": "))
        {
            Some((_, cause)) => format!("the patch is invalid for a {kind}: {cause}"),
            None => message,
        },
    )
}
