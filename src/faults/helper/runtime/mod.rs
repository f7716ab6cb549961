//! The helper pod's program: keeps a fault in force until its deadline, or until its own pod is deleted.
//!
//! Whatever it changes is put back when the task is dropped. What it cannot put back, because it was killed or hangs,
//! the kernel ends: network rules expire, and a load's process stops with its parent or at the deadline.

#[cfg(target_os = "linux")]
mod cgroups;
#[cfg(target_os = "linux")]
mod load;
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
    #[arg(long, required = true)]
    join: Vec<PathBuf>,
    /// Unix time in milliseconds
    #[arg(long)]
    until: i64,
    #[arg(long, default_value_t = 0)]
    threads: u16,
    #[arg(long, default_value_t = 0)]
    bytes: u64,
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
                network::cut_node(helper_pod, &api_server, kubelet_port).await
            })
            .await
        }
        Command::PodHelper { shift, victim, task } => {
            let work = async |helper_pod: &HelperPod| {
                let pod = PodGroup::find(crate::faults::helper::HOST_CGROUPS.as_ref(), "/proc".as_ref(), &victim)?;
                match &task {
                    Task::Partition => network::cut_pod(helper_pod, &pod).await,
                    Task::OomKill { container } => processes::exhaust_memory(helper_pod, &pod, container).await,
                    Task::CrashLoop { container } => processes::keep_killing(helper_pod, &pod, container).await,
                    Task::CpuStress { container, cores } => {
                        processes::burn_cpu(helper_pod, &pod, container, *cores).await
                    }
                }
            };
            HelperPod::hold(shift, work).await
        }
    }
}
