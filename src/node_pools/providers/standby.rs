//! Parks and unparks nodes that are already there.

use anyhow::Result;
use futures::future::BoxFuture;
use kube::ResourceExt;

use super::{NodeRequest, Provider};
use crate::{
    cluster::{KubeContext, node_ops::NodeOps},
    node_pools::crd::PARKED,
};

pub struct Standby;

impl Provider for Standby {
    fn add<'a>(&self, node_request: NodeRequest<'a>) -> BoxFuture<'a, Result<()>> {
        Box::pin(unpark(node_request.node))
    }

    fn remove<'a>(&self, NodeRequest { node, pool, .. }: NodeRequest<'a>) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move {
            node.cordon(true).await.doing("cordoning")?;
            // A stray `kubectl uncordon` then puts no pod on a node that the pool counts as gone.
            node.taint(PARKED, Some("NoSchedule")).await.doing("tainting")?;
            node.annotate(PARKED, Some(&pool.name_any()))
                .await
                .doing("annotating")
                .map(drop)
        })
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
