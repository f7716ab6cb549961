//! The `rules` agent: the baseline.

use anyhow::Result;

use crate::{client::Tunnel, model::episode::Stepped};

/// Chooses one episode's actions, one at a time.
#[derive(Default)]
pub struct Rules {}

impl Rules {
    /// `last` is what the previous action came to. The last action that it gives is `submit`.
    pub async fn next(
        &mut self,
        _: &Tunnel,
        _id: &str,
        _token: &str,
        _last: Option<&Stepped>,
    ) -> Result<serde_json::Value> {
        anyhow::bail!("not built yet")
    }
}
