//! One step: take the episode's lock, record the intent, act, watch, and record what came of it.

use std::{sync::Arc, time::Duration};

use anyhow::anyhow;
use kube::Client;
use serde::Deserialize;
use serde_json::Value;
use tokio::time::{Instant, sleep_until, timeout};
use tracing::Instrument;

use super::{
    ANSWER_WITHIN, Caller, EpisodeService, Error, idempotency, in_time, read_live, replay::Earlier, running, shown,
};
use crate::{
    actions::{
        self, Actor,
        types::{Action, Effect, Move},
    },
    cluster::{self, caches::Stale, connection},
    episodes::{
        self, EpisodeRef,
        crd::Episode,
        grading::{
            self,
            outcome::{self, AfterStep},
        },
        lifecycle::{
            cleanup::{self, Ending},
            judge::{self, Verdict},
        },
        sandbox::Writer,
        types::{IdempotencyRecord, InvalidActions, Outcome, StepInfo, StepRecord, Stepped},
    },
    util::input::{self, Invalid},
};

/// Beyond this a queued step would have too little of its 50 s left to be graded fairly.
const AWAIT_TURN: Duration = Duration::from_secs(12);
const ACTION_LIMIT: Duration = Duration::from_secs(18);
/// Kept back from watching, for the last check and the last write.
const TO_CONCLUDE: Duration = Duration::from_secs(3);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Body {
    action: Value,
}

/// What the action came to.
#[derive(Default)]
struct ActionResult {
    info: StepInfo,
    wrote: bool,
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

struct StepInProgress {
    /// The step under way is its last.
    with_step: Episode,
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

    fn stored(&self) -> &Episode {
        self.without_step.as_ref().unwrap_or(&self.with_step)
    }
}

/// A write of the Episode costs more than most actions. A step that is over at once, and does no harm if it is taken
/// again, is therefore recorded only with its result.
fn needs_intent(episode_ref: EpisodeRef<'_>, action: Option<&Action>) -> bool {
    let is_last = episode_ref.status.steps.len() as i32 + 1 >= episode_ref.rules.max_steps;
    let is_lasting = |action: &Action| match action.effect() {
        Effect::Read => false,
        Effect::Repeatable => episode_ref.episode.spec.settle,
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
        if request.is_none() {
            running(&cached)?;
        }
        if let (Err(invalid), InvalidActions::Error) = (parsed, cached.spec.invalid_actions) {
            return Err(invalid.clone().into());
        }
        let busy = |_| Error::Busy(format!("episode {id} is still taking another step"));
        let _lock = timeout(AWAIT_TURN, self.episodes.lock(id)).await.map_err(busy)?;
        // Whoever had the lock left once the cache showed their write. If it lags even so, the first write here fails.
        let episode = self.episode(caller, id).await?;
        let stepped = match self.earlier_step(&episode, request.as_ref())? {
            Earlier::Answered(stepped) => return Ok(*stepped),
            Earlier::Unfinished => self.resume(&read_live(&self.episodes, id).await?, turn).await?,
            Earlier::None => self.begin(&episode, turn).await?,
        };
        if let Some(request) = request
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
        // The last step's result can be lost with the server. It is graded now, and no further step is taken.
        if episode_ref.status.steps.len() as i32 >= episode_ref.rules.max_steps {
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
            running(&cleanup::end(&self.episodes, episode, Ending::OutOfTime).await?)?;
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
            since: episode_ref.created(),
            deadline: Instant::now() + ACTION_LIMIT,
            writes: Vec::new(),
        };
        let mut info = StepInfo::default();
        match actor.perform(action).await {
            Ok(output) => info.output = Some(output),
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

    async fn conclude_step(
        &self,
        in_progress: &StepInProgress,
        action: Option<&Action>,
        action_result: ActionResult,
        arrived: Instant,
    ) -> Result<Stepped, Error> {
        let (ActionResult { mut info, wrote }, episode_ref) = (action_result, EpisodeRef::of(&in_progress.with_step)?);
        let submitted = matches!(action, Some(Action::Submit(_)));
        let out_of_steps = episode_ref.status.steps.len() as i32 >= episode_ref.rules.max_steps;
        let deadline = arrived + ANSWER_WITHIN - TO_CONCLUDE;
        let is_last = submitted || out_of_steps;
        let mut verdict = self.judge(episode_ref, action, wrote, is_last, deadline).await?;
        let out_of_time = episode_ref.is_out_of_time(self.episodes.now());
        if out_of_time && !is_last && !verdict.held() {
            // The limit passed during this step, and a repair made before it still gets its hold window.
            verdict = judge::grade_until_stable(&self.episodes, episode_ref, Duration::ZERO, deadline).await?;
        }

        let ending = outcome::ending(AfterStep {
            submitted,
            held: verdict.held(),
            out_of_steps,
            out_of_time,
            fault_ended_early: self.episodes.fault_ended_early(episode_ref).is_some(),
        });
        let mut cost = 0.0;
        if let Some(reason) = ending {
            judge::check_fair(&self.episodes, &verdict)?;
            let conclusion = judge::conclude(&self.episodes, episode_ref, &verdict, wrote, reason).await;
            cost = conclusion.cost;
            info.result = Some(conclusion.result);
            info.truncated = Some(!submitted && !verdict.held());
        }
        let outcome = info.result.as_ref().map(|result| result.outcome);
        let (before, max_steps) = (episode_ref.status.potential, episode_ref.rules.max_steps);
        let reward = grading::reward(before, verdict.potential, max_steps, outcome) - cost;
        // Before the result is stored, which sets the clean-up going.
        let observation = shown(self.episodes.observe(episode_ref)?, episode_ref.episode);
        self.episodes
            .update(in_progress.stored(), |status| {
                status.steps.clone_from(&episode_ref.status.steps);
                status.written |= wrote;
                if outcome != Some(Outcome::HarnessError) {
                    status.potential = verdict.potential;
                }
                if let Some(record) = status.steps.last_mut() {
                    record.reward = Some(reward);
                    record.error = info.error.as_deref().map(|error| input::clip(error, 300));
                }
                if let Some(result) = &info.result {
                    episodes::finish(status, result.clone(), self.episodes.now());
                }
            })
            .await?;
        Ok(Stepped {
            observation,
            reward,
            done: outcome.is_some(),
            info,
        })
    }

    async fn judge(
        &self,
        episode_ref: EpisodeRef<'_>,
        action: Option<&Action>,
        wrote: bool,
        is_last: bool,
        deadline: Instant,
    ) -> Result<Verdict, Stale> {
        let pause = match action {
            Some(Action::Wait(wait)) => Some(wait.duration()),
            _ => None,
        };
        let settles = episode_ref.episode.spec.settle && (wrote || pause.is_some() && episode_ref.status.written);
        let patience = match (is_last, pause) {
            (true, _) => judge::BEFORE_A_VERDICT.max(pause.unwrap_or_default()),
            (false, Some(pause)) if settles => pause,
            (false, None) if settles => judge::AFTER_A_WRITE,
            (false, pause) => {
                sleep_until((Instant::now() + pause.unwrap_or_default()).min(deadline)).await;
                return judge::grade_now(&self.episodes, episode_ref).await;
            }
        };
        judge::grade_until_stable(&self.episodes, episode_ref, patience, deadline).await
    }
}
