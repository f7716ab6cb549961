//! Episodes whose reset has not been answered. One that no client comes back for is ended, to free its place.

use std::{collections::HashMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until};

use super::{Error, read_live};
use crate::episodes::{
    Episodes,
    lifecycle::cleanup::{self, Ending},
    types::IdempotencyRecord,
};

#[derive(Clone, Copy, Debug, PartialEq)]
enum State {
    /// By this many sendings of the reset.
    Awaited(usize),
    KeptUntil(Instant),
    Ending,
}

struct Entry {
    state: State,
    patience: Duration,
    /// Stands for the caller and the options of a reset that has no key.
    likeness: Option<IdempotencyRecord>,
}

/// By the episode's id.
#[derive(Default)]
pub struct Unanswered(HashMap<String, Entry>);

impl Unanswered {
    pub fn add(&mut self, id: &str, patience: Duration, likeness: Option<IdempotencyRecord>) {
        self.0.insert(
            id.to_owned(),
            Entry {
                state: State::Awaited(1),
                patience,
                likeness,
            },
        );
    }

    /// The episodes that a reset without a key could be meant for, each with whether another sending waits for it.
    pub fn like(&self, likeness: &IdempotencyRecord) -> Vec<(String, bool)> {
        let alike = self
            .0
            .iter()
            .filter(|(_, entry)| entry.likeness.as_ref() == Some(likeness));
        let kept = alike.filter(|(_, entry)| entry.state != State::Ending);
        kept.map(|(id, entry)| (id.clone(), matches!(entry.state, State::Awaited(_))))
            .collect()
    }

    /// Counts another sending. False if that comes too late, since the episode is being ended.
    pub fn join(&mut self, id: &str) -> bool {
        let Some(entry) = self.0.get_mut(id) else { return true };
        entry.state = match entry.state {
            State::Awaited(sendings) => State::Awaited(sendings + 1),
            State::KeptUntil(_) => State::Awaited(1),
            State::Ending => return false,
        };
        true
    }

    /// A sending has ended unanswered. If it was the last, this gives the time until which the episode is kept.
    fn leave(&mut self, id: &str, now: Instant) -> Option<Instant> {
        let entry = self.0.get_mut(id)?;
        match entry.state {
            State::Awaited(1) => {
                entry.state = State::KeptUntil(now + entry.patience);
                return Some(now + entry.patience);
            }
            State::Awaited(sendings) => entry.state = State::Awaited(sendings - 1),
            State::KeptUntil(_) | State::Ending => {}
        }
        None
    }

    /// Whether the episode is now to be ended.
    fn expire(&mut self, id: &str, now: Instant) -> bool {
        let is_due = |entry: &&mut Entry| matches!(entry.state, State::KeptUntil(until) if until <= now);
        let Some(entry) = self.0.get_mut(id).filter(is_due) else {
            return false;
        };
        entry.state = State::Ending;
        true
    }

    fn remove(&mut self, id: &str) {
        self.0.remove(id);
    }
}

/// One sending of a reset, which `Unanswered` has counted. It is dropped when it fails or its client hangs up.
pub struct UnclaimedEpisodeGuard {
    pub episodes: Arc<Episodes>,
    pub unanswered: Arc<Mutex<Unanswered>>,
    pub id: String,
}

impl UnclaimedEpisodeGuard {
    pub fn answered(self) {
        self.unanswered.lock().remove(&self.id);
    }
}

impl Drop for UnclaimedEpisodeGuard {
    fn drop(&mut self) {
        let Some(until) = self.unanswered.lock().leave(&self.id, Instant::now()) else {
            return;
        };
        let (episodes, unanswered, id) = (self.episodes.clone(), self.unanswered.clone(), self.id.clone());
        tokio::spawn(async move {
            sleep_until(until).await;
            if let Err(error @ Error::Unavailable(_)) = end_if_expired(&episodes, &unanswered, &id).await {
                tracing::warn!(episode = id, %error, "could not end an unclaimed episode");
            }
        });
    }
}

async fn end_if_expired(episodes: &Episodes, unanswered: &Mutex<Unanswered>, id: &str) -> Result<(), Error> {
    // The lock comes first: the reset may be sent again while it is awaited.
    let _lock = episodes.lock(id).await;
    if !unanswered.lock().expire(id, Instant::now()) {
        return Ok(());
    }
    let ending = async { Ok(cleanup::end(episodes, &read_live(episodes, id).await?, Ending::Abandoned).await?) };
    let ended: Result<_, Error> = ending.await;
    unanswered.lock().remove(id);
    ended.map(drop)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::episodes::AWAIT_RETRY;

    fn likeness(body: &str) -> IdempotencyRecord {
        IdempotencyRecord {
            key: "caller".to_owned(),
            body: body.to_owned(),
        }
    }

    fn awaited() -> (Unanswered, impl Fn(u64) -> Instant) {
        let (mut unanswered, start) = (Unanswered::default(), Instant::now());
        unanswered.add("ep", AWAIT_RETRY, Some(likeness("a")));
        (unanswered, move |seconds| start + Duration::from_secs(seconds))
    }

    #[test]
    fn the_wait_counts_from_the_end_of_the_latest_sending() {
        let (mut unanswered, at) = awaited();
        assert_eq!(unanswered.leave("ep", at(2)), Some(at(62)));
        assert!(unanswered.join("ep"));
        assert_eq!(unanswered.leave("ep", at(50)), Some(at(110)));
        assert_eq!(
            [62, 109, 110].map(|second| unanswered.expire("ep", at(second))),
            [false, false, true]
        );
        assert!(!unanswered.join("ep") && unanswered.like(&likeness("a")).is_empty());
    }

    #[test]
    fn an_episode_is_kept_while_any_sending_waits_and_for_good_once_one_is_answered() {
        let (mut unanswered, at) = awaited();
        assert!(unanswered.join("ep"));
        assert_eq!(unanswered.leave("ep", at(2)), None);
        assert!(!unanswered.expire("ep", at(1000)));
        assert!(unanswered.join("ep"));
        unanswered.remove("ep");
        assert_eq!(unanswered.leave("ep", at(1001)), None);
        assert!(!unanswered.expire("ep", at(2000)));
    }

    #[test]
    fn a_reset_without_a_key_finds_only_its_like_and_learns_whether_another_waits() {
        let (mut unanswered, at) = awaited();
        assert_eq!(unanswered.like(&likeness("a")), [("ep".to_owned(), true)]);
        unanswered.leave("ep", at(48));
        assert_eq!(unanswered.like(&likeness("a")), [("ep".to_owned(), false)]);
        assert!(unanswered.like(&likeness("b")).is_empty());
    }
}
