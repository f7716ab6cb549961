//! Grades by outcome, never by method: readings of the app, the hold window, and the reward.

pub mod diagnosis;
mod hold;
pub mod outcome;
pub mod outside_writes;
mod reading;
mod reward;

pub use hold::Hold;
pub use reading::{Reading, read};
pub use reward::{needless_change_cost, reward, rounded, score};
