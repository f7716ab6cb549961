//! Which episode a caller is playing.
