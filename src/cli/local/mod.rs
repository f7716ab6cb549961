//! The local kind cluster: its tools, its image and its installation.

pub mod apps;
pub mod audit;
pub mod doctor;
pub mod image;
mod kind;
mod origin;
mod proxy;
pub mod revive;
pub mod up;

use std::{path::Path, process::Stdio};

use anyhow::{Context, Result, ensure};
use include_dir::{Dir, include_dir};
pub use kind::{Foreign, KindCluster};

use crate::util::tools;

static CHART: Dir<'static> = include_dir!("$CARGO_MANIFEST_DIR/charts/breakfix");
static HACK: Dir<'static> = include_dir!("$CARGO_MANIFEST_DIR/hack");
const KIND_CONFIG: &str = include_str!("../../../kind-config.yaml");

/// Writes embedded files out for a tool to read. Embedding loses file modes, so scripts are known by their `#!`.
pub fn unpack(files: &Dir<'_>, into: &Path) -> Result<()> {
    std::fs::create_dir_all(into.join(files.path()))?;
    for file in files.files() {
        let path = into.join(file.path());
        std::fs::write(&path, file.contents()).with_context(|| format!("writing {}", path.display()))?;
        #[cfg(unix)]
        if file.contents().starts_with(b"#!") {
            std::fs::set_permissions(&path, std::os::unix::fs::PermissionsExt::from_mode(0o755))?;
        }
    }
    files.dirs().try_for_each(|folder| unpack(folder, into))
}

/// Runs the embedded `hack/setup`, whose progress goes to standard error.
pub async fn install_tools() -> Result<()> {
    let folder = tempfile::tempdir()?;
    unpack(&HACK, folder.path())?;
    let status = tools::command("bash", [folder.path().join("setup")])?
        .stdout(Stdio::null())
        .status()
        .await?;
    ensure!(status.success(), "the set-up did not finish");
    Ok(())
}
