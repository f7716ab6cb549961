//! Tells a removal from a restart, an upgrade or a drained node, after which a server takes the faults over.

use std::{fmt::Debug, time::Duration};

use anyhow::Result;
use k8s_openapi::api::{
    apps::v1::Deployment,
    core::v1::{Namespace, ServiceAccount},
    rbac::v1::RoleBinding,
};
use kube::{Api, Client, Resource};
use serde::de::DeserializeOwned;

use super::SERVER;
use crate::cluster::KubeContext;

const ANSWER_LIMIT: Duration = Duration::from_secs(10);

/// Whether something that no server can run without is gone or going.
///
/// A refused token is no such sign: a pod that is deleted by force loses its token too.
pub async fn is_under_way(client: &Client, namespace: &str) -> Result<bool> {
    let check = async {
        Ok(
            is_leaving(Api::<Deployment>::namespaced(client.clone(), namespace), SERVER).await?
                || is_leaving(Api::<Namespace>::all(client.clone()), namespace).await?
                || is_leaving(Api::<ServiceAccount>::namespaced(client.clone(), namespace), SERVER).await?
                || is_leaving(Api::<RoleBinding>::namespaced(client.clone(), namespace), SERVER).await?,
        )
    };
    tokio::time::timeout(ANSWER_LIMIT, check).await?
}

async fn is_leaving<K>(api: Api<K>, name: &str) -> Result<bool>
where
    K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned,
{
    let found = api
        .get_metadata_opt(name)
        .await
        .doing(&format!("looking for the server's {}", K::kind(&())))?;
    Ok(found.is_none_or(|found| found.metadata.deletion_timestamp.is_some()))
}
