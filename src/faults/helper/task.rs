//! What a pod's helper is told to do.

use std::{net::IpAddr, time::Duration};

use serde::{Deserialize, Serialize};

use crate::faults::{
    crd::{Bandwidth, Dns, Http, Latency, Loss},
    rules::volumes::Mounted,
};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Task {
    OomKill {
        container: String,
    },
    CrashLoop {
        container: String,
        interval: Duration,
    },
    CpuStress {
        container: String,
        cores: u16,
    },
    MemoryStress {
        container: String,
        bytes: u64,
    },
    Freeze {
        container: String,
    },
    DiskFill {
        container: String,
        volume: Mounted,
        percent: u8,
    },
    SlowDisk {
        container: String,
        volume: Mounted,
        iops: Option<i32>,
        rate: Option<u64>,
    },
    Partition,
    Shape(Shape, Selection),
    /// The container is only where the resolver's settings are read.
    Dns {
        container: String,
        dns: Dns,
    },
    Http(Http, Selection),
}

/// What happens to outgoing packets.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Shape {
    Lose(Loss),
    Limit(Bandwidth),
    Delay(Latency),
}

/// Which packets are hit.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Selection {
    /// The peers are in the helper's annotations, since they change.
    pub only_peers: bool,
    /// Any port, if there is none.
    pub ports: Vec<u16>,
    pub spared_probe_ports: Vec<u16>,
    pub own_addresses: Vec<IpAddr>,
}
