//! `describe`: the object, how its revisions differ, and its events.

use kube::{ResourceExt, api::DynamicObject};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{ActionKind, Actor, Effect, Error, Mode, Output, Scope, Target, revisions};
use crate::{
    objects::{
        earlier,
        kinds::{self, Kind},
        undo::changes,
    },
    observation,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(inline, !deny_unknown_fields)]
pub struct Describe {
    pub resource_type: Kind,
    pub name: String,
}

impl ActionKind for Describe {
    const DESCRIPTION: &str = "Shows an object, its events and, for a workload, its revisions.";
    const EFFECT: Effect = Effect::Read;
    const SCOPE: Scope = Scope::Namespace;
    const WAITS: bool = false;

    fn example() -> Value {
        json!({"resource_type": "deployment", "name": "api"})
    }

    fn target(&self) -> Target<'_> {
        Target::Object(self.resource_type, &self.name)
    }

    async fn run(&self, actor: &mut Actor<'_>, _: Mode) -> Output {
        let Self {
            resource_type: kind,
            name,
        } = self;
        let mut object = actor.find(*kind, name).await?;
        object.metadata.managed_fields = None;
        // It repeats the object, with a Secret's values.
        object
            .annotations_mut()
            .remove("kubectl.kubernetes.io/last-applied-configuration");
        match *kind {
            kinds::SECRET => hide_values(&mut object),
            kinds::NODE => drop(
                object
                    .data
                    .get_mut("status")
                    .and_then(Value::as_object_mut)
                    .map(|status| status.remove("images")),
            ),
            _ => {}
        }
        let mut shown = json!(object);
        if let Some(start) = actor.hidden_before {
            earlier::hide(&mut shown, start);
        }
        let mut text = serde_saphyr::to_string(&shown).map_err(|error| Error::Unavailable(error.to_string()))?;

        let history = revisions::list(actor, *kind, &object).await?;
        if let Some(first) = history.first() {
            text += &format!("\nRevisions:\n  {}: the oldest kept\n", first.number);
        }
        for [older, newer] in history.array_windows() {
            text += &format!("  {}: differs from {} in\n", newer.number, older.number);
            for change in changes::between(&older.template, &newer.template)
                .iter()
                .filter_map(changes::describe)
            {
                text += &format!("    {change}\n");
            }
        }

        let snapshot = actor.cluster.caches.snapshot(actor.namespace)?;
        let events = observation::event_views(&snapshot, actor.since, Some(&format!("{}/{name}", kind.name)));
        text += if events.is_empty() {
            "\nEvents: none\n"
        } else {
            "\nEvents:\n"
        };
        for event in events {
            text += &format!(
                "  {} {} {} (x{}): {}\n",
                event.timestamp, event.r#type, event.reason, event.count, event.message
            );
        }
        Ok(text)
    }
}

fn hide_values(secret: &mut DynamicObject) {
    for value in secret
        .data
        .get_mut("data")
        .and_then(Value::as_object_mut)
        .into_iter()
        .flat_map(|data| data.values_mut())
    {
        let base64 = value.as_str().unwrap_or_default().trim_end_matches('=');
        *value = format!("<{} bytes>", base64.len() * 3 / 4).into();
    }
}
