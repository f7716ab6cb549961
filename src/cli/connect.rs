//! `connect`

use std::{net::Ipv4Addr, sync::Arc};

use anyhow::{Context, Result};
use clap::Args;
use tokio::net::TcpListener;

use super::{BadInput, output};
use crate::{
    client::{Address, Credentials, HOME_NAMESPACE, Role, Tunnel, proxy::Proxy},
    cluster::connection::{Connection, Target},
    signals,
};

#[derive(Args)]
pub struct Connect {
    /// The port on 127.0.0.1; 0 picks a free one
    #[arg(long, default_value_t = 8000)]
    port: u16,
    #[command(flatten)]
    access: Access,
}

/// For a command that lends its token to a client.
#[derive(Args)]
pub struct Access {
    /// Add a token that can only start episodes, so that an agent cannot read their answers
    #[arg(long)]
    agent: bool,
    /// Where breakfix is installed
    #[arg(short, long, default_value = HOME_NAMESPACE, value_parser = super::name)]
    namespace: String,
}

impl Access {
    /// Fails at once if no token can be had.
    pub async fn open(&self, target: &Target) -> Result<(Connection, Tunnel, Credentials)> {
        let connection = target.connect().await?;
        let tunnel = Tunnel::open(&connection.client, &self.namespace).await?;
        let credentials =
            Credentials::new(&connection, &self.namespace, if self.agent { Role::Agent } else { Role::Operator });
        credentials.token().await?;
        Ok((connection, tunnel, credentials))
    }
}

impl Connect {
    pub async fn run(self, target: &Target) -> Result<()> {
        let (connection, tunnel, credentials) = self.access.open(target).await?;
        let taken = || BadInput(format!("cannot listen on port {}: choose another with --port", self.port));
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, self.port)).await.with_context(taken)?;
        output::note(&format!("context {} is at http://{}", connection.context, listener.local_addr()?));
        let address = Address::of(&connection.config);
        let proxy = Proxy { tunnel: Arc::new(tunnel), address, credentials: Some(credentials), on_step: None };
        tokio::select! { served = proxy.serve(listener) => served, stopped = signals::stop() => stopped }
    }
}
