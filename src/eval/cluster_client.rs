//! One cluster of a run, as its operator has it.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use anyhow::Result;
use http::Method;
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::audit::AuditLog;
use crate::{
    client::{Address, Credentials, Remote, Tunnel, refusal_status},
    cluster::{self, connection::Target},
    episodes::types::{EpisodeView, Prepared, Started},
    scenarios::types::{ScenarioList, ScenarioSummary},
};

/// How long to wait for a place while other people's episodes have the cluster.
const AWAIT_PLACE_SECONDS: u64 = 300;
const ASK_EVERY: Duration = Duration::from_secs(2);

pub struct ClusterClient {
    pub context: String,
    pub scenarios: Vec<ScenarioSummary>,
    /// Of its server.
    pub version: String,
    /// The reset options of these names.
    pub keep_namespace: bool,
    pub noise: bool,
    pub reuse: bool,
    pub audit_log: Option<AuditLog>,
    pub(super) tunnel: Arc<Tunnel>,
    pub(super) address: Address,
    /// How many of the run's episodes hold a place here.
    pub(super) playing: AtomicUsize,
    credentials: Credentials,
    /// By id. An account that may only start episodes ends one with its own token.
    episode_tokens: Mutex<HashMap<String, String>>,
}

impl ClusterClient {
    pub async fn open(target: &Target, namespace: &str) -> Result<Self> {
        let connection = target.connect().await?;
        let tunnel = Tunnel::open(&connection.client, namespace).await?;
        let credentials = Credentials::of_the_operator(&connection, namespace, &tunnel).await?;
        Self::new(connection.context, tunnel, Address::of(&connection.config), credentials).await
    }

    pub async fn at(remote: Remote, credentials: Credentials) -> Result<Self> {
        let context = remote.url.clone();
        Self::new(context, Tunnel::Remote(remote), Address::default(), credentials).await
    }

    async fn new(context: String, tunnel: Tunnel, address: Address, credentials: Credentials) -> Result<Self> {
        let mut cluster_client = Self {
            tunnel: Arc::new(tunnel),
            address,
            credentials,
            context,
            episode_tokens: Mutex::default(),
            scenarios: Vec::new(),
            version: String::new(),
            keep_namespace: false,
            noise: true,
            reuse: false,
            audit_log: None,
            playing: AtomicUsize::new(0),
        };
        cluster_client.scenarios = cluster_client
            .call::<ScenarioList>(Method::GET, "/v1/scenarios", None)
            .await?
            .items;
        let metadata: Value = cluster_client.call(Method::GET, "/metadata", None).await?;
        cluster_client.version = metadata["version"].as_str().unwrap_or("unknown").to_owned();
        Ok(cluster_client)
    }

    pub fn can_play(&self, name: &str) -> bool {
        self.scenarios
            .iter()
            .any(|scenario| scenario.name == name && scenario.unavailable.is_none())
    }

    pub(super) async fn call<T: DeserializeOwned>(&self, method: Method, path: &str, body: Option<Value>) -> Result<T> {
        self.tunnel
            .call(method, path, &self.credentials.token().await?, body)
            .await
    }

    fn options(&self, scenario: &str, seed: i64) -> Value {
        let mut options = json!({"scenario": scenario, "seed": seed});
        if self.keep_namespace {
            options["keep_namespace"] = true.into();
        }
        if self.reuse {
            options["reuse"] = true.into();
        }
        if !self.noise {
            options["noise"] = false.into();
        }
        options
    }

    /// Also gives how long the reset took, without the wait for a place.
    pub(super) async fn reset(&self, scenario: &str, seed: i64, say: impl Fn(&str)) -> Result<(Started, Duration)> {
        let mut patience = cluster::after(AWAIT_PLACE_SECONDS);
        loop {
            let began = Instant::now();
            let options = self.options(scenario, seed);
            match self
                .tunnel
                .post_once::<Started>("/v1/episodes", &self.credentials.token().await?, options)
                .await
            {
                Err(error) if refusal_status(&error) == Some(429) && began < patience => {
                    say(&format!("waiting: {error}"));
                }
                outcome => {
                    let started = outcome?;
                    self.episode_tokens
                        .lock()
                        .insert(started.id.clone(), started.token.clone());
                    return Ok((started, began.elapsed()));
                }
            }
            // The run's own episodes are sure to end, however slow their agent is.
            if self.playing.load(Ordering::Relaxed) > 0 {
                patience = cluster::after(AWAIT_PLACE_SECONDS);
            }
            sleep(ASK_EVERY).await;
        }
    }

    /// Gives the episode's id. One that cannot be prepared is simply started cold.
    pub(super) async fn prepare(&self, scenario: &str, seed: i64) -> Option<String> {
        let options = Some(self.options(scenario, seed));
        self.call(Method::POST, "/v1/prepared-episodes", options)
            .await
            .ok()
            .map(|prepared: Prepared| prepared.id)
    }

    pub(super) async fn end(&self, id: &str) -> Result<()> {
        let (path, token) = (format!("/v1/episodes/{id}"), self.episode_tokens.lock().remove(id));
        let mut ended = self.call::<EpisodeView>(Method::DELETE, &path, None).await;
        if let Some(token) = token.filter(|_| ended.as_ref().is_err_and(|error| refusal_status(error) == Some(403))) {
            ended = self.tunnel.call(Method::DELETE, &path, &token, None).await;
        }
        match ended {
            Err(error) if refusal_status(&error) != Some(404) => Err(error),
            _ => Ok(()),
        }
    }
}
