//! The scaler's hooks: empty the departing pods before a scale-down, and rebalance after any change.

use std::{collections::HashMap, time::Duration};

use axum::{Json, extract::State};
use http::{HeaderMap, StatusCode};
use serde_json::json;
use tracing::info;

use super::{Batch, PEER_LIMIT, Refusal, Shared, owner};
use crate::scalers::hook::{Direction, HookAnswer, HookCall, HookName, Reply};

/// Full-size records of this many fit in one request.
const MOVED_AT_ONCE: usize = 100;
const MEMBER_LIMIT: Duration = Duration::from_secs(5);
const MOVE_FOR: Duration = Duration::from_secs(2);

/// Whichever pod gets the call tells all the others.
pub async fn scale(State(store): Shared, Json(call): Json<HookCall>) -> Json<HookAnswer> {
    let pods = match (call.hook, call.direction) {
        (HookName::PreScale, Direction::Up) => return Json(HookAnswer::new(Reply::Done, "")),
        (HookName::PreScale, Direction::Down) => call.old_replicas,
        (HookName::PostScale, _) => call.new_replicas,
    };
    // At zero replicas the first pod's volume keeps everything.
    let members = json!(call.new_replicas.max(1));
    let replies = (0..pods.unsigned_abs()).map(|ordinal| store.ask(ordinal, "/members", &members, MEMBER_LIMIT));
    let mut remaining = 0;
    for reply in futures::future::join_all(replies).await {
        match reply.and_then(|body| Ok(serde_json::from_slice::<usize>(&body)?)) {
            Ok(count) => remaining += count,
            Err(why) => return Json(HookAnswer::new(Reply::InProgress, why)),
        }
    }
    let progress = if remaining == 0 { Reply::Done } else { Reply::InProgress };
    Json(HookAnswer::new(
        progress,
        format!("{remaining} records are still to move"),
    ))
}

/// Takes the new number of members, and moves records home for a while. Answers how many are still to move.
pub async fn rebalance(
    State(store): Shared,
    headers: HeaderMap,
    Json(members): Json<u32>,
) -> Result<Json<usize>, Refusal> {
    store.authorize(&headers)?;
    let _alone = store.moving.lock().await;
    let mut away: HashMap<u32, Vec<(String, String)>> = HashMap::new();
    {
        let mut records = store.records.lock();
        records.set_members(members)?;
        for (key, value) in records.all() {
            away.entry(owner(key, members))
                .or_default()
                .push((key.clone(), value.clone()));
        }
    }
    away.remove(&store.ordinal);
    let (total, began) = (away.values().map(Vec::len).sum::<usize>(), std::time::Instant::now());
    let mut moved = 0;
    let batches = away
        .iter()
        .flat_map(|(owner, records)| records.chunks(MOVED_AT_ONCE).map(|batch| (*owner, batch)));
    for (owner, batch) in batches.collect::<Vec<_>>() {
        if began.elapsed() > MOVE_FOR {
            break;
        }
        // Forgotten here only once it is kept there.
        let sent = store
            .ask(
                owner,
                "/local",
                &json!(batch.iter().cloned().collect::<Batch>()),
                PEER_LIMIT,
            )
            .await;
        sent.map_err(|why| Refusal(StatusCode::BAD_GATEWAY, why.to_string()))?;
        let mut records = store.records.lock();
        batch.iter().try_for_each(|(key, _)| records.forget(key.clone()))?;
        moved += batch.len();
    }
    info!(members, moved, remaining = total - moved, "rebalancing");
    Ok(Json(total - moved))
}
