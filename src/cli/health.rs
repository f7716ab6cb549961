//! `health`

use std::{fmt::Debug, path::PathBuf};

use anyhow::{Result, bail};
use clap::Args;
use k8s_openapi::{NamespaceResourceScope, api::core::v1::Namespace};
use kube::{Api, Client, Resource, api::ListParams};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{
    BadInput, Verdict,
    output::{self, Format},
};
use crate::{
    cluster::{KubeContext, connection::Target, readable},
    objects::{
        health::{
            self, Workload,
            report::{self, Row},
        },
        snapshot::{Cached, Shared, Snapshot},
    },
    util::input::{self, Invalid},
};

const JUDGED: [&str; 3] = ["Deployment", "StatefulSet", "Pod"];

#[derive(Args)]
pub struct Health {
    /// The namespace to read [default: the context's]. With -f, keep only this namespace's objects
    #[arg(short, long, value_parser = super::name)]
    namespace: Option<String>,
    /// Read what kubectl wrote, in place of a cluster; repeatable, and - is standard input
    #[arg(short = 'f', long = "filename", value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Judge together the Deployments that share this label's value
    #[arg(long, value_name = "LABEL")]
    group_by: Option<String>,
    /// The annotation that holds a workload's version
    #[arg(long, value_name = "KEY", default_value = health::VERSION_ANNOTATION)]
    version_annotation: String,
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
}

/// A misspelt namespace would read as an empty, healthy one. A user who may not ask is spared the check.
pub(super) async fn existing_namespace(client: &Client, named: Option<String>) -> Result<String> {
    let namespace = named.unwrap_or_else(|| client.default_namespace().to_owned());
    if let Ok(None) = Api::<Namespace>::all(client.clone()).get_metadata_opt(&namespace).await {
        bail!(BadInput(format!("there is no namespace {namespace}")));
    }
    Ok(namespace)
}

impl Health {
    pub async fn run(self, target: &Target) -> Result<Verdict> {
        let is_live = self.files.is_empty();
        let (snapshot, has_all_services) = if is_live {
            self.read_cluster(target).await?
        } else {
            let snapshot = self.read_files()?;
            let has_services = !snapshot.services.is_empty();
            (snapshot, has_services)
        };
        let options = report::Options {
            group_by: self.group_by.as_deref(),
            version_annotation: &self.version_annotation,
            has_all_workloads: is_live,
            has_all_services,
        };
        let rows = report::rows(&snapshot, &options);
        if rows.is_empty() && !is_live {
            bail!(BadInput("the input holds no Deployment or StatefulSet".to_owned()));
        }
        if rows.is_empty() {
            output::note("the namespace has no Deployment or StatefulSet, and no failing pod");
        }
        let header = ["NAMESPACE", "NAME", "STATE", "HEALTHY", "SCORE", "REASONS"];
        self.output.print(&rows, header, rows.iter().map(cells))?;
        Ok(rows.iter().all(|row| row.health.healthy))
    }

    /// Also whether the Services were read. They and the Events are read only where they matter, and may be forbidden.
    async fn read_cluster(&self, target: &Target) -> Result<(Snapshot, bool)> {
        let client = target.connect().await?.client;
        let namespace = existing_namespace(&client, self.namespace.clone()).await?;
        let all = ListParams::default();
        let mut snapshot = Snapshot {
            deployments: list(&client, &namespace, &all).await.doing("listing Deployments")?,
            statefulsets: list(&client, &namespace, &all).await.doing("listing StatefulSets")?,
            pods: list(&client, &namespace, &all).await.doing("listing pods")?,
            ..Snapshot::default()
        };
        let mut counts = snapshot
            .statefulsets
            .iter()
            .map(|set| Workload::StatefulSet(set).counts());
        if counts.any(|counts| counts.existing < counts.wanted) {
            let refusals = ListParams::default().fields("reason=FailedCreate,involvedObject.kind=StatefulSet");
            let events = list(&client, &namespace, &refusals)
                .await
                .doing_unless(403, "listing Events")?;
            snapshot.events = events.unwrap_or_default();
        }
        if Workload::all(&snapshot).any(|workload| workload.counts().wanted == 0)
            && let Some(services) = list(&client, &namespace, &all)
                .await
                .doing_unless(403, "listing Services")?
        {
            return Ok((Snapshot { services, ..snapshot }, true));
        }
        Ok((snapshot, false))
    }

    fn read_files(&self) -> Result<Snapshot, BadInput> {
        let mut objects = Snapshot::default();
        for path in &self.files {
            let in_file = |why: String| BadInput(format!("{}: {why}", path.display()));
            let bytes = super::read_file(path)?;
            let documents = input::printed_documents(&bytes).map_err(|invalid| in_file(invalid.to_string()))?;
            for (index, object) in input::flatten_lists(documents).into_iter().enumerate() {
                self.keep(object, &mut objects)
                    .map_err(|invalid| in_file(format!("object {}: {invalid}", index + 1)))?;
            }
        }
        Ok(objects)
    }

    fn keep(&self, mut object: Value, into: &mut Snapshot) -> Result<(), Invalid> {
        fn decode<K: Resource + DeserializeOwned>(object: &Value) -> Result<Shared<K>, Invalid> {
            if !object["metadata"]["name"].is_string() {
                return Err(Invalid::new("metadata.name", "this field is required"));
            }
            // In two steps, so that an error names its field.
            input::decode(&readable::decode(object).map_err(|error| Invalid::new("", error.to_string()))?)
                .map(Cached::share)
        }
        let wanted = self.namespace.as_deref();
        if let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut) {
            let namespace = metadata
                .entry("namespace")
                .or_insert(wanted.unwrap_or("default").into());
            if wanted.is_some_and(|wanted| namespace != wanted) {
                return Ok(());
            }
        }
        let is_core = object["apiVersion"].as_str().is_none_or(|version| version == "v1");
        // What is read here has been the same in every version of these kinds.
        object.as_object_mut().map(|fields| fields.remove("apiVersion"));
        match object["kind"].as_str() {
            Some("Deployment") => into.deployments.push(decode(&object)?),
            Some("StatefulSet") => into.statefulsets.push(decode(&object)?),
            Some("Pod") => into.pods.push(decode(&object)?),
            // These only explain a workload, so one that cannot be read is passed over.
            Some("Service") if is_core => into.services.extend(decode(&object).ok()),
            Some("Event") if is_core => into.events.extend(decode(&object).ok()),
            // A workload that was passed over for a slip in its kind would read as a healthy namespace.
            Some(other)
                if !other.chars().all(|c| c.is_ascii_alphanumeric())
                    || JUDGED.iter().any(|kind| kind.eq_ignore_ascii_case(other)) =>
            {
                return Err(Invalid::new("kind", input::unknown("kind", other, &JUDGED)));
            }
            Some(_) => {}
            None => return Err(Invalid::new("", "not a Kubernetes object: it has no kind")),
        }
        Ok(())
    }
}

async fn list<K>(client: &Client, namespace: &str, which: &ListParams) -> kube::Result<Vec<Shared<K>>>
where
    K: Resource<Scope = NamespaceResourceScope, DynamicType = ()> + Clone + Debug + DeserializeOwned,
{
    let listed = Api::<K>::namespaced(client.clone(), namespace).list(which).await?;
    Ok(listed.items.into_iter().map(Cached::share).collect())
}

fn cells(
    Row {
        name,
        namespace,
        kind,
        health,
    }: &Row,
) -> [String; 6] {
    let is_workload = matches!(kind.as_str(), "Deployment" | "StatefulSet");
    let why: Vec<&str> = health
        .reasons
        .iter()
        .chain(health.further_errors())
        .map(String::as_str)
        .collect();
    [
        namespace.clone(),
        if is_workload {
            name.clone()
        } else {
            format!("{kind}/{name}")
        },
        output::or_dash(health.state.map(|state| format!("{state:?}"))),
        health.healthy.to_string(),
        format!("{:.2}", health.score),
        why.join("; "),
    ]
}
