//! The store: records that are written once, kept in an append-only file on its volume.

use std::{
    collections::HashMap,
    fs::{File, OpenOptions},
    io::{Read, Write},
    path::PathBuf,
    sync::Arc,
};

use anyhow::{Context, Result};
use axum::{
    Json, Router,
    extract::{DefaultBodyLimit, Path, State},
    response::{IntoResponse, Response},
    routing::get,
};
use http::{HeaderMap, StatusCode, header::AUTHORIZATION};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tracing::info;

use super::{failure, settings};

const MAX_RECORD_BYTES: usize = 16 * 1024;

struct Store {
    password: String,
    records: Mutex<Records>,
}

struct Records {
    by_key: HashMap<String, String>,
    journal: File,
}

pub fn routes() -> Result<Router> {
    let password = settings::required("STORE_PASSWORD")?;
    let path = settings::required::<PathBuf>("DATA_DIR")?.join("records.jsonl");
    let records = Records::open(&path).with_context(|| format!("opening {} (DATA_DIR)", path.display()))?;
    info!(records = records.by_key.len(), path = %path.display(), "loaded the journal");
    let store = Arc::new(Store { password, records: Mutex::new(records) });
    let routes = Router::new().route("/records/{key}", get(read).put(write)).route("/stats", get(stats));
    Ok(routes.layer(DefaultBodyLimit::max(MAX_RECORD_BYTES)).with_state(store))
}

impl Records {
    fn open(path: &std::path::Path) -> std::io::Result<Self> {
        let mut journal = OpenOptions::new().read(true).append(true).create(true).open(path)?;
        let mut bytes = Vec::new();
        journal.read_to_end(&mut bytes)?;
        let by_key = bytes.split(|byte| *byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok()).collect();
        Ok(Self { by_key, journal })
    }

    /// The newline comes first, so that a line torn by a kill does not swallow the next.
    fn insert(&mut self, key: String, value: String) -> std::io::Result<()> {
        self.journal.write_all(format!("\n{}", json!([key, value])).as_bytes())?;
        self.by_key.insert(key, value);
        Ok(())
    }
}

async fn read(State(store): State<Arc<Store>>, Path(key): Path<String>) -> Result<String, StatusCode> {
    store.records.lock().by_key.get(&key).cloned().ok_or(StatusCode::NOT_FOUND)
}

async fn write(
    State(store): State<Arc<Store>>,
    Path(key): Path<String>,
    headers: HeaderMap,
    value: String,
) -> Response {
    if headers.get(AUTHORIZATION).is_none_or(|given| *given != format!("Bearer {}", store.password)) {
        return failure(StatusCode::UNAUTHORIZED, "the password does not match the store's STORE_PASSWORD".to_owned());
    }
    let mut records = store.records.lock();
    match records.by_key.get(&key) {
        Some(stored) if *stored == value => StatusCode::NO_CONTENT.into_response(),
        Some(_) => failure(StatusCode::CONFLICT, "that key already holds another record".to_owned()),
        None => match records.insert(key, value) {
            Ok(()) => StatusCode::NO_CONTENT.into_response(),
            Err(error) => failure(StatusCode::INSUFFICIENT_STORAGE, format!("writing the journal: {error}")),
        },
    }
}

async fn stats(State(store): State<Arc<Store>>) -> Json<Value> {
    Json(json!({"records": store.records.lock().by_key.len()}))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn records_survive_a_restart_and_a_torn_line() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("journal");
        let mut records = Records::open(&path).unwrap();
        records.insert("a".into(), "two\nlines".into()).unwrap();
        records.journal.write_all(b"\n[\"torn").unwrap();
        Records::open(&path).unwrap().insert("b".into(), "2".into()).unwrap();
        let expected = [("a".into(), "two\nlines".into()), ("b".into(), "2".into())].into();
        assert_eq!(Records::open(&path).unwrap().by_key, expected);
    }
}
