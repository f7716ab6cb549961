//! What an episode does next, which episodes may run together, and what the end of an episode puts back.

pub mod admission;
pub mod capacity;
pub mod episode_nodes;
pub mod phases;
pub mod preparation;
pub mod restore;
pub mod reuse;
pub mod untouched;
pub mod step_text;
