//! The helper's own pod: its one line to the server. Its deletion is the order to stop.

use std::{
    collections::{BTreeMap, btree_map::Entry},
    convert::Infallible,
    time::Duration,
};

use anyhow::Result;
use k8s_openapi::api::core::v1::Pod;
use kube::{
    Api, Config, ResourceExt,
    api::{Patch, PatchParams},
};
use parking_lot::Mutex;
use serde_json::json;
use tokio::{
    sync::{Notify, watch},
    time::{sleep, timeout},
};

use super::HelperArgs;
use crate::{
    cluster::{self, KubeContext, connection},
    util::{clock::Time, signals},
};

const CHECK_EVERY: Duration = Duration::from_millis(500);
const REQUEST_LIMIT: Duration = Duration::from_secs(3);
/// Less than the pod's grace period.
const DRAIN_LIMIT: Duration = Duration::from_secs(1);

pub struct HelperPod {
    pods: Api<Pod>,
    pub name: String,
    pub deadline: Time,
    /// The pod's annotations as last read.
    heard: Mutex<BTreeMap<String, String>>,
    /// Written with each check, until they are heard back.
    said: Mutex<BTreeMap<&'static str, String>>,
    /// Brings the next check forward. The harm that the news is about may abort the fault at any moment.
    has_news: Notify,
    is_ending: watch::Sender<bool>,
}

impl HelperPod {
    /// Runs `work` until the deadline, the pod's deletion or a signal.
    pub async fn hold(
        HelperArgs { pod, until }: HelperArgs,
        work: impl AsyncFnOnce(&Self) -> Result<Infallible>,
    ) -> Result<()> {
        let pods = Api::default_namespaced(connection::client(Config::incluster()?)?);
        let deadline = Time::from_millis(until);
        let helper_pod = Self {
            pods,
            name: pod,
            deadline,
            heard: Mutex::default(),
            said: Mutex::default(),
            has_news: Notify::new(),
            is_ending: watch::Sender::new(false),
        };
        let shift = async {
            // A helper that cannot hear an abort must not begin.
            if !helper_pod.is_wanted().await? || Time::now() >= deadline {
                return Ok(());
            }
            work(&helper_pod).await.map(drop)
        };
        let end = async {
            let outcome = tokio::select! {
                outcome = signals::stop() => outcome,
                () = helper_pod.deletion() => Ok(()),
                () = sleep(deadline.since(Time::now())) => Ok(()),
            };
            helper_pod.is_ending.send_replace(true);
            let _ = timeout(DRAIN_LIMIT, helper_pod.is_ending.closed()).await;
            outcome
        };
        let outcome = tokio::select! { outcome = shift => outcome, outcome = end => outcome };
        // The work has been put back by now, so a report that fails or hangs holds up nothing.
        let _ = helper_pod.report().await;
        outcome
    }

    /// Turns true at the fault's end. The work then goes on, for a moment at most, until each of these is dropped.
    pub fn ending(&self) -> watch::Receiver<bool> {
        self.is_ending.subscribe()
    }

    pub fn hear(&self, key: &str) -> Option<String> {
        self.heard.lock().get(key).cloned()
    }

    /// Only the first word on a key counts.
    pub fn say(&self, key: &'static str, words: &str) {
        if let Entry::Vacant(place) = self.said.lock().entry(key) {
            place.insert(words.to_owned());
            self.has_news.notify_one();
        }
    }

    /// An API server that is away for a while is no order to stop. The deadline still is.
    async fn deletion(&self) {
        loop {
            let _ = timeout(CHECK_EVERY, self.has_news.notified()).await;
            if matches!(self.is_wanted().await, Ok(false)) {
                return;
            }
        }
    }

    async fn is_wanted(&self) -> Result<bool> {
        let found = match timeout(REQUEST_LIMIT, self.pods.get_metadata_opt(&self.name)).await? {
            // Its account has been taken away, as by an uninstall, so it would never hear an abort.
            Err(error) if matches!(cluster::refusal_code(&error), Some(401 | 403)) => None,
            read => read.doing("reading this pod")?,
        };
        let Some(found) = found.filter(|found| found.metadata.deletion_timestamp.is_none()) else {
            return Ok(false);
        };
        *self.heard.lock() = found.annotations().clone();
        self.report().await.map(|()| true)
    }

    async fn report(&self) -> Result<()> {
        let mut news = self.said.lock().clone();
        news.retain(|key, _| self.hear(key).is_none());
        if !news.is_empty() {
            let (params, patch) = (
                PatchParams::default(),
                Patch::Merge(json!({"metadata": {"annotations": news}})),
            );
            timeout(REQUEST_LIMIT, self.pods.patch_metadata(&self.name, &params, &patch))
                .await?
                .doing("reporting")?;
        }
        Ok(())
    }
}
