//! The repair `{restore: Kind/name}`: the action that puts an object back as it was deployed.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::Deserialize;
use serde_json::{Value, json};

use super::Step;
use crate::{
    actions::types::Manifest,
    objects::kinds::{self, Kind},
    util::input::{self, Invalid},
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Restore {
    restore: String,
}

pub fn action(written: &Value, objects: &[Manifest], steps: &[Step]) -> Result<Value, Invalid> {
    let Restore { restore } = input::decode(written)?;
    let (kind, name) = kinds::parse_reference(&restore).map_err(|why| Invalid::new("restore", why))?;
    let is_it = |its_kind: Kind, its_name: &str| (its_kind, its_name) == (kind, name);
    let was_deleted = (steps.iter()).any(|step| matches!(step, Step::Delete(it) if is_it(it.kind, &it.name)));
    let was_created = (steps.iter()).any(|step| matches!(step, Step::Create(it) if is_it(it.kind, &it.name)));
    match objects.iter().find(|it| is_it(it.kind, &it.name)) {
        Some(first) if was_deleted && !was_created => Ok(json!({"action_type": "apply", "manifest": first.object})),
        Some(first) => {
            Ok(json!({"action_type": "patch", "resource_type": kind, "name": name, "patch": replacing(first)}))
        }
        None if was_created => Ok(json!({"action_type": "delete", "resource_type": kind, "name": name})),
        None => {
            let names = Vec::from_iter(objects.iter().filter(|it| it.kind == kind).map(|it| &it.name));
            let unknown = input::unknown(kind.name, name, &names);
            Err(Invalid::new(
                "restore",
                format!("only what the scenario deploys can be restored: {unknown}"),
            ))
        }
    }
}

/// A patch that also takes away what a fault has added.
fn replacing(Manifest { kind, object, .. }: &Manifest) -> Value {
    let whole = |map: &Value| {
        let mut fields = map.as_object().cloned().unwrap_or_default();
        // Custom resources take no strategic merge.
        fields.extend((*kind != kinds::SCALER).then(|| ("$patch".to_owned(), "replace".into())));
        Value::Object(fields)
    };
    let mut patch = json!({"metadata": {"labels": whole(&object["metadata"]["labels"])}});
    let fields = object.as_object().into_iter().flatten();
    for (name, value) in
        fields.filter(|(name, _)| !["apiVersion", "kind", "metadata", "stringData"].contains(&name.as_str()))
    {
        patch[name] = if value.is_object() { whole(value) } else { value.clone() };
    }
    if [kinds::CONFIG_MAP, kinds::SECRET].contains(kind) {
        patch["data"] = whole(&object["data"]);
    }
    for (key, text) in object["stringData"].as_object().into_iter().flatten() {
        patch["data"][key] = BASE64_STANDARD.encode(text.as_str().unwrap_or_default()).into();
    }
    patch
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_patches_applies_or_deletes_by_what_the_faults_did() {
        let secret = json!({"kind": "Secret", "metadata": {"name": "a"}, "stringData": {"k": "v"}});
        let deployed = [Manifest::parse(secret.clone()).unwrap()];
        let restored = |objects: &[Manifest], step: Value| {
            action(
                &json!({"restore": "secret/a"}),
                objects,
                &[Step::read(step, "ns").unwrap()],
            )
        };
        let patched = json!({"do": "patch", "kind": "Secret", "name": "a", "patch": {}});
        assert_eq!(
            restored(&deployed, patched.clone()).unwrap()["patch"]["data"],
            json!({"$patch": "replace", "k": "dg=="})
        );
        assert_eq!(
            restored(&deployed, json!({"do": "delete", "kind": "Secret", "name": "a"})).unwrap()["manifest"],
            secret
        );
        assert_eq!(
            restored(&[], json!({"do": "create", "manifest": secret})).unwrap()["action_type"],
            "delete"
        );
        assert_eq!(restored(&[], patched).unwrap_err().field, "restore");
    }
}
