//! One step: take the episode's lock, record the intent, act, watch, and record what came of it.

use std::{sync::Arc, time::Duration};

use anyhow::anyhow;
use kube::Client;
use serde::Deserialize;
use serde_json::Value;
use tokio::time::{Instant, sleep_until, timeout};

use super::{ANSWER_WITHIN, Caller, Error, Service, in_time, read_live, receipts, replay::Earlier, running, shown};
use crate::{
    actions::{
        self, Actor,
        types::{Action, Move},
    },
    cluster::{self, caches::Stale, connection},
    episodes::{
        self, Play,
        crd::Episode,
        grading,
        lifecycle::{
            cleanup::{self, Ending},
            judge::{self, Verdict},
        },
        sandbox::{
            self,
            guest::{self, Writer},
        },
        types::{InvalidActions, Outcome, Receipt, StepInfo, StepRecord, Stepped},
    },
    util::{
        clock::Time,
        input::{self, Invalid},
    },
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
struct Deed {
    info: StepInfo,
    wrote: bool,
}

impl Deed {
    fn refused(why: impl ToString) -> Self {
        Self { info: StepInfo { error: Some(why.to_string()), ..StepInfo::default() }, wrote: false }
    }
}

struct Begun {
    /// The step under way is its last.
    with_step: Episode,
    /// The episode as Kubernetes holds it, where that is still without the step.
    without_step: Option<Episode>,
}

impl Begun {
    fn recorded(with_step: Episode) -> Self {
        Self { with_step, without_step: None }
    }

    fn stored(&self) -> &Episode {
        self.without_step.as_ref().unwrap_or(&self.with_step)
    }
}

/// A write of the Episode costs more than most actions. A step that is over at once, and does no harm if it is taken
/// again, is therefore recorded only with its result.
fn needs_intent(play: Play<'_>, action: Option<&Action>) -> bool {
    let is_last = play.status.steps.len() as i32 + 1 >= play.rules.max_steps;
    is_last
        || action.is_some_and(|action| match action {
            Action::Wait(_) | Action::Submit(_) | Action::DrainNode(_) => true,
            Action::Describe(_) | Action::Logs(_) | Action::List(_) => false,
            _ => play.episode.spec.settle || !action.is_idempotent(),
        })
}

struct Turn {
    caller: Caller,
    id: String,
    parsed: Result<Move, Invalid>,
    request: Option<Receipt>,
    arrived: Instant,
}

impl Service {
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
        let request = receipts::receipt(&caller, key, body.as_ref().unwrap_or(&Value::Null))?;
        let parsed = body.and_then(|body| {
            Move::parse(&input::decode::<Body>(&body)?.action).map_err(|invalid| invalid.within("action"))
        });
        let turn = Turn { caller, id, parsed, request, arrived };
        // In a task of its own, so that a client that hangs up does not leave half a step.
        let task = tokio::spawn(async move { in_time(arrived, self.take_turn(&turn)).await });
        task.await.map_err(|error| anyhow!("the step failed: {error}"))?
    }

    async fn take_turn(&self, turn: &Turn) -> Result<Stepped, Error> {
        let Turn { caller, id, parsed, request, .. } = turn;
        let cached = self.episode(caller, id).await?;
        if request.is_none() {
            running(&cached)?;
        }
        if let (Err(invalid), InvalidActions::Error) = (parsed, cached.spec.invalid_actions) {
            return Err(invalid.clone().into());
        }
        let busy = |_| Error::Busy(format!("episode {id} is still taking another step"));
        let _turn = timeout(AWAIT_TURN, self.episodes.lock(id)).await.map_err(busy)?;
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
    async fn resume(&self, episode: &Episode, Turn { caller, parsed, arrived, .. }: &Turn) -> Result<Stepped, Error> {
        let action = parsed.as_ref().ok().map(|chosen| &chosen.action);
        let client = self.agent_client(caller, running(episode)?).await?;
        let begun = Begun::recorded(episode.clone());
        let deed = match parsed {
            Ok(chosen) if chosen.action.is_idempotent() => self.act(&begun, client, &chosen.action).await?,
            Ok(_) => {
                let why = "the server was interrupted during this step, which may or may not have taken effect";
                Deed { wrote: true, ..Deed::refused(why) }
            }
            Err(invalid) => Deed::refused(invalid),
        };
        self.conclude_step(&begun, action, deed, *arrived).await
    }

    async fn begin(&self, episode: &Episode, turn: &Turn) -> Result<Stepped, Error> {
        let (Turn { caller, id, parsed, request, .. }, arrived) = (turn, turn.arrived);
        let play = running(episode)?;
        // The last step's result can be lost with the server. It is graded now, and no further step is taken.
        if play.status.steps.len() as i32 >= play.rules.max_steps {
            return self.conclude_step(&Begun::recorded(episode.clone()), None, Deed::default(), arrived).await;
        }
        if play.is_out_of_time() {
            running(&cleanup::end(&self.episodes, episode, Ending::OutOfTime).await?)?;
        }
        let client = self.agent_client(caller, play).await?;

        let chosen = parsed.as_ref().ok();
        let intent = StepRecord {
            at: Time::now(),
            action: chosen.map_or("invalid".to_owned(), |chosen| chosen.action.summary()),
            diagnosis: chosen.and_then(|chosen| chosen.diagnosis.clone()),
            error: None,
            reward: None,
            request: request.clone(),
        };
        let begun = if needs_intent(play, chosen.map(|chosen| &chosen.action)) {
            Begun::recorded(self.episodes.write(episode, |status| status.steps.push(intent.clone())).await?)
        } else {
            let mut with_step = episode.clone();
            with_step.status.get_or_insert_default().steps.push(intent.clone());
            Begun { with_step, without_step: Some(episode.clone()) }
        };
        let deed = match parsed {
            Ok(chosen) => self.act(&begun, client, &chosen.action).await?,
            Err(invalid) => Deed::refused(invalid),
        };
        tracing::info!(
            episode = id,
            caller = caller.name(),
            action = intent.action,
            refused = deed.info.error.is_some(),
            "step"
        );
        self.conclude_step(&begun, chosen.map(|chosen| &chosen.action), deed, arrived).await
    }

    /// Whoever plays, the episode's own account acts, so that every player has the same reach.
    pub(super) async fn agent_client(&self, caller: &Caller, play: Play<'_>) -> Result<Client, Error> {
        let account = sandbox::step_account(play);
        let token = if account == play.account && self.is_its_agent(caller, play.episode) {
            caller.token.clone()
        } else {
            connection::mint_token(&self.cluster().home(), &account, ANSWER_WITHIN).await?
        };
        let client = self.cluster().callers.with_token(&token)?;
        Ok(guest::recording(&self.episodes.cluster, play, client, Writer::Agent))
    }

    async fn act(&self, begun: &Begun, client: Client, action: &Action) -> Result<Deed, Error> {
        let (cluster, play) = (self.cluster(), Play::of(&begun.with_step)?);
        let mut actor = Actor {
            cluster,
            client,
            namespace: play.namespace,
            may_write_nodes: play.rules.exclusive,
            since: play.created(),
            deadline: Instant::now() + ACTION_LIMIT,
            writes: Vec::new(),
        };
        let mut info = StepInfo::default();
        match actor.perform(action).await {
            Ok(output) => info.output = Some(output),
            Err(actions::Error::Refused(why)) => info.error = Some(input::clip(&why, 4000)),
            Err(actions::Error::Unavailable(why)) => {
                // Not the agent's doing, so the step is given back. One with a key stays, for its next sending to resume.
                if play.status.steps.last().is_some_and(|record| record.request.is_some()) {
                    self.episodes.await_cache(begun.stored()).await;
                    return Err(anyhow!("{why}; send the step again with the same Idempotency-Key").into());
                }
                if begun.without_step.is_none() {
                    let earlier = play.status.steps.len().saturating_sub(1);
                    self.episodes.update(&begun.with_step, |status| status.steps.truncate(earlier)).await?;
                }
                return Err(anyhow!("{why}; the step was not counted, and may or may not have taken effect").into());
            }
        }
        actor.await_caches(cluster::after(2)).await;
        Ok(Deed { info, wrote: !actor.writes.is_empty() })
    }

    async fn conclude_step(
        &self,
        begun: &Begun,
        action: Option<&Action>,
        deed: Deed,
        arrived: Instant,
    ) -> Result<Stepped, Error> {
        let (Deed { mut info, wrote }, play) = (deed, Play::of(&begun.with_step)?);
        let submitted = matches!(action, Some(Action::Submit(_)));
        let out_of_steps = play.status.steps.len() as i32 >= play.rules.max_steps;
        let deadline = arrived + ANSWER_WITHIN - TO_CONCLUDE;
        let is_last = submitted || out_of_steps;
        let mut verdict = self.judge(play, action, wrote, is_last, deadline).await?;
        let out_of_time = play.is_out_of_time();
        if out_of_time && !is_last && !verdict.held() {
            // The limit passed during this step, and a repair made before it still gets its hold window.
            verdict = judge::watch(&self.episodes, play, Duration::ZERO, deadline).await?;
        }

        let endings = [
            (submitted, "the agent submitted"),
            (verdict.held(), "the repair held"),
            (out_of_steps, "the steps ran out"),
            (out_of_time, "the time limit passed"),
            (self.episodes.lapse(play).is_some(), "the fault lapsed"),
        ];
        if let Some((_, reason)) = endings.into_iter().find(|(ended, _)| *ended) {
            judge::check_fair(&self.episodes, &verdict)?;
            info.result = Some(judge::conclude(&self.episodes, play, &verdict, wrote, reason).await);
            info.truncated = Some(!submitted && !verdict.held());
        }
        let outcome = info.result.as_ref().map(|result| result.outcome);
        let reward = grading::reward(play.status.potential, verdict.potential, play.rules.max_steps, outcome)
            - info.result.as_ref().map_or(0.0, |result| grading::needless_change_cost(result.outcome, &result.checks));
        // Before the result is stored, which sets the clean-up going.
        let observation = shown(self.episodes.observe(play)?, play.episode);
        self.episodes
            .update(begun.stored(), |status| {
                status.steps.clone_from(&play.status.steps);
                status.written |= wrote;
                if outcome != Some(Outcome::HarnessError) {
                    status.potential = verdict.potential;
                }
                if let Some(record) = status.steps.last_mut() {
                    record.reward = Some(reward);
                    record.error = info.error.as_deref().map(|error| input::clip(error, 300));
                }
                if let Some(result) = &info.result {
                    episodes::finish(status, result.clone());
                }
            })
            .await?;
        Ok(Stepped { observation, reward, done: outcome.is_some(), info })
    }

    async fn judge(
        &self,
        play: Play<'_>,
        action: Option<&Action>,
        wrote: bool,
        is_last: bool,
        deadline: Instant,
    ) -> Result<Verdict, Stale> {
        let pause = match action {
            Some(Action::Wait(wait)) => Some(wait.duration()),
            _ => None,
        };
        let settles = play.episode.spec.settle && (wrote || pause.is_some() && play.status.written);
        let patience = match (is_last, pause) {
            (true, _) => judge::BEFORE_A_VERDICT.max(pause.unwrap_or_default()),
            (false, Some(pause)) if settles => pause,
            (false, None) if settles => judge::AFTER_A_WRITE,
            (false, pause) => {
                sleep_until((Instant::now() + pause.unwrap_or_default()).min(deadline)).await;
                return judge::glance(&self.episodes, play);
            }
        };
        judge::watch(&self.episodes, play, patience, deadline).await
    }
}
