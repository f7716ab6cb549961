//! An episode's stages: preparation, faults, grading and clean-up.

pub mod cleanup;
mod inject;
pub mod judge;
pub mod prepare;
mod startup;
