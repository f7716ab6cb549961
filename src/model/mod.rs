//! What crosses the API: observations, actions and results.

pub mod action;
pub mod cause;
pub mod episode;
pub mod finding;
pub mod health;
pub mod hook;
pub mod kinds;
pub mod labels;
pub mod live;
pub mod observation;
pub mod overview;
