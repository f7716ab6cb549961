//! The faults on a container's volume.

pub mod fill;
pub mod throttle;

use std::{
    fs::{self, File},
    os::fd::AsRawFd,
};

use anyhow::{Context, Result};
use rustix::fs::{Mode, OFlags, openat};

use super::cgroups::Container;

/// One line of `mountinfo`.
#[derive(Clone, Debug, PartialEq)]
struct Mount {
    id: String,
    /// As `8:1`.
    device: String,
    /// The folder of the file system that is mounted.
    root: String,
    file_system: String,
}

fn parse_mounts(mountinfo: &str) -> Vec<Mount> {
    let parse = |line: &str| {
        let (own, of_the_file_system) = line.split_once(" - ")?;
        let [id, _, device, root, ..] = Vec::from_iter(own.split(' '))[..] else {
            return None;
        };
        let [id, device, root, file_system] =
            [id, device, root, of_the_file_system.split(' ').next()?].map(str::to_owned);
        Some(Mount {
            id,
            device,
            root,
            file_system,
        })
    };
    mountinfo.lines().filter_map(parse).collect()
}

struct Volume {
    folder: File,
    mount: Mount,
    /// All of the container's.
    mounts: Vec<Mount>,
}

impl Volume {
    /// The mount is the opened folder's own, wherever the container's links have led.
    fn open(container: &Container, path: &str) -> Result<Self> {
        let folder = container.open(path)?;
        let about = fs::read_to_string(format!("/proc/self/fdinfo/{}", folder.as_raw_fd()))?;
        let id = about
            .lines()
            .find_map(|line| line.strip_prefix("mnt_id:"))
            .unwrap_or_default()
            .trim();
        let mounts = parse_mounts(&fs::read_to_string(container.process()?.join("mountinfo"))?);
        let mount = mounts.iter().find(|mount| mount.id == id).cloned();
        Ok(Self {
            mount: mount.with_context(|| format!("{path} is not mounted"))?,
            folder,
            mounts,
        })
    }

    /// It has no name, so the app never sees it, and the kernel frees it however the helper ends.
    fn create_file(&self, flags: OFlags) -> Result<File> {
        let flags = flags | OFlags::TMPFILE | OFlags::RDWR | OFlags::CLOEXEC;
        Ok(openat(&self.folder, ".", flags, Mode::RUSR)
            .context("making a file in the volume")?
            .into())
    }
}
