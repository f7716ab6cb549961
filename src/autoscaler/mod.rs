//! `breakfix-autoscaler`: makes machines and joins them to the cluster, for NodePools and for cluster-autoscaler.
//!
//! ```text
//! grpc ─▶ group (a MachineGroup) ◀─ controller ─▶ machines (EC2 or hosts), ssh, join
//! ```

pub mod config;
mod controller;
mod group;
mod grpc;
mod join;
mod machines;
mod rules;
mod ssh;

use std::sync::Arc;

use anyhow::Result;
use futures::future::try_join_all;
use k8s_openapi::api::core::v1::Namespace;
use kube::{Api, Client, ResourceExt};
use russh::keys::{PrivateKey, decode_secret_key};
use tonic::transport::{Certificate, Identity, ServerTlsConfig};

use self::{config::Config, controller::Controller, group::Group};
use crate::{cluster::KubeContext, util::input::Invalid};

/// What the configuration names by its path.
pub struct Files {
    ssh_key: Option<Arc<PrivateKey>>,
    tls: Option<ServerTlsConfig>,
}

impl Files {
    pub fn read(config: &Config) -> Result<Self, Invalid> {
        let read = |field: &str, path: &str| {
            std::fs::read_to_string(path).map_err(|error| Invalid::new(field, format!("{path}: {error}")))
        };
        let mut files = Self {
            ssh_key: None,
            tls: None,
        };
        if let Some(path) = Some(&config.ssh.private_key).filter(|path| !path.is_empty()) {
            let field = "ssh-infos.ssh-private-key";
            let key = decode_secret_key(&read(field, path)?, None);
            files.ssh_key = Some(Arc::new(
                key.map_err(|error| Invalid::new(field, format!("{path}: {error}")))?,
            ));
        }
        if config.has_tls() {
            let identity = Identity::from_pem(
                read("cert-public-key", &config.cert_public_key)?,
                read("cert-private-key", &config.cert_private_key)?,
            );
            let authority = Certificate::from_pem(read("cert-ca", &config.cert_ca)?);
            files.tls = Some(ServerTlsConfig::new().identity(identity).client_ca_root(authority));
        }
        Ok(files)
    }
}

/// Runs until it fails.
pub async fn run(config: Config, files: Files, client: Client) -> Result<()> {
    let config = Arc::new(config);
    // So that two clusters in one account never take each other's instances.
    let system = Api::<Namespace>::all(client.clone()).get_metadata("kube-system").await;
    let cluster_id = system
        .doing("reading the cluster's identity")?
        .uid()
        .unwrap_or_default();
    let mut controllers = Vec::new();
    for name in config.groups() {
        controllers.push(Controller {
            group: Arc::new(Group::open(&client, name).await?),
            machines: machines::of_group(&config, name, &cluster_id, files.ssh_key.clone())?,
            config: config.clone(),
            client: client.clone(),
            ssh_key: files.ssh_key.clone(),
        });
    }
    let groups = controllers.iter().map(|controller| controller.group.clone()).collect();
    let provider = grpc::Provider {
        config,
        groups,
        client,
        last_pooled: None.into(),
    };
    tokio::try_join!(
        grpc::serve(provider, files.tls),
        try_join_all(controllers.into_iter().map(Controller::run))
    )
    .map(drop)
}
