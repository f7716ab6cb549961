//! Keeps the server's own certificates in a Secret that the replicas share, and their CAs in a ConfigMap for callers.
//!
//! Neither is in the chart, so its renders are all alike and no tool that applies it sees a difference. The Service owns
//! both, so that they go with the installation.

use std::{collections::BTreeMap, time::Duration};

use anyhow::Result;
use k8s_openapi::{
    ByteString,
    api::core::v1::{ConfigMap, Secret, Service},
};
use kube::{
    Api, Resource,
    api::{ObjectMeta, PostParams},
};
use tokio::{
    sync::watch,
    time::{sleep, timeout},
};

use super::Issued;
use crate::{
    cluster::{Cluster, KubeContext},
    util::clock::Time,
};

const SERVICE: &str = "breakfix";
const SECRET: &str = "breakfix-certificates";
const SECRET_KEY: &str = "certificates.json";
const CONFIG_MAP: &str = "breakfix-ca";
const CONFIG_MAP_KEY: &str = "ca.crt";
const CHECK_EVERY: Duration = Duration::from_secs(10);
const RETRY_AFTER: Duration = Duration::from_secs(1);
const CHECK_LIMIT: Duration = Duration::from_secs(20);

/// Runs for ever, on every replica. Of two that write at once, one is refused and then reads what the other wrote.
pub async fn maintain(cluster: &Cluster, served: watch::Sender<Issued>) {
    loop {
        let checked = timeout(CHECK_LIMIT, check(cluster, &served))
            .await
            .unwrap_or_else(|late| Err(late.into()));
        if let Err(error) = &checked {
            tracing::warn!("keeping the API's certificate: {error:#}");
        }
        sleep(if checked.is_ok() { CHECK_EVERY } else { RETRY_AFTER }).await;
    }
}

async fn check(cluster: &Cluster, served: &watch::Sender<Issued>) -> Result<()> {
    let issued = renew(cluster).await?;
    let authorities = issued.authorities();
    served.send_replace(issued);
    publish(cluster, authorities).await
}

async fn renew(cluster: &Cluster) -> Result<Issued> {
    let (api, params): (Api<Secret>, _) = (cluster.system_api(), PostParams::default());
    let secret = api.get_opt(SECRET).await.doing("reading its Secret")?;
    let stored = secret.as_ref().and_then(decode).unwrap_or_default();
    let issued = stored.renewed(&cluster.settings.namespace, Time::now())?;
    if issued == stored {
        return Ok(issued);
    }
    let data = Some(BTreeMap::from([(
        SECRET_KEY.to_owned(),
        ByteString(serde_json::to_vec(&issued)?),
    )]));
    let written = match secret {
        Some(secret) => api.replace(SECRET, &params, &Secret { data, ..secret }).await,
        None => {
            api.create(
                &params,
                &Secret {
                    metadata: owned(cluster, SECRET).await?,
                    data,
                    ..Secret::default()
                },
            )
            .await
        }
    };
    written.doing("writing its Secret")?;
    tracing::info!("renewed the API's certificates");
    Ok(issued)
}

/// What cannot be used is replaced.
fn decode(secret: &Secret) -> Option<Issued> {
    let stored: Issued = serde_json::from_slice(&secret.data.as_ref()?.get(SECRET_KEY)?.0).ok()?;
    stored.to_serve(Time::now()).is_ok().then_some(stored)
}

async fn publish(cluster: &Cluster, authorities: String) -> Result<()> {
    let (api, params): (Api<ConfigMap>, _) = (cluster.system_api(), PostParams::default());
    let data = Some(BTreeMap::from([(CONFIG_MAP_KEY.to_owned(), authorities)]));
    let written = match api.get_opt(CONFIG_MAP).await.doing("reading the published CA")? {
        Some(published) if published.data == data => return Ok(()),
        Some(published) => api.replace(CONFIG_MAP, &params, &ConfigMap { data, ..published }).await,
        None => {
            let metadata = owned(cluster, CONFIG_MAP).await?;
            api.create(
                &params,
                &ConfigMap {
                    metadata,
                    data,
                    ..ConfigMap::default()
                },
            )
            .await
        }
    };
    written.doing("publishing the CA").map(drop)
}

async fn owned(cluster: &Cluster, name: &str) -> Result<ObjectMeta> {
    let service = cluster
        .system_api::<Service>()
        .get(SERVICE)
        .await
        .doing("reading the Service")?;
    let owner_references = Some(Vec::from_iter(service.owner_ref(&())));
    Ok(ObjectMeta {
        name: Some(name.to_owned()),
        owner_references,
        ..ObjectMeta::default()
    })
}
