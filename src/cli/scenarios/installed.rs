//! A file's Scenarios, in the cluster for as long as one command needs them.

use std::time::Duration;

use anyhow::{Result, bail, ensure};
use kube::{
    Api, ResourceExt,
    api::{DeleteParams, PostParams},
};

use crate::{
    cli::{BadInput, output},
    cluster::{self, KubeContext, connection::Connection},
    objects::labels,
    scenarios::crd::Scenario,
};

/// Marks one that a killed command left behind, which the next may replace.
const TEMPORARY: &str = "breakfix.dev/temporary";

pub struct Installed {
    api: Api<Scenario>,
    pub names: Vec<String>,
    /// Those that were not there already.
    created: Vec<String>,
}

impl Installed {
    pub async fn install(connection: &Connection, scenarios: Vec<Scenario>) -> Result<Self> {
        let mut installed = Self {
            api: Api::all(connection.client.clone()),
            names: Vec::new(),
            created: Vec::new(),
        };
        for scenario in scenarios {
            if let Err(error) = installed.add(scenario).await {
                installed.remove().await;
                return Err(error);
            }
        }
        Ok(installed)
    }

    async fn add(&mut self, mut scenario: Scenario) -> Result<()> {
        let name = scenario.name_any();
        self.names.push(name.clone());
        match self.api.get_opt(&name).await.doing("reading a Scenario")? {
            Some(there) if labels::is_true(&there.metadata, TEMPORARY) => {
                self.api
                    .delete_opt(&name, &DeleteParams::default())
                    .await
                    .doing("replacing a Scenario")?;
            }
            Some(there) if there.spec == scenario.spec => return Ok(()),
            Some(_) => bail!(BadInput(format!(
                "the cluster has another Scenario named {name}: rename yours, or `kubectl apply` it"
            ))),
            None => {}
        }
        scenario.labels_mut().insert(TEMPORARY.to_owned(), "true".to_owned());
        self.api
            .create(&PostParams::default(), &scenario)
            .await
            .doing(&format!("creating Scenario {name}"))?;
        self.created.push(name.clone());
        cluster::poll(cluster::after(60), Duration::from_millis(100), || async {
            let status = self.api.get(&name).await.doing("reading a Scenario")?.status;
            ensure!(status.is_some(), "no breakfix server has taken up Scenario {name}");
            Ok(())
        })
        .await
    }

    pub async fn remove(self) {
        for name in &self.created {
            if let Err(error) = self
                .api
                .delete_opt(name, &DeleteParams::default())
                .await
                .doing(&format!("removing Scenario {name}"))
            {
                output::note(&error.to_string());
            }
        }
    }
}
