//! A fixed list of hosts, each of which is one node at a time.

use std::{collections::BTreeMap, process::Stdio, sync::Arc, time::Duration};

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use russh::keys::{PrivateKey, PublicKey};
use tokio::{process::Command, time::timeout};

use super::{Launch, Machines};
use crate::{
    autoscaler::{
        config::{Config, Hidden, Host},
        join,
        rules::{self, Order},
        ssh::{Endpoint, Session},
    },
    cluster,
    node_pools::machine_group::{Failure, FailureCode, Machine, MachineGroup},
    util::input,
};

const POWER_LIMIT: Duration = Duration::from_secs(300);
const LEAVE_SECONDS: u64 = 10;

pub struct Hosts {
    pub config: Arc<Config>,
    pub group: String,
    pub hosts: BTreeMap<String, Host>,
    pub ssh_key: Option<Arc<PrivateKey>>,
}

impl Hosts {
    fn host(&self, record: &Machine) -> Result<&Host> {
        let name = record.instance.as_deref().unwrap_or_default();
        self.hosts
            .get(name)
            .with_context(|| format!("the configuration no longer has the host {name}"))
    }
}

#[async_trait(?Send)]
impl Machines for Hosts {
    /// At random, so that one dead host does not block the others.
    fn reserve(&self, group: &MachineGroup) -> Result<Option<String>, Failure> {
        let taken = Vec::from_iter(
            rules::records(group)
                .values()
                .filter_map(|record| record.instance.as_ref()),
        );
        let free = Vec::from_iter(self.hosts.keys().filter(|name| !taken.contains(name)));
        let none = || Failure {
            code: FailureCode::NoCapacity,
            message: "every host is taken".to_owned(),
        };
        Ok(Some(fastrand::choice(free).ok_or_else(none)?.clone()))
    }

    async fn launch(&self, order: &Order, record: &Machine, _: &str) -> Result<Launch> {
        let host = self.host(record)?;
        switch(&host.power_on).await.context("power-on")?;
        let provider_id = Some(rules::placeholder_id(&self.group, &order.name));
        Ok(Launch::Done(Machine {
            address: Some(host.address.clone()),
            provider_id,
            ..record.clone()
        }))
    }

    async fn endpoint(&self, record: &Machine) -> Result<Endpoint> {
        let host = self.host(record)?;
        let host_keys = vec![PublicKey::from_openssh(host.host_key.trim())?];
        Ok(Endpoint {
            address: host.address.clone(),
            port: host.port.unwrap_or(self.config.ssh.port),
            host_keys,
        })
    }

    /// A host that never joined was changed by nothing, or is cleaned by its next claim.
    async fn remove(&self, _: &str, record: &Machine) -> Result<()> {
        let host = self.host(record)?;
        let leaving = async {
            let Some(id) = &record.provider_id else { return Ok(()) };
            let session = Session::open_by(
                cluster::after(LEAVE_SECONDS),
                &self.config.ssh,
                self.ssh_key.as_ref(),
                || self.endpoint(record),
            );
            join::leave(&self.config, &session.await?, id).await
        };
        let left = leaving.await;
        // It may be somebody else's node, or another machine altogether.
        if record
            .failure
            .as_ref()
            .is_some_and(|failure| failure.code == FailureCode::Refused)
        {
            return Ok(());
        }
        switch(&host.power_off).await.context("power-off")?;
        // Without an answer or a switch, its pods may still be running.
        if host.power_off.is_empty() && record.failure.is_none() {
            left
        } else {
            Ok(())
        }
    }
}

async fn switch(command: &[Hidden]) -> Result<()> {
    let Some((program, arguments)) = command.split_first() else {
        return Ok(());
    };
    let mut command = Command::new(&program.0);
    command
        .args(arguments.iter().map(|it| &it.0))
        .stdin(Stdio::null())
        .kill_on_drop(true);
    let output = timeout(POWER_LIMIT, command.output())
        .await
        .context("it did not end in time")??;
    ensure!(
        output.status.success(),
        "{}: {}",
        output.status,
        input::clip(String::from_utf8_lossy(&output.stderr).trim(), 300)
    );
    Ok(())
}
