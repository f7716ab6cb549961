//! The episode routes.

use std::sync::Arc;

use aide::axum::{
    ApiRouter,
    routing::{get_with, post_with},
};
use axum::extract::State;
use schemars::JsonSchema;
use serde::Serialize;

use super::{
    Reply, Shared, about,
    extract::{Body, Id},
    reply,
};
use crate::{
    model::{
        action::Move,
        episode::{Answer, EpisodeView, ResetOptions, ScenarioList, Started, Stepped},
        observation::Observation,
    },
    service::{self, Caller, Service},
};

#[derive(JsonSchema, Serialize)]
#[serde(deny_unknown_fields)]
struct StepRequest {
    action: Move,
}

pub fn routes() -> ApiRouter<Arc<Service>> {
    ApiRouter::new()
        .api_route("/v1/scenarios", get_with(scenarios, about("list_scenarios", "List the scenarios")))
        .api_route("/v1/episodes", post_with(reset, about("reset", "Start an episode, and wait for its symptom")))
        .api_route(
            "/v1/episodes/{id}",
            get_with(view, about("get_episode", "Read an episode's phase, steps and result"))
                .delete_with(end, about("end_episode", "End an episode and clean up")),
        )
        .api_route("/v1/episodes/{id}/observation", get_with(observation, about("observe", "Observe, at no cost")))
        .api_route("/v1/episodes/{id}/step", post_with(step, about("step", "Take one action")))
        .api_route(
            "/v1/episodes/{id}/answer",
            get_with(answer, about("get_answer", "Read the scenario, seed and repair")),
        )
}

async fn scenarios(State(service): Shared, caller: Caller) -> Reply<ScenarioList> {
    reply(service.scenarios(&caller).await)
}

async fn reset(State(service): Shared, caller: Caller, body: Body<ResetOptions>) -> Reply<Started> {
    reply(service.reset(&caller, &body.json.map_err(service::Error::from)?).await)
}

async fn view(State(service): Shared, caller: Caller, Id { id }: Id) -> Reply<EpisodeView> {
    reply(service.view(&caller, &id).await)
}

async fn end(State(service): Shared, caller: Caller, Id { id }: Id) -> Reply<EpisodeView> {
    reply(service.end(&caller, &id).await)
}

async fn observation(State(service): Shared, caller: Caller, Id { id }: Id) -> Reply<Observation> {
    reply(service.observation(&caller, &id).await)
}

async fn step(State(service): Shared, caller: Caller, Id { id }: Id, body: Body<StepRequest>) -> Reply<Stepped> {
    reply(service.step(caller, id, body.json).await)
}

async fn answer(State(service): Shared, caller: Caller, Id { id }: Id) -> Reply<Answer> {
    reply(service.answer(&caller, &id).await)
}
