//! The replies that gather several features.

pub mod live;
pub mod overview;
