//! Gives a reset its Episode: that of an earlier sending, a prepared one or a new one.

use std::{cmp::Reverse, time::Duration};

use anyhow::anyhow;
use kube::{Api, ResourceExt, api::PostParams};
use serde_json::json;
use tokio::time::{Instant, sleep};

use super::{ResetRequest, sendings::Sending};
use crate::{
    cluster,
    episodes::{
        AWAIT_RETRY, EpisodeRef,
        crd::{ENDED_EARLY, Episode, INTERRUPTED},
        lifecycle::prepare,
        rules::admission::Admission,
        types::Phase,
    },
    objects::{labels, snapshot::Shared},
    server::service::{
        ANSWER_WITHIN, Caller, Error,
        episodes::{EpisodeService, idempotency, secrets::DISCLOSED},
    },
    util::clock::Time,
};

/// A client that plays one episode after another should not be turned away by its own last one's clean-up.
const AWAIT_CLEAN_UP: Duration = Duration::from_secs(15);
const ASK_EVERY: Duration = Duration::from_millis(100);

enum Place {
    Taken(Sending),
    AfterCleanUp,
    AfterPreparation,
}

impl EpisodeService {
    pub(super) async fn await_place(
        &self,
        caller: &Caller,
        reset_request: &ResetRequest,
        arrived: Instant,
    ) -> Result<Sending, Error> {
        loop {
            let (patience, why) = match self.take_a_place(caller, reset_request).await? {
                Place::Taken(sending) => return Ok(sending),
                Place::AfterCleanUp => (AWAIT_CLEAN_UP, "the last episode is still being cleaned up"),
                Place::AfterPreparation => (ANSWER_WITHIN, "the prepared episode is not ready yet"),
            };
            if arrived.elapsed() >= patience {
                return Err(Error::Busy(why.to_owned()));
            }
            sleep(ASK_EVERY).await;
        }
    }

    async fn take_a_place(&self, caller: &Caller, reset_request: &ResetRequest) -> Result<Place, Error> {
        let _admission_lock = self.episodes.admission_lock.lock().await;
        if let Some(id) = self.started_by_earlier_sending(reset_request)? {
            return Ok(Place::Taken(self.sending(id, reset_request)));
        }
        let new = reset_request.new_episode();
        match self.episodes.admit(&new, true)? {
            Admission::Soon => return Ok(Place::AfterCleanUp),
            Admission::Refused(why) => return Err(Error::Busy(why)),
            Admission::Now => {}
        }
        // Each sending is counted before its write, so that a hang-up during the write is seen too.
        match self.best_prepared(caller, reset_request) {
            Some(prepared) if prepared.phase() != Phase::Prepared => Ok(Place::AfterPreparation),
            Some(prepared) => {
                let sending = self.sending(prepared.name_any(), reset_request);
                self.claim(&prepared, reset_request).await?;
                Ok(Place::Taken(sending))
            }
            None => {
                let sending = self.sending(new.name_any(), reset_request);
                self.create(caller, &new).await?;
                Ok(Place::Taken(sending))
            }
        }
    }

    /// The one that has come furthest, and of those the oldest.
    fn best_prepared(&self, caller: &Caller, reset_request: &ResetRequest) -> Option<Shared<Episode>> {
        self.prepared_episodes(caller)
            .filter(|prepared| reset_request.is_met_by(&prepared.spec))
            .max_by_key(|prepared| (prepared.phase(), Reverse(prepared.creation_timestamp())))
    }

    /// The caller's prepared episodes, and those on their way to it.
    pub(super) fn prepared_episodes(&self, caller: &Caller) -> impl Iterator<Item = Shared<Episode>> {
        self.all_episodes().filter(move |episode| {
            let is_fit = match episode.phase() {
                Phase::Prepared => {
                    EpisodeRef::of(episode).is_ok_and(|episode_ref| !self.episodes.is_expired(episode_ref))
                }
                phase => phase < Phase::Prepared,
            };
            let is_theirs = episode.spec.prepared_for.as_deref() == Some(caller.name());
            is_theirs && is_fit && episode.metadata.deletion_timestamp.is_none()
        })
    }

    /// The episode that an earlier sending of this reset started. One that was cut short is no answer to it.
    fn started_by_earlier_sending(&self, reset_request: &ResetRequest) -> Result<Option<String>, Error> {
        if let Some(likeness) = &reset_request.likeness {
            let now = self.episodes.now();
            let with_news = self.all_episodes().filter(|episode| has_news(episode, now));
            let with_news: Vec<String> = with_news.map(|episode| episode.name_any()).collect();
            let mut unanswered = self.unanswered.lock();
            unanswered.forget_all_but(&with_news);
            let mut alike = unanswered.like(likeness).into_iter();
            let found =
                alike.find(|(id, is_awaited)| (reset_request.is_signed || !is_awaited) && with_news.contains(id));
            return Ok(found.map(|(id, _)| id));
        }
        let Some(request) = &reset_request.spec.request else {
            return Ok(None);
        };
        for episode in self.all_episodes() {
            if !was_cut_short(&episode) && idempotency::repeats(request, episode.request())? {
                return Ok(Some(episode.name_any()));
            }
        }
        Ok(None)
    }

    async fn claim(&self, prepared: &Episode, reset_request: &ResetRequest) -> Result<(), Error> {
        let _lock = self.episodes.lock(&prepared.name_any()).await;
        if labels::annotation(&prepared.metadata, DISCLOSED) != reset_request.disclosed {
            self.annotate(&prepared.name_any(), json!({DISCLOSED: reset_request.disclosed}))
                .await?;
        }
        let now = self.episodes.now();
        let claimed = self.episodes.update(prepared, |status| {
            prepare::start_clock(status, now);
            status.awaits_reset_until = Some(now + AWAIT_RETRY);
            status.request.clone_from(&reset_request.spec.request);
        });
        Ok(claimed.await.map(drop)?)
    }

    /// With the caller's own token, so that admission and the audit log see who did.
    pub(super) async fn create(&self, caller: &Caller, episode: &Episode) -> Result<(), Error> {
        let client = self.cluster().callers.with_token(&caller.token)?;
        let api = Api::<Episode>::namespaced(client, &self.cluster().settings.namespace);
        match api.create(&PostParams::default(), episode).await {
            Err(error) if cluster::refusal_code(&error) == Some(403) => Err(Error::Forbidden(cluster::explain(&error))),
            Err(error) => Err(anyhow!("creating the episode: {}", cluster::explain(&error)).into()),
            Ok(created) => {
                self.episodes.await_cache(&created).await;
                Ok(())
            }
        }
    }
}

/// Whether the episode ended before its preparation could succeed or fail.
fn was_cut_short(episode: &Episode) -> bool {
    matches!(episode.never_began(), Some(INTERRUPTED | ENDED_EARLY))
}

/// For a reset without a key: whether its episode may still be played, or has a failure to report.
fn has_news(episode: &Episode, now: Time) -> bool {
    let Some(end) = episode.status.as_ref().and_then(|status| status.finished_at) else {
        return true;
    };
    episode.never_began().is_some() && !was_cut_short(episode) && now.since(end) < AWAIT_RETRY
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::episodes::{self, crd::EpisodeSpec, types::EpisodeResult};

    #[test]
    fn a_failed_preparation_answers_its_reset_and_one_that_was_cut_short_does_not() {
        for (began, reason, is_replaced, is_news) in [
            (false, None, false, true),
            (false, Some("the app did not come up"), false, true),
            (false, Some(INTERRUPTED), true, false),
            (false, Some(ENDED_EARLY), true, false),
            (true, Some("the fault lapsed"), false, false),
        ] {
            let mut episode = Episode::new("ep-1", EpisodeSpec::new("a", 1));
            let status = episode.status.get_or_insert_default();
            status.started_at = began.then(Time::default);
            if let Some(reason) = reason {
                episodes::finish(status, EpisodeResult::harness_error(reason, 0), Time::default());
            }
            assert_eq!(
                (was_cut_short(&episode), has_news(&episode, Time::default())),
                (is_replaced, is_news),
                "{reason:?}"
            );
            assert_eq!(has_news(&episode, Time::default() + AWAIT_RETRY), reason.is_none());
        }
    }
}
