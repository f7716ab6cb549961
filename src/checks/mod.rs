//! Requests that show whether an app works.

pub mod traffic;
pub mod types;
