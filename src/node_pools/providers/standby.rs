//! Parks and unparks nodes that are already there.

use anyhow::Result;
use futures::future::BoxFuture;
use kube::ResourceExt;

use super::{Order, Provider};
use crate::{
    cluster::{Doing, node_ops::NodeOps},
    node_pools::crd::PARKED,
};

pub struct Standby;

impl Provider for Standby {
    fn add<'a>(&self, order: Order<'a>) -> BoxFuture<'a, Result<()>> {
        Box::pin(unpark(order.node))
    }

    fn remove<'a>(&self, Order { node, pool, .. }: Order<'a>) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move {
            node.cordon(true).await.doing("cordoning")?;
            // A stray `kubectl uncordon` then puts no pod on a node that the pool counts as gone.
            node.taint(PARKED, Some("NoSchedule")).await.doing("tainting")?;
            node.annotate(PARKED, Some(&pool.name_any())).await.doing("annotating").map(drop)
        })
    }
}

/// The annotation goes last, so that a node that is half unparked is still found as parked.
pub async fn unpark(node: &NodeOps<'_>) -> Result<()> {
    node.taint(PARKED, None).await.doing("removing the taint")?;
    node.cordon(false).await.doing("uncordoning")?;
    node.annotate(PARKED, None).await.doing("removing the annotation").map(drop)
}
