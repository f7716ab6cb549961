//! Stops a container's threads as a debugger does. When the tracer ends, however it ends, the kernel lets them go on.
//!
//! A frozen cgroup or SIGSTOP would outlive a killed helper. A program that starts later, such as a probe's, still runs.

use std::{collections::BTreeSet, convert::Infallible, fs};

use anyhow::{Context, Result, ensure};
use nix::{
    errno::Errno,
    sys::{
        ptrace,
        wait::{WaitPidFlag, waitpid},
    },
    unistd::Pid,
};
use tokio::time::sleep;

use super::{
    Work,
    cgroups::{Container, PodGroup},
    helper_pod::HelperPod,
    load,
    processes::{LOOK_EVERY, next_run},
};
use crate::faults::helper::EVIDENCE;

const TRACED: char = 't';
const ZOMBIE: char = 'Z';

pub async fn run(helper_pod: &HelperPod, pod: &PodGroup, name: &str) -> Result<Infallible> {
    loop {
        let container = next_run(helper_pod, pod, name).await;
        let work = Work::Trace {
            pod: pod.uid().to_owned(),
            container: name.to_owned(),
        };
        let mut tracer = load::start(&[], helper_pod.deadline, &work)?;
        while !container.pids().is_empty() && tracer.try_wait()?.is_none() {
            let states = Vec::from_iter(
                threads(&container)
                    .into_iter()
                    .filter_map(state)
                    .filter(|it| *it != ZOMBIE),
            );
            if !states.is_empty() && states.iter().all(|state| *state == TRACED) {
                helper_pod.say(EVIDENCE, &format!("all {} threads of {name} are stopped", states.len()));
            }
            sleep(LOOK_EVERY).await;
        }
        let has_failed = tracer
            .try_wait()?
            .and_then(|status| status.code())
            .is_some_and(|code| code != 0);
        ensure!(
            !has_failed || container.pids().is_empty(),
            "the container's threads could not be stopped: the node forbids ptrace, or they have a tracer already"
        );
    }
}

/// In the load's process. The kernel takes each request only from the thread that made the first.
pub fn trace(container: &Container) -> Result<()> {
    let mut stopped = BTreeSet::new();
    // A thread may start another before it stops.
    loop {
        let running = Vec::from_iter(threads(container).into_iter().filter(|id| !stopped.contains(id)));
        if running.is_empty() {
            break;
        }
        for id in running {
            let thread = Pid::from_raw(id);
            match ptrace::seize(thread, ptrace::Options::empty()).and_then(|()| ptrace::interrupt(thread)) {
                Err(Errno::ESRCH) => {}
                Err(_) if state(id).is_none_or(|state| state == ZOMBIE) => {}
                outcome => outcome.with_context(|| format!("stopping thread {id}"))?,
            }
            stopped.insert(id);
        }
        std::thread::sleep(LOOK_EVERY / 25);
    }
    // A thread that has been killed stays a zombie until its tracer has waited for it.
    loop {
        for id in stopped.iter().filter(|id| state(**id) == Some(ZOMBIE)) {
            let _ = waitpid(Pid::from_raw(*id), Some(WaitPidFlag::WNOHANG | WaitPidFlag::__WALL));
        }
        std::thread::sleep(LOOK_EVERY);
    }
}

fn threads(container: &Container) -> Vec<i32> {
    let folders = container
        .pids()
        .into_iter()
        .filter_map(|pid| fs::read_dir(format!("/proc/{pid}/task")).ok());
    folders
        .flatten()
        .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
        .collect()
}

/// It follows the thread's name, which may hold anything.
fn state(thread: i32) -> Option<char> {
    let stat = fs::read(format!("/proc/{thread}/stat")).ok()?;
    String::from_utf8_lossy(&stat).rsplit_once(") ")?.1.chars().next()
}
