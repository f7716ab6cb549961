//! Where a pool's nodes come from, and where they go.

mod standby;
mod webhook;

use anyhow::Result;
use futures::future::BoxFuture;
pub use standby::unpark;
use tokio::time::Instant;

use super::crd::{MachineType, NodePool, ProviderName};
use crate::cluster::{Cluster, node_ops::NodeOps};

#[derive(Clone, Copy)]
pub struct NodeRequest<'a> {
    pub cluster: &'a Cluster,
    pub pool: &'a NodePool,
    pub node: &'a NodeOps<'a>,
    pub machine: &'a MachineType,
    pub deadline: Instant,
}

/// Each method may be called again after a crash, and must then do no harm.
pub trait Provider: Sync {
    /// Returns once the Node exists and may be scheduled on. It need not be Ready yet.
    fn add<'a>(&self, node_request: NodeRequest<'a>) -> BoxFuture<'a, Result<()>>;
    /// Takes away a node that has been drained, or that never came up.
    fn remove<'a>(&self, node_request: NodeRequest<'a>) -> BoxFuture<'a, Result<()>>;
}

pub fn provider(name: ProviderName) -> &'static dyn Provider {
    match name {
        ProviderName::Standby => &standby::Standby,
        ProviderName::Webhook => &webhook::Webhook,
    }
}
