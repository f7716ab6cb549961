//! `list`: the API server's own table, as `kubectl get -o wide` prints it.

use http::{Request, header::ACCEPT};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{ActionKind, Actor, Effect, Error, Mode, Output, Scope, Target};
use crate::{objects::kinds::Kind, util::table};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(inline, !deny_unknown_fields)]
pub struct List {
    pub resource_type: Kind,
}

impl ActionKind for List {
    const DESCRIPTION: &str = "Lists the objects of a kind, as `kubectl get -o wide` does.";
    const EFFECT: Effect = Effect::Read;
    const SCOPE: Scope = Scope::Namespace;
    const WAITS: bool = false;

    fn example() -> Value {
        json!({"resource_type": "pods"})
    }

    fn target(&self) -> Target<'_> {
        Target::None
    }

    async fn run(&self, actor: &mut Actor<'_>, _: Mode) -> Output {
        let kind = &self.resource_type;
        let request = Request::get(format!(
            "{}?includeObject=None&limit=500",
            actor.api(*kind).resource_url()
        ))
        .header(ACCEPT, "application/json;as=Table;v=v1;g=meta.k8s.io")
        .body(Vec::new())
        .map_err(|error| Error::Unavailable(error.to_string()))?;
        let listed: Value = actor.client.request(request).await?;
        let items = |value: &Value| value.as_array().cloned().unwrap_or_default();
        let text = |cell: &Value| cell.as_str().map_or_else(|| cell.to_string(), str::to_owned);
        let names = Vec::from_iter(
            items(&listed["columnDefinitions"])
                .iter()
                .map(|column| text(&column["name"]).to_uppercase()),
        );
        let rows = items(&listed["rows"]);
        if rows.is_empty() {
            return Ok(format!("no {}", kind.plural));
        }
        let is_shown = |name: &String| name != "AGE" || actor.hidden_before.is_none();
        let shown = |cells: Vec<String>| {
            let named = names.iter().zip(cells);
            named.filter(|(name, _)| is_shown(name)).map(|(_, cell)| cell).collect()
        };
        let rows = rows.iter().map(|row| items(&row["cells"]).iter().map(text).collect());
        Ok(table::render([names.clone()].into_iter().chain(rows).map(shown)))
    }
}
