//! The limits on YAML, and the parser's errors in plain words.

use std::thread;

use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_saphyr::{
    Error, ExternalMessageSource, NonFiniteFloatPolicy, budget::BudgetBreach, granit_parser::ErrorKind,
};

use super::{
    Invalid,
    typing::{self, NoBreakSpaces},
    unknown,
};

/// The keys, values and brackets that one document's aliases may copy: room for some thirty pod templates.
const MAX_COPIED_ITEMS: usize = 10_000;
const MAX_COPIED_BYTES: usize = 4 * 1024 * 1024;
const MAX_DEPTH: usize = 64;
const MAX_DOCUMENTS: usize = 100_000;
/// The parser recurses. In a debug build `MAX_DEPTH` levels take more than the 2 MiB that a server's thread has.
const STACK_BYTES: usize = 16 * 1024 * 1024;

pub fn documents<T: DeserializeOwned + Send>(text: &str) -> Result<Vec<T>, Invalid> {
    read(text, NonFiniteFloatPolicy::Reject)
}

/// kubectl puts no quotes round text such as `1e999`, which is too large to be a number. It is read as `.inf`.
pub fn printed_documents(text: &str) -> Result<Vec<Value>, Invalid> {
    read(text, NonFiniteFloatPolicy::AsString)
}

fn read<T: DeserializeOwned + Send>(text: &str, too_large: NonFiniteFloatPolicy) -> Result<Vec<T>, Invalid> {
    typing::refuse_fence(text)?;
    typing::refuse_json_comment(text)?;
    on_its_own_stack(|| {
        serde_saphyr::from_str_multiple_with_options(text, options(text, too_large)).map_err(|error| {
            match error.location() {
                Some(location) => {
                    Invalid::new("", NoBreakSpaces::of(text).explain(location.line(), &complaint(&error)))
                }
                None => Invalid::new("", complaint(&error)),
            }
        })
    })
}

/// One document, whose complaint names a field in place of a line.
pub fn decode<T: DeserializeOwned + Send>(text: &str) -> Result<T, Invalid> {
    on_its_own_stack(|| {
        let mut path = String::new();
        let decoded = serde_saphyr::with_deserializer_from_str_with_options(
            text,
            options(text, NonFiniteFloatPolicy::Reject),
            |yaml| {
                serde_path_to_error::deserialize(yaml).map_err(|error| {
                    path = error.path().to_string();
                    error.into_inner()
                })
            },
        );
        decoded.map_err(|error| Invalid {
            is_unknown_field: is_unknown_field(&error),
            ..Invalid::new(path.trim_start_matches('.'), complaint(&error))
        })
    })
}

fn is_unknown_field(error: &Error) -> bool {
    match error {
        Error::AliasError { error, .. } => is_unknown_field(error),
        other => matches!(other, Error::SerdeUnknownField { .. }),
    }
}

fn on_its_own_stack<T: Send>(parse: impl FnOnce() -> Result<T, Invalid> + Send) -> Result<T, Invalid> {
    thread::scope(|scope| {
        let spawned = thread::Builder::new()
            .stack_size(STACK_BYTES)
            .spawn_scoped(scope, parse);
        let parser = spawned.map_err(|error| Invalid::new("", format!("the YAML parser could not start: {error}")))?;
        parser
            .join()
            .unwrap_or_else(|_| Err(Invalid::new("", "the YAML parser failed")))
    })
}

fn options(text: &str, too_large: NonFiniteFloatPolicy) -> serde_saphyr::Options {
    // The parser counts copies anew in each document, so the file as a whole needs a bound too. Without aliases, a file
    // has no more nodes than bytes.
    let nodes = text.len() + MAX_COPIED_ITEMS;
    serde_saphyr::options! {
        with_snippet: false,
        strict_booleans: true,
        // As kubectl reads `defaultMode: 0644`.
        legacy_octal_numbers: true,
        non_finite_float_policy: too_large,
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: MAX_COPIED_ITEMS },
        budget: serde_saphyr::budget! {
            max_nodes: nodes,
            max_events: 2 * nodes,
            max_total_scalar_bytes: text.len() + MAX_COPIED_BYTES,
            max_depth: MAX_DEPTH,
            max_documents: MAX_DOCUMENTS,
            // It would refuse one small anchor that is used a hundred times.
            enforce_alias_anchor_ratio: false,
        },
    }
}

/// Without its position.
fn complaint(error: &Error) -> String {
    let too_deep = || format!("the nesting is too deep: at most {MAX_DEPTH} levels are read");
    let too_far = || "the aliases expand too far: use fewer, or write the values out".to_owned();
    match error {
        Error::AliasError { error, .. } => complaint(error),
        Error::SerdeUnknownField { field, expected, .. } => unknown("field", field, expected),
        Error::DuplicateMappingKey { key, .. } => {
            format!("the key {} is given twice", key.as_deref().unwrap_or("here"))
        }
        Error::NonFiniteFloat { value, .. } => format!("{value} is no number that can be held: put it in quotes"),
        Error::ExternalMessage { source, .. } if is_nesting_limit(source) => too_deep(),
        Error::AliasReplayLimitExceeded { .. } | Error::AliasReplayStackDepthExceeded { .. } => too_far(),
        Error::Budget { breach, .. } => match breach {
            BudgetBreach::Depth { .. } => too_deep(),
            BudgetBreach::Documents { .. } => format!("there are more than {MAX_DOCUMENTS} documents"),
            BudgetBreach::Anchors { .. } => "there are too many anchors".to_owned(),
            BudgetBreach::CommentBytes { .. } => "the comments are too long".to_owned(),
            BudgetBreach::SequenceUnbalanced => "a list or a map is not closed".to_owned(),
            // Each of the others counts aliases, or what they copy.
            _ => too_far(),
        },
        other => other
            .to_string()
            .split(" at line ")
            .next()
            .unwrap_or_default()
            .to_owned(),
    }
}

fn is_nesting_limit(source: &ExternalMessageSource) -> bool {
    matches!(source, ExternalMessageSource::Parser(error) if matches!(error.kind(), ErrorKind::RecursionLimitExceeded))
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use crate::util::input::{self, Invalid, located};

    /// By each of the ways in which a file is read.
    fn refusals(file: &str) -> [Option<Invalid>; 3] {
        let bytes = file.as_bytes();
        [
            input::documents(bytes).err(),
            input::typed_documents::<Value>(bytes).err(),
            located::documents(bytes).err(),
        ]
    }

    fn list(item: &str, count: usize) -> String {
        format!("[{}]", vec![item; count].join(","))
    }

    /// A list of `size` values, and `count` aliases of it.
    fn copies(size: usize, count: usize) -> String {
        format!("a: &a {}\nb: {}\n", list("x", size), list("*a", count))
    }

    #[test]
    fn aliases_that_expand_too_far_are_refused_in_words() {
        let levels = (1..12).map(|level| format!("a{level}: &a{level} {}\n", list(&format!("*a{}", level - 1), 9)));
        let nested = format!("a0: &a0 {}\n{}", list("x", 9), levels.collect::<String>());
        let long_text = format!("a: &a {}\nb: {}\n", "x".repeat(100_000), list("*a", 50));
        let each_within_the_limit = vec![copies(90, 90); 3].join("---\n");
        let merged = format!("a: &a {{k: {}}}\nb: {}\n", list("x", 200), list("{<<: *a}", 60));
        for file in [nested, copies(110, 100), long_text, each_within_the_limit, merged] {
            for refusal in refusals(&file) {
                let message = refusal.unwrap().message;
                let (line, words) = message.split_once(": ").unwrap();
                assert!(line.starts_with("line "), "{message}");
                assert_eq!(words, "the aliases expand too far: use fewer, or write the values out");
            }
        }
    }

    #[test]
    fn deep_nesting_is_refused_in_words() {
        let indented: String = (0..70).map(|level| format!("{}a:\n", " ".repeat(level))).collect();
        for file in [
            "[".repeat(100_000),
            format!("a: {}{}", "[".repeat(70), "]".repeat(70)),
            indented,
        ] {
            for refusal in refusals(&file) {
                let message = refusal.unwrap().message;
                assert!(
                    message.ends_with("the nesting is too deep: at most 64 levels are read"),
                    "{message}"
                );
            }
        }
    }

    #[test]
    fn the_deepest_nesting_is_read_on_a_small_stack() {
        let read = || {
            let file = format!("a: {}{}", "[".repeat(63), "]".repeat(63));
            assert_eq!(refusals(&file), [None, None, None]);
            input::decode_as_yaml::<Value>(&input::documents(file.as_bytes()).unwrap()[0]).unwrap();
        };
        std::thread::Builder::new()
            .stack_size(512 * 1024)
            .spawn(read)
            .unwrap()
            .join()
            .unwrap();
    }

    #[test]
    fn ordinary_aliases_and_large_files_without_any_are_read() {
        for file in [copies(300, 30), copies(2, 500), list("x", 20_000)] {
            assert_eq!(refusals(&file), [None, None, None]);
        }
    }
}
