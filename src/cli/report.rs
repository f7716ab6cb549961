//! `report`

use anyhow::{Result, bail};

use super::Verdict;

#[derive(clap::Args)]
pub struct Report {}

impl Report {
    pub fn run(self) -> Result<Verdict> {
        bail!("not built yet")
    }
}
