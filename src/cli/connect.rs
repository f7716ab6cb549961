//! `connect`

use std::{net::Ipv4Addr, sync::Arc};

use anyhow::{Context, Result};
use clap::Args;
use tokio::net::TcpListener;

use super::{BadInput, output};
use crate::{
    client::{Address, Lender, Role, SYSTEM_NAMESPACE, Tunnel, proxy::Proxy},
    cluster::connection::{Connection, Target},
    util::signals,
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
    /// Add a token that can only start episodes, and reaches no episode of another's
    #[arg(long)]
    agent: bool,
    /// Let the added token read this namespace too, beside those labelled breakfix.dev/enabled=true; repeatable
    #[arg(long, value_name = "NAME", value_parser = super::name)]
    allow_namespace: Vec<String>,
    /// Where breakfix is installed
    #[arg(short, long, default_value = SYSTEM_NAMESPACE, value_parser = super::name)]
    namespace: String,
}

impl Access {
    /// Fails at once if no token can be had.
    pub async fn open(&self, target: &Target) -> Result<(Connection, Tunnel, Lender)> {
        let connection = target.connect().await?;
        let tunnel = Tunnel::open(&connection.client, &self.namespace).await?;
        let role = if self.agent { Role::Agent } else { Role::Operator };
        let lender = Lender::open(&connection, &self.namespace, role, self.allow_namespace.clone()).await?;
        Ok((connection, tunnel, lender))
    }
}

impl Connect {
    pub async fn run(self, target: &Target) -> Result<()> {
        let (connection, tunnel, lender) = self.access.open(target).await?;
        let taken = || {
            BadInput(format!(
                "cannot listen on port {}: choose another with --port",
                self.port
            ))
        };
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, self.port))
            .await
            .with_context(taken)?;
        let url = format!("http://{}", listener.local_addr()?);
        output::note(&format!("context {} is at {url}", connection.context));
        if let Some(secret) = lender.secret() {
            output::note(&format!(
                "to read answers, send this secret as a bearer token, or open {url}/#token={secret}"
            ));
        }
        lender.limit().iter().for_each(|limit| output::note(limit));
        let proxy = Proxy {
            lender: Some(lender),
            ..Proxy::new(Arc::new(tunnel), Address::of(&connection.config))
        };
        tokio::select! { served = proxy.serve(listener) => served, stopped = signals::stop() => stopped }
    }
}
