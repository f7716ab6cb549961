//! Harbor: `export harbor` writes its tasks, and `harbor` runs it with a way to the cluster.

mod export;
mod run;

pub use self::{export::Export, run::Harbor};
