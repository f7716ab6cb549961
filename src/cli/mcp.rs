//! `mcp`

use anyhow::Result;

use super::{connect::Access, output};
use crate::{client::mcp::Bridge, cluster::connection::Target, util::signals};

#[derive(clap::Args)]
pub struct Mcp {
    #[command(flatten)]
    access: Access,
}

impl Mcp {
    pub async fn run(self, target: &Target) -> Result<()> {
        let (connection, tunnel, lender) = self.access.open(target).await?;
        output::note(&format!("serving MCP for context {}", connection.context));
        lender.limit().iter().for_each(|limit| output::note(limit));
        let serving = Bridge { tunnel, lender }.serve_stdio();
        tokio::select! { served = serving => served, stopped = signals::stop() => stopped }
    }
}
