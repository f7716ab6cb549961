//! Events, in both the old and the series form.

use k8s_openapi::api::core::v1::Event;

use super::types::EventView;
use crate::{objects::snapshot::Snapshot, util::clock::Time};

const MOST: usize = 100;

/// The latest events, oldest first. `about` keeps those of one `Kind/name`.
pub fn views(snapshot: &Snapshot, since: Time, about: Option<&str>) -> Vec<EventView> {
    let mut views: Vec<EventView> = (snapshot.events.iter())
        .map(|event| view(event))
        .filter(|view| view.timestamp >= since && about.is_none_or(|object| view.involved_object == object))
        .collect();
    views.sort_by_key(|view| view.timestamp);
    views.split_off(views.len().saturating_sub(MOST))
}

/// Whether `Reason: message` has the text.
pub fn says(event: &EventView, words: &str) -> bool {
    format!("{}: {}", event.reason, event.message).contains(words)
}

pub fn view(event: &Event) -> EventView {
    let series = event.series.as_ref();
    let first = (event.first_timestamp.as_ref().map(Time::from))
        .or(event.event_time.as_ref().map(Time::from))
        .or(event.metadata.creation_timestamp.as_ref().map(Time::from))
        .unwrap_or_default();
    let last = series
        .and_then(|series| series.last_observed_time.as_ref())
        .map(Time::from);
    let object = &event.involved_object;
    EventView {
        event_id: event.metadata.uid.clone().unwrap_or_default(),
        r#type: event.type_.clone().unwrap_or_else(|| "Normal".to_owned()),
        reason: event.reason.clone().unwrap_or_default(),
        message: event.message.clone().unwrap_or_default(),
        involved_object: format!(
            "{}/{}",
            object.kind.as_deref().unwrap_or_default(),
            object.name.as_deref().unwrap_or_default()
        ),
        timestamp: last.or(event.last_timestamp.as_ref().map(Time::from)).unwrap_or(first),
        first_timestamp: first,
        count: series
            .and_then(|series| series.count)
            .or(event.count)
            .unwrap_or(1)
            .max(1)
            .unsigned_abs(),
    }
}
