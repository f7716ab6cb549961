//! `mcp`

use anyhow::Result;

use super::{connect::Access, output};
use crate::{client::mcp::Bridge, cluster::connection::Target, signals};

#[derive(clap::Args)]
pub struct Mcp {
    #[command(flatten)]
    access: Access,
}

impl Mcp {
    pub async fn run(self, target: &Target) -> Result<()> {
        let (connection, tunnel, credentials) = self.access.open(target).await?;
        output::note(&format!("serving MCP for context {}", connection.context));
        let serving = Bridge { tunnel, credentials }.serve_stdio();
        tokio::select! { served = serving => served, stopped = signals::stop() => stopped }
    }
}
