//! An episode in a team's own namespace: recorded before, and put back after.

use std::collections::BTreeMap;

use anyhow::{Result, bail, ensure};
use k8s_openapi::api::core::v1::Pod;
use kube::{
    Api, Client, ResourceExt,
    api::{DeleteParams, DynamicObject, ListParams},
};
use serde_json::{Value, json};

use super::{Play, sandbox};
use crate::{
    clock::Time,
    cluster::{self, Cluster, Doing, caches::Write},
    health::Workload,
    input,
    model::{kinds::Kind, labels},
    scenario::restore::{self, Restore},
    snapshot::Snapshot,
};

/// The record is kept in the Episode's status, and etcd takes no object over 1.5 MiB.
const MAX_RECORD_BYTES: usize = 768 * 1024;

/// Why no episode may play in the namespace, if none may.
pub fn refusal(cluster: &Cluster, name: &str) -> Option<String> {
    match cluster.caches.namespaces.get("", name) {
        None => Some(format!("there is no namespace {name}")),
        Some(found) if labels::is_true(&found.metadata, labels::ENABLED) => None,
        Some(_) => Some(format!("namespace {name} is not labelled {}=true", labels::ENABLED)),
    }
}

/// The present sizes of the named workloads or, where none is named, of all that want replicas.
pub fn sizes(snapshot: &Snapshot, named: &BTreeMap<String, i32>) -> Result<BTreeMap<String, i32>> {
    let running = Workload::all(snapshot).map(|found| (found.name().to_owned(), found.counts().wanted));
    let mut sizes: BTreeMap<String, i32> = running.filter(|(_, size)| *size > 0).collect();
    if let Some(wrong) = named.keys().find(|name| !sizes.contains_key(*name)) {
        bail!("{}", input::unknown("running workload", wrong, &Vec::from_iter(sizes.keys())));
    }
    sizes.retain(|name, _| named.is_empty() || named.contains_key(name));
    ensure!(!sizes.is_empty(), "the namespace has no Deployment or StatefulSet that wants replicas");
    Ok(sizes)
}

async fn list(client: &Client, namespace: &str) -> Result<Vec<(Kind, Value)>> {
    let mut objects = Vec::new();
    for kind in restore::KINDS {
        let listed = cluster::dynamic(client, kind, namespace).list(&ListParams::default()).await;
        objects.extend(listed.doing(&format!("listing {}", kind.plural))?.iter().map(|object| (kind, json!(object))));
    }
    Ok(objects)
}

pub async fn record(deployer: &Client, namespace: &str) -> Result<Vec<Value>> {
    let objects: Vec<Value> =
        list(deployer, namespace).await?.iter().map(|(kind, object)| restore::record(*kind, object)).collect();
    let bytes = json!(objects).to_string().len();
    ensure!(
        bytes <= MAX_RECORD_BYTES,
        "the namespace's objects take {} KiB, and at most {} KiB can be recorded to put back",
        bytes >> 10,
        MAX_RECORD_BYTES >> 10
    );
    Ok(objects)
}

/// For when the episode's faults have been undone. It is safe to call again.
pub async fn restore(cluster: &Cluster, play: Play<'_>) -> Result<()> {
    // An admin who has since withdrawn the namespace has the last word on it.
    if play.status.objects.is_empty() || refusal(cluster, play.namespace).is_some() {
        return Ok(());
    }
    let deployer = sandbox::deployer_client(cluster, play).await?;
    // Its rights go once the namespace is back, so without them there is nothing left to do.
    let rights =
        Api::<Pod>::namespaced(deployer.clone(), play.namespace).list_metadata(&ListParams::default().limit(1)).await;
    if rights.doing_unless(403, "checking the deployer's rights")?.is_none() {
        return Ok(());
    }
    let mut writes = Vec::new();
    for write in restore::plan(&play.status.objects, &list(&deployer, play.namespace).await?, Time::now()) {
        let (Restore::Replace(object) | Restore::Create(object) | Restore::Delete(object)) = &write;
        let kind: Kind = serde_json::from_value(object["kind"].clone())?;
        let object: DynamicObject = serde_json::from_value(object.clone())?;
        let (api, name) = (cluster::dynamic(&deployer, kind, play.namespace), object.name_any());
        let doing = format!("putting back {kind}/{name}");
        match write {
            Restore::Replace(_) => {
                let metadata = api.replace(&name, &sandbox::deployer(), &object).await.doing(&doing)?.metadata;
                writes.push(Write { kind, metadata, deleted: false });
            }
            Restore::Create(_) => drop(api.create(&sandbox::deployer(), &object).await.doing(&doing)?),
            Restore::Delete(_) => drop(api.delete_opt(&name, &DeleteParams::background()).await.doing(&doing)?),
        }
    }
    let settled = cluster::until(cluster::after(10), || {
        let snapshot = cluster.caches.snapshot(play.namespace)?;
        let is_seen = writes.iter().all(|write| cluster.caches.shows(write));
        ensure!(
            is_seen && Workload::all(&snapshot).all(Workload::generation_observed),
            "the restored workloads were not taken up"
        );
        Ok(snapshot)
    })
    .await?;
    let pods = Api::<Pod>::namespaced(deployer, play.namespace);
    let graded = Workload::all(&settled).filter(|found| play.rules.workloads.contains_key(found.name()));
    for stuck in graded.flat_map(|found| found.stuck_pods(&settled)).map(ResourceExt::name_any).collect::<Vec<String>>()
    {
        pods.delete_opt(&stuck, &DeleteParams::default()).await.doing("replacing a stuck pod")?;
    }
    Ok(())
}
