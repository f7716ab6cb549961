//! Asks a user's HTTP endpoint to create and delete machines.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use async_trait::async_trait;
use http::{Request, Uri, header};
use kube::ResourceExt;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{NodeRequest, Provider};
use crate::{
    cluster::{self, KubeContext, connection, proxy},
    node_pools::rules::Supply,
    objects::nodes,
    scalers::hook::{HookAnswer, Reply},
    util::web,
};

/// The endpoint can check who calls by a TokenReview, and cannot use the token for anything else.
const AUDIENCE: &str = "breakfix-node-provider";
const SERVER_ACCOUNT: &str = "breakfix";
const CALL_LIMIT: Duration = Duration::from_secs(30);
const CALL_EVERY: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Settings {
    #[schemars(length(max = 2000), regex(pattern = r"^https?://[^\s/]+\S*$"))]
    pub url: String,
    /// For https: the PEM certificates to trust.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ca_bundle: Option<String>,
}

pub struct Webhook;

#[async_trait]
impl Provider for Webhook {
    fn supply(&self) -> Supply {
        Supply::NewMachines
    }

    async fn add(&self, request: NodeRequest<'_>) -> Result<()> {
        let answer = ask(request, "create").await?;
        cluster::until(request.deadline, || check_offered(request)).await?;
        if let Some(id) = answer["providerId"].as_str() {
            request
                .node
                .set_provider_id(id)
                .await
                .doing("setting the provider ID")?;
        }
        Ok(())
    }

    /// The machine goes first: its kubelet could otherwise register the Node again.
    async fn remove(&self, request: NodeRequest<'_>) -> Result<()> {
        ask(request, "delete").await?;
        request.node.delete().await.doing("deleting the Node")
    }
}

/// breakfix never claims a node for itself. The endpoint offers it, by labelling it expendable.
fn check_offered(NodeRequest { cluster, node, .. }: NodeRequest<'_>) -> Result<()> {
    let joined = cluster.caches.nodes.get("", node.name);
    let joined = joined.with_context(|| format!("node {} did not join", node.name))?;
    Ok(nodes::may_change(&joined, &cluster.settings.node)?)
}

/// Asks again until the endpoint is done, and returns its last answer.
async fn ask(node_request: NodeRequest<'_>, action: &str) -> Result<Value> {
    let (spec, node) = (&node_request.pool.spec, node_request.node);
    let provider_id = node
        .caches
        .nodes
        .get("", node.name)
        .and_then(|found| found.spec.as_ref()?.provider_id.clone());
    let body = json!({"action": action, "pool": node_request.pool.name_any(), "name": node.name, "providerId": provider_id,
        "machineType": node_request.machine, "labels": spec.labels_for(node_request.machine), "maxPods": spec.max_pods});
    let attempt = || async {
        // An endpoint that can't be reached may only be restarting.
        let (status, reply) = tokio::time::timeout(CALL_LIMIT, post(node_request, &body)).await??;
        let HookAnswer { status, message } = HookAnswer::read(status, &reply);
        match status {
            Reply::Done => Ok(Ok(serde_json::from_slice(&reply).unwrap_or_default())),
            Reply::Error => Ok(Err(anyhow!("the provider failed: {message}"))),
            Reply::InProgress => bail!("it is still in progress: {message}"),
        }
    };
    cluster::poll(node_request.deadline, CALL_EVERY, attempt)
        .await
        .context("the provider was not done in time")?
}

async fn post(NodeRequest { cluster, pool, .. }: NodeRequest<'_>, body: &Value) -> Result<(u16, Vec<u8>)> {
    let webhook = pool.spec.settings.webhook.as_ref().context("spec.webhook is not set")?;
    let url: Uri = webhook.url.parse().context("spec.webhook.url")?;
    let trust = web::Trust::Pem(webhook.ca_bundle.as_deref().unwrap_or_default());
    let client = web::Client::new(trust, proxy::from_environment(&url)?.as_ref())?;
    let token = connection::mint_token_for(&[AUDIENCE], &cluster.system_api(), SERVER_ACCOUNT, Duration::ZERO).await?;
    let request = Request::post(url)
        .header(header::AUTHORIZATION, format!("Bearer {token}"))
        .header(header::CONTENT_TYPE, "application/json");
    let reply = client
        .send(request, body.to_string(), CALL_LIMIT, web::MAX_REPLY_BYTES)
        .await?;
    Ok((reply.status().as_u16(), reply.into_body().into()))
}
