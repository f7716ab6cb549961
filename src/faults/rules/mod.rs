//! What a fault may hit, and what counts as its harm and its recovery.

pub mod blast_radius;
pub mod harm;
pub mod peers;
pub mod policy;
pub mod reach;
pub mod recovery;
pub mod shorthands;
pub mod verdict;
pub mod victims;
pub mod volumes;
