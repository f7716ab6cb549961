//! A live namespace, with the caller's own rights.
