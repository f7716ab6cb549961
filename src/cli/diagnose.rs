//! `diagnose`

use anyhow::{Result, bail};

use super::Verdict;
use crate::cluster::connection::Target;

#[derive(clap::Args)]
pub struct Diagnose {}

impl Diagnose {
    pub async fn run(self, _: &Target) -> Result<Verdict> {
        bail!("not built yet")
    }
}
