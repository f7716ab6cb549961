//! Chaos and the live API, on workloads that know nothing of breakfix.

mod changes;
mod episodes;
mod experiments;
mod live;
mod mishaps;
mod pods;
mod rights;
mod undo;

use crate::support::shop;
