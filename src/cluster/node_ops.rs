//! What can be done to a node, for actions and pools alike. Callers check the guards, and bring the client.

use std::{collections::BTreeMap, time::Duration};

use anyhow::anyhow;
use backon::{ConstantBuilder, Retryable};
use futures::future::join_all;
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::{
    Api, Client, ResourceExt,
    api::{DeleteParams, EvictParams, ListParams, ObjectMeta, Patch, PatchParams, Preconditions},
};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::caches::Caches;
use crate::{
    cluster,
    objects::{
        drain,
        health::{node, pod},
    },
    util::clock::Time,
};

const RETRY_EVERY: Duration = Duration::from_secs(1);
const CONFLICT_PAUSE: Duration = Duration::from_millis(50);

pub struct NodeOps<'a> {
    pub client: &'a Client,
    pub caches: &'a Caches,
    pub name: &'a str,
}

/// What a drain did. The node stays cordoned in any case.
#[derive(Default)]
pub struct Drained {
    pub lines: Vec<String>,
    pub evicted: Vec<ObjectMeta>,
    pub failures: Vec<String>,
}

impl NodeOps<'_> {
    fn api(&self) -> Api<Node> {
        Api::all(self.client.clone())
    }

    async fn merge(&self, patch: Value) -> kube::Result<Node> {
        self.api()
            .patch(self.name, &PatchParams::default(), &Patch::Merge(patch))
            .await
    }

    pub async fn cordon(&self, cordoned: bool) -> kube::Result<Node> {
        self.merge(json!({"spec": {"unschedulable": cordoned}})).await
    }

    /// Tells other controllers, by the condition `DrainScheduled`, that the node is about to be emptied.
    pub async fn mark_for_drain(&self, scheduled: bool) -> kube::Result<Node> {
        let (status, now) = (if scheduled { "True" } else { "False" }, Time::now());
        let condition = json!({"type": "DrainScheduled", "status": status, "reason": "NodePool",
            "lastHeartbeatTime": now, "lastTransitionTime": now});
        self.api()
            .patch_status(
                self.name,
                &PatchParams::default(),
                &Patch::Strategic(json!({"status": {"conditions": [condition]}})),
            )
            .await
    }

    pub async fn label(&self, labels: &BTreeMap<String, String>) -> kube::Result<Node> {
        self.merge(json!({"metadata": {"labels": labels}})).await
    }

    /// `None` removes it.
    pub async fn annotate(&self, key: &str, value: Option<&str>) -> kube::Result<Node> {
        self.merge(json!({"metadata": {"annotations": {key: value}}})).await
    }

    /// `None` removes it. Taints are replaced as one list, which Kubernetes edits too, so a conflict is retried.
    pub async fn taint(&self, key: &str, effect: Option<&str>) -> kube::Result<Node> {
        let deadline = cluster::after(5);
        (|| self.replace_taint(key, effect))
            .retry(ConstantBuilder::new().with_delay(CONFLICT_PAUSE).without_max_times())
            .when(|error| cluster::refusal_code(error) == Some(409) && Instant::now() < deadline)
            .await
    }

    async fn replace_taint(&self, key: &str, effect: Option<&str>) -> kube::Result<Node> {
        let Node { metadata, spec, .. } = self.api().get(self.name).await?;
        let present = spec.and_then(|spec| spec.taints).unwrap_or_default();
        let others = present.iter().filter(|taint| taint.key != key);
        let mut taints: Vec<Value> = others.map(|taint| json!(taint)).collect();
        taints.extend(effect.map(|effect| json!({"key": key, "effect": effect})));
        self.merge(json!({"metadata": {"resourceVersion": metadata.resource_version}, "spec": {"taints": taints}}))
            .await
    }

    /// Kubernetes allows it only once, so an ID that the node already has stays.
    pub async fn set_provider_id(&self, id: &str) -> kube::Result<Node> {
        let node = self.api().get(self.name).await?;
        let has_one = node
            .spec
            .as_ref()
            .is_some_and(|spec| spec.provider_id.as_ref().is_some_and(|id| !id.is_empty()));
        if has_one {
            Ok(node)
        } else {
            self.merge(json!({"spec": {"providerID": id}})).await
        }
    }

    /// Until the cache shows the node Ready and taking pods.
    pub async fn wait_until_ready(&self, deadline: Instant) -> anyhow::Result<()> {
        let is_ready = || {
            self.caches
                .nodes
                .get("", self.name)
                .is_some_and(|found| node::has_recovered(&found) && !node::is_cordoned(&found))
        };
        cluster::until(deadline, || {
            is_ready()
                .then_some(())
                .ok_or_else(|| anyhow!("node {} was not Ready in time", self.name))
        })
        .await
    }

    pub async fn delete(&self) -> kube::Result<()> {
        self.api()
            .delete_opt(self.name, &DeleteParams::default())
            .await
            .map(drop)
    }

    /// Evicts a cordoned node's pods as kubectl does: those of one namespace, or all.
    pub async fn drain(
        &self,
        namespace: Option<&str>,
        options: &drain::Options,
        deadline: Instant,
    ) -> kube::Result<Drained> {
        self.evict_all(namespace, options, deadline, Some(deadline)).await
    }

    /// Asks again until `deadline`, and waits for the pods to go only if there is a `gone_by`.
    pub async fn evict_all(
        &self,
        namespace: Option<&str>,
        options: &drain::Options,
        deadline: Instant,
        gone_by: Option<Instant>,
    ) -> kube::Result<Drained> {
        let is_ready = node::is_ready(&self.api().get(self.name).await?);
        let api = namespace.map_or_else(
            || Api::<Pod>::all(self.client.clone()),
            |name| Api::namespaced(self.client.clone(), name),
        );
        let pods = api
            .list(&ListParams::default().fields(&format!("spec.nodeName={}", self.name)))
            .await?;
        let plan = match drain::plan(&pods.iter().collect::<Vec<&Pod>>(), options) {
            Ok(plan) => plan,
            Err(blockers) => {
                return Ok(Drained {
                    failures: vec![blockers.0],
                    ..Drained::default()
                });
            }
        };
        let mut drained = Drained {
            lines: plan.skipped.iter().map(|name| format!("pod/{name} skipped")).collect(),
            ..Drained::default()
        };
        let evictions = join_all(plan.evict.iter().map(|pod| self.evict(pod, options, deadline))).await;
        for (pod, eviction) in plan.evict.into_iter().zip(evictions) {
            let name = pod.name_any();
            if let Err(error) = eviction {
                drained
                    .failures
                    .push(format!("pod/{name}: {}", cluster::explain(&error)));
                continue;
            }
            drained.evicted.push(pod.metadata.clone());
            if !is_ready && !pod::has_finished(pod) {
                // No kubelet will confirm it, and its controller has already made a replacement.
                drained.lines.push(format!(
                    "pod/{name} evicted; it stays Terminating while the node is NotReady"
                ));
            } else if self.wait_until_gone(pod, gone_by).await {
                drained.lines.push(format!("pod/{name} evicted"));
            } else {
                drained
                    .failures
                    .push(format!("pod/{name} was evicted, but has not gone in time"));
            }
        }
        Ok(drained)
    }

    pub async fn evict(&self, pod: &Pod, options: &drain::Options, deadline: Instant) -> kube::Result<()> {
        let api = Api::<Pod>::namespaced(self.client.clone(), &pod.namespace().unwrap_or_default());
        let only_this = DeleteParams::default().preconditions(Preconditions {
            uid: pod.uid(),
            resource_version: None,
        });
        let delete_options = Some(DeleteParams {
            grace_period_seconds: options.grace_for(pod),
            ..only_this
        });
        let params = EvictParams {
            delete_options,
            ..EvictParams::default()
        };
        let name = pod.name_any();
        let attempt = || async {
            let Err(error) = api.evict(&name, &params).await else {
                return Ok(());
            };
            match cluster::refusal_code(&error) {
                Some(404) => Ok(()),
                // Either another pod has taken its name, or its budget was being written at that moment.
                Some(409) if self.is_gone(pod) => Ok(()),
                _ => Err(error),
            }
        };
        // A disruption budget may allow it later. Two budgets on one pod give 500, and never will.
        let may_pass = |error: &kube::Error| matches!(cluster::refusal_code(error), Some(409 | 429));
        attempt
            .retry(ConstantBuilder::new().with_delay(RETRY_EVERY).without_max_times())
            .when(|error| may_pass(error) && Instant::now() + RETRY_EVERY < deadline)
            .await
    }

    fn is_gone(&self, pod: &Pod) -> bool {
        let now = self
            .caches
            .pods
            .get(&pod.namespace().unwrap_or_default(), &pod.name_any());
        self.caches.check_fresh().is_ok() && now.is_none_or(|now| now.uid() != pod.uid())
    }

    async fn wait_until_gone(&self, pod: &Pod, deadline: Option<Instant>) -> bool {
        let Some(deadline) = deadline else { return true };
        cluster::until(deadline, || self.is_gone(pod).then_some(()).ok_or(()))
            .await
            .is_ok()
    }
}
