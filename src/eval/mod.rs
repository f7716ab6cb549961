//! Plays episodes through the public API, as any agent would, and collects their results.
//!
//! ```text
//! Job ──Run──▶ ClusterClient ──reset──▶ EpisodeHandle ──Agent──▶ EpisodeOutcome ──▶ Summary ──▶ JSON, JUnit, HTML
//!                                         └─▶ trajectory, which a resumed run and the HTML read back
//! ```

mod agents;
pub mod exposure;
mod folder;
pub mod reports;
mod run;
mod handle;
mod setup;
pub mod audit;
mod cluster_client;
mod stash;
mod step;
mod trajectory;
pub mod validation;

pub use agents::{
    Agent, Settings, Tooling,
    container::Container,
    model::{Api, Endpoint, Model},
};
pub use cluster_client::ClusterClient;
pub use folder::Folder;
pub use reports::{
    outcome::EpisodeOutcome,
    summary::{Skipped, Summary},
};
pub use run::{Job, Run, Watcher};
pub use setup::Setup;

use crate::util::input::Invalid;

/// Of every file that a run writes. It changes only when an older reader would misread them.
const FORMAT_VERSION: u32 = 1;

#[derive(Debug, thiserror::Error)]
#[error("interrupted")]
pub struct Interrupted;

/// A summary from before there were versions has none, and reads as the first.
fn check_version(document: &serde_json::Value) -> Result<(), Invalid> {
    match document.get("version").filter(|version| **version != FORMAT_VERSION) {
        Some(other) => Err(Invalid::new(
            "version",
            format!("is {other}, and this breakfix reads {FORMAT_VERSION}"),
        )),
        None => Ok(()),
    }
}
