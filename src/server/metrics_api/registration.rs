//! The APIService that sends `metrics.k8s.io` here.
//!
//! The server makes it, because only at run time is there a certificate, and only then can it see whether another is
//! there. A ClusterRole of the chart owns it, so that Kubernetes removes it on uninstall whether or not the server is
//! alive: a dead APIService stalls every namespace's deletion.

use std::time::Duration;

use anyhow::Result;
use k8s_openapi::{
    ByteString,
    api::rbac::v1::ClusterRole,
    kube_aggregator::pkg::apis::apiregistration::v1::{APIService, APIServiceSpec, ServiceReference},
};
use kube::{
    Api, Resource, ResourceExt,
    api::{DeleteParams, ObjectMeta, PostParams},
};

use crate::cluster::{Cluster, KubeContext};

pub const SERVICE: &str = "breakfix-metrics";
const OWNER: &str = "breakfix-metrics";
const NAME: &str = "v1beta1.metrics.k8s.io";
const CHECK_EVERY: Duration = Duration::from_secs(5);

pub async fn maintain(cluster: &Cluster, certificate_pem: &str, port: u16) {
    loop {
        tokio::time::sleep(CHECK_EVERY).await;
        check(cluster, certificate_pem, port).await;
    }
}

pub async fn check(cluster: &Cluster, certificate_pem: &str, port: u16) {
    match register(cluster, certificate_pem, port).await {
        Ok(ours) => cluster.usage.set_serving(ours),
        Err(error) => tracing::warn!("{error:#}"),
    }
}

/// Deletes the APIService if it is ours. Its owner outlives a deletion of breakfix's namespace.
pub async fn withdraw(cluster: &Cluster) -> Result<()> {
    let api = Api::<APIService>::all(cluster.client.clone());
    // The right to read it goes with its owner, and Kubernetes then removes it.
    let current = api
        .get_opt(NAME)
        .await
        .doing_unless(403, "reading the APIService")?
        .flatten();
    let service = current.and_then(|current| current.spec?.service).unwrap_or_default();
    if service.name.as_deref() == Some(SERVICE) && service.namespace.as_ref() == Some(&cluster.settings.namespace) {
        api.delete_opt(NAME, &DeleteParams::background())
            .await
            .doing("deleting the APIService")?;
    }
    Ok(())
}

/// Returns whether the APIService is ours.
async fn register(cluster: &Cluster, certificate_pem: &str, port: u16) -> Result<bool> {
    let (api, params) = (Api::<APIService>::all(cluster.client.clone()), PostParams::default());
    let role = Api::<ClusterRole>::all(cluster.client.clone())
        .get(OWNER)
        .await
        .doing("reading the APIService's owner")?;
    let owners = Vec::from_iter(role.owner_ref(&()));
    let (name, namespace) = (Some(SERVICE.to_owned()), Some(cluster.settings.namespace.clone()));
    let spec = APIServiceSpec {
        group: Some("metrics.k8s.io".to_owned()),
        version: Some("v1beta1".to_owned()),
        group_priority_minimum: 100,
        version_priority: 100,
        service: Some(ServiceReference {
            name,
            namespace,
            port: Some(port.into()),
        }),
        ca_bundle: Some(ByteString(certificate_pem.into())),
        insecure_skip_tls_verify: None,
    };
    let Some(current) = api.get_opt(NAME).await.doing("reading the APIService")? else {
        let metadata = ObjectMeta {
            name: Some(NAME.to_owned()),
            owner_references: Some(owners),
            ..ObjectMeta::default()
        };
        api.create(
            &params,
            &APIService {
                metadata,
                spec: Some(spec),
                status: None,
            },
        )
        .await
        .doing("registering metrics.k8s.io")?;
        return Ok(true);
    };
    let ours = current.spec.as_ref().is_some_and(|found| found.service == spec.service);
    let mut wanted = current.clone();
    if ours {
        (wanted.spec, wanted.metadata.owner_references) = (Some(spec), Some(owners));
    } else if current.owner_references().iter().any(|owner| owner.name == OWNER) {
        // Someone applied their own over ours. It must not go when breakfix does.
        wanted.owner_references_mut().retain(|owner| owner.name != OWNER);
    }
    if wanted != current {
        api.replace(NAME, &params, &wanted)
            .await
            .doing("updating the APIService")?;
    }
    Ok(ours)
}
