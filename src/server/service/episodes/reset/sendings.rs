//! The sendings of resets that have not been answered.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;

use super::ResetRequest;
use crate::{
    episodes::{
        Episodes,
        lifecycle::cleanup::{self, Ending},
        types::IdempotencyRecord,
    },
    server::service::{
        Error,
        episodes::{EpisodeService, read_live},
    },
};

struct Entry {
    /// How many sendings wait for the episode now.
    waiting: usize,
    /// Stands for the caller and the options.
    likeness: IdempotencyRecord,
}

/// The episodes of resets without a key, by their ids. A key is stored in its Episode.
#[derive(Default)]
pub struct Unanswered(HashMap<String, Entry>);

impl Unanswered {
    fn join(&mut self, id: &str, likeness: &IdempotencyRecord) {
        let first = || Entry {
            waiting: 0,
            likeness: likeness.clone(),
        };
        self.0.entry(id.to_owned()).or_insert_with(first).waiting += 1;
    }

    fn leave(&mut self, id: &str) {
        if let Some(entry) = self.0.get_mut(id) {
            entry.waiting = entry.waiting.saturating_sub(1);
        }
    }

    /// The episodes that a reset could be meant for, each with whether another sending waits for it.
    pub fn like(&self, likeness: &IdempotencyRecord) -> Vec<(String, bool)> {
        let alike = self.0.iter().filter(|(_, entry)| entry.likeness == *likeness);
        alike.map(|(id, entry)| (id.clone(), entry.waiting > 0)).collect()
    }

    pub fn forget_all_but(&mut self, ids: &[String]) {
        self.0.retain(|id, entry| entry.waiting > 0 || ids.contains(id));
    }
}

/// One sending of a reset. It is dropped unanswered when it fails or its client hangs up.
pub struct Sending {
    pub id: String,
    episodes: Arc<Episodes>,
    unanswered: Arc<Mutex<Unanswered>>,
    /// Nobody can ask for the episode again, so it need not keep its place.
    ends_its_episode: bool,
}

impl EpisodeService {
    pub(super) fn sending(&self, id: String, reset_request: &ResetRequest) -> Sending {
        if let Some(likeness) = &reset_request.likeness {
            self.unanswered.lock().join(&id, likeness);
        }
        Sending {
            id,
            episodes: self.episodes.clone(),
            unanswered: self.unanswered.clone(),
            ends_its_episode: reset_request.spec.request.is_none(),
        }
    }
}

impl Sending {
    pub fn answered(mut self) {
        self.ends_its_episode = false;
        self.unanswered.lock().0.remove(&self.id);
    }
}

impl Drop for Sending {
    fn drop(&mut self) {
        self.unanswered.lock().leave(&self.id);
        if self.ends_its_episode {
            tokio::spawn(abandon(self.episodes.clone(), self.id.clone()));
        }
    }
}

async fn abandon(episodes: Arc<Episodes>, id: String) {
    let _lock = episodes.lock(&id).await;
    let ending = async { Ok(cleanup::end(&episodes, &read_live(&episodes, &id).await?, Ending::Abandoned).await?) };
    if let Err(error @ Error::Unavailable(_)) = ending.await {
        tracing::warn!(episode = id, %error, "could not end an unclaimed episode");
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn likeness(body: &str) -> IdempotencyRecord {
        IdempotencyRecord {
            key: "caller".to_owned(),
            body: body.to_owned(),
        }
    }

    #[test]
    fn a_reset_without_a_key_finds_only_its_like_and_learns_whether_another_waits() {
        let mut unanswered = Unanswered::default();
        unanswered.join("ep", &likeness("a"));
        unanswered.join("ep", &likeness("a"));
        unanswered.leave("ep");
        assert_eq!(unanswered.like(&likeness("a")), [("ep".to_owned(), true)]);
        unanswered.leave("ep");
        assert_eq!(unanswered.like(&likeness("a")), [("ep".to_owned(), false)]);
        assert!(unanswered.like(&likeness("b")).is_empty());
    }

    #[test]
    fn an_episode_is_not_forgotten_while_a_sending_waits_for_it() {
        let mut unanswered = Unanswered::default();
        unanswered.join("ep", &likeness("a"));
        unanswered.forget_all_but(&[]);
        unanswered.leave("ep");
        unanswered.forget_all_but(&["ep".to_owned()]);
        assert_eq!(unanswered.like(&likeness("a")).len(), 1);
        unanswered.forget_all_but(&[]);
        assert!(unanswered.like(&likeness("a")).is_empty());
    }
}
