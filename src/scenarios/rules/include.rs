//! `{from: PATH}` among an app's manifests: the objects of a team's own files.

use serde::Deserialize;
use serde_json::{Value, json};

use super::app;
use crate::util::input::{self, Invalid};

/// A Scenario must fit into etcd.
const MAX_BYTES: usize = 1 << 20;

/// Gives the name and the bytes of the file at a path, or of each manifest file in the folder there.
pub type Files<'a> = &'a dyn Fn(&str) -> Result<Vec<(String, Vec<u8>)>, String>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Include {
    from: String,
    /// Each a `Kind` or a `Kind/name`.
    #[serde(default)]
    skip: Vec<String>,
}

pub fn is_one(entry: &Value) -> bool {
    entry.get("from").is_some() && entry.get("kind").is_none()
}

/// Each entry becomes one `List`, so that the others keep their places in complaints.
pub fn expand(app: &mut Value, files: Files<'_>) -> Result<(), Invalid> {
    let entries = app
        .get_mut("manifests")
        .and_then(Value::as_array_mut)
        .into_iter()
        .flatten();
    let mut bytes = 0;
    for (index, entry) in entries.enumerate().filter(|(_, entry)| is_one(entry)) {
        let in_place = |invalid: Invalid| invalid.within(&format!("manifests[{index}]"));
        let include: Include = input::with_defaults(entry, input::decode).map_err(in_place)?;
        let objects = include
            .objects(files)
            .map_err(|why| in_place(Invalid::new("from", why)))?;
        *entry = json!({"kind": "List", "items": objects});
        bytes += entry.to_string().len();
        if bytes > MAX_BYTES {
            return Err(in_place(Invalid::new("from", "the included objects are over 1 MiB")));
        }
    }
    Ok(())
}

impl Include {
    fn objects(&self, files: Files<'_>) -> Result<Vec<Value>, String> {
        let (mut objects, mut unused) = (Vec::new(), Vec::from_iter(&self.skip));
        for (file, bytes) in files(&self.from)? {
            let documents = input::documents(&bytes).map_err(|invalid| format!("{file}: {invalid}"))?;
            let found = input::flatten_lists(documents);
            unused.retain(|skip| !found.iter().any(|object| is_named(object, skip)));
            for object in found.iter().filter(|object| !self.skips(object)) {
                if object["kind"].is_null() {
                    return Err(format!("{file} is no manifest: it has no kind"));
                }
                app::deployable(object, "validation")
                    .map_err(|invalid| format!("{file}: {} (`skip` can leave it out): {invalid}", reference(object)))?;
                objects.push(escaped(object));
            }
        }
        if let Some(wrong) = unused.first() {
            return Err(format!("{} holds no {wrong} to skip", self.from));
        }
        if objects.is_empty() {
            return Err(format!("{} holds no object to deploy", self.from));
        }
        Ok(objects)
    }

    fn skips(&self, object: &Value) -> bool {
        let kind = object["kind"].as_str().unwrap_or_default();
        let hooks = object["metadata"]["annotations"]["helm.sh/hook"].as_str();
        let runs_at_install = |hooks: &str| hooks.contains("-install");
        ["Namespace", "Kustomization"].contains(&kind)
            || hooks.is_some_and(|hooks| !runs_at_install(hooks))
            || self.skip.iter().any(|skip| is_named(object, skip))
    }
}

fn is_named(object: &Value, skip: &str) -> bool {
    skip.eq_ignore_ascii_case(object["kind"].as_str().unwrap_or_default())
        || skip.eq_ignore_ascii_case(&reference(object))
}

fn reference(object: &Value) -> String {
    [&object["kind"], &object["metadata"]["name"]]
        .map(|part| part.as_str().unwrap_or("?"))
        .join("/")
}

/// The files' own `${…}` are no variables of the scenario.
fn escaped(value: &Value) -> Value {
    let escape = |text: &str| text.replace("${", "$${");
    match value {
        Value::String(text) => escape(text).into(),
        Value::Array(items) => items.iter().map(escaped).collect(),
        Value::Object(fields) => fields
            .iter()
            .map(|(key, value)| (escape(key), escaped(value)))
            .collect(),
        scalar => scalar.clone(),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::scenarios::rules::variables::Variables;

    fn included(entry: Value, text: &str) -> Result<Vec<String>, Invalid> {
        let mut app = json!({"manifests": [entry]});
        expand(&mut app, &|path| Ok(vec![(path.to_owned(), text.into())]))?;
        Ok(app["manifests"][0]["items"]
            .as_array()
            .unwrap()
            .iter()
            .map(reference)
            .collect())
    }

    #[test]
    fn helm_output_loses_its_tests_and_what_is_skipped_and_a_wrong_object_is_named() {
        let text = "---\n# Source: a\n---\n{kind: ConfigMap, metadata: {name: a}}\n---\n\
            {kind: Pod, metadata: {name: t, annotations: {helm.sh/hook: test}}}\n---\n{kind: ClusterRole, metadata: {name: r}}";
        assert_eq!(
            included(json!({"from": "f", "skip": ["clusterrole"]}), text).unwrap(),
            ["ConfigMap/a"]
        );
        let refusal = included(json!({"from": "f"}), text).unwrap_err().to_string();
        assert!(refusal.starts_with("manifests[0].from: f: ClusterRole/r"), "{refusal}");
        assert!(included(json!({"from": "f"}), "# nothing").is_err());
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]
        #[test]
        fn included_text_comes_through_the_variables_unchanged(text in "[${}a ]{0,12}") {
            let object = json!({&text: [text]});
            prop_assert_eq!(Variables(Default::default()).fill(&escaped(&object)).unwrap(), object);
        }
    }
}
