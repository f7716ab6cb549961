//! The helper pod's program: keeps a node cut off until its deadline, or until its own pod is deleted.

#[cfg(target_os = "linux")]
mod nftables;

use anyhow::Result;

use crate::clock::Time;

#[cfg(not(target_os = "linux"))]
pub async fn run(_: &str, _: &[u16], _: Time) -> Result<()> {
    anyhow::bail!("the node helper runs only on Linux")
}

#[cfg(target_os = "linux")]
pub async fn run(pod: &str, ports: &[u16], deadline: Time) -> Result<()> {
    use std::time::Duration;

    use anyhow::Context;
    use k8s_openapi::api::core::v1::Pod;
    use kube::{Api, Config};
    use tokio::time::{sleep, timeout};

    use crate::cluster::{Doing, connection};

    /// How long the cut outlives a helper that hangs.
    const ELEMENT_LIFE: Duration = Duration::from_secs(10);
    const RENEW_EVERY: Duration = Duration::from_millis(500);

    let pods = Api::<Pod>::default_namespaced(connection::client(Config::incluster()?)?);
    let is_wanted = async || -> Result<bool> {
        let found = timeout(Duration::from_secs(3), pods.get_metadata_opt(pod)).await?.doing("reading this pod")?;
        Ok(found.is_some_and(|found| found.metadata.deletion_timestamp.is_none()))
    };
    // A helper that cannot hear an abort must not begin.
    if !is_wanted().await? {
        return Ok(());
    }
    let mut cut = nftables::Cut::install().context("installing the nftables rules")?;
    let renewing = async {
        loop {
            let life = deadline.since(Time::now()).min(ELEMENT_LIFE);
            if life < RENEW_EVERY {
                sleep(life).await;
                return Ok(());
            }
            cut.renew(ports, life).context("renewing the cut")?;
            sleep(RENEW_EVERY).await;
            if matches!(is_wanted().await, Ok(false)) {
                return anyhow::Ok(());
            }
        }
    };
    let outcome = tokio::select! { outcome = renewing => outcome, outcome = crate::signals::stop() => outcome };
    cut.remove().context("removing the nftables rules")?;
    outcome
}
