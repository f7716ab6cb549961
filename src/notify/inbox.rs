//! The latest notices of each namespace. A restarted server fills it again from the stored statuses.

use std::{collections::HashMap, fmt::Debug};

use futures::StreamExt;
use kube::{
    Api, Resource, ResourceExt,
    runtime::{WatchStreamExt, watcher},
};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;

use super::{rules::queue::GIVE_UP_AFTER, types::Notice};
use crate::cluster::{Cluster, decoding::DeserializeGuard};

const MAX_PER_NAMESPACE: usize = 200;

#[derive(Default)]
pub struct Inbox(Mutex<HashMap<String, Vec<Notice>>>);

impl Inbox {
    /// Runs for ever. A watch sees every version, also of an object that is deleted a moment later.
    pub async fn follow<K>(&self, cluster: &Cluster, notices: fn(&K) -> Vec<Notice>)
    where
        K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + 'static,
    {
        let api = Api::<DeserializeGuard<K>>::all(cluster.client.clone());
        let mut changes = watcher(api, watcher::Config::default())
            .default_backoff()
            .applied_objects()
            .boxed();
        while let Some(change) = changes.next().await {
            let Ok(DeserializeGuard(Ok(object))) = change else {
                continue;
            };
            let (now, mut all) = (cluster.clock.now(), self.0.lock());
            let kept = all.entry(object.namespace().unwrap_or_default()).or_default();
            let new = Vec::from_iter(
                notices(&object)
                    .into_iter()
                    .filter(|it| !kept.iter().any(|old| old.id == it.id)),
            );
            kept.extend(new);
            kept.sort_by_key(|notice| notice.at);
            kept.drain(..kept.len().saturating_sub(MAX_PER_NAMESPACE));
            all.retain(|_, kept| {
                kept.retain(|notice| now.since(notice.at) < GIVE_UP_AFTER);
                !kept.is_empty()
            });
        }
    }

    /// Oldest first.
    pub(super) fn of(&self, namespace: &str) -> Vec<Notice> {
        self.0.lock().get(namespace).cloned().unwrap_or_default()
    }
}
