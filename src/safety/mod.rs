//! What may be broken, when, and how it is put back.

pub mod admission;
pub mod blast_radius;
pub mod drain;
pub mod episode_nodes;
pub mod harm;
pub mod nodes;
pub mod reach;
pub mod recovery;
pub mod references;
pub mod scope;
pub mod selector;
pub mod shorthands;
pub mod undo;
pub mod victims;
