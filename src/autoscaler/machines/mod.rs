//! Where a group's machines come from.

mod aws;
mod ec2;
mod hosts;
mod route53;

use std::sync::Arc;

use anyhow::{Context, Result};
use async_trait::async_trait;
use russh::keys::PrivateKey;

use super::{config::Config, rules::Order, ssh::Endpoint};
use crate::node_pools::machine_group::{Failure, Machine, MachineGroup};

pub enum Launch {
    /// The record with the machine's instance, address and provider id.
    Done(Machine),
    TryTheNextSubnet,
}

/// A machine that the provider has.
pub struct Found {
    pub name: String,
    /// Of the MachineGroup that it was launched for.
    pub group_uid: String,
    pub record: Machine,
}

/// Each method may be called again after a crash, and must then do no harm. An error that is a [`Failure`] is final.
#[async_trait(?Send)]
pub trait Machines {
    /// The machine that a new record is to take, where there is a list to take it from.
    fn reserve(&self, _: &MachineGroup) -> Result<Option<String>, Failure> {
        Ok(None)
    }

    async fn launch(&self, order: &Order, record: &Machine, group_uid: &str) -> Result<Launch>;

    /// Makes its name resolve.
    async fn publish(&self, _name: &str, _: &Machine) -> Result<()> {
        Ok(())
    }

    async fn endpoint(&self, record: &Machine) -> Result<Endpoint>;

    /// Returns once it runs no kubelet, or is off.
    async fn remove(&self, name: &str, record: &Machine) -> Result<()>;

    /// `None` where a machine cannot exist without a record.
    async fn list(&self) -> Result<Option<Vec<Found>>> {
        Ok(None)
    }

    /// For one that `list` has found.
    async fn terminate(&self, _: &Machine) -> Result<()> {
        Ok(())
    }
}

pub fn of_group(
    config: &Arc<Config>,
    group: &str,
    cluster_id: &str,
    ssh_key: Option<Arc<PrivateKey>>,
) -> Result<Box<dyn Machines>> {
    let (config, group) = (config.clone(), group.to_owned());
    if let Some(settings) = config.aws.get(&group).cloned() {
        return Ok(Box::new(ec2::Ec2::new(config, settings, group, cluster_id, ssh_key)));
    }
    let hosts = config.hosts.get(&group).cloned().context("there is no such group")?;
    Ok(Box::new(hosts::Hosts {
        config,
        group,
        hosts,
        ssh_key,
    }))
}
