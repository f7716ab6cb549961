//! A process that joins a container's cgroups, and uses memory or CPU on the container's account.
//!
//! Having left the helper's cgroup, it is not stopped with the helper's container. So it watches its standard input,
//! which closes however the helper dies, and holds the deadline itself in case the helper hangs.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::PathBuf,
    process::Stdio,
    thread,
};

use anyhow::{Context, Result};
use rustix::fs::{MemfdFlags, memfd_create};
use tokio::process::{Child, Command};

use super::Load;
use crate::util::clock::Time;

const CHUNK_BYTES: usize = 1 << 20;

/// `amount` is the flag that says how much of what. The process is killed when its handle is dropped.
pub fn start(cgroups: &[PathBuf], until: Time, amount: &str) -> Result<Child> {
    let mut command = Command::new(std::env::current_exe()?);
    command.args(["helper-load", &format!("--until={}", until.millis()), amount]);
    for cgroup in cgroups {
        command.arg("--join").arg(cgroup);
    }
    command
        .stdin(Stdio::piped())
        .kill_on_drop(true)
        .spawn()
        .context("starting the load")
}

pub fn run(
    Load {
        join,
        until,
        threads,
        bytes,
    }: &Load,
) -> Result<()> {
    thread::Builder::new().spawn(|| {
        let _ = io::copy(&mut io::stdin(), &mut io::sink());
        std::process::exit(0)
    })?;
    // The kernel must choose the container's processes to kill, and not this one. Below 0 takes CAP_SYS_RESOURCE.
    let score = |value| fs::write("/proc/self/oom_score_adj", value);
    score("-1000")
        .or_else(|_| score("0"))
        .context("lowering the load's OOM score")?;
    let chunk = vec![1_u8; CHUNK_BYTES];
    for cgroup in join {
        let joined = fs::write(cgroup.join("cgroup.procs"), std::process::id().to_string());
        joined.with_context(|| format!("joining {}", cgroup.display()))?;
    }
    let deadline = Time::from_millis(*until);
    if *threads == 0 {
        // A file in memory is charged to the cgroup, but unlike the heap does not add to this process's OOM score.
        let mut filling = File::from(memfd_create("filling", MemfdFlags::CLOEXEC)?);
        let mut chunks = (0..*bytes).step_by(CHUNK_BYTES).take_while(|_| Time::now() < deadline);
        return chunks
            .try_for_each(|_| filling.write_all(&chunk))
            .context("filling the memory");
    }
    for _ in 0..*threads {
        thread::Builder::new().spawn(|| {
            loop {
                std::hint::spin_loop();
            }
        })?;
    }
    thread::sleep(deadline.since(Time::now()));
    Ok(())
}
