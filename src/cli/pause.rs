//! `pause` and `resume`.

use anyhow::Result;
use clap::Args;
use futures::future::try_join_all;
use kube::{Api, ResourceExt};

use super::{
    faults,
    inject::{self, Watch},
    output,
};
use crate::{
    client::SYSTEM_NAMESPACE,
    cluster::{connection::Target, pause},
    faults::crd::{INJECTED, OBSERVED},
};

#[derive(Args)]
pub struct Switch {
    /// breakfix's own namespace
    #[arg(short, long, default_value = SYSTEM_NAMESPACE, value_parser = super::name)]
    namespace: String,
}

impl Switch {
    pub async fn pause(self, target: &Target) -> Result<()> {
        let connection = target.connect().await?;
        let client = &connection.client;
        let who = inject::whoami(client).await?;
        pause::set(client.clone(), &self.namespace, Some(&who))
            .await
            .map_err(inject::refusal)?;
        output::note(&format!(
            "breakfix is paused in context {}; `breakfix resume` lets it go on",
            connection.context
        ));
        let Ok(all) = faults::list(client, None).await else {
            return output::write("paused; you may not list faults, so their undo is not awaited\n");
        };
        let in_force = all.into_iter().filter(|fault| !fault.phase().is_over());
        let undone = try_join_all(in_force.map(async |fault| {
            let api = Api::namespaced(client.clone(), &fault.namespace().unwrap_or_default());
            Watch {
                api,
                fault,
                told: [INJECTED, OBSERVED].map(str::to_owned).into(),
            }
            .until_undone(0)
            .await
        }));
        output::write(&format!("paused; faults undone: {}\n", undone.await?.len()))
    }

    pub async fn resume(self, target: &Target) -> Result<()> {
        let connection = target.connect().await?;
        pause::set(connection.client, &self.namespace, None)
            .await
            .map_err(inject::refusal)?;
        output::write(&format!("resumed in context {}\n", connection.context))
    }
}
