//! What may be broken, when, and how it is put back.

pub mod admission;
pub mod changes;
pub mod drain;
pub mod nodes;
pub mod reach;
