//! A step, sent until it has its verdict.

use anyhow::Result;
use serde_json::{Value, json};

use crate::{
    client::Tunnel,
    episodes::types::{Started, Stepped},
};

pub async fn until_judged(tunnel: &Tunnel, started: &Started, action: &Value) -> Result<Stepped> {
    let path = format!("/v1/episodes/{}/step", started.id);
    let send = async |action: &Value| {
        tunnel
            .post_once::<Stepped>(&path, &started.token, json!({"action": action}))
            .await
    };
    let mut stepped = send(action).await?;
    while stepped.info.pending.is_some() {
        let earlier = stepped.info;
        stepped = send(&json!({"action_type": "submit"})).await?;
        (stepped.info.output, stepped.info.error) = (earlier.output, earlier.error);
        stepped.info.exit_code = earlier.exit_code;
    }
    Ok(stepped)
}
