//! Holds a run's files while an agent plays whose working folder has `--out` in it.
//!
//! `run.json` has the stash's id until the files are back, so the next `eval` finds those of one that was killed.

use std::{
    env,
    fs::{self, DirBuilder},
    io::ErrorKind,
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};

use crate::util::hash;

pub struct Stash {
    id: String,
    path: PathBuf,
}

/// Where a stash may be. The first outlasts a reboot.
pub fn places() -> Vec<PathBuf> {
    let state = env::var_os("XDG_STATE_HOME")
        .map(PathBuf::from)
        .filter(|path| path.is_absolute());
    let state = state.or_else(|| Some(env::home_dir()?.join(".local/state")));
    state
        .map(|path| path.join("breakfix"))
        .into_iter()
        .chain([env::temp_dir()])
        .collect()
}

impl Stash {
    /// In the first place that can be written, and if possible in one outside the agent's folder.
    pub fn create(places: &[PathBuf], agents_folder: &Path) -> Result<Self> {
        let id = format!("{:032x}", fastrand::u128(..));
        let mut stashes: Vec<Self> = places.iter().map(|place| Self::at(place, &id)).collect();
        stashes.sort_by_key(|stash| stash.path.starts_with(agents_folder));
        let make = |stash: &Self| {
            DirBuilder::new()
                .recursive(true)
                .mode(0o700)
                .create(&stash.path)
                .is_ok()
        };
        stashes
            .into_iter()
            .find(make)
            .context("no folder for the trajectories can be made: set XDG_STATE_HOME or TMPDIR")
    }

    pub fn find(places: &[PathBuf], id: &str) -> Option<Self> {
        places
            .iter()
            .map(|place| Self::at(place, id))
            .find(|stash| stash.path.is_dir())
    }

    /// By a hash, so that an id from a file cannot lead elsewhere.
    fn at(place: &Path, id: &str) -> Self {
        Self {
            id: id.to_owned(),
            path: place.join(format!("breakfix-run-{}", short_hash(id))),
        }
    }

    pub fn id(&self) -> &str {
        &self.id
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Where the stash keeps a file of the run, under a name that tells nothing.
    pub fn file(&self, name: &str) -> PathBuf {
        self.path.join(short_hash(&format!("{}/{name}", self.id)))
    }
}

fn short_hash(text: &str) -> String {
    hash::sha256(text.as_bytes())[..24].to_owned()
}

/// Also to another file system, where a kill leaves the whole file in at least one place. A missing file is passed over.
pub fn move_file(from: &Path, to: &Path) -> Result<()> {
    if !from.exists() {
        return Ok(());
    }
    let moved = match fs::rename(from, to) {
        Err(error) if error.kind() == ErrorKind::CrossesDevices => {
            let draft = to.with_extension("new");
            fs::copy(from, &draft)
                .and_then(|_| fs::rename(&draft, to))
                .and_then(|()| fs::remove_file(from))
        }
        renamed => renamed,
    };
    moved.with_context(|| format!("moving {} to {}", from.display(), to.display()))
}
