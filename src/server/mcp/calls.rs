//! From a tool call to the service, and from its answer to text for a model with data for a program.

use rmcp::model::{CallToolResult, ContentBlock, JsonObject, Tool};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Handler;
use crate::{
    episodes::rules::step_text,
    observation::text,
    server::{
        agents::take_key,
        extract::Form,
        service::{Error, Resend, sessions::Session},
    },
    util::input::{self, Invalid},
};

/// The arguments that say where and how, as opposed to what.
#[derive(Deserialize)]
struct Place {
    episode: Option<String>,
    namespace: Option<String>,
    name: Option<String>,
    format: Option<Form>,
}

impl Place {
    fn namespace(&self) -> Result<&str, Invalid> {
        self.namespace
            .as_deref()
            .ok_or_else(|| Invalid::new("namespace", "this field is required"))
    }
}

impl Handler {
    pub(super) async fn call(&self, tool: &Tool, mut arguments: JsonObject) -> Result<CallToolResult, Error> {
        let Self { service, caller } = self;
        check_names(tool, &arguments)?;
        let place: Place = input::decode(&json!(arguments))?;
        if place.episode.is_some() && place.namespace.is_some() {
            return Err(Invalid::new("namespace", "give an episode or a live namespace, not both").into());
        }
        arguments.retain(|name, _| name != "episode" && name != "namespace");
        Ok(match &*tool.name {
            "list_scenarios" => data(service.episodes.scenarios(caller).await?),
            "reset" => {
                let mut options = Value::Object(arguments);
                let key = take_key(&mut options)?;
                let resend = Resend::by_key_or_options(key.as_deref());
                let started = service.episodes.reset_session(caller, &options, resend, None).await?;
                let seen = text::render(&started.observation);
                told(
                    format!("Episode: {}\n{seen}", started.id),
                    json!({"episode": started.id}),
                    false,
                )
            }
            "observe" => self.observe(&place).await?,
            "get_episode" => {
                let Session { id, player, .. } = self.session(&place).await?;
                data(service.episodes.view(&player, &id).await?)
            }
            "end_episode" => {
                let Session { id, player, .. } = self.session(&place).await?;
                data(service.episodes.end(&player, &id).await?)
            }
            "health" => data(service.live.live_health(caller, place.namespace()?).await?),
            "diagnose" => data(service.live.live_diagnosis(caller, place.namespace()?).await?),
            "list_faults" => data(service.live.faults(caller, Some(place.namespace()?)).await?),
            "inject_fault" => data(
                service
                    .live
                    .create_fault(caller, place.namespace()?, &Value::Object(arguments))
                    .await?,
            ),
            "abort_fault" => {
                let name = place
                    .name
                    .as_deref()
                    .ok_or_else(|| Invalid::new("name", "this field is required"))?;
                data(service.live.abort_fault(caller, place.namespace()?, name).await?)
            }
            action_type => self.act(action_type, &place, arguments).await?,
        })
    }

    async fn session(&self, place: &Place) -> Result<Session, Error> {
        self.service
            .episodes
            .session_by_id(&self.caller, place.episode.as_deref())
            .await
    }

    async fn observe(&self, place: &Place) -> Result<CallToolResult, Error> {
        let (observation, withheld) = match &place.namespace {
            Some(namespace) => {
                let seen = self.service.live.live_observation(&self.caller, namespace).await?;
                (seen.observation, seen.withheld)
            }
            None => {
                let Session { id, player, .. } = self.session(place).await?;
                (self.service.episodes.observation(&player, &id).await?, Vec::new())
            }
        };
        if place.format == Some(Form::Json) {
            return Ok(data(json!({"observation": observation, "withheld": withheld})));
        }
        let mut seen = text::render(&observation);
        if !withheld.is_empty() {
            seen += &format!("Not shown, since you may not list them: {}\n", withheld.join(", "));
        }
        Ok(told(seen, json!({}), false))
    }

    async fn act(&self, action_type: &str, place: &Place, mut action: JsonObject) -> Result<CallToolResult, Error> {
        let dry_run = action
            .remove("dry_run")
            .filter(|flag| !flag.is_null())
            .unwrap_or(false.into());
        action.insert("action_type".to_owned(), action_type.into());
        if let Some(namespace) = &place.namespace {
            let body = json!({"action": action, "dry_run": dry_run});
            let outcome = self.service.live.live_action(&self.caller, namespace, &body).await?;
            let mut said = outcome
                .info
                .error
                .clone()
                .or(outcome.info.output.clone())
                .unwrap_or_default();
            said.extend(outcome.info.exit_code.map(|code| format!("\nExit code: {code}")));
            if outcome.dry_run {
                said += "\n(a dry run: nothing was changed)";
            }
            let facts =
                json!({"dry_run": outcome.dry_run, "changed": outcome.changed, "exit_code": outcome.info.exit_code});
            return Ok(told(said, facts, outcome.info.error.is_some()));
        }
        if dry_run != false {
            return Err(Invalid::new("dry_run", "is for a live namespace: an episode has no dry runs").into());
        }
        let Session { id, player, .. } = self.session(place).await?;
        let stepped = self
            .service
            .episodes
            .clone()
            .step(player, id, Ok(json!({"action": action})))
            .await?;
        let facts = json!({"reward": stepped.reward, "done": stepped.done, "result": stepped.info.result,
            "pending": stepped.info.pending, "exit_code": stepped.info.exit_code});
        Ok(told(
            step_text::render_step(&stepped),
            facts,
            stepped.info.error.is_some(),
        ))
    }
}

/// A misspelt `dry_run` or `namespace` must not be passed over.
fn check_names(tool: &Tool, arguments: &JsonObject) -> Result<(), Invalid> {
    let known = tool.input_schema.get("properties").and_then(Value::as_object);
    let known: Vec<&String> = known.into_iter().flat_map(JsonObject::keys).collect();
    match arguments.keys().find(|name| !known.contains(name)) {
        Some(wrong) => Err(Invalid::new(wrong, input::unknown("argument", wrong, &known))),
        None => Ok(()),
    }
}

fn data(data: impl Serialize) -> CallToolResult {
    CallToolResult::structured(json!(data))
}

/// The text is among the facts too, since a client may show a model only those.
fn told(text: String, mut facts: Value, is_error: bool) -> CallToolResult {
    facts["text"] = text.as_str().into();
    let mut result = CallToolResult::success(vec![ContentBlock::text(text)]);
    (result.structured_content, result.is_error) = (Some(facts), Some(is_error));
    result
}
