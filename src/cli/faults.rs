//! `faults`: lists Faults.

use anyhow::Result;
use clap::Args;
use kube::{Api, Client, ResourceExt, api::ListParams};

use super::{
    inject,
    output::{self, Format},
};
use crate::{
    cluster::{self, connection::Target, decoding::DeserializeGuard},
    faults::{crd::Fault, types::FaultView},
};

#[derive(Args)]
pub struct Faults {
    /// Look only here [default: everywhere if you may, else the context's namespace]
    #[arg(short, long, value_parser = super::name)]
    namespace: Option<String>,
    /// Look everywhere, as is the default
    #[arg(short = 'A', long, conflicts_with = "namespace")]
    all_namespaces: bool,
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
}

impl Faults {
    pub async fn run(self, target: &Target) -> Result<()> {
        let faults = list(&target.connect().await?.client, self.namespace.as_deref()).await?;
        let mut views = Vec::from_iter(faults.iter().map(|fault| fault.view("")));
        views.sort_by_key(|view| view.created_at);
        let [a, b, c, d, e, f, g] = inject::COLUMNS;
        self.output.print(
            &views,
            [a, b, c, d, e, f, g, "CHECKS FAILED", "FAILING FOR"],
            views.iter().map(row),
        )
    }
}

fn row(view: &FaultView) -> [String; 9] {
    let [a, b, c, d, e, f, g] = inject::row(view);
    let failed = output::or_dash(view.checks_failed.map(|share| format!("{:.0}%", share * 100.0)));
    [a, b, c, d, e, f, g, failed, output::seconds(view.seconds_failing)]
}

/// Without those of episodes, which are their secret.
pub async fn list(client: &Client, namespace: Option<&str>) -> Result<Vec<Fault>> {
    let list = async |api: Api<DeserializeGuard<Fault>>| api.list(&ListParams::default()).await;
    let listed = match namespace {
        Some(namespace) => list(Api::namespaced(client.clone(), namespace)).await,
        None => match list(Api::all(client.clone())).await {
            Err(error) if cluster::refusal_code(&error) == Some(403) => {
                output::note(&format!(
                    "you may not look everywhere, so only in {}",
                    client.default_namespace()
                ));
                list(Api::default_namespaced(client.clone())).await
            }
            listed => listed,
        },
    };
    Ok(listed
        .map_err(inject::refusal)?
        .into_iter()
        .filter_map(|guard| guard.0.ok())
        .filter(|fault| fault.episode(&fault.namespace().unwrap_or_default()).is_none())
        .collect())
}
