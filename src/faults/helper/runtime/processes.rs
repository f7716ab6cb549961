//! What is done to a container's processes, each time that it starts.

use std::{convert::Infallible, fs, path::PathBuf, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use rustix::process::{Pid, Signal, kill_process};
use tokio::time::{Instant, sleep};

use super::{
    Work,
    cgroups::{Container, PodGroup},
    helper_pod::HelperPod,
    load::{self, Watchdog},
};
use crate::faults::helper::{APPLIED, EVIDENCE};

pub const LOOK_EVERY: Duration = Duration::from_millis(250);
/// A kill while the runtime still sets the container up would read as a failure to start.
const SETTLE: Duration = Duration::from_millis(500);
/// The most that an OOM kill takes from the node, whatever the container's limit is.
const MAX_HEADROOM: u64 = 64 << 20;
/// The cgroup, and its counter, go within moments of the kill.
const COUNT_EVERY: Duration = Duration::from_millis(2);
const DYING_LIMIT: Duration = Duration::from_secs(3);
const CPU_WINDOW: Duration = Duration::from_secs(2);
/// In cores. A smaller rise could be the app's own.
const NOTICEABLE_RISE: f64 = 0.1;

/// The container's next run, once it has settled.
pub async fn next_run(helper_pod: &HelperPod, pod: &PodGroup, name: &str) -> Container {
    loop {
        let Some(container) = pod.container(name) else {
            sleep(LOOK_EVERY).await;
            continue;
        };
        sleep(SETTLE).await;
        if !container.pids().is_empty() {
            helper_pod.say(APPLIED, "true");
            return container;
        }
    }
}

pub async fn keep_killing(
    helper_pod: &HelperPod,
    pod: &PodGroup,
    name: &str,
    interval: Duration,
) -> Result<Infallible> {
    let mut life = Duration::ZERO;
    loop {
        let container = next_run(helper_pod, pod, name).await;
        sleep(std::mem::replace(&mut life, interval)).await;
        for pid in container
            .pids()
            .into_iter()
            .filter_map(|pid| Pid::from_raw(pid.cast_signed()))
        {
            match kill_process(pid, Signal::KILL) {
                Ok(()) => helper_pod.say(EVIDENCE, &format!("the processes of {name} were sent SIGKILL")),
                Err(rustix::io::Errno::SRCH) => {}
                Err(error) => bail!("killing process {}: {error}", pid.as_raw_nonzero()),
            }
        }
    }
}

pub async fn exhaust_memory(helper_pod: &HelperPod, pod: &PodGroup, name: &str) -> Result<Infallible> {
    loop {
        let container = next_run(helper_pod, pod, name).await;
        match force_oom_kill(helper_pod, &container).await {
            // It may have stopped by itself in the meantime.
            Err(error) if !container.pids().is_empty() => return Err(error),
            _ => {}
        }
    }
}

/// Fills the container's cgroup, with its own processes marked as the first that the kernel should kill.
async fn force_oom_kill(helper_pod: &HelperPod, container: &Container) -> Result<()> {
    let roof = container.memory_used().context("reading the container's memory use")? + MAX_HEADROOM;
    let limit = container.memory_limit().filter(|limit| *limit <= roof);
    let (pids, before) = (container.pids(), container.oom_kills());
    let scores = Vec::from_iter(
        pids.iter()
            .map(|pid| PathBuf::from(format!("/proc/{pid}/oom_score_adj"))),
    );
    let limit_to_lower = limit.is_none().then(|| container.memory_limit_file());
    let with_its_value = |file: &PathBuf| Some((file.clone(), fs::read_to_string(file).ok()?));
    let present = scores
        .iter()
        .chain(&limit_to_lower)
        .filter_map(with_its_value)
        .collect();
    let _watchdog = Watchdog::start(helper_pod.deadline, present).await?;
    if let Some(file) = limit_to_lower {
        fs::write(file, roof.to_string()).context("lowering the container's memory limit")?;
    }
    for file in scores {
        // The process may have ended.
        let _ = fs::write(file, "1000");
    }

    let work = Work::Exhaust {
        bytes: limit.unwrap_or(roof) + MAX_HEADROOM,
    };
    let mut filler = load::start(&container.cgroup_dirs(&["memory"]), helper_pod.deadline, &work)?;
    let (mut kills, mut filler_ended) = (before, None);
    while container.pids().iter().any(|pid| pids.contains(pid)) {
        kills = kills.max(container.oom_kills());
        // The container's processes may be a moment behind the filler.
        if let Some(status) = filler.try_wait()?
            && filler_ended.get_or_insert_with(Instant::now).elapsed() > DYING_LIMIT
        {
            bail!(match status.code() {
                None => "the kernel killed the filler in the container's place, as happens under a very small limit",
                Some(0) => "the kernel killed nothing, as happens when the container may swap",
                Some(_) => "the container's memory could not be filled",
            });
        }
        sleep(COUNT_EVERY).await;
    }
    if let Some(kills) = kills.max(container.oom_kills()).filter(|kills| Some(*kills) > before) {
        helper_pod.say(EVIDENCE, &format!("the cgroup's oom_kill counter rose to {kills}"));
    }
    Ok(())
}

pub async fn burn_cpu(helper_pod: &HelperPod, pod: &PodGroup, name: &str, threads: u16) -> Result<Infallible> {
    loop {
        let container = next_run(helper_pod, pod, name).await;
        let (idle, _) = measure(&container, SETTLE).await;
        let cgroup_dirs = container.cgroup_dirs(&["cpu", "cpuacct"]);
        let mut burner = load::start(&cgroup_dirs, helper_pod.deadline, &Work::Spin { threads })?;
        // Left alone in the cgroup, the burner would keep the runtime from removing it.
        let is_running = || !container.pids().is_empty();
        while is_running() && burner.try_wait()?.is_none() {
            let (cores, throttled) = measure(&container, CPU_WINDOW).await;
            if throttled > 0 || cores > idle + NOTICEABLE_RISE {
                let words =
                    format!("{name} uses {cores:.2} cores, from {idle:.2}, and was throttled in {throttled} periods");
                helper_pod.say(EVIDENCE, &words);
            }
        }
        let failed = burner
            .try_wait()?
            .and_then(|status| status.code())
            .is_some_and(|code| code != 0);
        ensure!(!failed || !is_running(), "the container's CPU could not be loaded");
    }
}

/// The mean use in cores, and in how many periods the container hit its limit.
async fn measure(container: &Container, window: Duration) -> (f64, u64) {
    let (began, used, throttled) = (Instant::now(), container.cpu_used(), container.throttled_periods());
    sleep(window).await;
    let spent = container
        .cpu_used()
        .zip(used)
        .map(|(now, before)| now.saturating_sub(before))
        .unwrap_or_default();
    (
        spent.div_duration_f64(began.elapsed()),
        container.throttled_periods().saturating_sub(throttled),
    )
}
