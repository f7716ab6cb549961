//! What a run comes to: its summary, and reports as HTML and JUnit.

pub mod compare;
pub mod experiment;
pub mod html;
pub mod junit;
mod metrics;
pub mod outcome;
mod stats;
pub mod summary;

/// Replaces the characters that HTML and XML cannot hold, even when escaped.
fn printable(text: &str) -> String {
    let is_barred = |c: char| c.is_control() && !matches!(c, '\n' | '\t') || matches!(c, '\u{FFFE}' | '\u{FFFF}');
    text.replace(is_barred, "\u{FFFD}")
}
