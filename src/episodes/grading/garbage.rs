//! What Kubernetes will delete by itself: an object that only a finalizer keeps, or whose owner will not last.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use super::inventory::Entry;
use crate::objects::kinds;

/// Owners may own each other in a ring.
const MAX_OWNERS: usize = 8;

/// Why the object will go, if it will. `entries` are the namespace's lasting objects.
pub fn doom(object: &ObjectMeta, entries: &[Entry<'_>]) -> Option<String> {
    if object.deletion_timestamp.is_some() {
        return Some("has been deleted".to_owned());
    }
    let mut generation = vec![object];
    for _ in 0..MAX_OWNERS {
        let mut next = Vec::new();
        for owner in generation.iter().flat_map(|it| it.owner_references.iter().flatten()) {
            let (kind, name) = (owner.kind.as_str(), &owner.name);
            let listed = entries
                .iter()
                .find(|it| it.kind == kind && it.metadata.name.as_ref() == Some(name));
            // A custom resource is not listed either, but it belongs to an operator and lasts.
            let is_built_in = kinds::ALL.iter().any(|known| known.name == kind);
            match listed {
                Some(entry) if entry.metadata.deletion_timestamp.is_none() => next.push(entry.metadata),
                _ if is_built_in => {
                    return Some(format!("depends on the owner {kind}/{name}, and goes when that does"));
                }
                _ => {}
            }
        }
        next.sort_by_key(|it| std::ptr::from_ref(*it));
        next.dedup_by_key(|it| std::ptr::from_ref(*it));
        generation = next;
    }
    None
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::episodes::grading::small_app::{SmallApp, at};

    fn owned_by(kind: &str, name: &str) -> Value {
        json!({"metadata": {"ownerReferences": [{"apiVersion": "", "kind": kind, "name": name, "uid": ""}]}})
    }

    #[test]
    fn an_object_goes_with_a_pod_that_owns_it_through_any_others() {
        let deleted = json!({"metadata": {"deletionTimestamp": at(1)}});
        let of_the_store = || owned_by("StatefulSet", "db");
        for (claim, store, words) in [
            (json!({}), deleted.clone(), ""),
            (of_the_store(), json!({}), ""),
            (of_the_store(), owned_by("PersistentVolumeClaim", "data"), ""),
            (owned_by("PostgresCluster", "db"), json!({}), ""),
            (deleted.clone(), json!({}), "has been deleted"),
            (owned_by("Pod", "db-0"), json!({}), "owner Pod/db-0"),
            (
                of_the_store(),
                owned_by("ReplicaSet", "api-1"),
                "owner ReplicaSet/api-1",
            ),
            (of_the_store(), deleted, "owner StatefulSet/db"),
        ] {
            let app = SmallApp::new().patched("PersistentVolumeClaim/data", claim);
            let inventory = app.patched("StatefulSet/db", store).inventory();
            let found = doom(&inventory.claims[0].metadata, &inventory.entries()).unwrap_or_default();
            assert!(
                found.contains(words) && found.is_empty() == words.is_empty(),
                "no {words:?} in {found:?}"
            );
        }
    }
}
