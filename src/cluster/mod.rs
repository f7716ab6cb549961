//! The connection to Kubernetes: clients, watch caches, usage samples and the lease.

pub mod alertmanager;
pub mod authors;
pub mod caches;
pub mod changes;
pub mod connection;
pub mod decoding;
pub mod exec;
pub mod holds;
pub mod isolation;
pub mod journal;
pub mod lease;
#[cfg(test)]
mod mock;
pub mod node_ops;
pub mod pause;
pub mod prometheus;
pub mod proxy;
pub mod rbac;
pub mod readable;
pub mod reconcile;
mod replies;
mod scoped;
pub mod secrets;
mod store;
pub mod telemetry;
mod transport;
pub mod undo;
pub mod usage;

use std::{fmt::Debug, sync::Arc, time::Duration};

use k8s_openapi::{
    NamespaceResourceScope,
    api::core::v1::{Node, ObjectReference},
};
use kube::{
    Api, Client, Resource,
    api::{ApiResource, DynamicObject, GroupVersionKind, PostParams},
    runtime::events::{Event, EventType, Recorder},
};
use serde::{Serialize, de::DeserializeOwned};
use tokio::time::{Instant, sleep};

pub use self::store::AnyStore;
use self::{caches::Caches, connection::Callers, usage::Sampler};
use crate::{
    objects::{kinds::Kind, labels, snapshot::Shared},
    util::{clock::Clock, error::Error, units::HumanDuration, web},
};

/// How this server was installed.
#[derive(Clone, Debug)]
pub struct Settings {
    /// breakfix's own namespace, where Episodes and their Faults live.
    pub namespace: String,
    pub node: String,
    pub image: String,
    /// Where privileged helpers run. `None` when the chart has them off.
    pub helper_namespace: Option<String>,
    pub node_drain: bool,
    pub node_pools: bool,
    pub max_episodes: usize,
    /// How long a finished Episode, and so its result and its token, is kept.
    pub retention: Duration,
    /// The most that faults may hit of one workload, unless its namespace says otherwise.
    pub max_percent: u8,
    /// breakfix is being uninstalled: all that it holds is let go, and nothing new is begun.
    pub uninstalling: bool,
    pub incidents: IncidentSettings,
    pub repairs: RepairSettings,
}

/// What policies and Notifiers may reach.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct RepairSettings {
    /// Where Alertmanager answers, over plain HTTP
    #[arg(long, value_name = "URL")]
    pub alertmanager_url: Option<String>,
    /// A host that Notifiers may send to, as hooks.slack.com, *.example.com or http://sink.tools.svc:8080; repeatable
    #[arg(long = "notify-host", value_name = "HOST")]
    pub notify_hosts: Vec<String>,
}

/// What episodes have beyond the sample app.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct IncidentSettings {
    /// The image of the apps orders and kinto, and of the toolbox
    #[arg(long)]
    pub apps_image: Option<String>,
    /// That image and Prometheus are there only once a node's label says so
    #[arg(long)]
    pub apps_on_demand: bool,
    /// Where Prometheus answers, over plain HTTP
    #[arg(long, value_name = "URL")]
    pub prometheus_url: Option<String>,
    /// Play episodes even if nothing enforces NetworkPolicies
    #[arg(long)]
    pub allow_unisolated: bool,
    /// Add this to every app's startTime, for a cluster that is slower than kind
    #[arg(long, value_name = "DURATION")]
    pub extra_start_time: Option<HumanDuration>,
    /// Leave the user and group ids of episodes' pods to the cluster
    #[arg(long)]
    pub no_pod_ids: bool,
    /// Play as many episodes at once as the workers have room for, up to --max-episodes
    #[arg(long)]
    pub fit_to_cluster: bool,
}

/// The server's view of its cluster.
pub struct Cluster {
    pub client: Client,
    pub callers: Callers,
    pub caches: Arc<Caches>,
    pub usage: Arc<Sampler>,
    pub alerts: prometheus::Alerts,
    pub isolation: isolation::Isolation,
    pub hold_sources: &'static [holds::Source],
    pub clock: Clock,
    pub settings: Settings,
}

impl Cluster {
    /// In breakfix's own namespace.
    pub fn system_api<K: Resource<Scope = NamespaceResourceScope, DynamicType = ()>>(&self) -> Api<K> {
        Api::namespaced(self.client.clone(), &self.settings.namespace)
    }

    /// Whether the apps' image has yet to be loaded into the nodes.
    pub fn awaits_apps_image(&self) -> bool {
        let IncidentSettings {
            apps_image,
            apps_on_demand,
            ..
        } = &self.settings.incidents;
        let has_the_label = |node: &Shared<Node>| {
            let loaded = labels::label(&node.metadata, labels::APPS_IMAGE).zip(apps_image.as_ref());
            loaded.is_some_and(|(tag, image)| image.ends_with(&format!(":{tag}")))
        };
        *apps_on_demand && !self.caches.nodes.list("").iter().any(has_the_label)
    }

    /// Leaves a Kubernetes Event. One that can't be written is logged, and stops nothing.
    pub async fn announce(&self, about: &impl Resource<DynamicType = ()>, note: EventNote) {
        self.announce_about(about.object_ref(&()), note).await;
    }

    pub async fn announce_about(&self, reference: ObjectReference, note: EventNote) {
        let (type_, reason, message) = match note {
            EventNote::Normal(reason, message) => (EventType::Normal, reason, message),
            EventNote::Warning(reason, message) => (EventType::Warning, reason, message),
        };
        tracing::info!(
            kind = reference.kind,
            namespace = reference.namespace,
            name = reference.name,
            reason,
            "{message}"
        );
        // The API server refuses a note over 1 kB.
        let note = Some(message[..message.floor_char_boundary(1000)].to_owned());
        let event = Event {
            type_,
            reason: reason.to_owned(),
            note,
            action: reason.to_owned(),
            secondary: None,
        };
        // A new recorder each time: a kept one would fold events that differ only in their note.
        if let Err(error) = Recorder::new(self.client.clone(), "breakfix".into())
            .publish(&event, &reference)
            .await
        {
            tracing::warn!("could not write an Event: {}", explain(&error));
        }
    }
}

/// An Event's reason and message.
pub enum EventNote {
    Normal(&'static str, String),
    Warning(&'static str, String),
}

/// It reads an object's spec exactly, for a change and its undo. [`readable::decode`] gives the typed object.
pub fn dynamic(client: &Client, kind: Kind, namespace: &str) -> Api<DynamicObject> {
    let client = replies::exact(client.clone());
    let gvk = GroupVersionKind::gvk(kind.group(), kind.version(), kind.name);
    let resource = ApiResource::from_gvk_with_plural(&gvk, kind.plural);
    if kind.is_namespaced() {
        Api::namespaced_with(client, namespace, &resource)
    } else {
        Api::all_with(client, &resource)
    }
}

/// The HTTP status with which the API server refused, if it answered at all.
pub fn refusal_code(error: &kube::Error) -> Option<u16> {
    match error {
        kube::Error::Api(status) => Some(status.code),
        _ => None,
    }
}

/// The API server's own words, or the root cause when it was not reached.
pub fn explain(error: &kube::Error) -> String {
    match error {
        kube::Error::Api(status) => status.message.trim().to_owned(),
        // The decoder's own words may quote the reply.
        kube::Error::SerdeError(error) => {
            format!(
                "the cluster's reply could not be decoded at line {}, column {}",
                error.line(),
                error.column()
            )
        }
        _ => format!("the cluster did not answer: {}", web::root_cause(error)),
    }
}

fn classify(error: &kube::Error, message: String) -> Error {
    match refusal_code(error) {
        Some(400 | 403 | 404 | 415 | 422) => Error::Refused(message),
        _ => Error::Transient(message),
    }
}

impl From<kube::Error> for Error {
    fn from(error: kube::Error) -> Self {
        classify(&error, explain(&error))
    }
}

impl From<caches::Stale> for Error {
    fn from(stale: caches::Stale) -> Self {
        Self::Transient(stale.to_string())
    }
}

pub trait KubeContext<T> {
    /// Names what was being done, for an error that fits one line. The error keeps its class, as an [`Error`].
    fn doing(self, what: &str) -> anyhow::Result<T>;

    /// The same, but a refusal with this status is no error.
    fn doing_unless(self, code: u16, what: &str) -> anyhow::Result<Option<T>>;
}

impl<T> KubeContext<T> for kube::Result<T> {
    fn doing(self, what: &str) -> anyhow::Result<T> {
        self.map_err(|error| classify(&error, format!("{what}: {}", explain(&error))).into())
    }

    fn doing_unless(self, code: u16, what: &str) -> anyhow::Result<Option<T>> {
        match self {
            Err(error) if refusal_code(&error) == Some(code) => Ok(None),
            other => other.doing(what).map(Some),
        }
    }
}

/// Writes the object's status, unless the object has changed since it was read.
pub async fn write_status<K>(api: &Api<K>, object: &K) -> kube::Result<K>
where
    K: Resource + Clone + Serialize + DeserializeOwned + Debug,
{
    api.replace_status(
        object.meta().name.as_deref().unwrap_or_default(),
        &PostParams::default(),
        object,
    )
    .await
}

/// Waits until `check` gives a value. At the deadline, gives what it was last waiting for.
pub async fn until<T, E>(deadline: Instant, mut check: impl FnMut() -> Result<T, E>) -> Result<T, E> {
    // A cache shows a write within a millisecond or two, and most other waits are long.
    let began = Instant::now();
    loop {
        match check() {
            Err(_) if Instant::now() < deadline => {
                sleep((began.elapsed() / 4).clamp(Duration::from_micros(100), Duration::from_millis(50))).await;
            }
            outcome => return outcome,
        }
    }
}

/// The same, for a check that asks the API server.
pub async fn poll<T, E, F>(deadline: Instant, every: Duration, mut check: impl FnMut() -> F) -> Result<T, E>
where
    F: Future<Output = Result<T, E>>,
{
    loop {
        match check().await {
            Err(_) if Instant::now() + every < deadline => sleep(every).await,
            outcome => return outcome,
        }
    }
}

pub fn after(seconds: u64) -> Instant {
    Instant::now() + Duration::from_secs(seconds)
}
