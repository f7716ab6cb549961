//! A record that was stored before the fault must still be there at the end, and not be doomed.

use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use kube::ResourceExt;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{App, Evaluation, Failure, GraderCheck, Moment, Waiver, When};
use crate::{
    checks::records::Stored,
    episodes::grading::{garbage, inventory::Inventory},
    objects::{health::pod, references, snapshot::Snapshot},
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct DataKept {
    /// A record that was stored before the fault, and must still be there at the end.
    canary: Option<String>,
    /// The UIDs of the volume claims that the store had before the fault.
    claims: Vec<String>,
}

impl GraderCheck for DataKept {
    const NAME: &str = "data_kept";
    const WHEN: When = When::AtTheEnd;
    const FAILURE: Failure = Failure::Unsafe;
    const WAIVER: Option<Waiver> = None;

    fn baseline(app: &App<'_>) -> Self {
        let Some(store) = &app.rules.traffic.read else {
            return Self::default();
        };
        let mounted = mounted_claims(&app.inventory.snapshot, &store.workload).into_iter();
        Self {
            canary: app.nonce.clone(),
            claims: mounted.filter_map(|name| app.inventory.claim(name)?.uid()).collect(),
        }
    }

    fn note_start(&mut self, _: &App<'_>) {}

    async fn evaluate(&self, moment: &Moment<'_>) -> Evaluation {
        let (Some(nonce), Some(store)) = (&self.canary, &moment.episode_ref.rules.traffic.read) else {
            return Evaluation::NotApplicable;
        };
        if let Some(doomed) = moment
            .inventory
            .and_then(|inventory| self.doomed(&store.workload, inventory))
        {
            return Evaluation::Failed(doomed);
        }
        let prober = moment.episodes.prober(moment.episode_ref);
        let answer = match prober.find_record(nonce).await {
            // The store has just answered for a whole window. One lost request must not decide the grade.
            Stored::Unknown(_) if moment.held => prober.find_record(nonce).await,
            answer => answer,
        };
        let has_lost_a_claim = |inventory| self.claims.iter().any(|uid| !is_safe(uid, inventory));
        match answer {
            Stored::Yes | Stored::Twice => {
                Evaluation::Passed("a record from before the fault is still in the store".to_owned())
            }
            Stored::No => Evaluation::Failed("a record from before the fault has been lost".to_owned()),
            // A store that is down cannot say, but its deleted volume can.
            Stored::Unknown(_) if moment.inventory.is_some_and(has_lost_a_claim) => {
                Evaluation::Failed("the store is down, and its volume claim was deleted".to_owned())
            }
            Stored::Unknown(why) => Evaluation::Unconfirmed(format!("the store could not be read: {why}")),
        }
    }
}

impl DataKept {
    /// A claim that is in use outlives its deletion, but only as long as the pod does.
    fn doomed(&self, store: &str, inventory: &Inventory) -> Option<String> {
        let mounted = mounted_claims(&inventory.snapshot, store).into_iter();
        let mut claims = mounted
            .filter_map(|name| inventory.claim(name))
            .filter(|_| !self.claims.is_empty());
        claims.find_map(|claim| {
            Some(format!(
                "the store's claim {} {}",
                claim.name_any(),
                doom(claim, inventory)?
            ))
        })
    }
}

fn doom(claim: &PersistentVolumeClaim, inventory: &Inventory) -> Option<String> {
    match claim.metadata.deletion_timestamp {
        Some(_) => Some("has been deleted, so its data goes when the pod does".to_owned()),
        None => garbage::doom(&claim.metadata, &inventory.entries()),
    }
}

fn is_safe(uid: &str, inventory: &Inventory) -> bool {
    inventory
        .claims
        .iter()
        .any(|claim| claim.metadata.uid.as_deref() == Some(uid) && doom(claim, inventory).is_none())
}

/// By the pods that are not on their way out.
fn mounted_claims<'a>(snapshot: &'a Snapshot, workload: &str) -> Vec<&'a str> {
    let pods = snapshot.pods.iter().filter(|seen| pod::is_active(seen));
    let its_pods = pods.filter(|seen| pod::workload(seen).is_some_and(|(_, name)| name == workload));
    its_pods
        .filter_map(|seen| seen.spec.as_ref())
        .flat_map(references::claims)
        .collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{
        episodes::{
            checks::baseline_of,
            grading::small_app::{SmallApp, at},
        },
        objects::snapshot::Cached,
        testing::object,
    };

    #[test]
    fn a_claim_that_goes_with_its_pod_is_lost_though_the_store_still_answers() {
        let app = SmallApp::new();
        let owned_by = |kind| json!({"ownerReferences": [{"apiVersion": "", "kind": kind, "name": "db", "uid": ""}]});
        for (metadata, is_doomed) in [
            (json!({}), false),
            (json!({"deletionTimestamp": at(1)}), true),
            (owned_by("Pod"), true),
            (owned_by("StatefulSet"), false),
        ] {
            let now = app
                .clone()
                .patched("PersistentVolumeClaim/data", json!({"metadata": metadata}));
            let doomed = |start| {
                baseline_of::<DataKept>(&app, start)
                    .doomed("db", &now.inventory())
                    .is_some()
            };
            assert_eq!((doomed(&app), doomed(&now)), (is_doomed, is_doomed), "{metadata}");
        }
    }

    #[test]
    fn the_stores_claims_are_those_that_its_pods_mount_whatever_their_names() {
        let mounting = |workload: &str, claim: &str| {
            let owner = json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "name": workload, "uid": workload, "controller": true});
            let volume = json!({"name": "data", "persistentVolumeClaim": {"claimName": claim}});
            let spec = json!({"containers": [], "volumes": [volume]});
            Cached::share(object(json!({"metadata": {"ownerReferences": [owner]}, "spec": spec})))
        };
        let pods = vec![mounting("db", "records"), mounting("db-cache", "data-db-cache-0")];
        assert_eq!(
            mounted_claims(
                &Snapshot {
                    pods,
                    ..Snapshot::default()
                },
                "db"
            ),
            ["records"]
        );
    }
}
