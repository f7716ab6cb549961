//! What a reset asks for, and the scenario and seed that this comes to.

use kube::ResourceExt;
use serde_json::{Value, json};

use crate::{
    episodes::{
        crd::{AWAITED, BY_CONNECTION, BY_KEY, Episode, EpisodeSpec},
        lifecycle::admit,
        types::{IdempotencyRecord, ResetOptions},
    },
    objects::snapshot::Shared,
    scenarios::{self, crd::Scenario},
    server::service::{
        Caller, Error,
        access::Right,
        episodes::{
            Client, EpisodeService, idempotency,
            secrets::{self, DISCLOSED},
        },
    },
    util::input::{self, Invalid},
};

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

/// What a reset asks for.
pub struct ResetRequest {
    options: ResetOptions,
    /// Where the options leave the scenario or the seed open, it has been drawn.
    pub(super) spec: EpisodeSpec,
    pub(super) disclosed: Option<&'static str>,
    /// With `Resend::ByOptions`.
    pub(super) likeness: Option<IdempotencyRecord>,
    /// Whether the reset says which client it is from. If not, an equal one that still waits is another client's.
    pub(super) is_signed: bool,
}

impl ResetRequest {
    /// A reset with neither a scenario nor a seed draws its own, or whoever prepared could narrow what it plays.
    pub(super) fn is_met_by(&self, prepared: &EpisodeSpec) -> bool {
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

    pub(super) fn new_episode(&self) -> Episode {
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

    pub fn has_the_key_of(&self, episode: &Episode) -> bool {
        self.spec
            .request
            .as_ref()
            .is_some_and(|request| episode.request().is_some_and(|its| its.key == request.key))
    }
}

impl EpisodeService {
    pub(super) async fn reset_request(&self, caller: &Caller, body: &Value) -> Result<ResetRequest, Error> {
        self.access.require(caller, Right::StartEpisodes).await?;
        let options = ResetOptions::parse(body)?;
        self.await_availability().await?;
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
            without_noise: options.noise == Some(false),
            reuse: options.reuse.unwrap_or_default(),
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

    pub(in crate::server::service::episodes) async fn read_reset_request(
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

    pub(super) fn pick_scenario(&self, name: Option<&str>, seed: i64) -> Result<Shared<Scenario>, Error> {
        let mut all = self.cluster().caches.of::<Scenario>().list("");
        let Some(name) = name else {
            // Nobody should break a team's own app without asking for it by name.
            all.retain(|scenario| self.unavailable(scenario).is_none() && scenario.spec.existing_namespace().is_none());
            all.retain(|scenario| scenario.spec.compose.is_empty());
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
}
