//! One step: take the episode's lock, record the intent, and act.

use std::{sync::Arc, time::Duration};

use anyhow::anyhow;
use kube::Client;
use serde::Deserialize;
use serde_json::Value;
use tokio::time::{Instant, timeout};
use tracing::Instrument;

use super::{
    ANSWER_WITHIN, Caller, EpisodeService, Error, idempotency, in_time, read_live, replay::Earlier, running,
    verdict::TO_CONCLUDE,
};
use crate::{
    actions::{
        self, Actor,
        types::{Action, Effect, Move},
    },
    cluster::{self, connection},
    episodes::{
        EpisodeRef,
        crd::Episode,
        lifecycle::cleanup::{self, Ending},
        sandbox::Writer,
        types::{IdempotencyRecord, InvalidActions, StepInfo, StepRecord, Stepped},
    },
    objects::snapshot::Cached,
    util::input::{self, Invalid},
};

/// Beyond this a queued step would have too little of its 50 s left to be graded fairly.
const AWAIT_TURN: Duration = Duration::from_secs(12);
const ACTION_LIMIT: Duration = Duration::from_secs(18);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Body {
    action: Value,
}

/// What the action came to.
#[derive(Default)]
pub(super) struct ActionResult {
    pub info: StepInfo,
    pub wrote: bool,
}

impl ActionResult {
    fn refused(why: impl ToString) -> Self {
        Self {
            info: StepInfo {
                error: Some(why.to_string()),
                ..StepInfo::default()
            },
            wrote: false,
        }
    }
}

pub(super) struct StepInProgress {
    /// The step under way is its last.
    pub with_step: Episode,
    /// The episode as Kubernetes holds it, where that is still without the step.
    without_step: Option<Episode>,
}

impl StepInProgress {
    fn recorded(with_step: Episode) -> Self {
        Self {
            with_step,
            without_step: None,
        }
    }

    pub fn stored(&self) -> &Episode {
        self.without_step.as_ref().unwrap_or(&self.with_step)
    }
}

/// A write of the Episode costs more than most actions. A step that is over at once, and does no harm if it is taken
/// again, is therefore recorded only with its result.
fn needs_intent(episode_ref: EpisodeRef<'_>, action: Option<&Action>) -> bool {
    let is_last = episode_ref.status.steps.len() as i32 + 1 >= episode_ref.rules.max_steps;
    let is_lasting = |action: &Action| match action.effect() {
        Effect::Read => false,
        // Its steps decide whether a reused app is kept.
        Effect::Repeatable => episode_ref.episode.spec.settle || episode_ref.status.reuse.is_some(),
        Effect::Once => true,
    };
    is_last || action.is_some_and(|action| action.waits() || is_lasting(action))
}

struct StepInput {
    caller: Caller,
    id: String,
    parsed: Result<Move, Invalid>,
    request: Option<IdempotencyRecord>,
    arrived: Instant,
}

impl EpisodeService {
    pub async fn step(
        self: Arc<Self>,
        caller: Caller,
        id: String,
        body: Result<Value, Invalid>,
    ) -> Result<Stepped, Error> {
        self.step_once(caller, id, body, None).await
    }

    pub async fn step_once(
        self: Arc<Self>,
        caller: Caller,
        id: String,
        body: Result<Value, Invalid>,
        key: Option<&str>,
    ) -> Result<Stepped, Error> {
        let arrived = Instant::now();
        let request = idempotency::idempotency_record(&caller, key, body.as_ref().unwrap_or(&Value::Null))?;
        let parsed = body.and_then(|body| {
            Move::parse(&input::decode::<Body>(&body)?.action).map_err(|invalid| invalid.within("action"))
        });
        let span = tracing::info_span!("episode", id);
        let turn = StepInput {
            caller,
            id,
            parsed,
            request,
            arrived,
        };
        // In a task of its own, so that a client that hangs up does not leave half a step.
        let task = tokio::spawn(async move { in_time(arrived, self.take_turn(&turn)).await }.instrument(span));
        task.await.map_err(|error| anyhow!("the step failed: {error}"))?
    }

    async fn take_turn(&self, turn: &StepInput) -> Result<Stepped, Error> {
        let StepInput {
            caller,
            id,
            parsed,
            request,
            ..
        } = turn;
        let cached = self.episode(caller, id).await?;
        let is_a_submit = parsed
            .as_ref()
            .is_ok_and(|chosen| matches!(chosen.action, Action::Submit(_)));
        if request.is_none() && !is_a_submit {
            running(&cached)?;
        }
        if let (Err(invalid), InvalidActions::Error) = (parsed, cached.spec.invalid_actions) {
            return Err(invalid.clone().into());
        }
        let busy = |_| Error::Busy(format!("episode {id} is still taking another step"));
        let _lock = timeout(AWAIT_TURN, self.episodes.lock(id)).await.map_err(busy)?;
        let episode = match self.episodes.is_ahead_of_cache(id) {
            true => Cached::share(read_live(&self.episodes, id).await?),
            false => self.episode(caller, id).await?,
        };
        let stepped = match self.earlier_step(&episode, request.as_ref())? {
            Earlier::Answered(stepped) => return Ok(*stepped),
            Earlier::Unfinished => self.resume(&read_live(&self.episodes, id).await?, turn).await?,
            Earlier::None => match self.late_verdict(&episode).filter(|_| is_a_submit) {
                Some(stepped) => return stepped,
                None => self.begin(&episode, turn).await?,
            },
        };
        // A step whose verdict is still to come goes on when it is sent again.
        if let Some(request) = request.as_ref().filter(|_| stepped.info.pending.is_none())
            && let Ok(reply) = serde_json::to_string(&stepped)
        {
            self.replies.keep(id, request, reply);
        }
        Ok(stepped)
    }

    /// For a step whose intent was recorded, and whose action may or may not have been carried out.
    async fn resume(
        &self,
        episode: &Episode,
        StepInput {
            caller,
            parsed,
            arrived,
            ..
        }: &StepInput,
    ) -> Result<Stepped, Error> {
        let action = parsed.as_ref().ok().map(|chosen| &chosen.action);
        let client = self.agent_client(caller, running(episode)?).await?;
        let in_progress = StepInProgress::recorded(episode.clone());
        let action_result = match parsed {
            _ if running(episode)?.status.awaits_verdict.is_some() => ActionResult::default(),
            Ok(chosen) if chosen.action.effect() != Effect::Once => {
                self.act(&in_progress, client, &chosen.action).await?
            }
            Ok(_) => {
                let why = "the server was interrupted during this step, which may or may not have taken effect";
                ActionResult {
                    wrote: true,
                    ..ActionResult::refused(why)
                }
            }
            Err(invalid) => ActionResult::refused(invalid),
        };
        self.conclude_step(&in_progress, action, action_result, *arrived).await
    }

    async fn begin(&self, episode: &Episode, turn: &StepInput) -> Result<Stepped, Error> {
        let (
            StepInput {
                caller,
                id,
                parsed,
                request,
                ..
            },
            arrived,
        ) = (turn, turn.arrived);
        let episode_ref = running(episode)?;
        // The last step's verdict may need more time, or have been lost with the server. No further step is taken.
        let is_out_of_steps = episode_ref.status.steps.len() as i32 >= episode_ref.rules.max_steps;
        if is_out_of_steps || episode_ref.status.awaits_verdict.is_some() {
            return self
                .conclude_step(
                    &StepInProgress::recorded(episode.clone()),
                    None,
                    ActionResult::default(),
                    arrived,
                )
                .await;
        }
        if episode_ref.is_out_of_time(self.episodes.now()) {
            let deadline = arrived + ANSWER_WITHIN - TO_CONCLUDE;
            running(&cleanup::end(&self.episodes, episode, Ending::Unattended { deadline }).await?)?;
            return Err(Error::Busy(format!(
                "episode {id} has run out of time, and its verdict is still to come"
            )));
        }
        let client = self.agent_client(caller, episode_ref).await?;

        let chosen = parsed.as_ref().ok();
        let intent = StepRecord {
            at: self.episodes.now(),
            action: chosen.map_or("invalid".to_owned(), |chosen| chosen.action.summary()),
            diagnosis: chosen.and_then(|chosen| chosen.diagnosis.clone()),
            error: None,
            reward: None,
            request: request.clone(),
        };
        let in_progress = if needs_intent(episode_ref, chosen.map(|chosen| &chosen.action)) {
            StepInProgress::recorded(
                self.episodes
                    .write(episode, |status| status.steps.push(intent.clone()))
                    .await?,
            )
        } else {
            let mut with_step = episode.clone();
            with_step.status.get_or_insert_default().steps.push(intent.clone());
            StepInProgress {
                with_step,
                without_step: Some(episode.clone()),
            }
        };
        let action_result = match parsed {
            Ok(chosen) => self.act(&in_progress, client, &chosen.action).await?,
            Err(invalid) => ActionResult::refused(invalid),
        };
        tracing::info!(
            episode = id,
            caller = caller.name(),
            action = intent.action,
            refused = action_result.info.error.is_some(),
            "step"
        );
        self.conclude_step(
            &in_progress,
            chosen.map(|chosen| &chosen.action),
            action_result,
            arrived,
        )
        .await
    }

    /// Whoever plays, the episode's own account acts, so that every player has the same reach.
    pub(super) async fn agent_client(&self, caller: &Caller, episode_ref: EpisodeRef<'_>) -> Result<Client, Error> {
        let sandbox = self.episodes.sandbox(episode_ref);
        let account = sandbox.step_account();
        let token = if account == episode_ref.account && self.access.is_its_agent(caller, episode_ref.episode) {
            caller.token.clone()
        } else {
            connection::mint_token(&self.cluster().system_api(), &account, ANSWER_WITHIN).await?
        };
        let client = self.cluster().callers.with_token(&token)?;
        Ok(sandbox.recording(client, Writer::Agent))
    }

    async fn act(&self, in_progress: &StepInProgress, client: Client, action: &Action) -> Result<ActionResult, Error> {
        let (cluster, episode_ref) = (self.cluster(), EpisodeRef::of(&in_progress.with_step)?);
        let mut actor = Actor {
            cluster,
            client,
            namespace: episode_ref.namespace,
            may_write_nodes: episode_ref.rules.exclusive,
            since: episode_ref.shown_from(),
            hidden_before: episode_ref.hidden_before(),
            deadline: Instant::now() + ACTION_LIMIT,
            writes: Vec::new(),
            exit_code: None,
        };
        let mut info = StepInfo::default();
        match actor.perform(action).await {
            Ok(output) => (info.output, info.exit_code) = (Some(output), actor.exit_code),
            Err(actions::Error::Refused(why)) => info.error = Some(input::clip(&why, 4000)),
            Err(actions::Error::Unavailable(why)) => {
                // Not the agent's doing, so the step is given back. One with a key stays, for its next sending to resume.
                if episode_ref
                    .status
                    .steps
                    .last()
                    .is_some_and(|record| record.request.is_some())
                {
                    self.episodes.await_cache(in_progress.stored()).await;
                    return Err(anyhow!("{why}; send the step again with the same Idempotency-Key").into());
                }
                if in_progress.without_step.is_none() {
                    let earlier = episode_ref.status.steps.len().saturating_sub(1);
                    self.episodes
                        .update(&in_progress.with_step, |status| status.steps.truncate(earlier))
                        .await?;
                }
                return Err(anyhow!("{why}; the step was not counted, and may or may not have taken effect").into());
            }
        }
        actor.await_caches(cluster::after(2)).await;
        Ok(ActionResult {
            info,
            wrote: !actor.writes.is_empty(),
        })
    }
}
