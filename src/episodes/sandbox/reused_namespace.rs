//! An episode with `reuse`. What the last episode left untouched stays, and all else is deleted and made again.
//!
//! The agent's token has no rights in Kubernetes. The server takes its steps, and so can keep from it all that is older
//! than its episode, such as the start of a log.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use async_trait::async_trait;
use futures::future::try_join_all;
use k8s_openapi::api::core::v1::Pod;
use kube::{Client, ResourceExt};
use serde_json::Value;
use tokio::time::{Instant, sleep};

use super::{
    Sandbox, Writer,
    own_namespace::{OwnNamespace, delete_namespace},
    put_back::Contents,
    sample_pods, spares,
};
use crate::{
    actions::types::Manifest,
    cluster::caches::SHORT_GAP,
    episodes::{
        EpisodeRef, Episodes,
        crd::{EpisodeStatus, Reuse},
        rules::{
            reuse::{self, SPARE_LIFETIME},
            untouched::{self, Object},
        },
    },
    objects::{
        health::{Workload, pod},
        kinds,
        snapshot::Shared,
        undo::record::Edit,
    },
    scenarios::rules::Plan,
    util::clock::Time,
};

/// The next reset waits for the pods that go.
const MAX_GRACE_SECONDS: i64 = 10;
const WAITS: &str = "the app waits for the next episode";

pub struct ReusedNamespace<'a> {
    pub episodes: &'a Episodes,
    pub episode_ref: EpisodeRef<'a>,
    pub reuse: &'a Reuse,
}

#[async_trait]
impl Sandbox for ReusedNamespace<'_> {
    fn is_shared(&self) -> bool {
        false
    }

    fn withdrawn(&self) -> Option<String> {
        None
    }

    fn step_account(&self) -> String {
        format!("{}-steps", self.episode_ref.account)
    }

    async fn open(&self, plan: &Plan) -> Result<()> {
        let (own, steps) = (self.own(), self.step_account());
        let namespace = if self.is_new() {
            let namespace = own.make_namespace().await?;
            own.make_quota_and_deployer(plan).await?;
            namespace
        } else {
            let found = self
                .episodes
                .cluster
                .caches
                .namespaces
                .get("", self.episode_ref.namespace);
            found.context("the spare app's namespace is gone")?.object.clone()
        };
        tokio::try_join!(
            own.accounts().make(self.episode_ref.account),
            own.grant(&steps, &namespace)
        )
        .map(drop)
    }

    async fn deployer(&self) -> Result<Client> {
        self.own().deployer().await
    }

    async fn check_usable(&self, deployer: &Client) -> Result<()> {
        self.own().check_usable(deployer).await
    }

    async fn before_deploying<'p>(
        &self,
        deployer: &Client,
        plan: &'p Plan,
        deadline: Instant,
    ) -> Result<Vec<&'p Manifest>> {
        if self.is_new() {
            return self.own().before_deploying(deployer, plan, deadline).await;
        }
        let kept = self.put_back(plan, deadline).await?;
        let is_missing = |manifest: &&Manifest| !kept.contains(&untouched::reference(manifest.kind, &manifest.name));
        Ok(plan.objects.iter().filter(is_missing).collect())
    }

    async fn after_deploying(&self, _: &Client) -> Result<Vec<Value>> {
        Ok(Vec::new())
    }

    /// New pods start anew too, so that no log tells them from those that were kept.
    async fn once_the_app_works(&self, plan: &Plan, deadline: Instant) -> Result<Option<Reuse>> {
        let manifests = self.manifests(plan);
        // Its requests would fail meanwhile, and the app would log that.
        self.episodes
            .probers
            .lock()
            .remove(&self.episode_ref.episode.name_any());
        // Kubernetes cuts a log at a whole second.
        let now = self.episodes.now();
        let ready_at = Time::from_millis((now.millis() / 1000 + 1) * 1000);
        sleep(ready_at.since(now)).await;
        let pods = self.pods_of(|workload| manifests.contains_key(workload));
        try_join_all(pods.iter().map(|found| sample_pods::restart(found, deadline))).await?;
        self.contents().delete_events(deadline).await?;
        let baseline = match reuse::can_leave_a_spare(plan) {
            true => untouched::baseline(manifests, &self.contents().list().await?),
            false => BTreeMap::new(),
        };
        Ok(Some(Reuse {
            baseline,
            ready_at: Some(ready_at),
            ..self.reuse.clone()
        }))
    }

    async fn after_the_faults(&self, plan: &Plan) -> Result<()> {
        self.own().after_the_faults(plan).await
    }

    fn recording(&self, client: Client, _: Writer) -> Client {
        client
    }

    async fn record_fault(&self, _: Edit) -> Result<()> {
        Ok(())
    }

    /// What was touched goes at once, so that it burns nothing and no fault's undo starts pods.
    async fn close(&self) -> Result<()> {
        if self.doubt().is_some() {
            return self.own().close().await;
        }
        self.own().revoke().await?;
        let objects = self.contents().list().await?;
        let groups = untouched::by_owner(&objects);
        let touched = groups.iter().filter(|(top, group)| !self.is_untouched(top, group));
        let doomed = touched
            .flat_map(|(_, group)| group)
            .filter(|it| it.kind != kinds::SERVICE);
        self.contents().delete(&Vec::from_iter(doomed.copied())).await
    }

    async fn restore(&self, status: &mut EpisodeStatus) -> Result<Option<String>> {
        if self.reuse.spare_until.is_some() {
            return Ok(spares::keep(self.episodes, self.episode_ref)
                .await?
                .then(|| WAITS.to_owned()));
        }
        if let Some(why) = self.doubt() {
            tracing::info!(
                episode = self.episode_ref.episode.name_any(),
                why,
                "the app is not used again"
            );
            if !status.namespace_kept {
                delete_namespace(&self.episodes.cluster, self.episode_ref).await?;
            }
            return Ok(None);
        }
        status.reuse.get_or_insert_default().spare_until = Some(self.episodes.now() + SPARE_LIFETIME);
        Ok(Some(WAITS.to_owned()))
    }
}

impl ReusedNamespace<'_> {
    fn own(&self) -> OwnNamespace<'_> {
        OwnNamespace {
            cluster: &self.episodes.cluster,
            episode_ref: self.episode_ref,
        }
    }

    fn contents(&self) -> Contents<'_> {
        Contents {
            client: &self.episodes.cluster.client,
            namespace: self.episode_ref.namespace,
        }
    }

    fn is_new(&self) -> bool {
        self.reuse.earlier_episodes == 0
    }

    fn manifests(&self, plan: &Plan) -> BTreeMap<String, String> {
        untouched::manifests(&plan.objects, &self.episodes.cluster.settings.image)
    }

    fn is_untouched(&self, top: &str, group: &[&Object]) -> bool {
        (self.reuse.baseline.get(top)).is_some_and(|before| before.versions == untouched::versions(group))
    }

    /// `is_wanted` is given a workload as `Kind/name`.
    fn pods_of(&self, is_wanted: impl Fn(&str) -> bool) -> Vec<Shared<Pod>> {
        let mut pods = self.episodes.cluster.caches.pods.list(self.episode_ref.namespace);
        pods.retain(|found| {
            let workload = pod::workload(found).map(|(kind, name)| untouched::reference(kind, name));
            pod::is_active(found) && workload.is_some_and(|it| is_wanted(&it))
        });
        pods
    }

    fn doubt(&self) -> Option<&'static str> {
        let (
            caches,
            EpisodeRef {
                episode,
                status,
                namespace,
                ..
            },
        ) = (&self.episodes.cluster.caches, self.episode_ref);
        // Made again, it has another address than DNS caches hold.
        let is_lost = |name: &str| {
            let made = caches
                .services
                .get(namespace, name)
                .and_then(|found| found.creation_timestamp());
            made.is_none_or(|made| Some(Time::from(&made)) >= self.reuse.ready_at)
        };
        let mut services = self
            .reuse
            .baseline
            .keys()
            .filter_map(|top| top.strip_prefix("Service/"));
        let is_slow_to_stop = || {
            let Ok(now) = caches.workloads(namespace, SHORT_GAP) else {
                return true;
            };
            let templates = Workload::all(&now).filter_map(Workload::pod_spec);
            let mut specs = templates.chain(now.pods.iter().filter_map(|found| found.spec.as_ref()));
            specs.any(|spec| spec.termination_grace_period_seconds > Some(MAX_GRACE_SECONDS))
        };
        reuse::doubt(status)
            .or_else(|| is_slow_to_stop().then_some("a pod may take long to stop"))
            .or(episode
                .metadata
                .deletion_timestamp
                .as_ref()
                .map(|_| "the Episode was deleted"))
            .or_else(|| services.any(is_lost).then_some("a Service was deleted"))
    }

    /// Returns the objects that are there, as the plan wants them.
    async fn put_back(&self, plan: &Plan, deadline: Instant) -> Result<BTreeSet<String>> {
        let (contents, wanted) = (self.contents(), self.manifests(plan));
        let objects = contents.list().await?;
        let groups = untouched::by_owner(&objects);
        let (mut kept, mut doomed) = (BTreeSet::new(), Vec::new());
        for (top, group) in &groups {
            let is_as_wanted = self.reuse.baseline.get(top).map(|it| &it.manifest) == wanted.get(top);
            if is_as_wanted && self.is_untouched(top, group) {
                kept.insert(top.clone());
                continue;
            }
            for object in group {
                let is_its_manifest = |it: &&Manifest| (it.kind, &*it.name) == (object.kind, object.name());
                match plan
                    .objects
                    .iter()
                    .filter(|it| it.kind == kinds::SERVICE)
                    .find(is_its_manifest)
                {
                    Some(manifest) => {
                        contents.replace_service(manifest, deadline).await?;
                        kept.insert(object.reference());
                    }
                    None => doomed.push(*object),
                }
            }
        }
        contents.delete(&doomed).await?;
        contents.await_gone(&doomed, deadline).await?;

        // Only now can no pod of the last agent's write to the store again.
        let password = plan.rules.traffic.seed.as_ref().and_then(|seed| seed.bearer.as_deref());
        for (top, group) in groups.iter().filter(|(top, _)| top.starts_with("StatefulSet/")) {
            let pods = self.pods_of(|workload| workload == top && kept.contains(top));
            let cleared = pods
                .iter()
                .map(|it| sample_pods::clear_store(it, password.unwrap_or_default()));
            if let Err(error) = try_join_all(cleared).await {
                tracing::info!(
                    episode = self.episode_ref.episode.name_any(),
                    "the store is replaced: {error:#}"
                );
                kept.remove(top);
                contents.delete(group).await?;
                contents.await_gone(group, deadline).await?;
            }
        }
        Ok(kept)
    }
}
