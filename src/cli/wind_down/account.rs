//! The account with which the server winds down once its own has been deleted.
//!
//! A removal deletes all that the chart rendered, the server's rights often first. So the server makes this account
//! itself, and keeps a token at hand. Its rights are the server's own, less those that create or grant.
//! Its ClusterRole owns the rest, so one last deletion removes it all.

use std::{fmt::Debug, time::Duration};

use anyhow::Result;
use backon::{ConstantBuilder, Retryable};
use k8s_openapi::api::{
    core::v1::ServiceAccount,
    rbac::v1::{ClusterRole, ClusterRoleBinding, PolicyRule, Role, RoleBinding},
};
use kube::{
    Api, Client, Config, Resource,
    api::{DeleteParams, Patch, PatchParams},
};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use tokio::{
    sync::watch,
    time::{sleep, timeout},
};

use super::SERVER;
use crate::cluster::{
    Cluster, KubeContext,
    connection::{self, Callers},
};

/// Of the account, its two roles and their bindings.
const NAME: &str = "breakfix-wind-down";
/// The chart's ClusterRoles, and its Roles, whose rules are copied.
const SOURCES: [&str; 2] = [SERVER, "breakfix-removal"];
/// The policy breakfix-server admits no others, but for creating Events.
const VERBS: [&str; 6] = ["get", "list", "watch", "update", "patch", "delete"];
const TOKEN_LIFETIME: Duration = Duration::from_secs(3600);
const CHECK_EVERY: Duration = Duration::from_secs(30);
const RETRY_AFTER: Duration = Duration::from_secs(2);
const CHECK_LIMIT: Duration = Duration::from_secs(20);

/// Runs for ever, on every replica.
pub async fn maintain(cluster: &Cluster, token: &watch::Sender<Option<String>>) {
    let attempt = || async { timeout(CHECK_LIMIT, renew(cluster)).await? };
    loop {
        let renewed = attempt
            .retry(ConstantBuilder::new().with_delay(RETRY_AFTER).without_max_times())
            .notify(|error, _| tracing::warn!("keeping the account {NAME}: {error:#}"))
            .await;
        if let Ok(minted) = renewed {
            token.send_replace(Some(minted));
        }
        sleep(CHECK_EVERY).await;
    }
}

/// Acts as the server for as long as that works, and then with the token.
pub fn client(config: &Config, token: Option<&str>) -> Result<Client> {
    let second = token
        .map(|token| Callers::new(config.clone())?.with_token(token))
        .transpose()?;
    Ok(super::client::new(connection::client(config.clone())?, second))
}

pub async fn remove(client: &Client) -> Result<()> {
    let deleted = Api::<ClusterRole>::all(client.clone())
        .delete_opt(NAME, &DeleteParams::background())
        .await;
    deleted.doing(&format!("deleting the ClusterRole {NAME}")).map(drop)
}

/// Returns a new token.
async fn renew(cluster: &Cluster) -> Result<String> {
    let (cluster_roles, roles) = (
        Api::<ClusterRole>::all(cluster.client.clone()),
        cluster.system_api::<Role>(),
    );
    let (mut everywhere, mut in_system_namespace) = (Vec::new(), Vec::new());
    for source in SOURCES {
        everywhere.extend(
            cluster_roles
                .get(source)
                .await
                .doing("reading a ClusterRole")?
                .rules
                .unwrap_or_default(),
        );
        in_system_namespace.extend(
            roles
                .get(source)
                .await
                .doing("reading a Role")?
                .rules
                .unwrap_or_default(),
        );
    }
    let owner = keep(cluster_roles, json!({"rules": for_undoing(everywhere)})).await?;
    let metadata = json!({"ownerReferences": [owner.owner_ref(&())]});
    let binding = |kind: &str| {
        json!({"metadata": metadata,
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": kind, "name": NAME},
            "subjects": [{"kind": "ServiceAccount", "name": NAME, "namespace": cluster.settings.namespace}]})
    };
    keep(
        roles,
        json!({"metadata": metadata, "rules": for_undoing(in_system_namespace)}),
    )
    .await?;
    keep(cluster.system_api::<ServiceAccount>(), json!({"metadata": metadata})).await?;
    keep(cluster.system_api::<RoleBinding>(), binding("Role")).await?;
    keep(
        Api::<ClusterRoleBinding>::all(cluster.client.clone()),
        binding("ClusterRole"),
    )
    .await?;
    connection::mint_token(&cluster.system_api(), NAME, TOKEN_LIFETIME).await
}

fn for_undoing(mut rules: Vec<PolicyRule>) -> Vec<PolicyRule> {
    for rule in &mut rules {
        let is_for_events = rule
            .resources
            .as_deref()
            .is_some_and(|resources| resources == ["events"]);
        rule.verbs
            .retain(|verb| VERBS.contains(&verb.as_str()) || (is_for_events && verb == "create"));
    }
    rules.retain(|rule| !rule.verbs.is_empty());
    rules
}

/// Writes only on a difference, since an audit may report every write of a role.
async fn keep<K>(api: Api<K>, mut wanted: Value) -> Result<K>
where
    K: Resource<DynamicType = ()> + Clone + Debug + Serialize + DeserializeOwned,
{
    let kind = K::kind(&());
    let found = api.get_opt(NAME).await.doing(&format!("reading its {kind}"))?;
    if let Some(found) = found.filter(|found| includes(&json!(found), &wanted)) {
        return Ok(found);
    }
    wanted["apiVersion"] = json!(K::api_version(&()));
    wanted["kind"] = json!(kind);
    wanted["metadata"]["name"] = json!(NAME);
    // Unlike a plain creation, an apply can be allowed for one name alone.
    let applied = api
        .patch(NAME, &PatchParams::apply(SERVER).force(), &Patch::Apply(wanted))
        .await;
    applied.doing(&format!("writing its {kind}"))
}

fn includes(found: &Value, wanted: &Value) -> bool {
    match wanted {
        Value::Object(fields) => fields.iter().all(|(name, wanted)| includes(&found[name], wanted)),
        _ => found == wanted,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_account_gets_no_right_to_grant_and_creates_only_events() {
        let rules = json!([
            {"resources": ["deployments"], "verbs": ["get", "create", "patch"]},
            {"resources": ["clusterroles"], "verbs": ["bind", "escalate", "impersonate", "*"]},
            {"resources": ["events", "secrets"], "verbs": ["create"]},
            {"resources": ["events"], "verbs": ["create"]},
        ]);
        assert_eq!(
            json!(for_undoing(serde_json::from_value(rules).unwrap())),
            json!([{"resources": ["deployments"], "verbs": ["get", "patch"]}, {"resources": ["events"], "verbs": ["create"]}])
        );
    }
}
