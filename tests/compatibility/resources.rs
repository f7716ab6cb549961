//! The custom resources.

use std::{fs, path::Path};

use serde_json::Value;

use crate::{
    assert_only_exceptions, document, entries, generated, items, released,
    schema::{self, Writer},
};

fn documents(folder: &Path) -> Vec<Value> {
    fs::read_dir(folder)
        .unwrap()
        .map(|entry| document(&entry.unwrap().path()))
        .collect()
}

/// A CRD's spec, and the version of it that is served under this `apiVersion`.
#[track_caller]
fn served<'a>(definitions: &'a [Value], api_version: &str, kind: &Value) -> (&'a Value, &'a Value) {
    let (group, version) = api_version.split_once('/').unwrap();
    let mut specs = definitions.iter().map(|definition| &definition["spec"]);
    let found = specs
        .find(|spec| spec["group"] == group && spec["names"]["kind"] == *kind)
        .and_then(|spec| {
            let version = items(&spec["versions"])
                .iter()
                .find(|found| found["name"] == version && found["served"] == true);
            Some((spec, version?))
        });
    found.unwrap_or_else(|| panic!("{kind} of {api_version} is not served"))
}

#[test]
fn the_crds_accept_all_that_they_accepted() {
    let (definitions, mut found) = (documents(&generated().path().join("crds")), Vec::new());
    for definition in items(&document(&released("crds.json"))) {
        let (old_spec, old) = (&definition["spec"], &definition["spec"]["versions"][0]);
        let api_version = format!(
            "{}/{}",
            old_spec["group"].as_str().unwrap(),
            old["name"].as_str().unwrap()
        );
        let kind = &old_spec["names"]["kind"];
        let (spec, new) = served(&definitions, &api_version, kind);
        assert_eq!(
            (&spec["scope"], &spec["names"]["plural"]),
            (&old_spec["scope"], &old_spec["names"]["plural"])
        );
        for (name, subresource) in entries(&old["subresources"]) {
            assert_eq!(new["subresources"][name], *subresource, "{kind}/{name}");
        }
        let [old, new] = [old, new].map(|version| &version["schema"]["openAPIV3Schema"]);
        found.extend(schema::breaks(kind.as_str().unwrap(), old, new, Writer::User));
    }
    assert_only_exceptions("crds", found);
}

/// There are no exceptions: no step can mend an object that is already stored.
#[test]
fn the_crds_neither_prune_nor_refuse_a_stored_resource() {
    let definitions = documents(&generated().path().join("crds"));
    for mut stored in documents(&released("resources")) {
        let (_, version) = served(&definitions, stored["apiVersion"].as_str().unwrap(), &stored["kind"]);
        let place = format!("{} {}", stored["kind"], stored["metadata"]["name"]);
        // The API server has a schema of its own for the rest.
        stored
            .as_object_mut()
            .unwrap()
            .retain(|key, _| key == "spec" || key == "status");
        let found = schema::misfits(&place, &stored, &version["schema"]["openAPIV3Schema"]);
        assert!(found.is_empty(), "{found:#?}");
    }
}
