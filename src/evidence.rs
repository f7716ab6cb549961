//! Reads what a diagnosis needs straight from the API server, with whatever client it is given.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt::Debug,
    io::ErrorKind,
    net::IpAddr,
    time::Duration,
};

use k8s_openapi::{NamespaceResourceScope, api::core::v1::Pod};
use kube::{Api, Client, Resource, api::ListParams};
use serde::de::DeserializeOwned;
use tokio::{net::TcpStream, time::timeout};

use crate::{
    clock::Time,
    cluster,
    diagnosis::{self, Measurements},
    health::pod,
    snapshot::{History, Objects, Snapshot, UsageSamples},
};

const CONNECT_LIMIT: Duration = Duration::from_secs(1);

/// What the client may not read, or the cluster does not have, is left out and named.
struct Reader<'a> {
    client: &'a Client,
    namespace: &'a str,
    unreadable: parking_lot::Mutex<BTreeSet<String>>,
}

impl<'a> Reader<'a> {
    fn new(client: &'a Client, namespace: &'a str) -> Self {
        Self { client, namespace, unreadable: parking_lot::Mutex::default() }
    }

    fn api<K: Resource<Scope = NamespaceResourceScope, DynamicType = ()>>(&self) -> Api<K> {
        Api::namespaced(self.client.clone(), self.namespace)
    }

    fn excuse<T: Default>(&self, what: &str, outcome: kube::Result<T>) -> kube::Result<T> {
        match outcome.as_ref().err().and_then(cluster::refusal_code) {
            Some(403) => drop(self.unreadable.lock().insert(what.to_owned())),
            Some(404) => {}
            _ => return outcome,
        }
        Ok(T::default())
    }

    async fn optional<K>(&self, api: Api<K>) -> kube::Result<Vec<K>>
    where
        K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned,
    {
        self.excuse(&K::plural(&()), list(api).await)
    }

    async fn history(&self, pods: impl Iterator<Item = &Pod>) -> kube::Result<History> {
        let (replica_sets, controller_revisions, quotas) =
            tokio::try_join!(self.optional(self.api()), self.optional(self.api()), self.optional(self.api()))?;
        let mut history = History { replica_sets, controller_revisions, quotas, ..History::default() };
        let read_at_start: BTreeSet<_> =
            pods.flat_map(pod::settings_read_at_start).map(|(kind, name)| (kind.name, name)).collect();
        for (kind, name) in read_at_start {
            let Ok(kind) = kind.parse() else { continue };
            // Its metadata alone: no Secret's values are ever asked for.
            let found = cluster::dynamic(self.client, kind, self.namespace).get_metadata_opt(name).await;
            let writes = self.excuse(kind.plural, found)?.and_then(|found| found.metadata.managed_fields);
            let of_data = (writes.iter().flatten()).filter(|write| {
                write.fields_v1.as_ref().is_some_and(|fields| DATA.iter().any(|key| fields.0.get(key).is_some()))
            });
            let latest = of_data.filter_map(|write| write.time.as_ref().map(Time::from)).max();
            history.settings_changed.extend(latest.map(|time| (format!("{}/{name}", kind.name), time)));
        }
        history.unreadable = self.unreadable.lock().iter().cloned().collect();
        Ok(history)
    }
}

/// The keys under which `managedFields` records a write to a ConfigMap's or a Secret's content.
const DATA: [&str; 3] = ["f:data", "f:stringData", "f:binaryData"];

async fn list<K: Resource + Clone + Debug + DeserializeOwned>(api: Api<K>) -> kube::Result<Vec<K>> {
    let (mut all, mut page) = (Vec::new(), ListParams::default().limit(500));
    loop {
        let listed = api.list(&page).await?;
        all.extend(listed.items.into_iter().map(|mut object| {
            object.meta_mut().managed_fields = None;
            object
        }));
        match listed.metadata.continue_.filter(|token| !token.is_empty()) {
            Some(token) => page = page.continue_token(&token),
            None => return Ok(all),
        }
    }
}

/// Fails unless at least the pods and the workloads can be read.
pub async fn objects(client: &Client, namespace: &str) -> kube::Result<Objects> {
    let reader = Reader::new(client, namespace);
    let (pods, deployments, statefulsets) =
        tokio::try_join!(list(reader.api()), list(reader.api()), list(reader.api()))?;
    let (nodes, services, configmaps, hpas, scalers, events) = tokio::try_join!(
        reader.optional(Api::all(client.clone())),
        reader.optional(reader.api()),
        reader.optional(reader.api()),
        reader.optional(reader.api()),
        reader.optional(reader.api()),
        reader.optional(reader.api()),
    )?;
    let history = reader.history(pods.iter()).await?;
    Ok(Objects { nodes, pods, deployments, statefulsets, services, configmaps, hpas, scalers, events, history })
}

/// For a caller that has the rest from the caches.
pub async fn history(client: &Client, namespace: &str, snapshot: &Snapshot) -> kube::Result<History> {
    let pods: Vec<&Pod> = snapshot.pods.iter().map(|seen| &seen.object).collect();
    Reader::new(client, namespace).history(pods.into_iter()).await
}

/// From inside the cluster. A Service whose target port no container declares is tried with one connection.
pub async fn measure(snapshot: &Snapshot, usage: &UsageSamples) -> Measurements {
    let mut error_rates = BTreeMap::new();
    for (service, port) in diagnosis::doubtful_ports(snapshot) {
        let ip = service.spec.as_ref().and_then(|spec| spec.cluster_ip.as_deref()?.parse::<IpAddr>().ok());
        let Some(address) = ip.zip(u16::try_from(port).ok()) else { continue };
        // Silence may be a NetworkPolicy's, and says nothing of the port.
        let rate = match timeout(CONNECT_LIMIT, TcpStream::connect(address)).await {
            Ok(Ok(_)) => 0.0,
            Ok(Err(error)) if error.kind() == ErrorKind::ConnectionRefused => 1.0,
            _ => continue,
        };
        error_rates.insert(service.metadata.name.clone().unwrap_or_default(), rate);
    }
    Measurements { error_rates, ..Measurements::of_usage(snapshot, usage) }
}
