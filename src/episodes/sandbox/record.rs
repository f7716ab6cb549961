//! In a team's own namespace each write is recorded before it is made, and taken back at the end.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result, anyhow, ensure};
use kube::{Client, ResourceExt, api::ListParams};
use serde_json::{Value, json};

use super::{Writer, existing_namespace::ExistingNamespace};
use crate::{
    cluster::{
        self, Cluster, KubeContext,
        journal::{self, Intent, NotRecorded},
        undo::{Progress, Undoer},
    },
    episodes::{
        EpisodeRef,
        crd::{Episode, EpisodeStatus},
        rules::restore,
    },
    faults::rules::{blast_radius, victims::Cap},
    objects::{
        kinds::Kind,
        labels,
        undo::{self, irreversible, record::Edit},
    },
    scenarios::rules::resolved::Allowance,
};

/// The records are kept in the Episode's status, and etcd takes no object over 1.5 MiB.
const MAX_RECORD_BYTES: usize = 768 * 1024;
/// A revision that has pods for this long after the undo belongs to a rollout that is going nowhere.
const ROLLOUT_LIMIT: Duration = Duration::from_secs(120);

/// The same client, with each write recorded in the Episode first.
pub fn recording(cluster: &Arc<Cluster>, episode_ref: EpisodeRef<'_>, client: Client, writer: Writer) -> Client {
    let (cluster, id, namespace) = (
        cluster.clone(),
        episode_ref.episode.name_any(),
        episode_ref.namespace.to_owned(),
    );
    journal::recording(client, move |intent| {
        let (cluster, id, namespace) = (cluster.clone(), id.clone(), namespace.clone());
        async move {
            irreversible::check(intent.edit.kind, &intent.before, &intent.after)
                .map_err(|refusal| NotRecorded::Refused(refusal.0))?;
            if writer == Writer::Scenario {
                check_cap(&cluster, &namespace, &intent)?;
            }
            append(&cluster, &id, intent.edit).await
        }
    })
}

fn check_cap(cluster: &Cluster, namespace: &str, Intent { edit, before, after }: &Intent) -> Result<(), NotRecorded> {
    let snapshot = cluster.caches.snapshot(namespace).map_err(anyhow::Error::from)?;
    let found = cluster
        .caches
        .namespaces
        .get("", namespace)
        .ok_or_else(|| anyhow!("there is no namespace {namespace}"))?;
    let cap =
        Cap::of(&found.metadata, cluster.settings.max_percent).map_err(|refusal| NotRecorded::Refused(refusal.0))?;
    blast_radius::check(edit.kind, before, after, &snapshot, cap).map_err(|refusal| NotRecorded::Refused(refusal.0))
}

/// The caller holds the episode's lock.
pub async fn append(cluster: &Cluster, id: &str, edit: Edit) -> Result<(), NotRecorded> {
    let api = cluster.system_api::<Episode>();
    let mut episode = api.get(id).await.doing("reading the episode")?;
    let status = episode.status.get_or_insert_default();
    status.edits.push(edit);
    if json!([status.edits, status.objects]).to_string().len() > MAX_RECORD_BYTES {
        let why = format!(
            "an episode's changes may take at most {} KiB to record",
            MAX_RECORD_BYTES >> 10
        );
        return Err(NotRecorded::Refused(why));
    }
    Ok(cluster::write_status(&api, &episode)
        .await
        .doing("recording the change")
        .map(drop)?)
}

async fn list(client: &Client, episode_ref: EpisodeRef<'_>) -> Result<Vec<(Kind, Value)>> {
    let mut objects = Vec::new();
    for kind in undo::KINDS {
        let listed = cluster::dynamic(client, kind, episode_ref.namespace)
            .list(&ListParams::default())
            .await;
        objects.extend(
            listed
                .doing(&format!("listing {}", kind.plural))?
                .iter()
                .map(|object| (kind, json!(object))),
        );
    }
    objects.retain(|(kind, object)| {
        episode_ref
            .rules
            .scope
            .as_ref()
            .is_none_or(|scope| scope.covers(*kind, object))
    });
    Ok(objects)
}

/// Kubernetes does not record who made a change. So where kubectl may write, all in the scope is compared at the end.
pub async fn objects_in_scope(deployer: &Client, episode_ref: EpisodeRef<'_>) -> Result<Vec<Value>> {
    if !episode_ref
        .rules
        .scope
        .as_ref()
        .is_some_and(|scope| scope.allow.contains(&Allowance::Kubectl))
    {
        return Ok(Vec::new());
    }
    let listed = list(deployer, episode_ref).await?;
    let objects: Vec<Value> = listed
        .iter()
        .map(|(kind, object)| restore::record(*kind, object))
        .collect();
    let bytes = json!(objects).to_string().len();
    ensure!(
        bytes <= MAX_RECORD_BYTES,
        "the objects in the episode's scope take {} KiB, and at most {} KiB can be recorded to put back",
        bytes >> 10,
        MAX_RECORD_BYTES >> 10
    );
    Ok(objects)
}

/// Takes the next step of the undo, and notes it in `status`. The caller stores that before it calls again.
///
/// For when the agent's rights are gone and the episode's faults have been undone. Returns what it is waiting for.
pub async fn restore(sandbox: &ExistingNamespace<'_>, status: &mut EpisodeStatus) -> Result<Option<String>> {
    let (cluster, episode_ref) = (sandbox.cluster, sandbox.episode_ref);
    let namespace = cluster.caches.namespaces.get("", episode_ref.namespace);
    let is_gone = namespace.is_none_or(|found| found.metadata.deletion_timestamp.is_some());
    if status.edits.is_empty() && status.objects.is_empty() || is_gone && cluster.caches.check_fresh().is_ok() {
        return Ok(None);
    }
    let names = undo::objects(&status.edits)
        .into_iter()
        .map(|(kind, name)| format!("{kind}/{name}"));
    let names = Some(names.collect::<Vec<String>>().join(", ")).filter(|names| !names.is_empty());
    let putting_back = format!("putting back {}", names.as_deref().unwrap_or("the episode's scope"));
    let client = sandbox.restoring_client().await.context(putting_back.clone())?;
    if !status.objects.is_empty() {
        status.edits = restore::differences(
            &status.objects,
            &list(&client, episode_ref).await?,
            episode_ref.created(),
        );
        status.objects.clear();
        return Ok(Some("the changes have been found".to_owned()));
    }
    let snapshot = cluster.caches.snapshot(episode_ref.namespace)?;
    let edits = [
        status.edits.clone(),
        restore::autoscaled(&status.edits, &episode_ref.rules.workloads, &snapshot),
    ]
    .concat();
    let undoer = Undoer {
        client: &client,
        namespace: episode_ref.namespace,
        field_manager: labels::DEPLOYER,
        edits: &edits,
    };
    let Some(restored) = &mut status.restored else {
        status.restored = Some(undoer.restore_objects().await.doing(&putting_back)?);
        return Ok(Some("the objects are back, and their pods are next".to_owned()));
    };
    let kept = match undoer.replace_pods(restored.at).await.doing("replacing pods")? {
        Progress::Waiting(what) => return Ok(Some(what)),
        Progress::Done(kept) => kept,
    };
    // An uninstall cannot wait for a rollout, and may have taken the right already.
    let in_use = match cluster.settings.uninstalling {
        true => undoer.remove_revisions().await.ok().flatten(),
        false => match undoer
            .remove_revisions()
            .await
            .doing("removing the episode's revisions")?
        {
            Some(what) if cluster.clock.now().since(restored.at) < ROLLOUT_LIMIT => return Ok(Some(what)),
            in_use => in_use,
        },
    };
    restored.left.extend(kept.into_iter().chain(in_use));
    status.edits.clear();
    Ok(Some("the episode's rights are being revoked".to_owned()))
}
