//! An episode's stages: admission, preparation, faults, grading and clean-up.

pub mod admit;
pub mod cleanup;
mod inject;
pub mod judge;
mod operate;
pub mod prepare;
mod startup;
