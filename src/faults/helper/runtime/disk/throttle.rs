//! Throttles a container's reads and writes, by its cgroup.
//!
//! The kernel would keep a throttle for ever. So a watchdog outside the helper's container lifts it too, when the helper
//! dies and at the deadline.

use std::{
    convert::Infallible,
    fs,
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use rustix::fs::OFlags;
use tokio::time::sleep;

use super::Volume;
use crate::faults::{
    helper::{
        APPLIED, EVIDENCE,
        runtime::{
            Work,
            cgroups::{Container, PodGroup},
            helper_pod::HelperPod,
            load::{self, Watchdog},
            processes::LOOK_EVERY,
        },
    },
    rules::volumes::Mounted,
};

const BLOCK_BYTES: usize = 4096;
const TEST_TIME: Duration = Duration::from_millis(600);
const MAX_TEST_WRITES: u32 = 200;

/// Takes kernel files, each with what is to be written to it.
pub fn write(settings: &[(PathBuf, String)]) -> Result<()> {
    let outcomes = settings
        .iter()
        .map(|(file, value)| fs::write(file, value).with_context(|| format!("writing {}", file.display())));
    Vec::from_iter(outcomes).into_iter().collect()
}

pub async fn run(
    helper_pod: &HelperPod,
    pod: &PodGroup,
    name: &str,
    mounted: &Mounted,
    iops: Option<u64>,
    rate: Option<u64>,
) -> Result<Infallible> {
    loop {
        let Some(container) = pod.container(name) else {
            sleep(LOOK_EVERY).await;
            continue;
        };
        match throttle(helper_pod, pod, (&container, name), mounted, iops, rate).await {
            // It may have stopped by itself in the meantime.
            Err(error) if !container.pids().is_empty() => return Err(error),
            _ => {}
        }
    }
}

/// Returns when the container stops.
async fn throttle(
    helper_pod: &HelperPod,
    pod: &PodGroup,
    (container, name): (&Container, &str),
    mounted: &Mounted,
    iops: Option<u64>,
    rate: Option<u64>,
) -> Result<()> {
    let path = &mounted.mount_path;
    let device = whole_disk(&Volume::open(container, path)?.mount.device);
    let device = device.with_context(|| format!("the volume at {path} is on no block device"))?;
    let lifted = container.io_limits(&device, None, None);
    for (file, _) in &lifted {
        let present = fs::read_to_string(file).context("the node's cgroups cannot throttle a disk")?;
        let is_throttled = present.lines().any(|line| line.split(' ').next() == Some(&device));
        ensure!(!is_throttled, "the container has a throttle of its own on this disk");
    }
    // A write of this size takes a twentieth of a second at the rate.
    let bytes = rate
        .map_or(0, |rate| rate / 20)
        .clamp(1, 1 << 20)
        .next_multiple_of(BLOCK_BYTES as u64) as usize;
    let test = Work::TestDisk {
        pod: pod.uid().to_owned(),
        container: name.to_owned(),
        path: path.clone(),
        bytes,
    };
    let measure = async || {
        let mut tester = load::start(&container.cgroup_dirs(&["blkio"]), helper_pod.deadline, &test).ok()?;
        load::first_line(&mut tester).await?.parse::<f64>().ok()
    };
    let before = measure().await;

    let mut watchdog = Watchdog::start(helper_pod.deadline, lifted).await?;
    write(&container.io_limits(&device, iops, rate))?;
    helper_pod.say(APPLIED, "true");
    if let Some((before, after)) = before
        .zip(measure().await)
        .filter(|(before, after)| *after < before * 0.75)
    {
        let words = format!(
            "{name} manages {after:.0} writes of {} KiB a second in {path}, from {before:.0}",
            bytes >> 10
        );
        helper_pod.say(EVIDENCE, &words);
    }
    while !container.pids().is_empty() {
        watchdog.check()?;
        sleep(LOOK_EVERY).await;
    }
    Ok(())
}

/// The kernel throttles disks, and not their partitions.
fn whole_disk(device: &str) -> Option<String> {
    let folder = Path::new("/sys/dev/block").join(device);
    let file = if folder.join("partition").exists() {
        "../dev"
    } else {
        "dev"
    };
    Some(fs::read_to_string(folder.join(file)).ok()?.trim().to_owned())
}

/// In the load's process, which has joined the container's cgroup. Gives the writes a second, past the page cache.
pub fn test(container: &Container, path: &str, bytes: usize) -> Result<f64> {
    let file = Volume::open(container, path)?.create_file(OFlags::DIRECT)?;
    let buffer = vec![1_u8; bytes + BLOCK_BYTES];
    let aligned = &buffer[buffer.as_ptr().align_offset(BLOCK_BYTES)..][..bytes];
    file.write_all_at(aligned, 0)?;
    let (began, mut writes) = (Instant::now(), 0);
    while began.elapsed() < TEST_TIME && writes < MAX_TEST_WRITES {
        file.write_all_at(aligned, 0)?;
        writes += 1;
    }
    Ok(f64::from(writes) / began.elapsed().as_secs_f64())
}
