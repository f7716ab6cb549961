//! The REST routes. They hold no rules.

pub mod episodes;
pub mod live;
pub mod operations;
