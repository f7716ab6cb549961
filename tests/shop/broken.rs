//! The shop, broken by hand.
