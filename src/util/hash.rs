//! A name for some bytes.

use ring::digest;

/// SHA-256, as 64 hexadecimal digits.
pub fn sha256(bytes: &[u8]) -> String {
    digest::digest(&digest::SHA256, bytes)
        .as_ref()
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect()
}

/// For telling whether a value has changed. The keys of its objects are in order, so equal values have equal digests.
pub fn of_json(value: &serde_json::Value) -> String {
    let mut sorted = value.clone();
    sorted.sort_all_objects();
    let mut digest = sha256(sorted.to_string().as_bytes());
    digest.truncate(16);
    digest
}
