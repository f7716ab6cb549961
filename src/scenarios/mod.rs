//! `Scenario`: the library, and the plan that a seed makes of a scenario.

pub mod controller;
pub mod crd;
pub mod install;
pub mod rules;
pub mod types;
