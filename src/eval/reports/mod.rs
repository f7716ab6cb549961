//! What a run comes to: its summary, and reports as HTML and JUnit.

pub mod compare;
pub mod html;
pub mod junit;
mod stats;
pub mod summary;
