//! Starts an episode, and answers once its fault shows its symptom.

use std::time::Duration;

use anyhow::anyhow;
use kube::{Api, ResourceExt, api::PostParams};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::{
    ANSWER_WITHIN, Caller, Client, EpisodeService, Error,
    access::Right,
    idempotency, in_time, read_live, running,
    secrets::{self, DISCLOSED},
    shown,
    unclaimed::UnclaimedEpisodeGuard,
};
use crate::{
    cluster::{self, connection},
    episodes::{
        AWAIT_RETRY, EpisodeRef,
        crd::{AWAITED, BY_CONNECTION, BY_KEY, ENDED_EARLY, Episode, EpisodeSpec, INTERRUPTED},
        lifecycle::{admit, prepare},
        rules::admission::Admission,
        types::{IdempotencyRecord, Phase, Prepared, ResetOptions, Started},
    },
    objects::{labels, snapshot::Shared},
    scenarios::{self, crd::Scenario},
    util::{
        clock::Time,
        input::{self, Invalid},
    },
};

/// A client that plays one episode after another should not be turned away by its own last one's clean-up.
const AWAIT_CLEAN_UP: Duration = Duration::from_secs(15);
const ASK_EVERY: Duration = Duration::from_millis(100);

/// How a reset that is sent again is told from a new one.
#[derive(Clone, Copy)]
pub enum Resend<'a> {
    /// It is not. Such a reset has one request's time, and its episode ends if its client hangs up.
    Never,
    ByKey(&'a str),
    /// By its options, until it has been answered. Stock OpenEnv and MCP clients send no key.
    ByOptions,
}

impl<'a> Resend<'a> {
    pub fn by_key_or_options(key: Option<&'a str>) -> Self {
        key.map_or(Self::ByOptions, Self::ByKey)
    }
}

enum Place {
    Taken(UnclaimedEpisodeGuard),
    AfterCleanUp,
    AfterPreparation,
}

/// What a reset asks for.
pub(super) struct ResetRequest {
    options: ResetOptions,
    /// Where the options leave the scenario or the seed open, it has been drawn.
    spec: EpisodeSpec,
    disclosed: Option<&'static str>,
    /// With `Resend::ByOptions`.
    likeness: Option<IdempotencyRecord>,
    /// Whether the reset says which client it is from. If not, an equal one that still waits is another client's.
    is_signed: bool,
}

impl ResetRequest {
    /// A reset with neither a scenario nor a seed draws its own, or whoever prepared could narrow what it plays.
    fn is_met_by(&self, prepared: &EpisodeSpec) -> bool {
        let seed = if self.options.seed.is_none() && self.options.scenario.is_some() {
            prepared.seed
        } else {
            self.spec.seed
        };
        *prepared
            == EpisodeSpec {
                seed,
                prepared_for: prepared.prepared_for.clone(),
                request: None,
                ..self.spec.clone()
            }
    }

    fn new_episode(&self) -> Episode {
        let mut episode = Episode::new(&admit::new_id(), self.spec.clone());
        episode
            .annotations_mut()
            .extend(self.disclosed.map(|value| (DISCLOSED.to_owned(), value.to_owned())));
        if self.spec.prepared_for.is_none() {
            let has_a_key = self.spec.request.is_some() && self.likeness.is_none();
            let awaited = if has_a_key { BY_KEY } else { BY_CONNECTION };
            episode.annotations_mut().insert(AWAITED.to_owned(), awaited.to_owned());
        }
        episode
    }

    pub(super) fn has_the_key_of(&self, episode: &Episode) -> bool {
        self.spec
            .request
            .as_ref()
            .is_some_and(|request| episode.request().is_some_and(|its| its.key == request.key))
    }
}

impl EpisodeService {
    pub async fn reset(&self, caller: &Caller, body: &Value, resend: Resend<'_>) -> Result<Started, Error> {
        let arrived = Instant::now();
        in_time(arrived, async {
            let reset_request = self.read_reset_request(caller, body, resend, None).await?;
            let (started, sending) = self.start(caller, &reset_request, arrived).await?;
            sending.answered();
            Ok(started)
        })
        .await
    }

    pub(super) async fn start(
        &self,
        caller: &Caller,
        reset_request: &ResetRequest,
        arrived: Instant,
    ) -> Result<(Started, UnclaimedEpisodeGuard), Error> {
        let deadline = arrived + ANSWER_WITHIN;
        loop {
            let sending = self.await_place(caller, reset_request, arrived).await?;
            let episode = self.await_preparation(&sending.id, deadline).await?;
            let Some(reason) = episode.never_began() else {
                let started = self.hand_over(&episode, deadline).await?;
                tracing::info!(episode = sending.id, caller = caller.name(), "episode started");
                return Ok((started, sending));
            };
            // A failure is an answer too: the same options without a key now start a new episode.
            sending.answered();
            // After a restart the controller gives up a preparation that it cannot resume.
            let is_replaced = reason == INTERRUPTED && reset_request.spec.request.is_some();
            if !is_replaced {
                return Err(Error::NotStaged {
                    id: episode.name_any(),
                    reason: reason.to_owned(),
                });
            }
        }
    }

    async fn await_place(
        &self,
        caller: &Caller,
        reset_request: &ResetRequest,
        arrived: Instant,
    ) -> Result<UnclaimedEpisodeGuard, Error> {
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

    /// Answers at once. The caller's next reset with the same options gets the episode.
    pub async fn prepare(&self, caller: &Caller, body: &Value) -> Result<Prepared, Error> {
        in_time(Instant::now(), async {
            let mut reset_request = self.reset_request(caller, body).await?;
            if !self
                .pick_scenario(Some(&reset_request.spec.scenario), reset_request.spec.seed)?
                .spec
                .can_wait()
            {
                let why = "breaks a node or a team's namespace, and so cannot be prepared ahead";
                return Err(Error::Conflict(format!(
                    "scenario {} {why}",
                    reset_request.spec.scenario
                )));
            }
            reset_request.spec.prepared_for = Some(caller.name().to_owned());
            let _admission_lock = self.episodes.admission_lock.lock().await;
            if let Some(same) = self
                .prepared_episodes(caller)
                .find(|prepared| prepared.spec == reset_request.spec)
            {
                return Ok(Prepared {
                    id: same.name_any(),
                    phase: same.phase(),
                });
            }
            let episode = reset_request.new_episode();
            if let Admission::Refused(why) = self.episodes.admit(&episode, true)? {
                return Err(Error::Busy(why));
            }
            self.create(caller, &episode).await?;
            Ok(Prepared {
                id: episode.name_any(),
                phase: Phase::Pending,
            })
        })
        .await
    }

    async fn reset_request(&self, caller: &Caller, body: &Value) -> Result<ResetRequest, Error> {
        self.access.require(caller, Right::StartEpisodes).await?;
        let options = ResetOptions::parse(body)?;
        super::await_fresh(self.cluster()).await?;
        // Within what a JSON number holds exactly in any language.
        let seed = options.seed.unwrap_or_else(|| fastrand::i64(0..1 << 53));
        let scenario = self.pick_scenario(options.scenario.as_deref(), seed)?;
        let spec = EpisodeSpec {
            max_steps: options.max_steps,
            time_limit: options.time_limit,
            settle: options.settle.unwrap_or(true),
            invalid_actions: options.invalid_actions.unwrap_or_default(),
            status_set: options.status_set.unwrap_or_default(),
            draw_names: options.scenario.is_none(),
            keep_namespace: options.keep_namespace.unwrap_or_default(),
            ..EpisodeSpec::new(&scenario.name_any(), seed)
        };
        let disclosed = secrets::disclosure(caller.is_lent(), &options);
        Ok(ResetRequest {
            options,
            spec,
            disclosed,
            likeness: None,
            is_signed: false,
        })
    }

    pub(super) async fn read_reset_request(
        &self,
        caller: &Caller,
        body: &Value,
        resend: Resend<'_>,
        client: Option<&Client>,
    ) -> Result<ResetRequest, Error> {
        let mut reset_request = self.reset_request(caller, body).await?;
        match resend {
            Resend::Never => {}
            Resend::ByKey(key) => {
                reset_request.spec.request = idempotency::idempotency_record(caller, Some(key), body)?
            }
            Resend::ByOptions => {
                // An Episode with an idempotency record gets the longer time to be prepared.
                reset_request.spec.request = idempotency::idempotency_record(caller, Some(&admit::new_id()), body)?;
                reset_request.likeness = Some(idempotency::likeness(caller, json!([client, reset_request.options])));
                reset_request.is_signed = client.is_some_and(|client| *client != Client::Anonymous);
            }
        }
        Ok(reset_request)
    }

    fn pick_scenario(&self, name: Option<&str>, seed: i64) -> Result<Shared<Scenario>, Error> {
        let mut all = self.cluster().caches.of::<Scenario>().list("");
        let Some(name) = name else {
            // Nobody should break a team's own app without asking for it by name.
            all.retain(|scenario| self.unavailable(scenario).is_none() && scenario.spec.existing_namespace().is_none());
            let chosen = scenarios::rules::choose_by_name(seed, &all, |scenario| scenario.name_any()).cloned();
            return chosen.ok_or_else(|| Error::Conflict("this cluster has no scenario that it can play".to_owned()));
        };
        let Some(scenario) = all.iter().find(|scenario| scenario.name_any() == name) else {
            let names: Vec<String> = all.iter().map(|scenario| scenario.name_any()).collect();
            return Err(Invalid::new("scenario", input::unknown("scenario", name, &names)).into());
        };
        match self.unavailable(scenario) {
            Some(why) => Err(Error::Conflict(format!("scenario {name} cannot be played here: {why}"))),
            None => Ok(scenario.clone()),
        }
    }

    /// The caller's prepared episodes, and those on their way to it.
    fn prepared_episodes(&self, caller: &Caller) -> impl Iterator<Item = Shared<Episode>> {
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
            let (episodes, system_namespace) = (
                self.cluster().caches.of::<Episode>(),
                &self.cluster().settings.namespace,
            );
            let is_an_answer = |id: &str| episodes.get(system_namespace, id).is_some_and(|found| has_news(&found));
            let mut alike = self.unanswered.lock().like(likeness).into_iter();
            let found = alike.find(|(id, is_awaited)| (reset_request.is_signed || !is_awaited) && is_an_answer(id));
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

    /// Finds, claims or creates the episode.
    async fn take_a_place(&self, caller: &Caller, reset_request: &ResetRequest) -> Result<Place, Error> {
        let _admission_lock = self.episodes.admission_lock.lock().await;
        if let Some(id) = self.started_by_earlier_sending(reset_request)? {
            let is_kept = self.unanswered.lock().join(&id);
            return Ok(if is_kept {
                Place::Taken(self.sending(id))
            } else {
                Place::AfterCleanUp
            });
        }
        let episode = reset_request.new_episode();
        match self.episodes.admit(&episode, true)? {
            Admission::Soon => return Ok(Place::AfterCleanUp),
            Admission::Refused(why) => return Err(Error::Busy(why)),
            Admission::Now => {}
        }
        let fitting = self
            .prepared_episodes(caller)
            .filter(|prepared| reset_request.is_met_by(&prepared.spec));
        let prepared =
            fitting.max_by_key(|prepared| (prepared.phase(), std::cmp::Reverse(prepared.creation_timestamp())));
        if prepared
            .as_ref()
            .is_some_and(|prepared| prepared.phase() != Phase::Prepared)
        {
            return Ok(Place::AfterPreparation);
        }
        let id = prepared
            .as_ref()
            .map_or(episode.name_any(), |prepared| prepared.name_any());
        let patience = if reset_request.spec.request.is_some() {
            AWAIT_RETRY
        } else {
            Duration::ZERO
        };
        self.unanswered
            .lock()
            .add(&id, patience, reset_request.likeness.clone());
        let sending = self.sending(id);
        match prepared {
            Some(prepared) => self.claim(&prepared, reset_request).await?,
            None => self.create(caller, &episode).await?,
        }
        Ok(Place::Taken(sending))
    }

    fn sending(&self, id: String) -> UnclaimedEpisodeGuard {
        UnclaimedEpisodeGuard {
            episodes: self.episodes.clone(),
            unanswered: self.unanswered.clone(),
            id,
        }
    }

    async fn claim(&self, prepared: &Episode, reset_request: &ResetRequest) -> Result<(), Error> {
        let _lock = self.episodes.lock(&prepared.name_any()).await;
        if labels::annotation(&prepared.metadata, DISCLOSED) != reset_request.disclosed {
            self.annotate(&prepared.name_any(), json!({DISCLOSED: reset_request.disclosed}))
                .await?;
        }
        let claimed = self.episodes.update(prepared, |status| {
            prepare::start_clock(status, Time::now());
            status.request.clone_from(&reset_request.spec.request);
        });
        Ok(claimed.await.map(drop)?)
    }

    /// With the caller's own token, so that admission and the audit log see who did.
    async fn create(&self, caller: &Caller, episode: &Episode) -> Result<(), Error> {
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

    /// The episode, once it runs or has failed.
    async fn await_preparation(&self, id: &str, deadline: Instant) -> Result<Shared<Episode>, Error> {
        let cluster = self.cluster();
        cluster::until(deadline, || {
            match cluster.caches.of::<Episode>().get(&cluster.settings.namespace, id) {
                Some(episode) if episode.phase() >= Phase::Running => Ok(episode),
                Some(episode) if episode.request().is_some() => Err(Error::StillPreparing),
                _ => Err(Error::NotStaged {
                    id: id.to_owned(),
                    reason: "it was not ready in time".to_owned(),
                }),
            }
        })
        .await
    }

    async fn hand_over(&self, episode: &Episode, deadline: Instant) -> Result<Started, Error> {
        let (cluster, episode_ref) = (self.cluster(), running(episode)?);
        let token = connection::mint_token(
            &cluster.system_api(),
            episode_ref.account,
            self.episodes.token_lifetime(episode_ref),
        )
        .await?;
        let observation = match episode_ref.status.steps.is_empty() {
            true => cluster::until(deadline, || prepare::symptomatic(&self.episodes, episode_ref)).await?,
            // The reset has been sent again after its first answer was acted on.
            false => self.episodes.observe(episode_ref)?,
        };
        // Last, so that the episode still ends by itself if this sending fails.
        if episode_ref.status.awaits_reset_until.is_some() {
            let _lock = self.episodes.lock(&episode.name_any()).await;
            let stored = read_live(&self.episodes, &episode.name_any()).await?;
            running(&stored)?;
            self.episodes
                .update(&stored, |status| status.awaits_reset_until = None)
                .await?;
        }
        Ok(Started {
            id: episode.name_any(),
            token,
            namespace: episode_ref.namespace.to_owned(),
            observation: shown(observation, episode),
        })
    }
}

/// Whether the episode ended before its preparation could succeed or fail.
fn was_cut_short(episode: &Episode) -> bool {
    matches!(episode.never_began(), Some(INTERRUPTED | ENDED_EARLY))
}

/// For a reset without a key: whether its episode may still be played, or has a failure to report.
fn has_news(episode: &Episode) -> bool {
    episode.phase() != Phase::Finished || episode.never_began().is_some() && !was_cut_short(episode)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::episodes::{self, types::EpisodeResult};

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
            status.started_at = began.then(Time::now);
            if let Some(reason) = reason {
                episodes::finish(status, EpisodeResult::harness_error(reason, 0));
            }
            assert_eq!(
                (was_cut_short(&episode), has_news(&episode)),
                (is_replaced, is_news),
                "{reason:?}"
            );
        }
    }
}
