//! OpenEnv's HTTP routes. Unlike its reference server's, they keep their episode between calls.

mod cookie;
mod protocol;
pub mod socket;

use std::sync::Arc;

use aide::axum::{
    ApiRouter,
    routing::{get_with, post_with},
};
use axum::{Json, extract::State};
use schemars::{JsonSchema, schema_for};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use self::{
    cookie::{Cookie, WithCookie},
    protocol::{EpisodeState, Reset, StepResponse},
};
use super::{
    Reply, Shared, about,
    extract::{Body, IdempotencyKey, Query, example},
    problem::Problem,
    reply,
    service::{Caller, Client, Error, Resend, Service},
};
use crate::{
    actions::types::Move, episodes::types::ResetOptions, observation::types::Observation, util::input::Invalid,
};

/// The options of `POST /v1/episodes`, and three more.
#[derive(JsonSchema, Serialize)]
struct OpenEnvReset {
    #[serde(flatten)]
    options: ResetOptions,
    /// The same as `scenario`.
    task: Option<String>,
    /// The same as the header `Idempotency-Key`.
    #[schemars(length(min = 1, max = 255))]
    idempotency_key: Option<String>,
    #[serde(flatten)]
    name: Named,
}

#[derive(JsonSchema, Serialize)]
struct OpenEnvStep {
    action: Move,
    #[serde(flatten)]
    name: Named,
}

#[derive(Deserialize, JsonSchema, Serialize)]
struct Named {
    /// The client's own name for the episode. Clients that share an account and keep no cookies need one each.
    #[schemars(length(max = 255))]
    episode_id: Option<String>,
}

/// What this environment is.
#[derive(JsonSchema, Serialize)]
struct Metadata {
    name: &'static str,
    description: &'static str,
    version: &'static str,
}

/// Each is a JSON Schema.
#[derive(JsonSchema, Serialize)]
struct Schemas {
    action: Map<String, Value>,
    observation: Map<String, Value>,
    state: Map<String, Value>,
}

pub fn routes() -> ApiRouter<Arc<Service>> {
    let reset_about = about("openenv_reset", "OpenEnv: start an episode, and end the caller's last");
    let step_about = about("openenv_step", "OpenEnv: take one action in the caller's episode");
    let action = json!({"action_type": "list", "resource_type": "pods"});
    ApiRouter::new()
        .api_route(
            "/reset",
            post_with(reset, example(reset_about, json!({"task": "oom-killed", "seed": 1}))),
        )
        .api_route("/step", post_with(step, example(step_about, json!({"action": action}))))
        .api_route(
            "/state",
            get_with(
                state,
                about("openenv_state", "OpenEnv: the progress of the caller's episode"),
            ),
        )
        .api_route(
            "/schema",
            get_with(schemas, about("openenv_schema", "OpenEnv: the schemas of its messages")),
        )
        .api_route(
            "/metadata",
            get_with(metadata, about("openenv_metadata", "OpenEnv: what this environment is")),
        )
}

async fn reset(
    State(service): Shared,
    caller: Caller,
    cookie: Cookie,
    header: IdempotencyKey,
    body: Body<OpenEnvReset>,
) -> Result<WithCookie<Json<StepResponse>>, Problem> {
    let Reset { options, alias, key } = body.json.and_then(Reset::parse).map_err(Error::from)?;
    if let Some(id) = service.episodes.own_episode(&caller) {
        return Ok(WithCookie(None, Json(join(&service, &caller, id).await?)));
    }
    let (client, key) = (Client::new(alias, cookie.0), key.or(header.0));
    let resend = Resend::by_key_or_options(key.as_deref());
    let started = service
        .episodes
        .reset_session(&caller, &options, resend, Some(&client))
        .await?;
    Ok(WithCookie(
        (client == Client::Anonymous).then(|| started.id.clone()),
        Json(StepResponse::started(started)),
    ))
}

/// An episode's token can start no other, so its reset joins its own. An OpenEnv agent so runs under `eval` as it is.
async fn join(service: &Service, caller: &Caller, id: String) -> Result<StepResponse, Error> {
    let observation = service.episodes.observation(caller, &id).await?;
    Ok(StepResponse::first(id, None, observation))
}

async fn step(
    State(service): Shared,
    caller: Caller,
    cookie: Cookie,
    Body { mut json, .. }: Body<OpenEnvStep>,
) -> Reply<StepResponse> {
    let alias = json.as_mut().map_or(Ok(None), envelope).map_err(Error::from)?;
    let session = service
        .episodes
        .session_of_client(&caller, &Client::new(alias, cookie.0))
        .await?
        .ok_or_else(no_episode)?;
    reply(
        service
            .episodes
            .clone()
            .step(session.player, session.id.clone(), json)
            .await
            .map(|stepped| StepResponse::stepped(session.id, stepped)),
    )
}

/// Strips what OpenEnv may put beside an action, and gives the episode's name.
fn envelope(body: &mut Value) -> Result<Option<String>, Invalid> {
    if let Some(fields) = body.as_object_mut() {
        fields.retain(|name, _| !matches!(name.as_str(), "timeout_s" | "request_id"));
    }
    protocol::take_alias(body)
}

fn no_episode() -> Error {
    Error::Conflict(
        "there is no such episode of yours: reset first, and send the reset's episode_id with each call".to_owned(),
    )
}

async fn state(
    State(service): Shared,
    caller: Caller,
    cookie: Cookie,
    Query(named): Query<Named>,
) -> Reply<EpisodeState> {
    let client = Client::new(named.episode_id, cookie.0);
    match service.episodes.session_of_client(&caller, &client).await? {
        Some(session) => reply(
            service
                .episodes
                .view(&session.player, &session.id)
                .await
                .map(|view| EpisodeState::of(view, session.alias)),
        ),
        None if matches!(client, Client::Named(_)) => Err(no_episode().into()),
        None => Ok(Json(EpisodeState::default())),
    }
}

async fn schemas() -> Json<Schemas> {
    let [action, observation, state] = [schema_for!(Move), schema_for!(Observation), schema_for!(EpisodeState)]
        .map(|schema| schema.as_object().cloned().unwrap_or_default());
    Json(Schemas {
        action,
        observation,
        state,
    })
}

async fn metadata() -> Json<Metadata> {
    Json(Metadata {
        name: "breakfix",
        description: env!("CARGO_PKG_DESCRIPTION"),
        version: env!("CARGO_PKG_VERSION"),
    })
}
