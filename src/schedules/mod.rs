//! `Schedule`: a Fault or an Experiment at set times.

pub mod controller;
pub mod crd;
mod rules;
