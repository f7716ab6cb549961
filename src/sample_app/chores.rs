//! Containers that do one thing and exit.

use std::time::Duration;

use anyhow::Result;
use http::{Request, Uri};
use k8s_openapi::api::core::v1::Service;
use kube::{
    Api, Client,
    api::{Patch, PatchParams},
};
use serde_json::Value;
use tracing::info;

use super::settings;
use crate::{cluster::KubeContext, util::web};

const RETRY_EVERY: Duration = Duration::from_secs(2);

pub async fn wait() -> Result<()> {
    let url: Uri = settings::required("WAIT_FOR")?;
    loop {
        match web::send(Request::get(&url), "", RETRY_EVERY).await {
            Ok((status, _)) if status.is_success() => return Ok(()),
            Ok((status, _)) => info!("waiting for {url}, which answered {status}"),
            Err(cause) => info!("waiting for {url}: {cause}"),
        }
        tokio::time::sleep(RETRY_EVERY).await;
    }
}

pub async fn sync() -> Result<()> {
    let (name, patch): (String, Value) = (settings::required("SERVICE")?, settings::required("PATCH")?);
    let services = Api::<Service>::default_namespaced(Client::try_default().await?);
    let params = PatchParams {
        field_manager: Some("sync".to_owned()),
        ..PatchParams::default()
    };
    services
        .patch(&name, &params, &Patch::Strategic(&patch))
        .await
        .doing("patching the Service")?;
    info!(service = name, %patch, "in sync");
    Ok(())
}
