//! The REST API and its OpenAPI description, from the same types. It holds no rules.

pub mod extract;
pub mod metrics;
pub mod problem;

use std::sync::Arc;

use aide::{
    axum::{
        ApiRouter,
        routing::{get_with, post_with},
    },
    openapi::{OpenApi, SecurityScheme},
    transform::TransformOperation,
};
use axum::{Json, Router, extract::State, routing::get};
use http::{StatusCode, Uri};
use schemars::JsonSchema;
use serde::Serialize;

use self::{
    extract::{Body, Id},
    problem::Problem,
};
use crate::{
    model::{
        action::Move,
        episode::{Answer, EpisodeView, ResetOptions, ScenarioList, Started, Stepped},
        observation::Observation,
    },
    service::{self, Caller, Service},
};

type Shared = State<Arc<Service>>;
type Reply<T> = Result<Json<T>, Problem>;

#[derive(JsonSchema, Serialize)]
#[serde(deny_unknown_fields)]
struct StepRequest {
    action: Move,
}

/// The server's own state.
#[derive(JsonSchema, Serialize)]
struct ServerStatus {
    status: &'static str,
}

pub fn router(service: Arc<Service>) -> Router {
    let (router, openapi) = documented();
    let openapi = Json(serde_json::json!(openapi));
    router
        .route("/openapi.json", get(move || async move { openapi }))
        .method_not_allowed_fallback(async || {
            Problem::new(StatusCode::METHOD_NOT_ALLOWED, "this route takes another method")
        })
        .fallback(async |uri: Uri| {
            Problem::new(StatusCode::NOT_FOUND, format!("no route {}; see /openapi.json", uri.path()))
        })
        .with_state(service)
}

pub fn openapi() -> OpenApi {
    documented().1
}

fn documented() -> (Router<Arc<Service>>, OpenApi) {
    fn about(id: &'static str, summary: &'static str) -> impl FnOnce(TransformOperation<'_>) -> TransformOperation<'_> {
        move |operation| operation.id(id).summary(summary)
    }
    let bearer = SecurityScheme::Http {
        scheme: "bearer".to_owned(),
        bearer_format: None,
        description: Some("A Kubernetes token.".to_owned()),
        extensions: Default::default(),
    };
    let mut openapi = OpenApi::default();
    let router = ApiRouter::new()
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
        .api_route("/health", get_with(async || Json(ServerStatus { status: "healthy" }), about("health", "Liveness")))
        .api_route("/readyz", get_with(ready, about("ready", "Whether the caches are current")))
        .finish_api_with(&mut openapi, |api| {
            (api.title("breakfix").version(env!("CARGO_PKG_VERSION")).description(env!("CARGO_PKG_DESCRIPTION")))
                .security_scheme(extract::SECURITY_SCHEME, bearer)
        });
    (router, openapi)
}

fn reply<T>(outcome: Result<T, service::Error>) -> Reply<T> {
    outcome.map(Json).map_err(Problem::from)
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

async fn ready(State(service): Shared) -> Reply<ServerStatus> {
    reply(service.check_ready().map(|()| ServerStatus { status: "ready" }))
}
