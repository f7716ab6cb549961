//! What crosses the API: observations, actions and results. And the `Snapshot` that rules read.

pub mod action;
pub mod episode;
pub mod health;
pub mod kinds;
pub mod labels;
pub mod observation;
pub mod snapshot;
