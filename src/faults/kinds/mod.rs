//! One file for each kind of fault, with its description, its apply and its undo side by side.

mod bad_command;
mod bad_image;
mod bandwidth;
mod cpu_stress;
mod crash_loop;
mod disk_fill;
mod dns;
mod freeze;
mod http;
mod latency;
mod memory_limit;
mod memory_stress;
pub mod node_drain;
pub mod node_not_ready;
mod oom_kill;
pub mod overload;
mod packet_loss;
mod partition;
mod patch;
mod pod_kill;
mod slow_disk;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::descriptor::FaultKind;

macro_rules! register {
    ($($name:ident => $module:ident,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, clap::ValueEnum)]
        #[serde(rename_all = "kebab-case")]
        pub enum FaultType { $($name),* }

        impl FaultType {
            pub const ALL: &[Self] = &[$(Self::$name),*];

            pub fn kind(self) -> &'static FaultKind {
                match self { $(Self::$name => &$module::KIND),* }
            }
        }
    };
}

register! {
    Patch => patch,
    NodeNotReady => node_not_ready,
    Overload => overload,
    OomKill => oom_kill,
    CrashLoop => crash_loop,
    PodKill => pod_kill,
    CpuStress => cpu_stress,
    Partition => partition,
    BadImage => bad_image,
    BadCommand => bad_command,
    MemoryLimit => memory_limit,
    Latency => latency,
    PacketLoss => packet_loss,
    Bandwidth => bandwidth,
    Dns => dns,
    Http => http,
    DiskFill => disk_fill,
    SlowDisk => slow_disk,
    MemoryStress => memory_stress,
    Freeze => freeze,
    NodeDrain => node_drain,
}
