//! `mcp`

use anyhow::{Result, bail};

use crate::cluster::connection::Target;

#[derive(clap::Args)]
pub struct Mcp {}

impl Mcp {
    pub async fn run(self, _: &Target) -> Result<()> {
        bail!("not built yet")
    }
}
