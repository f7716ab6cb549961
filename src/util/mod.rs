//! What any program needs: time, units, hashes, input files, tables, signals, other programs, TLS and HTTP.

pub mod clock;
pub mod error;
pub mod hash;
pub mod input;
pub mod listen;
pub mod pem;
pub mod promql;
pub mod signals;
pub mod table;
pub mod tls;
pub mod tools;
pub mod turns;
pub mod units;
pub mod web;
