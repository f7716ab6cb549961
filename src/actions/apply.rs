//! `apply`

use kube::api::{Patch, PatchParams};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{ActionKind, Actor, Effect, Error, Mode, Output, Scope, Target, patch_params, send_patch, types::Manifest};
use crate::{
    objects::labels,
    util::input::{self, Invalid},
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(inline, !deny_unknown_fields)]
pub struct Apply {
    /// An object, a List, or YAML text with one or more documents.
    #[schemars(extend("type" = ["object", "string"]))]
    pub manifest: Value,
}

impl ActionKind for Apply {
    const DESCRIPTION: &str = "Creates or updates objects by server-side apply.";
    const EFFECT: Effect = Effect::Repeatable;
    const SCOPE: Scope = Scope::Namespace;
    const WAITS: bool = false;

    fn example() -> Value {
        json!({"manifest": {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "notes"}, "data": {"a": "b"}}})
    }

    fn target(&self) -> Target<'_> {
        Target::None
    }

    fn validate(&self) -> Result<(), Invalid> {
        self.objects().map(drop)
    }

    async fn run(&self, actor: &mut Actor<'_>, _: Mode) -> Output {
        let mut manifests = self.objects().map_err(|invalid| Error::Refused(invalid.to_string()))?;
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
}

impl Apply {
    const MAX_OBJECTS: usize = 20;

    pub fn objects(&self) -> Result<Vec<Manifest>, Invalid> {
        let documents = match &self.manifest {
            Value::String(text) => input::documents(text.as_bytes()).map_err(|invalid| invalid.within("manifest"))?,
            other => vec![other.clone()],
        };
        let objects = input::flatten_lists(documents);
        if !(1..=Self::MAX_OBJECTS).contains(&objects.len()) {
            return Err(Invalid::new(
                "manifest",
                format!("must hold from 1 to {} objects", Self::MAX_OBJECTS),
            ));
        }
        objects
            .into_iter()
            .map(|object| Manifest::parse(object).map_err(|invalid| invalid.within("manifest")))
            .collect()
    }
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
