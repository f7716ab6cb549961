//! Parks and unparks nodes that are already there.

use anyhow::Result;
use async_trait::async_trait;
use kube::ResourceExt;

use super::{NodeRequest, Provider};
use crate::{
    cluster::{KubeContext, node_ops::NodeOps},
    node_pools::{crd::PARKED, rules::Supply},
};

pub struct Standby;

#[async_trait]
impl Provider for Standby {
    fn supply(&self) -> Supply {
        Supply::ParkedNodes
    }

    async fn add(&self, request: NodeRequest<'_>) -> Result<()> {
        unpark(request.node).await
    }

    async fn remove(&self, request: NodeRequest<'_>) -> Result<()> {
        let NodeRequest { node, pool, .. } = request;
        node.cordon(true).await.doing("cordoning")?;
        // A stray `kubectl uncordon` then puts no pod on a node that the pool counts as gone.
        node.taint(PARKED, Some("NoSchedule")).await.doing("tainting")?;
        node.annotate(PARKED, Some(&pool.name_any()))
            .await
            .doing("annotating")?;
        Ok(())
    }
}

/// The annotation goes last, so that a node that is half unparked is still found as parked.
pub async fn unpark(node: &NodeOps<'_>) -> Result<()> {
    node.taint(PARKED, None).await.doing("removing the taint")?;
    node.cordon(false).await.doing("uncordoning")?;
    node.annotate(PARKED, None)
        .await
        .doing("removing the annotation")
        .map(drop)
}
