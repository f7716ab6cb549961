//! `scenarios`

use anyhow::{Result, bail};

use super::Verdict;
use crate::cluster::connection::Target;

#[derive(clap::Subcommand)]
pub enum Scenarios {
    List,
}

impl Scenarios {
    pub async fn run(self, _: Target) -> Result<Verdict> {
        bail!("not built yet")
    }
}
