//! Holds memory on a container's account, and gives it back as fast as the container needs it.

use std::{
    convert::Infallible,
    fs::{self, File},
    path::PathBuf,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use rustix::fs::{FallocateFlags, MemfdFlags, fallocate, memfd_create};
use tokio::time::sleep;

use super::{
    Work,
    cgroups::{Container, PodGroup},
    helper_pod::HelperPod,
    load::{self, Watchdog},
    processes::{LOOK_EVERY, next_run},
};
use crate::{faults::helper::EVIDENCE, util::units::mebibytes};

const ADJUST_EVERY: Duration = Duration::from_millis(10);
const STEP_BYTES: u64 = 1 << 20;
/// Of the limit, a twentieth always stays free, and no less than this.
const MIN_FREE_BYTES: u64 = 8 << 20;

pub async fn stress(helper_pod: &HelperPod, pod: &PodGroup, name: &str, bytes: u64) -> Result<Infallible> {
    loop {
        let container = next_run(helper_pod, pod, name).await;
        let before = container.memory_held().unwrap_or(0);
        let work = Work::HoldMemory {
            pod: pod.uid().to_owned(),
            container: name.to_owned(),
            bytes,
        };
        let mut brake = Brake::on(helper_pod, &container).await?;
        let mut holder = load::start(&container.cgroup_dirs(&["memory"]), helper_pod.deadline, &work)?;
        let mut last = before;
        while !container.pids().is_empty() && holder.try_wait()?.is_none() {
            if let Some(brake) = &mut brake {
                brake.follow_the_limit(&container)?;
            }
            sleep(LOOK_EVERY).await;
            let (now, limit) = (
                container.memory_held().unwrap_or(0),
                container.memory_limit().unwrap_or(0),
            );
            let has_settled = now < std::mem::replace(&mut last, now) + STEP_BYTES;
            if has_settled && now > before + bytes.min(4 * STEP_BYTES) / 2 {
                let [now, before, limit] = [now, before, limit].map(|bytes| mebibytes(bytes as f64));
                helper_pod.say(
                    EVIDENCE,
                    &format!("{name} uses {now} MiB of its {limit} MiB, from {before} MiB"),
                );
            }
        }
        let has_failed = holder
            .try_wait()?
            .and_then(|status| status.code())
            .is_some_and(|code| code != 0);
        ensure!(
            !has_failed || container.pids().is_empty(),
            "the container's memory could not be held"
        );
    }
}

/// Makes an app that grows into the free memory wait, by `memory.high`, until the load has given way.
///
/// On v2 the kubelet sets `memory.oom.group`, so the kernel cannot kill the load without killing the whole container.
struct Brake {
    file: PathBuf,
    watchdog: Watchdog,
}

impl Brake {
    /// `None` on v1, and for a container with a `memory.high` of its own.
    async fn on(helper_pod: &HelperPod, container: &Container) -> Result<Option<Self>> {
        let Some(file) = container.unset_memory_high_file() else {
            return Ok(None);
        };
        let released = vec![(file.clone(), "max".to_owned())];
        let watchdog = Watchdog::start(helper_pod.deadline, released).await?;
        Ok(Some(Self { file, watchdog }))
    }

    /// A pod may be resized in place. A container that has stopped has no cgroup left to write to.
    fn follow_the_limit(&mut self, container: &Container) -> Result<()> {
        self.watchdog.check()?;
        if let Some(limit) = container.memory_limit() {
            let _ = fs::write(&self.file, limit.saturating_sub(kept_free(limit) / 2).to_string());
        }
        Ok(())
    }
}

/// In the load's process, which has joined the container's cgroup.
pub fn hold(container: &Container, wanted: u64) -> Result<()> {
    let (file, mut held) = (File::from(memfd_create("stress", MemfdFlags::CLOEXEC)?), 0);
    loop {
        let limit = container.memory_limit().context("the container has no memory limit")?;
        let used = container.memory_held().context("the container has gone")?;
        let target = affordable(wanted, held, used, limit);
        if target > held {
            let step = (target - held).min(STEP_BYTES);
            fallocate(&file, FallocateFlags::empty(), held, step)?;
            held += step;
            continue;
        }
        file.set_len(target)?;
        held = target;
        std::thread::sleep(ADJUST_EVERY);
    }
}

fn kept_free(limit: u64) -> u64 {
    (limit / 20).max(MIN_FREE_BYTES)
}

/// `used` includes what is `held`.
fn affordable(wanted: u64, held: u64, used: u64, limit: u64) -> u64 {
    let ceiling = limit.saturating_sub(kept_free(limit));
    let room = ceiling.saturating_sub(used.saturating_sub(held));
    wanted.min(room / STEP_BYTES * STEP_BYTES)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_held_gives_way_to_the_app() {
        let affordable =
            |wanted: u64, held: u64, used: u64| affordable(wanted << 20, held << 20, used << 20, 200 << 20) >> 20;
        assert_eq!(affordable(100, 0, 20), 100);
        assert_eq!(affordable(200, 0, 20), 170);
        assert_eq!(affordable(200, 170, 199), 161);
        assert_eq!(affordable(100, 0, 195), 0);
    }
}
