//! From a Scenario and a seed to everything that an episode will create.

pub mod library;
mod plan;
mod pods;
mod variables;

pub use plan::{Plan, Site, plan, validate};
pub use variables::choose;
