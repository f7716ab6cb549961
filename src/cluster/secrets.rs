//! One value from a team's Secret. The chart lets the server read none, so the team grants each by name.

use k8s_openapi::api::core::v1::Secret;
use kube::Api;

use super::{Cluster, explain, refusal_code};
use crate::util::error::Refusal;

pub async fn read(cluster: &Cluster, namespace: &str, name: &str, key: &str) -> Result<String, Refusal> {
    let found = Api::<Secret>::namespaced(cluster.client.clone(), namespace)
        .get(name)
        .await;
    let secret = found.map_err(|error| match refusal_code(&error) {
        Some(403) => Refusal(format!(
            "breakfix may not get Secret {name}: bind a Role that allows it to the ServiceAccount {}/breakfix",
            cluster.settings.namespace
        )),
        _ => Refusal(explain(&error)),
    })?;
    let value = secret.data.and_then(|mut data| data.remove(key));
    let value = value.ok_or_else(|| Refusal(format!("Secret {name} has no key {key}")))?;
    // A value from a file or from `echo` ends in a newline.
    Ok(String::from_utf8_lossy(&value.0)
        .trim_end_matches(['\r', '\n'])
        .to_owned())
}
