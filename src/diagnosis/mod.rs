//! Finds the root causes of a namespace's trouble, and proposes repairs.

pub mod evidence;
pub mod rules;
pub mod types;
