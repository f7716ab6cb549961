//! `apply`

use kube::api::{Patch, PatchParams};

use super::{
    Actor, Error, Output, patch_params, send_patch,
    types::{Apply, Manifest},
};
use crate::objects::labels;

pub async fn run(actor: &mut Actor<'_>, action: &Apply) -> Output {
    let mut manifests = action
        .objects()
        .map_err(|invalid| Error::Refused(invalid.to_string()))?;
    // Everything is tried before anything is written, so that a refusal changes nothing.
    let dry_run = PatchParams {
        force: true,
        ..patch_params().dry_run()
    };
    for manifest in &mut manifests {
        check_reach(manifest, actor.namespace)?;
        if let Some(fields) = manifest.object.as_object_mut() {
            fields.entry("apiVersion").or_insert(manifest.kind.api_version.into());
        }
        let patch = Patch::Apply(manifest.object.clone());
        send_patch::run(&actor.api(manifest.kind), &manifest.name, &dry_run, &patch).await?;
    }
    let mut lines = Vec::new();
    for Manifest { kind, name, object } in manifests {
        actor.patch(kind, &name, &Patch::Apply(object)).await?;
        lines.push(format!("{kind}/{name} applied"));
    }
    Ok(lines.join("\n"))
}

fn check_reach(Manifest { kind, name, object }: &Manifest, namespace: &str) -> Result<(), Error> {
    let refusal = match object["metadata"]["namespace"].as_str() {
        _ if !kind.is_namespaced() => format!("apply works inside the namespace; use patch for a {kind}"),
        _ if !labels::is_object_name(name) => {
            "metadata.name must be lower-case letters, digits, '-' and '.'".to_owned()
        }
        Some(other) if other != namespace && !other.is_empty() => {
            format!("{kind}/{name} names namespace {other:?}, and actions reach only {namespace}")
        }
        _ => return Ok(()),
    };
    Err(Error::Refused(refusal))
}
