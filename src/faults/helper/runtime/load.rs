//! A helper's child process, which may join a container's cgroups to use memory, CPU or a disk on its account.
//!
//! Having left the helper's cgroup, it is not stopped with the helper's container. So it watches its standard input,
//! which closes however the helper dies, and holds the deadline itself in case the helper hangs.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
    process::Stdio,
    sync::mpsc,
    thread,
};

use anyhow::{Context, Result, ensure};
use rustix::fs::{MemfdFlags, memfd_create};
use serde_json::json;
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::{Child, Command},
};

use super::{
    Load, Work,
    cgroups::{self, Container, PodGroup},
    disk::throttle,
    freeze, memory,
};
use crate::{faults::helper::HOST_CGROUPS, util::clock::Time};

const CHUNK_BYTES: usize = 1 << 20;

/// The process is killed when its handle is dropped.
pub fn start(cgroups: &[PathBuf], until: Time, work: &Work) -> Result<Child> {
    let mut command = command("helper-load", until)?;
    command.arg(format!("--work={}", json!(work)));
    for cgroup in cgroups {
        command.arg("--join").arg(cgroup);
    }
    command.kill_on_drop(true).spawn().context("starting the load")
}

/// Writes kernel settings back when it is dropped. Its process does so too, when the helper dies and at the deadline.
pub struct Watchdog {
    settings: Vec<(PathBuf, String)>,
    process: Child,
}

impl Watchdog {
    /// Returns once the process is safe from the helper's death.
    pub async fn start(until: Time, settings: Vec<(PathBuf, String)>) -> Result<Self> {
        let mut process = command("watchdog", until)?
            .arg(format!("--settings={}", json!(settings)))
            .process_group(0)
            .spawn()
            .context("starting the watchdog")?;
        first_line(&mut process).await.context("the watchdog did not start")?;
        Ok(Self { settings, process })
    }

    pub fn check(&mut self) -> Result<()> {
        let ending = self.process.try_wait()?;
        ensure!(ending.is_none_or(|status| status.success()), "the watchdog was killed");
        Ok(())
    }
}

impl Drop for Watchdog {
    /// A container that has stopped has no cgroup left to write to.
    fn drop(&mut self) {
        let _ = throttle::write(&self.settings);
    }
}

fn command(name: &str, until: Time) -> Result<Command> {
    let mut command = Command::new(std::env::current_exe()?);
    command
        .args([name, &format!("--until={}", until.millis())])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped());
    Ok(command)
}

pub async fn first_line(child: &mut Child) -> Option<String> {
    BufReader::new(child.stdout.take()?).lines().next_line().await.ok()?
}

fn wait_for_the_helpers_end_or(deadline: Time) {
    let (closed, is_closed) = mpsc::channel();
    thread::spawn(move || closed.send(io::copy(&mut io::stdin(), &mut io::sink())));
    let _ = is_closed.recv_timeout(deadline.since(Time::now()));
}

pub fn watch(until: i64, settings: &str) -> Result<()> {
    let settings: Vec<(PathBuf, String)> = serde_json::from_str(settings)?;
    cgroups::leave_the_container(HOST_CGROUPS.as_ref())?;
    writeln!(io::stdout(), "ready")?;
    wait_for_the_helpers_end_or(Time::from_millis(until));
    // A container that has stopped has no cgroup left to write to.
    let _ = throttle::write(&settings);
    Ok(())
}

pub fn run(Load { join, until, work }: &Load) -> Result<()> {
    let deadline = Time::from_millis(*until);
    thread::Builder::new().spawn(move || {
        wait_for_the_helpers_end_or(deadline);
        std::process::exit(0)
    })?;
    let score = |value| fs::write("/proc/self/oom_score_adj", value);
    match work {
        // If the app grows faster than this process gives way, it is this process that the kernel must kill.
        Work::HoldMemory { .. } => score("1000"),
        // The kernel must choose the container's processes, and not this one. Below 0 takes CAP_SYS_RESOURCE.
        _ => score("-1000").or_else(|_| score("0")),
    }
    .context("setting the load's OOM score")?;
    let chunk = vec![1_u8; CHUNK_BYTES];
    for cgroup in join {
        let joined = fs::write(cgroup.join("cgroup.procs"), std::process::id().to_string());
        joined.with_context(|| format!("joining {}", cgroup.display()))?;
    }
    match work {
        Work::Exhaust { bytes } => {
            // A file in memory is charged to the cgroup, but unlike the heap does not add to this process's OOM score.
            let mut filling = File::from(memfd_create("filling", MemfdFlags::CLOEXEC)?);
            let mut chunks = (0..*bytes).step_by(CHUNK_BYTES);
            chunks
                .try_for_each(|_| filling.write_all(&chunk))
                .context("filling the memory")
        }
        Work::Spin { threads } => {
            for _ in 1..*threads {
                thread::Builder::new().spawn(spin)?;
            }
            spin()
        }
        Work::HoldMemory { pod, container, bytes } => memory::hold(&find(pod, container)?, *bytes),
        Work::Trace { pod, container } => freeze::trace(&find(pod, container)?),
        Work::TestDisk {
            pod,
            container,
            path,
            bytes,
        } => Ok(writeln!(
            io::stdout(),
            "{}",
            throttle::test(&find(pod, container)?, path, *bytes)?
        )?),
    }
}

fn spin() -> Result<()> {
    loop {
        std::hint::spin_loop();
    }
}

fn find(pod: &str, container: &str) -> Result<Container> {
    let pod = PodGroup::find(HOST_CGROUPS.as_ref(), Path::new("/proc"), pod)?;
    pod.container(container).context("the container has stopped")
}
