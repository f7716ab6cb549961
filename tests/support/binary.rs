//! Which build of breakfix to run.

/// `make bench` names an optimised one.
pub fn path() -> String {
    std::env::var("BREAKFIX_BINARY").unwrap_or(env!("CARGO_BIN_EXE_breakfix").to_owned())
}
