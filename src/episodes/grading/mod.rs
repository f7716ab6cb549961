//! Grades by outcome, never by method: readings of the app, the hold window, and the reward.

pub mod credentials;
pub mod delays;
pub mod diagnosis;
pub mod garbage;
pub mod guards;
mod hold;
pub mod inventory;
pub mod new_pods;
pub mod outcome;
pub mod outside_writes;
pub mod programs;
mod reading;
mod reward;
pub mod rights;
pub mod routes;
pub mod settings;
pub mod writers;
#[cfg(test)]
pub mod small_app;

pub use hold::Hold;
pub use reading::{Reading, read};
pub use reward::{ending_cost, final_reward, reward, rounded, score};
