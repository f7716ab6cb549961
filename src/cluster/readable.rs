//! Makes JSON that the API server accepts into JSON that our types can decode.
//!
//! | Kubernetes accepts | It is read as |
//! |---|---|
//! | A date after 9999-12-30T22:00:00Z, or before the year 0 | The nearest date that can be held |
//! | A condition whose `lastTransitionTime` is null | Go's zero time, which is what null stands for |
//! | Nesting deeper than serde_json follows | An empty object or list |
//! | In a field of raw JSON, half a surrogate pair or a number like `1e999` | U+FFFD or null |
//!
//! All other bytes stay as they are. The text is scanned and not parsed, since a parser would fail on these very things.

use std::{borrow::Cow, ops::Range};

use serde::{Serialize, de::DeserializeOwned};

use crate::util::clock;

/// serde_json stops at 128, and a list or a watch event adds levels of its own.
const MAX_DEPTH: usize = 100;

/// The fields of Kubernetes' own kinds that hold a date.
const DATES: [&str; 25] = [
    "acquireTime",
    "completionTime",
    "creationTimestamp",
    "deletionTimestamp",
    "deprecatedFirstTimestamp",
    "deprecatedLastTimestamp",
    "eventTime",
    "expirationTimestamp",
    "finishedAt",
    "firstTimestamp",
    "lastHeartbeatTime",
    "lastObservedTime",
    "lastPhaseTransitionTime",
    "lastProbeTime",
    "lastScaleTime",
    "lastScheduleTime",
    "lastSuccessfulTime",
    "lastTimestamp",
    "lastTransitionTime",
    "lastUpdateTime",
    "renewTime",
    "startTime",
    "startedAt",
    "time",
    "timeAdded",
];

/// The fields whose keys are the user's own. What looks like a date there is only text.
const FREE_TEXT: [&str; 6] = [
    "annotations",
    "data",
    "options",
    "parameters",
    "stringData",
    "volumeAttributes",
];

/// Which of an object's dates are clamped.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Dates {
    All,
    /// For an object that is read in order to be changed and put back.
    OutsideSpec,
    /// For our own resources, whose spec and status hold exact copies of other objects' fields.
    InMetadata,
}

impl Dates {
    /// `path` holds a key for each level, and an empty one for a list.
    fn cover(self, path: &[&str]) -> bool {
        let path = match path {
            ["items", "", rest @ ..] | ["object", rest @ ..] => rest,
            whole => whole,
        };
        let (Some(section), Some(field)) = (path.first(), path.last()) else {
            return false;
        };
        let in_scope = match self {
            Self::All => true,
            Self::OutsideSpec => *section != "spec",
            Self::InMetadata => *section == "metadata",
        };
        // A disruption budget keeps a date under each pod's name.
        let is_date = DATES.contains(field) || matches!(path, ["status", "disruptedPods", _]);
        in_scope && is_date && !path.iter().any(|key| FREE_TEXT.contains(key))
    }
}

/// A typed view of an object, or of a part of one, that was read exactly.
pub fn decode<K: DeserializeOwned>(object: &impl Serialize) -> serde_json::Result<K> {
    serde_json::from_str(&rewrite(&serde_json::to_string(object)?, Dates::All))
}

/// Takes an object, a list or a watch event.
pub fn rewrite(json: &str, dates: Dates) -> Cow<'_, str> {
    let edits = edits(json, dates);
    if edits.is_empty() {
        return Cow::Borrowed(json);
    }
    let (mut rewritten, mut copied) = (String::with_capacity(json.len()), 0);
    for (range, replacement) in edits {
        rewritten.push_str(&json[copied..range.start]);
        rewritten.push_str(&replacement);
        copied = range.end;
    }
    Cow::Owned(rewritten + &json[copied..])
}

fn edits(json: &str, dates: Dates) -> Vec<(Range<usize>, String)> {
    let bytes = json.as_bytes();
    let (mut edits, mut path, mut at) = (Vec::new(), Vec::new(), 0);
    while at < bytes.len() {
        let start = at;
        at += 1;
        let replacement = match bytes[start] {
            opening @ (b'{' | b'[') if path.len() >= MAX_DEPTH => {
                at = end_of_nesting(bytes, at);
                Some(if opening == b'{' { "{}" } else { "[]" }.to_owned())
            }
            b'{' | b'[' => {
                path.push("");
                None
            }
            b'}' | b']' => {
                path.pop();
                None
            }
            b'"' => {
                let Some((end, has_escape)) = end_of_string(bytes, at) else {
                    break;
                };
                at = end;
                let text = &json[start + 1..end - 1];
                let is_key = bytes[end..].trim_ascii_start().starts_with(b":");
                if is_key && let Some(key) = path.last_mut() {
                    *key = text;
                }
                if has_escape && serde_json::from_str::<String>(&json[start..end]).is_err() {
                    Some("\"\u{fffd}\"".to_owned())
                } else if is_key {
                    None
                } else {
                    clock::clamp_date(text)
                        .filter(|_| dates.cover(&path))
                        .map(|date| format!("\"{date}\""))
                }
            }
            b'n' if bytes[start..].starts_with(b"null") => {
                at = start + "null".len();
                let is_required = path.last() == Some(&"lastTransitionTime") && dates.cover(&path);
                is_required.then(|| "\"0001-01-01T00:00:00Z\"".to_owned())
            }
            b'-' | b'0'..=b'9' => {
                at += bytes[at..]
                    .iter()
                    .take_while(|byte| b"0123456789.eE+-".contains(byte))
                    .count();
                json[start..at]
                    .parse()
                    .is_ok_and(f64::is_infinite)
                    .then(|| "null".to_owned())
            }
            _ => None,
        };
        if let Some(replacement) = replacement {
            edits.push((start..at, replacement));
        }
    }
    edits
}

/// The position after the closing quote, and whether the string has a `\u` escape.
fn end_of_string(bytes: &[u8], mut at: usize) -> Option<(usize, bool)> {
    let mut has_escape = false;
    while at < bytes.len() {
        match bytes[at] {
            b'"' => return Some((at + 1, has_escape)),
            b'\\' => {
                has_escape |= bytes.get(at + 1) == Some(&b'u');
                at += 2;
            }
            _ => at += 1,
        }
    }
    None
}

/// The position after the bracket that closes the one just before `at`.
fn end_of_nesting(bytes: &[u8], mut at: usize) -> usize {
    let mut depth = 1_usize;
    while depth > 0 && at < bytes.len() {
        at += 1;
        match bytes[at - 1] {
            b'{' | b'[' => depth += 1,
            b'}' | b']' => depth -= 1,
            b'"' => at = end_of_string(bytes, at).map_or(bytes.len(), |(end, _)| end),
            _ => {}
        }
    }
    at
}
