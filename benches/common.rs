//! What the benchmark and the soak test both measure.

use crate::support::*;

pub fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

pub fn control_plane() -> String {
    format!("{}-control-plane", cluster_name())
}

/// The server's resident memory, in MiB.
pub fn server_memory() -> f64 {
    let pid = on_node(&control_plane(), "pgrep --newest -f ^/breakfix.serve").ok();
    let line = on_node(&control_plane(), &format!("grep VmRSS /proc/{}/status", pid.trim())).ok();
    line.split_whitespace().nth(1).unwrap().parse::<f64>().unwrap() / 1024.0
}

/// A count from the environment.
pub fn setting(name: &str, default: usize) -> usize {
    std::env::var(name).map_or(default, |text| text.parse().unwrap())
}
