//! The episode routes.

use std::sync::Arc;

use aide::{
    axum::{
        ApiRouter,
        routing::{get_with, post_with},
    },
    transform::TransformOperation,
};
use axum::{
    Json,
    extract::State,
    response::{IntoResponse, Response},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    actions::{
        tools::{ActionTool, ToolList},
        types::Move,
    },
    episodes::types::{Answer, EpisodeView, Prepared, ResetOptions, Started, Stepped},
    objects::{
        cause::{Cause, CauseList},
        snapshot::Objects,
    },
    observation::{text, types::Observation},
    scenarios::types::ScenarioList,
    server::{
        Reply, Shared, about, agents,
        extract::{Body, Form, Id, IdempotencyKey, Query, example},
        problem::Problem,
        reply,
        service::{self, Caller, Resend, Service},
    },
};

#[derive(JsonSchema, Serialize)]
#[serde(deny_unknown_fields)]
struct StepRequest {
    action: Move,
}

#[derive(Deserialize, JsonSchema)]
struct Formatted {
    format: Option<Form>,
}

/// A kubeconfig in JSON, which kubectl reads as it is.
#[derive(JsonSchema, Serialize)]
#[schemars(extend("type" = "object"))]
struct Kubeconfig(Value);

pub fn routes() -> ApiRouter<Arc<Service>> {
    let reset_about = about("reset", "Start an episode, and wait for its symptom");
    let action = json!({"action_type": "describe", "resource_type": "deployment", "name": "api"});
    agents::documented()
        .api_route(
            "/v1/scenarios",
            get_with(scenarios, about("list_scenarios", "List the scenarios")),
        )
        .api_route(
            "/v1/causes",
            get_with(
                causes,
                about("list_causes", "List the causes that a diagnosis may name"),
            ),
        )
        .api_route(
            "/v1/tools",
            get_with(
                tools,
                about("list_tools", "List the actions as tools for a language model"),
            ),
        )
        .api_route(
            "/v1/episodes",
            post_with(
                reset,
                example(reset_about, json!({"scenario": "oom-killed", "seed": 1})),
            ),
        )
        .api_route(
            "/v1/prepared-episodes",
            post_with(prepare, about("prepare", "Prepare an episode for a later reset")),
        )
        .api_route(
            "/v1/episodes/{id}/objects",
            get_with(objects, about("get_objects", "Read the objects in full")),
        )
        .api_route(
            "/v1/episodes/{id}",
            get_with(view, about("get_episode", "Read an episode's phase, steps and result"))
                .delete_with(end, about("end_episode", "End an episode and clean up")),
        )
        .api_route("/v1/episodes/{id}/observation", get_with(observation, about_observing))
        .api_route(
            "/v1/episodes/{id}/step",
            post_with(
                step,
                example(about("step", "Take one action"), json!({"action": action})),
            ),
        )
        .api_route(
            "/v1/episodes/{id}/kubeconfig",
            get_with(
                kubeconfig,
                about("get_kubeconfig", "Get a kubeconfig that reaches only this episode"),
            ),
        )
        .api_route(
            "/v1/episodes/{id}/answer",
            get_with(answer, about("get_answer", "Read the scenario, seed and repair")),
        )
}

async fn scenarios(State(service): Shared, caller: Caller) -> Reply<ScenarioList> {
    reply(service.episodes.scenarios(&caller).await)
}

async fn causes(_: Caller) -> Reply<CauseList> {
    Ok(Json(Cause::list()))
}

async fn tools(_: Caller) -> Reply<ToolList> {
    Ok(Json(ToolList {
        items: ActionTool::all(),
    }))
}

async fn reset(
    State(service): Shared,
    caller: Caller,
    key: IdempotencyKey,
    body: Body<ResetOptions>,
) -> Reply<Started> {
    let resend = key.0.as_deref().map_or(Resend::Never, Resend::ByKey);
    reply(
        service
            .episodes
            .reset(&caller, &body.json.map_err(service::Error::from)?, resend)
            .await,
    )
}

async fn prepare(State(service): Shared, caller: Caller, body: Body<ResetOptions>) -> Reply<Prepared> {
    reply(
        service
            .episodes
            .prepare(&caller, &body.json.map_err(service::Error::from)?)
            .await,
    )
}

async fn objects(State(service): Shared, caller: Caller, Id { id }: Id) -> Reply<Objects> {
    reply(service.episodes.objects(&caller, &id).await)
}

async fn view(State(service): Shared, caller: Caller, Id { id }: Id) -> Reply<EpisodeView> {
    reply(service.episodes.view(&caller, &id).await)
}

async fn end(State(service): Shared, caller: Caller, Id { id }: Id) -> Reply<EpisodeView> {
    reply(service.episodes.end(&caller, &id).await)
}

fn about_observing(operation: TransformOperation<'_>) -> TransformOperation<'_> {
    about("observe", "Observe, at no cost")(operation).response_with::<200, Json<Observation>, _>(|mut response| {
        response
            .inner()
            .content
            .insert("text/plain".to_owned(), Default::default());
        response
    })
}

async fn observation(
    State(service): Shared,
    caller: Caller,
    Id { id }: Id,
    Query(query): Query<Formatted>,
) -> Result<Response, Problem> {
    let seen = service.episodes.observation(&caller, &id).await?;
    Ok(if query.format == Some(Form::Text) {
        text::render(&seen).into_response()
    } else {
        Json(seen).into_response()
    })
}

async fn kubeconfig(State(service): Shared, caller: Caller, Id { id }: Id) -> Reply<Kubeconfig> {
    reply(service.episodes.kubeconfig(&caller, &id).await.map(Kubeconfig))
}

async fn step(
    State(service): Shared,
    caller: Caller,
    Id { id }: Id,
    key: IdempotencyKey,
    body: Body<StepRequest>,
) -> Reply<Stepped> {
    reply(
        service
            .episodes
            .clone()
            .step_once(caller, id, body.json, key.0.as_deref())
            .await,
    )
}

async fn answer(State(service): Shared, caller: Caller, Id { id }: Id) -> Reply<Answer> {
    reply(service.episodes.answer(&caller, &id).await)
}
