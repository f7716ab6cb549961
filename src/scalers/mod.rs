//! `StackableScaler`: its state machine, its hooks and its controller. The type is in `objects::scaler`.

pub mod controller;
pub mod hook;
pub mod rules;
