//! `health`

use std::{collections::BTreeMap, path::PathBuf};

use anyhow::{Result, bail};
use clap::Args;
use k8s_openapi::api::{
    apps::v1::{Deployment, StatefulSet},
    core::v1::{Namespace, Pod},
};
use kube::{Api, Client, ResourceExt, api::ListParams};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

use super::{
    BadInput, Verdict,
    output::{self, Format},
};
use crate::{
    cluster::{Doing, connection::Target, readable},
    health::{self, Workload},
    input::{self, Invalid},
    model::{self, labels},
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

#[derive(Default)]
struct Objects {
    deployments: Vec<Deployment>,
    statefulsets: Vec<StatefulSet>,
    pods: Vec<Pod>,
}

#[derive(Serialize)]
struct Row {
    name: String,
    namespace: String,
    kind: &'static str,
    #[serde(flatten)]
    health: model::health::Health,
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
        let objects = if self.files.is_empty() { self.read_cluster(target).await? } else { self.read_files()? };
        let rows = self.judge(&objects);
        if rows.is_empty() && !self.files.is_empty() {
            bail!(BadInput("the input holds no Deployment or StatefulSet".to_owned()));
        }
        if rows.is_empty() {
            output::note("the namespace has no Deployment or StatefulSet");
        }
        let cells = rows.iter().map(|Row { name, namespace, health, .. }| {
            let state = health.state.map_or("-".to_owned(), |state| format!("{state:?}"));
            let why = [&health.reasons[..], &health.errors].concat().join("; ");
            [namespace.clone(), name.clone(), state, health.healthy.to_string(), format!("{:.2}", health.score), why]
        });
        self.output.print(&rows, ["NAMESPACE", "NAME", "STATE", "HEALTHY", "SCORE", "REASONS"], cells)?;
        Ok(rows.iter().all(|row| row.health.healthy))
    }

    async fn read_cluster(&self, target: &Target) -> Result<Objects> {
        let client = target.connect().await?.client;
        let namespace = existing_namespace(&client, self.namespace.clone()).await?;
        let all = ListParams::default();
        Ok(Objects {
            deployments: Api::namespaced(client.clone(), &namespace)
                .list(&all)
                .await
                .doing("listing Deployments")?
                .items,
            statefulsets: Api::namespaced(client.clone(), &namespace)
                .list(&all)
                .await
                .doing("listing StatefulSets")?
                .items,
            pods: Api::namespaced(client, &namespace).list(&all).await.doing("listing pods")?.items,
        })
    }

    fn read_files(&self) -> Result<Objects, BadInput> {
        let mut objects = Objects::default();
        for path in &self.files {
            let in_file = |why: String| BadInput(format!("{}: {why}", path.display()));
            let bytes = super::read_file(path)?;
            let documents = input::documents(&bytes).map_err(|invalid| in_file(invalid.to_string()))?;
            for (index, object) in input::flatten_lists(documents).into_iter().enumerate() {
                self.keep(object, &mut objects)
                    .map_err(|invalid| in_file(format!("object {}: {invalid}", index + 1)))?;
            }
        }
        Ok(objects)
    }

    fn keep(&self, mut object: Value, into: &mut Objects) -> Result<(), Invalid> {
        fn decode<K: DeserializeOwned>(object: &Value) -> Result<K, Invalid> {
            if !object["metadata"]["name"].is_string() {
                return Err(Invalid::new("metadata.name", "this field is required"));
            }
            // In two steps, so that an error names its field.
            input::decode(&readable::decode(object).map_err(|error| Invalid::new("", error.to_string()))?)
        }
        let wanted = self.namespace.as_deref();
        if let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut) {
            let namespace = metadata.entry("namespace").or_insert(wanted.unwrap_or("default").into());
            if wanted.is_some_and(|wanted| namespace != wanted) {
                return Ok(());
            }
        }
        // What is read here has been the same in every version of these kinds.
        object.as_object_mut().map(|fields| fields.remove("apiVersion"));
        match object["kind"].as_str() {
            Some("Deployment") => into.deployments.push(decode(&object)?),
            Some("StatefulSet") => into.statefulsets.push(decode(&object)?),
            Some("Pod") => into.pods.push(decode(&object)?),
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

    fn judge(&self, objects: &Objects) -> Vec<Row> {
        let pods_of = |workloads: &[Workload<'_>]| -> Vec<&Pod> {
            objects.pods.iter().filter(|pod| workloads.iter().any(|workload| workload.owns(pod))).collect()
        };
        let mut groups: BTreeMap<(String, String), Vec<&Deployment>> = BTreeMap::new();
        let mut alone: Vec<Workload<'_>> = objects.statefulsets.iter().map(Workload::StatefulSet).collect();
        for deployment in &objects.deployments {
            match self.group_by.as_ref().and_then(|key| labels::label(&deployment.metadata, key)) {
                Some(value) => groups
                    .entry((deployment.namespace().unwrap_or_default(), value.to_owned()))
                    .or_default()
                    .push(deployment),
                None => alone.push(Workload::Deployment(deployment)),
            }
        }
        let alone = alone.into_iter().map(|workload| Row {
            name: workload.name().to_owned(),
            namespace: workload.metadata().namespace.clone().unwrap_or_default(),
            kind: workload.kind().name,
            health: health::assess(workload, &pods_of(&[workload]), &self.version_annotation),
        });
        let grouped = groups.into_iter().map(|((namespace, name), members)| {
            let pods = pods_of(&members.iter().copied().map(Workload::Deployment).collect::<Vec<_>>());
            Row {
                name,
                namespace,
                kind: "Deployment",
                health: health::assess_group(&members, &pods, &self.version_annotation),
            }
        });
        let mut rows: Vec<Row> = alone.chain(grouped).collect();
        rows.sort_by(|a, b| (&a.namespace, &a.name).cmp(&(&b.namespace, &b.name)));
        rows
    }
}
