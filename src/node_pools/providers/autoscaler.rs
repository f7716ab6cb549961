//! Asks breakfix-autoscaler for machines, through a MachineGroup. The server never sees its credentials.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use async_trait::async_trait;
use kube::{
    Api, ResourceExt,
    api::{Patch, PatchParams},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{NodeRequest, Provider};
use crate::{
    cluster::{self, KubeContext},
    node_pools::{
        machine_group::{Machine, MachineGroup, MachinePhase, Wanted},
        rules::Supply,
    },
    objects::schema::OBJECT_NAME,
};

const CHECK_EVERY: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Settings {
    /// A group in breakfix-autoscaler's configuration.
    #[schemars(length(max = 63), regex(pattern = OBJECT_NAME))]
    pub group: String,
    /// The pool then only counts its nodes. Otherwise the group is hidden from cluster-autoscaler.
    #[serde(default)]
    pub driven_by_cluster_autoscaler: bool,
}

pub struct Autoscaler;

#[async_trait]
impl Provider for Autoscaler {
    fn supply(&self) -> Supply {
        Supply::NewMachines
    }

    async fn add(&self, request: NodeRequest<'_>) -> Result<()> {
        let wanted = Wanted {
            pool: Some(request.pool.name_any()),
            machine_type: Some(request.machine.name.clone()),
            max_pods: Some(request.pool.spec.max_pods),
        };
        ask(request, Some(wanted)).await?;
        let has_joined = || async {
            match read(request).await? {
                Some(Machine {
                    failure: Some(failure), ..
                }) => Ok(Err(anyhow!("the provider failed: {failure}"))),
                Some(Machine {
                    phase: MachinePhase::Running,
                    ..
                }) => Ok(Ok(())),
                Some(machine) => bail!("the machine is still {:?}", machine.phase),
                None => bail!("breakfix-autoscaler has not taken the request up"),
            }
        };
        cluster::poll(request.deadline, CHECK_EVERY, has_joined).await?
    }

    async fn remove(&self, request: NodeRequest<'_>) -> Result<()> {
        ask(request, None).await?;
        let is_gone = || async {
            read(request)
                .await?
                .map_or(Ok(()), |_| Err(anyhow!("the machine is still there")))
        };
        cluster::poll(request.deadline, CHECK_EVERY, is_gone).await
    }
}

fn group<'a>(request: NodeRequest<'a>) -> Result<(Api<MachineGroup>, &'a str)> {
    let settings = request
        .pool
        .spec
        .settings
        .autoscaler
        .as_ref()
        .context("spec.autoscaler is not set")?;
    Ok((Api::all(request.cluster.client.clone()), &settings.group))
}

async fn ask(request: NodeRequest<'_>, wanted: Option<Wanted>) -> Result<()> {
    let (api, name) = group(request)?;
    let found = api.get_opt(name).await.doing("reading the machine group")?;
    let found = found.with_context(|| format!("breakfix-autoscaler has no group {name}"))?;
    let is_listed = found.spec.machines.contains_key(request.node.name);
    // Otherwise the pool would count a node as removed that stays cordoned for ever.
    let is_a_stranger = !is_listed
        && found
            .status
            .is_none_or(|status| !status.machines.contains_key(request.node.name));
    if wanted.is_none() && is_a_stranger && request.cluster.caches.nodes.get("", request.node.name).is_some() {
        bail!("it is no machine of group {name}");
    }
    let patch = Patch::Merge(json!({"spec": {"machines": {request.node.name: wanted}}}));
    api.patch(name, &PatchParams::default(), &patch)
        .await
        .doing("writing the machine group")
        .map(drop)
}

async fn read(request: NodeRequest<'_>) -> Result<Option<Machine>> {
    let (api, name) = group(request)?;
    let status = api.get(name).await.doing("reading the machine group")?.status;
    Ok(status.and_then(|mut status| status.machines.remove(request.node.name)))
}
