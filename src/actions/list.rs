//! `list`: the API server's own table, as `kubectl get -o wide` prints it.

use http::{Request, header::ACCEPT};
use serde_json::Value;

use super::{Actor, Error, Output, types::List};
use crate::util::table;

pub async fn run(actor: &Actor<'_>, List { resource_type: kind }: &List) -> Output {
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
    let header = items(&listed["columnDefinitions"])
        .iter()
        .map(|column| text(&column["name"]).to_uppercase())
        .collect();
    let rows = items(&listed["rows"]);
    if rows.is_empty() {
        return Ok(format!("no {}", kind.plural));
    }
    Ok(table::render([header].into_iter().chain(
        rows.iter().map(|row| items(&row["cells"]).iter().map(text).collect()),
    )))
}
