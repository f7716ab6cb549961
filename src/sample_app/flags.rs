//! Feature flags that are read from the Kubernetes API as the app runs. Without them it serves nothing.

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Api, Client};
use parking_lot::Mutex;

use crate::cluster::KubeContext;

const READ_EVERY: Duration = Duration::from_secs(1);

/// Why the last read failed, if it did.
#[derive(Clone, Default)]
pub struct Flags(Arc<Mutex<Option<String>>>);

impl Flags {
    pub async fn follow(config_map: String) -> Result<Self> {
        let (flags, api) = (
            Self::default(),
            Api::<ConfigMap>::default_namespaced(Client::try_default().await?),
        );
        let failure = flags.0.clone();
        tokio::spawn(async move {
            loop {
                let read = api
                    .get(&config_map)
                    .await
                    .doing("reading the feature flags (FLAGS_CONFIGMAP)");
                *failure.lock() = read.err().map(|error| error.to_string());
                tokio::time::sleep(READ_EVERY).await;
            }
        });
        Ok(flags)
    }

    pub fn failure(&self) -> Option<String> {
        self.0.lock().clone()
    }
}
