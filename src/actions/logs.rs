//! `logs`

use std::time::Duration;

use futures::AsyncReadExt;
use k8s_openapi::api::core::v1::Pod;
use kube::{Api, ResourceExt, api::LogParams};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{ActionKind, Actor, Effect, Error, MAX_OUTPUT_CHARS, Mode, Output, Scope, Target};
use crate::{objects::health::pod, util::input::Invalid};

const MAX_LOG_LINES: u16 = 2000;
/// A cut-off kubelet never answers, and its node takes some seconds to read NotReady.
const KUBELET_LIMIT: Duration = Duration::from_secs(8);
const MAX_BYTES_READ: i64 = 4 << 20;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(inline, !deny_unknown_fields)]
pub struct Logs {
    /// Or a workload, as in `deployment/api`.
    pub pod_name: String,
    pub container: Option<String>,
    /// The log of the container's last run.
    pub previous: Option<bool>,
    /// Lines from the end; 200 by default.
    #[schemars(range(min = 1, max = MAX_LOG_LINES))]
    pub tail: Option<u16>,
}

impl ActionKind for Logs {
    const DESCRIPTION: &str = "Reads a container's log.";
    const EFFECT: Effect = Effect::Read;
    const SCOPE: Scope = Scope::Namespace;
    const WAITS: bool = false;

    fn example() -> Value {
        json!({"pod_name": "store-0", "tail": 50})
    }

    fn target(&self) -> Target<'_> {
        Target::Pod(&self.pod_name)
    }

    fn validate(&self) -> Result<(), Invalid> {
        if self.tail.is_some_and(|tail| !(1..=MAX_LOG_LINES).contains(&tail)) {
            return Err(Invalid::new("tail", format!("must be from 1 to {MAX_LOG_LINES}")));
        }
        Ok(())
    }

    async fn run(&self, actor: &mut Actor<'_>, _: Mode) -> Output {
        let (found, container) = actor.find_container(&self.pod_name, self.container.as_deref()).await?;
        let name = &found.name_any();
        let api = Api::<Pod>::namespaced(actor.client.clone(), actor.namespace);
        let is_down =
            pod::container_statuses(&found).any(|status| status.name == container && !pod::is_running(status));
        let previous = self.previous.unwrap_or(false);
        let params = |previous| LogParams {
            container: Some(container.clone()),
            previous,
            tail_lines: Some(self.tail.unwrap_or(200).into()),
            since_time: actor.hidden_before.map(|start| start.to_micro_time().0),
            limit_bytes: Some(MAX_BYTES_READ),
            ..LogParams::default()
        };
        let log = match read(&api, name, params(previous)).await {
            // While a container is down, the kubelet may have dropped the run before, and the crash is in the plain log.
            Err(_) if previous && is_down => read(&api, name, params(false)).await,
            outcome => outcome,
        };
        Ok(log?.trim_start_matches('\n').to_owned())
    }
}

async fn read(api: &Api<Pod>, name: &str, params: LogParams) -> Output {
    let mut bytes = Vec::new();
    let reading = async {
        let mut stream = api.log_stream(name, &params).await?;
        stream
            .read_to_end(&mut bytes)
            .await
            .map_err(|error| Error::Refused(format!("reading the log: {error}")))
    };
    let silent = |_| Error::Refused(format!("the kubelet that runs {name} does not answer"));
    tokio::time::timeout(KUBELET_LIMIT, reading).await.map_err(silent)??;
    // The end of a log matters most.
    let text = String::from_utf8_lossy(&bytes[bytes.len().saturating_sub(MAX_OUTPUT_CHARS)..]).into_owned();
    if pod::is_missing_log(&text) {
        Err(Error::Refused(text))
    } else {
        Ok(text)
    }
}
