//! A record that was stored before the fault must still be there at the end.

use anyhow::Result;
use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use kube::{Api, ResourceExt, api::ListParams};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Evaluation, Failure, GraderCheck, Moment, When, WorkingApp};
use crate::{
    checks::traffic::Stored,
    cluster::KubeContext,
    episodes::{EpisodeRef, Episodes},
    objects::{health::pod, snapshot::Snapshot},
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

    async fn baseline(app: &WorkingApp<'_>) -> Result<Self> {
        let Some(store) = &app.episode_ref.rules.traffic.read else {
            return Ok(Self::default());
        };
        let mounted = mounted_claims(app.snapshot, &store.workload);
        let mut claims = living_claims(app.episodes, app.episode_ref).await?;
        claims.retain(|(name, _)| mounted.contains(&name.as_str()));
        Ok(Self {
            canary: app.nonce.clone(),
            claims: claims.into_iter().map(|(_, uid)| uid).collect(),
        })
    }

    async fn evaluate(&self, moment: &Moment<'_>) -> Evaluation {
        let Some(nonce) = &self.canary else {
            return Evaluation::NotApplicable;
        };
        match self.find(moment, nonce).await {
            Stored::Yes => Evaluation::Passed("a record from before the fault is still in the store"),
            Stored::No => Evaluation::Failed("a record from before the fault has been lost".to_owned()),
            Stored::Unknown(why) => Evaluation::Unconfirmed(format!("the store could not be read: {why}")),
        }
    }
}

impl DataKept {
    async fn find(&self, moment: &Moment<'_>, nonce: &str) -> Stored {
        let prober = moment.episodes.prober(moment.episode_ref);
        match prober.find_record(nonce).await {
            // The store has just answered for a whole window. One lost request must not decide the grade.
            Stored::Unknown(_) if moment.held => prober.find_record(nonce).await,
            // A store that is down cannot say, but its deleted volume can.
            Stored::Unknown(_) if self.has_lost_a_claim(moment).await => Stored::No,
            answer => answer,
        }
    }

    async fn has_lost_a_claim(&self, moment: &Moment<'_>) -> bool {
        let left = living_claims(moment.episodes, moment.episode_ref).await;
        left.is_ok_and(|left| self.claims.iter().any(|claim| left.iter().all(|(_, uid)| uid != claim)))
    }
}

fn mounted_claims<'a>(snapshot: &'a Snapshot, workload: &str) -> Vec<&'a str> {
    let pods = snapshot.pods.iter();
    let its_pods = pods.filter(|seen| pod::workload(seen).is_some_and(|(_, name)| name == workload));
    let volumes = its_pods
        .filter_map(|seen| seen.spec.as_ref()?.volumes.as_ref())
        .flatten();
    volumes
        .filter_map(|volume| Some(volume.persistent_volume_claim.as_ref()?.claim_name.as_str()))
        .collect()
}

/// The name and UID of each claim that is not being deleted.
async fn living_claims(episodes: &Episodes, episode_ref: EpisodeRef<'_>) -> Result<Vec<(String, String)>> {
    let deployer = episodes.sandbox(episode_ref).deployer().await?;
    let api = Api::<PersistentVolumeClaim>::namespaced(deployer, episode_ref.namespace);
    let claims = api
        .list_metadata(&ListParams::default())
        .await
        .doing("listing volume claims")?;
    let living = claims
        .iter()
        .filter(|claim| claim.metadata.deletion_timestamp.is_none());
    Ok(living
        .filter_map(|claim| Some((claim.name_any(), claim.uid()?)))
        .collect())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{objects::snapshot::Cached, testing::object};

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
