//! What may be broken, when, and how it is put back.

pub mod admission;
pub mod changes;
pub mod drain;
pub mod harm;
pub mod nodes;
pub mod reach;
pub mod selector;
pub mod shorthands;
pub mod victims;
