//! Starts an episode, and answers once its fault is seen to bite.

use std::{sync::Arc, time::Duration};

use anyhow::anyhow;
use kube::{Api, ResourceExt, api::PostParams};
use serde_json::Value;
use tokio::time::Instant;

use super::{ANSWER_WITHIN, Caller, Error, Service, abandon, access::Right, in_time, shown};
use crate::{
    cluster::{self, connection},
    crd::{
        episode::{Episode, EpisodeSpec},
        scenario::Scenario,
    },
    episodes::{Episodes, Play, prepare},
    input::{self, Invalid},
    model::episode::{Phase, ResetOptions, Started},
    safety::admission::Admission,
    scenario,
    snapshot::Shared,
};

/// A client that plays one episode after another should not be turned away by its own last one's clean-up.
const AWAIT_CLEAN_UP: Duration = Duration::from_secs(15);

/// Ends an episode whose token never reached its client, which would otherwise hold its place until its time limit.
struct Unclaimed {
    episodes: Arc<Episodes>,
    id: Option<String>,
}

impl Drop for Unclaimed {
    fn drop(&mut self) {
        let Some(id) = self.id.take() else { return };
        let episodes = self.episodes.clone();
        tokio::spawn(async move {
            if let Err(error @ Error::Unavailable(_)) = abandon(&episodes, &id).await {
                tracing::warn!(episode = id, %error, "could not end an unclaimed episode");
            }
        });
    }
}

impl Service {
    pub async fn reset(&self, caller: &Caller, body: &Value) -> Result<Started, Error> {
        let arrived = Instant::now();
        in_time(arrived, async {
            self.require(caller, Right::StartEpisodes).await?;
            let options = ResetOptions::parse(body)?;
            self.await_fresh().await?;
            // Within what a JSON number holds exactly in any language.
            let seed = options.seed.unwrap_or_else(|| fastrand::i64(0..1 << 53));
            let scenario = self.pick_scenario(options.scenario.as_deref(), seed)?;
            let spec = EpisodeSpec {
                max_steps: options.max_steps,
                time_limit: options.time_limit,
                settle: options.settle.unwrap_or(true),
                invalid_actions: options.invalid_actions.unwrap_or_default(),
                status_set: options.status_set.unwrap_or_default(),
                ..EpisodeSpec::new(&scenario.name_any(), seed)
            };
            let id = prepare::new_id();
            let mut unclaimed = Unclaimed { episodes: self.episodes.clone(), id: Some(id.clone()) };
            self.take_a_place(caller, &Episode::new(&id, spec)).await?;
            let started = self.await_start(&id, arrived + ANSWER_WITHIN).await?;
            tracing::info!(episode = id, caller = caller.name(), "episode started");
            unclaimed.id = None;
            Ok(started)
        })
        .await
    }

    fn pick_scenario(&self, name: Option<&str>, seed: i64) -> Result<Shared<Scenario>, Error> {
        let mut all = self.cluster().caches.scenarios.list("");
        let Some(name) = name else {
            // Nobody should break a team's own app without asking for it by name.
            all.retain(|scenario| self.unavailable(scenario).is_none() && scenario.spec.existing_namespace().is_none());
            let chosen = scenario::choose(seed, "scenario", &all).cloned();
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

    /// Creates the Episode with the caller's own token, so that admission and the audit log see who did.
    async fn take_a_place(&self, caller: &Caller, episode: &Episode) -> Result<(), Error> {
        let client = self.cluster().callers.with_token(&caller.token)?;
        let api = Api::<Episode>::namespaced(client, &self.cluster().settings.namespace);
        let attempt = || async {
            let _door = self.episodes.door.lock().await;
            Ok(match self.episodes.admit(episode, true) {
                Ok(Admission::Soon) => {
                    return Err(Error::Busy("the last episode is still being cleaned up".to_owned()));
                }
                Ok(Admission::Refused(why)) => Err(Error::Busy(why)),
                Ok(Admission::Now) => match api.create(&PostParams::default(), episode).await {
                    Err(error) if cluster::refusal_code(&error) == Some(403) => {
                        Err(Error::Forbidden(cluster::explain(&error)))
                    }
                    Err(error) => Err(anyhow!("creating the episode: {}", cluster::explain(&error)).into()),
                    Ok(created) => {
                        self.episodes.await_cache(&created).await;
                        Ok(())
                    }
                },
                Err(error) => Err(error.into()),
            })
        };
        cluster::poll(Instant::now() + AWAIT_CLEAN_UP, Duration::from_millis(250), attempt).await?
    }

    async fn await_start(&self, id: &str, deadline: Instant) -> Result<Started, Error> {
        let cluster = self.cluster();
        let episode = cluster::until(deadline, || {
            let episode = cluster.caches.episodes.get(&cluster.settings.namespace, id);
            let prepared = episode.filter(|episode| matches!(episode.phase(), Phase::Running | Phase::Finished));
            prepared.ok_or_else(|| anyhow!("harness error in episode {id}: it was not ready in time"))
        })
        .await?;
        if let Some(result) = episode.status.as_ref().and_then(|status| status.result.as_ref()) {
            return Err(anyhow!("harness error in episode {id}: {}", result.reason).into());
        }
        let play = Play::of(&episode)?;
        let token = connection::mint_token(&cluster.home(), play.account, self.episodes.token_lifetime(play)).await?;
        let observation = cluster::until(deadline, || prepare::symptomatic(&self.episodes, play)).await?;
        Ok(Started {
            id: id.to_owned(),
            token,
            namespace: play.namespace.to_owned(),
            observation: shown(observation, &episode),
        })
    }
}
