//! `Idempotency-Key`: a request that is sent again acts once.
//!
//! The Episode records each key, so this holds across a restart. Only the whole of a step's reply is kept in memory.

use std::collections::VecDeque;

use parking_lot::Mutex;
use serde_json::{Value, json};

use super::{Caller, Error};
use crate::{
    episodes::types::IdempotencyRecord,
    util::{hash::sha256, input::Invalid},
};

pub const MAX_KEY_BYTES: usize = 255;
const MAX_REPLY_BYTES: usize = 2 << 20;

/// Two callers' keys never meet.
pub fn idempotency_record(
    caller: &Caller,
    key: Option<&str>,
    body: &Value,
) -> Result<Option<IdempotencyRecord>, Invalid> {
    match key {
        Some(key) if !(1..=MAX_KEY_BYTES).contains(&key.len()) => Err(Invalid::new(
            "",
            format!("an Idempotency-Key has from 1 to {MAX_KEY_BYTES} bytes"),
        )),
        key => Ok(key.map(|key| IdempotencyRecord {
            key: short(json!([caller.name(), key])),
            body: short(body.clone()),
        })),
    }
}

/// Stands for a request without a key, by its caller and its body.
pub fn likeness(caller: &Caller, body: Value) -> IdempotencyRecord {
    IdempotencyRecord {
        key: short(json!([caller.name()])),
        body: short(body),
    }
}

fn short(value: Value) -> String {
    sha256(value.to_string().as_bytes())[..24].to_owned()
}

/// Whether `new` repeats the `earlier` request.
pub fn repeats(new: &IdempotencyRecord, earlier: Option<&IdempotencyRecord>) -> Result<bool, Error> {
    match earlier.filter(|earlier| earlier.key == new.key) {
        Some(earlier) if earlier != new => {
            Err(Invalid::new("Idempotency-Key", "this key was used for a request with another body").into())
        }
        found => Ok(found.is_some()),
    }
}

/// The latest replies as JSON, by episode and key.
#[derive(Default)]
pub struct Replies(Mutex<VecDeque<(String, IdempotencyRecord, String)>>);

impl Replies {
    pub fn keep(&self, id: &str, idempotency_record: &IdempotencyRecord, reply: String) {
        let mut kept = self.0.lock();
        kept.push_back((id.to_owned(), idempotency_record.clone(), reply));
        while kept.iter().map(|(_, _, reply)| reply.len()).sum::<usize>() > MAX_REPLY_BYTES {
            kept.pop_front();
        }
    }

    pub fn find(&self, id: &str, idempotency_record: &IdempotencyRecord) -> Option<String> {
        let kept = self.0.lock();
        kept.iter()
            .find(|(of, to, _)| of == id && to == idempotency_record)
            .map(|(_, _, reply)| reply.clone())
    }
}
