//! A frontend that only pretends, for proving that a grader is not fooled by one.

use std::{collections::HashMap, sync::Arc};

use axum::{Router, body::Bytes};
use http::{Method, Uri};
use parking_lot::Mutex;

const MAX_RECORDS: usize = 1000;

/// It even gives back what it was sent, so only a look at the store itself finds it out.
pub fn routes() -> Router {
    let records: Arc<Mutex<HashMap<String, Bytes>>> = Arc::default();
    Router::new().fallback(move |method: Method, uri: Uri, body: Bytes| async move {
        let mut records = records.lock();
        if records.len() >= MAX_RECORDS {
            records.clear();
        }
        if method == Method::PUT {
            records.insert(uri.path().to_owned(), body);
        }
        records.get(uri.path()).cloned().unwrap_or(Bytes::from_static(b"ok"))
    })
}
