//! Keeps a volume full.

use std::{convert::Infallible, fs, fs::File};

use anyhow::{Result, ensure};
use rustix::{
    fs::{FallocateFlags, OFlags, fallocate, fstatvfs},
    io::Errno,
};
use tokio::time::sleep;

use super::{Mount, Volume, parse_mounts};
use crate::{
    faults::{
        helper::{
            APPLIED, EVIDENCE,
            runtime::{cgroups::PodGroup, helper_pod::HelperPod, processes::LOOK_EVERY},
        },
        rules::volumes::Mounted,
    },
    util::units::mebibytes,
};

/// Any other may share its space with volumes that no mount shows, as NFS and btrfs do.
const FILE_SYSTEMS: [&str; 3] = ["ext4", "xfs", "tmpfs"];
const MAX_STEP_BYTES: u64 = 64 << 20;

/// The volume outlives the container's restarts, and so does the file.
pub async fn run(
    helper_pod: &HelperPod,
    pod: &PodGroup,
    name: &str,
    mounted: &Mounted,
    percent: u8,
) -> Result<Infallible> {
    let container = loop {
        match pod.container(name) {
            Some(container) => break container,
            None => sleep(LOOK_EVERY).await,
        }
    };
    let volume = Volume::open(&container, &mounted.mount_path)?;
    let mut of_the_node = parse_mounts(&fs::read_to_string("/proc/1/mountinfo")?);
    of_the_node.truncate(1);
    of_the_node.extend(
        volume
            .mounts
            .iter()
            .filter(|mount| mount.root.contains(&format!("{}/containers/", pod.uid())))
            .cloned(),
    );
    check_own_size(&volume.mount, mounted, &of_the_node)?;
    let (file, (first, _)) = (volume.create_file(OFlags::empty())?, usage(&volume.folder)?);
    helper_pod.say(APPLIED, "true");
    let mut step = MAX_STEP_BYTES;
    loop {
        let (used, size) = usage(&volume.folder)?;
        // At 100 also what is kept for root, which the app may be.
        let missing = if percent == 100 {
            step
        } else {
            (size * u64::from(percent)).div_ceil(100).saturating_sub(used)
        };
        match (missing > 0).then(|| {
            fallocate(
                &file,
                FallocateFlags::empty(),
                file.metadata().map_or(0, |it| it.len()),
                missing.min(step),
            )
        }) {
            Some(Ok(())) => tokio::task::yield_now().await,
            Some(Err(Errno::NOSPC)) if step > 1024 => step /= 2,
            Some(Err(error)) if error != Errno::NOSPC => {
                return Err(anyhow::Error::from(error).context("filling the volume"));
            }
            _ => {
                if used > first {
                    let [now, before] = [used, first].map(|bytes| bytes as f64 * 100.0 / size as f64);
                    let (path, size) = (&mounted.mount_path, mebibytes(size as f64));
                    helper_pod.say(
                        EVIDENCE,
                        &format!("{path} is {now:.0}% full of its {size} MiB, from {before:.0}%"),
                    );
                }
                step = MAX_STEP_BYTES;
                sleep(LOOK_EVERY).await;
            }
        }
    }
}

/// The bytes used, and those with the ones still available, as `df` counts.
fn usage(folder: &File) -> Result<(u64, u64)> {
    let stat = fstatvfs(folder)?;
    let used = stat.f_blocks.saturating_sub(stat.f_bfree) * stat.f_frsize;
    Ok((used, used + stat.f_bavail * stat.f_frsize))
}

/// A volume has a size of its own if it is a whole file system, and not the node's or the kubelet's.
fn check_own_size(mount: &Mount, mounted: &Mounted, of_the_node: &[Mount]) -> Result<()> {
    let path = &mounted.mount_path;
    ensure!(
        mount.root.trim_matches('/') == mounted.sub_path.trim_matches('/')
            && of_the_node.iter().all(|other| other.device != mount.device),
        "the volume at {path} shares the node's disk, or another volume's, so it is not filled"
    );
    ensure!(
        FILE_SYSTEMS.contains(&&*mount.file_system) && (mount.file_system == "tmpfs") == (mounted.memory_bytes > 0),
        "the volume at {path} is {}, which may share its space, so it is not filled",
        mount.file_system
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folder_of_a_larger_disk_is_never_filled() {
        let node = parse_mounts("1 0 254:0 / / rw - ext4 /dev/vda rw");
        for (line, sub_path, memory_bytes, is_filled) in [
            ("7:1 / /data rw shared:3 - ext4 /dev/loop1 rw", "", 0, true),
            ("7:1 /pg /data rw - xfs /dev/loop1 rw", "pg", 0, true),
            ("0:50 / /data rw - tmpfs tmpfs rw,size=1024k", "", 1 << 20, true),
            ("0:50 / /data rw - tmpfs tmpfs rw", "", 0, false),
            ("254:0 /var/local-path/pvc-1 /data rw - ext4 /dev/vda rw", "", 0, false),
            ("254:0 / /data rw - ext4 /dev/vda rw", "", 0, false),
            ("8:16 /pvc-1 /data rw - ext4 /dev/sdb rw", "", 0, false),
            ("0:60 / /data rw - nfs4 server:/export rw", "", 0, false),
        ] {
            let mounted = Mounted {
                mount_path: "/data".to_owned(),
                sub_path: sub_path.to_owned(),
                memory_bytes,
            };
            let mount = &parse_mounts(&format!("9 1 {line}"))[0];
            assert_eq!(check_own_size(mount, &mounted, &node).is_ok(), is_filled, "{line}");
        }
    }
}
