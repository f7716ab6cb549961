//! One file for each type of fault, with its apply and its undo side by side.

pub mod node_not_ready;
pub mod overload;
pub mod partition;
pub mod patch;
pub mod pod_kill;
pub mod process;
