//! The helper pod's program: keeps a fault in force until its deadline, or until its own pod is deleted.
//!
//! Whatever it changes is put back when the task is dropped. What it cannot put back, because it was killed or hangs,
//! ends without it: network rules expire, and a child process stops or lets go with its parent or at the deadline.

#[cfg(target_os = "linux")]
mod cgroups;
#[cfg(target_os = "linux")]
mod disk;
#[cfg(target_os = "linux")]
mod freeze;
#[cfg(target_os = "linux")]
mod load;
#[cfg(target_os = "linux")]
mod memory;
#[cfg(target_os = "linux")]
mod network;
#[cfg(target_os = "linux")]
mod nftables;
#[cfg(target_os = "linux")]
mod processes;
#[cfg(target_os = "linux")]
mod helper_pod;

use std::path::PathBuf;

use anyhow::Result;
use clap::{Args, Subcommand};
use serde::{Deserialize, Serialize};

use super::Task;

#[derive(Subcommand)]
pub enum Command {
    /// Cut this node off; a Fault's helper pod does this
    #[command(hide = true)]
    NodeHelper {
        #[command(flatten)]
        shift: HelperArgs,
        /// An address of the API server; repeatable
        #[arg(long, required = true, value_name = "HOST:PORT")]
        api_server: Vec<String>,
        #[arg(long)]
        kubelet_port: u16,
    },
    /// Act on one pod of this node; a Fault's helper pod does this
    #[command(hide = true)]
    PodHelper {
        #[command(flatten)]
        shift: HelperArgs,
        /// The pod's UID
        #[arg(long)]
        victim: String,
        #[arg(long, value_parser = |text: &str| serde_json::from_str::<Task>(text))]
        task: Task,
    },
    /// Use memory or CPU inside a container's cgroup; a helper starts this
    #[command(hide = true)]
    HelperLoad(Load),
    /// Write cgroup settings back when the helper dies; a helper starts this
    #[command(hide = true)]
    Watchdog {
        /// Unix time in milliseconds
        #[arg(long)]
        until: i64,
        #[arg(long)]
        settings: String,
    },
    /// Lift a Fault's cordon at its end; a Fault's helper pod does this
    #[command(hide = true)]
    DrainHelper {
        #[command(flatten)]
        shift: HelperArgs,
        #[arg(long)]
        node: String,
        /// The Fault's UID
        #[arg(long)]
        fault: String,
    },
}

#[derive(Args)]
pub struct HelperArgs {
    /// The helper's own pod
    #[arg(long)]
    pod: String,
    /// Unix time in milliseconds
    #[arg(long)]
    until: i64,
}

#[derive(Args)]
pub struct Load {
    /// A cgroup to join; repeatable
    #[arg(long)]
    join: Vec<PathBuf>,
    /// Unix time in milliseconds
    #[arg(long)]
    until: i64,
    #[arg(long, value_parser = |text: &str| serde_json::from_str::<Work>(text))]
    work: Work,
}

/// What a helper's child process does. `pod` is a UID.
#[derive(Clone, Serialize, Deserialize)]
pub enum Work {
    Spin {
        threads: u16,
    },
    Exhaust {
        bytes: u64,
    },
    HoldMemory {
        pod: String,
        container: String,
        bytes: u64,
    },
    Trace {
        pod: String,
        container: String,
    },
    TestDisk {
        pod: String,
        container: String,
        path: String,
        bytes: usize,
    },
}

#[cfg(not(target_os = "linux"))]
pub async fn run(_: Command) -> Result<()> {
    anyhow::bail!("the helper runs only on Linux")
}

#[cfg(target_os = "linux")]
pub async fn run(command: Command) -> Result<()> {
    use self::{cgroups::PodGroup, helper_pod::HelperPod};

    match command {
        Command::HelperLoad(order) => load::run(&order),
        Command::NodeHelper {
            shift,
            api_server,
            kubelet_port,
        } => {
            HelperPod::hold(shift, async |helper_pod| {
                network::cut::cut_node(helper_pod, &api_server, kubelet_port).await
            })
            .await
        }
        Command::Watchdog { until, settings } => load::watch(until, &settings),
        Command::DrainHelper { shift, node, fault } => lift_cordon_at_the_end(shift, &node, &fault).await,
        Command::PodHelper { shift, victim, task } => {
            let work = async |helper_pod: &HelperPod| {
                let pod = PodGroup::find(super::HOST_CGROUPS.as_ref(), "/proc".as_ref(), &victim)?;
                perform(&task, helper_pod, &pod).await
            };
            HelperPod::hold(shift, work).await
        }
    }
}

#[cfg(target_os = "linux")]
async fn perform(
    task: &Task,
    helper_pod: &helper_pod::HelperPod,
    pod: &cgroups::PodGroup,
) -> Result<std::convert::Infallible> {
    use network::{cut, dns, http, in_the_pod, shaping};

    match task {
        Task::OomKill { container } => processes::exhaust_memory(helper_pod, pod, container).await,
        Task::CrashLoop { container, interval } => processes::keep_killing(helper_pod, pod, container, *interval).await,
        Task::CpuStress { container, cores } => processes::burn_cpu(helper_pod, pod, container, *cores).await,
        Task::MemoryStress { container, bytes } => memory::stress(helper_pod, pod, container, *bytes).await,
        Task::Freeze { container } => freeze::run(helper_pod, pod, container).await,
        Task::DiskFill {
            container,
            volume,
            percent,
        } => disk::fill::run(helper_pod, pod, container, volume, *percent).await,
        Task::SlowDisk {
            container,
            volume,
            iops,
            rate,
        } => {
            let iops = iops.map(|iops| iops.unsigned_abs().into());
            disk::throttle::run(helper_pod, pod, container, volume, iops, *rate).await
        }
        Task::Partition => in_the_pod(pod, async |network| cut::cut_pod(helper_pod, network).await).await,
        Task::Shape(shape, selection) => {
            in_the_pod(pod, async |network| {
                shaping::run(helper_pod, network, shape, selection).await
            })
            .await
        }
        Task::Dns { container, dns } => {
            in_the_pod(pod, async |network| {
                dns::run(helper_pod, network, pod, container, dns).await
            })
            .await
        }
        Task::Http(http, selection) => {
            in_the_pod(pod, async |network| {
                http::run(helper_pod, network, http, selection).await
            })
            .await
        }
    }
}

/// After an error the kubelet starts this again, also past the deadline.
#[cfg(target_os = "linux")]
async fn lift_cordon_at_the_end(shift: HelperArgs, node: &str, fault: &str) -> Result<()> {
    let wait = async |helper_pod: &helper_pod::HelperPod| {
        helper_pod.say(super::APPLIED, "true");
        std::future::pending().await
    };
    helper_pod::HelperPod::hold(shift, wait).await?;
    let nodes = kube::Api::all(crate::cluster::connection::client(kube::Config::incluster()?)?);
    Ok(crate::faults::kinds::node_drain::give_back(&nodes, node, fault).await?)
}
