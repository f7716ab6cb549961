//! A live namespace, with the caller's own rights.

mod diagnosis;
mod faults;
mod pause;
mod repairs;

use std::{sync::Arc, time::Duration};

pub use faults::FaultRequest;
use k8s_openapi::api::core::v1::{Namespace, ObjectReference};
use serde::Deserialize;
use serde_json::Value;
use tokio::time::Instant;

use super::{
    Caller, Error,
    access::{Authorizer, Right},
    await_fresh,
};
use crate::{
    actions::{
        self, Actor,
        types::{Action, Effect, Move, Scope},
    },
    cluster::{
        self, Cluster, EventNote,
        caches::Write,
        telemetry::{self, Census},
    },
    episodes::{crd::Episode, types::StepInfo},
    faults::crd::Fault,
    objects::{
        health::report,
        labels, namespaces,
        snapshot::{Probes, Shared, Snapshot},
    },
    observation::{self, types::Observation},
    server::types::live::{ActionOutcome, LiveObservation, NamespaceHealth, WorkloadHealth},
    util::{
        clock::Time,
        input::{self, Invalid},
    },
};

const ACTION_LIMIT: Duration = Duration::from_secs(30);
const FIRST_LIST_LIMIT: Duration = Duration::from_secs(10);

/// Each resource that an observation shows beside pods, and how it is left out.
type Part = (&'static str, &'static str, fn(&mut Snapshot));
const PARTS: [Part; 9] = [
    ("", "nodes", |snapshot| {
        snapshot.nodes.clear();
        snapshot
            .events
            .retain(|event| event.involved_object.kind.as_deref() != Some("Node"));
    }),
    ("apps", "deployments", |snapshot| snapshot.deployments.clear()),
    ("apps", "statefulsets", |snapshot| snapshot.statefulsets.clear()),
    ("", "services", |snapshot| snapshot.services.clear()),
    ("discovery.k8s.io", "endpointslices", |snapshot| {
        snapshot.endpoint_slices.clear()
    }),
    ("", "configmaps", |snapshot| snapshot.configmaps.clear()),
    ("autoscaling", "horizontalpodautoscalers", |snapshot| {
        snapshot.hpas.clear()
    }),
    ("autoscaling.stackable.tech", "stackablescalers", |snapshot| {
        snapshot.scalers.clear()
    }),
    ("", "events", |snapshot| snapshot.events.clear()),
];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ActionBody {
    action: Value,
    #[serde(default)]
    dry_run: bool,
}

pub struct LiveService {
    cluster: Arc<Cluster>,
    access: Arc<Authorizer>,
}

impl LiveService {
    pub fn new(cluster: Arc<Cluster>, access: Arc<Authorizer>) -> Self {
        Self { cluster, access }
    }

    /// Also waits for the ConfigMaps and Events of a namespace that was not in use. Not every caller needs them.
    async fn live_namespace(&self, caller: &Caller, name: &str, right: Right<'_>) -> Result<Shared<Namespace>, Error> {
        let found = self.find_namespace(caller, name, right).await?;
        cluster::until(Instant::now() + FIRST_LIST_LIMIT, || self.cluster.caches.snapshot(name))
            .await
            .ok();
        Ok(found)
    }

    /// The right is checked first, so that a stranger cannot tell which namespaces exist.
    async fn find_namespace(&self, caller: &Caller, name: &str, right: Right<'_>) -> Result<Shared<Namespace>, Error> {
        let missing = || Error::NotFound(format!("no namespace {:?}", input::clip(name, 80)));
        if !labels::is_object_name(name) {
            return Err(missing());
        }
        self.access.require(caller, right).await?;
        await_fresh(&self.cluster).await?;
        self.cluster.caches.namespaces.get("", name).ok_or_else(missing)
    }

    /// What the caller may see of the namespace, and the resources that were left out.
    pub(super) async fn visible(&self, caller: &Caller, namespace: &str) -> Result<(Snapshot, Vec<String>), Error> {
        self.live_namespace(caller, namespace, Right::ReadPods(namespace))
            .await?;
        let reviews = PARTS.map(|(group, resource, _)| {
            let namespace = if resource == "nodes" { "" } else { namespace };
            self.access.may(
                caller,
                Right::On {
                    verb: "list",
                    group,
                    resource,
                    namespace,
                },
            )
        });
        let allowed = futures::future::try_join_all(reviews).await?;
        let (mut snapshot, mut withheld) = (self.cluster.caches.snapshot(namespace)?, Vec::new());
        for ((_, resource, leave_out), _) in PARTS.into_iter().zip(allowed).filter(|(_, allowed)| !allowed) {
            leave_out(&mut snapshot);
            withheld.push(resource.to_owned());
        }
        Ok((snapshot, withheld))
    }

    pub async fn live_observation(&self, caller: &Caller, namespace: &str) -> Result<LiveObservation, Error> {
        let (snapshot, withheld) = self.visible(caller, namespace).await?;
        let usage = self.cluster.usage.latest();
        Ok(LiveObservation {
            observation: Observation {
                alerts: self.cluster.alerts.of(namespace),
                ..observation::build(&snapshot, &usage, &Probes::default(), Time::default())
            },
            withheld,
        })
    }

    /// Needs the right to both kinds of workload: a verdict on some of them could pass for one on all.
    pub async fn live_health(&self, caller: &Caller, namespace: &str) -> Result<NamespaceHealth, Error> {
        self.find_namespace(caller, namespace, Right::ReadPods(namespace))
            .await?;
        for resource in ["deployments", "statefulsets"] {
            self.access
                .require(
                    caller,
                    Right::On {
                        verb: "list",
                        group: "apps",
                        resource,
                        namespace,
                    },
                )
                .await?;
        }
        let snapshot = self.cluster.caches.workloads(namespace, Duration::ZERO)?;
        let rows = report::rows(&snapshot, &report::Options::default()).into_iter();
        let workloads = rows.map(|row| WorkloadHealth {
            kind: row.kind,
            name: row.name,
            health: row.health,
        });
        Ok(NamespaceHealth::of(namespace, workloads.collect()))
    }

    pub async fn live_action(&self, caller: &Caller, namespace: &str, body: &Value) -> Result<ActionOutcome, Error> {
        let found = self
            .live_namespace(caller, namespace, Right::ReadPods(namespace))
            .await?;
        self.check_no_episode(caller, &found)?;
        let ActionBody { action, dry_run } = input::decode(body)?;
        let action = Move::parse(&action).map_err(|invalid| invalid.within("action"))?.action;
        if action.scope() == Scope::Episode {
            return Err(Invalid::new("action.action_type", "wait and submit are for episodes").into());
        }
        if action.effect() != Effect::Read {
            namespaces::may_change(&found).map_err(|refusal| Error::Forbidden(refusal.0))?;
        }
        let (cluster, caller, namespace) = (self.cluster.clone(), caller.clone(), namespace.to_owned());
        // In a task of its own, so that a client that hangs up does not leave a change without its Event.
        let task = tokio::spawn(async move { act(&cluster, &caller, &namespace, &action, dry_run).await });
        task.await
            .map_err(|error| anyhow::anyhow!("the action failed: {error}"))?
    }

    /// What is done in an episode is counted in steps.
    fn check_no_episode(&self, caller: &Caller, namespace: &Namespace) -> Result<(), Error> {
        let episodes = self
            .cluster
            .caches
            .of::<Episode>()
            .list(&self.cluster.settings.namespace);
        if labels::is_true(&namespace.metadata, labels::EPISODE)
            || episodes.iter().any(|episode| self.access.is_its_agent(caller, episode))
        {
            return Err(Error::Conflict(
                "an episode is played by its steps, at /v1/episodes/{id}/step".to_owned(),
            ));
        }
        Ok(())
    }

    /// The counts of faults by type would tell an episode what it is up against, so they take a right of their own.
    pub async fn metrics_page(&self, caller: &Caller, is_leader: bool) -> Result<String, Error> {
        self.access.require(caller, Right::Metrics).await?;
        let caches = &self.cluster.caches;
        let census = Census {
            is_leader,
            caches_are_fresh: caches.check_fresh().is_ok(),
            faults: caches
                .of::<Fault>()
                .all()
                .iter()
                .map(|fault| format!("{:?}", fault.phase()))
                .collect(),
            episodes: caches
                .of::<Episode>()
                .all()
                .iter()
                .map(|episode| format!("{:?}", episode.phase()))
                .collect(),
        };
        Ok(telemetry::render(&census).map_err(anyhow::Error::from)?)
    }
}

async fn act(
    cluster: &cluster::Cluster,
    caller: &Caller,
    namespace: &str,
    action: &Action,
    dry_run: bool,
) -> Result<ActionOutcome, Error> {
    let mut actor = Actor {
        cluster,
        client: cluster.callers.with_token(&caller.token)?,
        namespace,
        may_write_nodes: true,
        since: Time::default(),
        hidden_before: None,
        deadline: Instant::now() + ACTION_LIMIT,
        writes: Vec::new(),
        exit_code: None,
    };
    let outcome = if dry_run {
        actor.perform_dry_run(action).await
    } else {
        actor.perform(action).await
    };
    if !dry_run {
        for write in &actor.writes {
            let note = EventNote::Normal("Action", format!("{} by {}", action.summary(), caller.name()));
            cluster.announce_about(reference(write), note).await;
        }
        actor.await_caches(cluster::after(2)).await;
    }
    let (label, info) = match outcome {
        Ok(output) => (
            if dry_run { "dry_run" } else { "done" },
            StepInfo {
                output: Some(output),
                exit_code: actor.exit_code,
                ..StepInfo::default()
            },
        ),
        Err(actions::Error::Refused(why)) => (
            "refused",
            StepInfo {
                error: Some(input::clip(&why, 4000)),
                ..StepInfo::default()
            },
        ),
        Err(actions::Error::Unavailable(why)) => {
            tracing::warn!(caller = caller.name(), namespace, action = action.summary(), "{why}");
            return Err(anyhow::anyhow!("{why}; the action may or may not have taken effect").into());
        }
    };
    telemetry::count_action(action.action_type(), label);
    let name = |write: &Write| format!("{}/{}", write.kind, write.metadata.name.as_deref().unwrap_or_default());
    Ok(ActionOutcome {
        dry_run,
        changed: actor.writes.iter().map(name).collect(),
        info,
    })
}

fn reference(Write { kind, metadata, .. }: &Write) -> ObjectReference {
    ObjectReference {
        api_version: Some(kind.api_version.to_owned()),
        kind: Some(kind.name.to_owned()),
        name: metadata.name.clone(),
        namespace: metadata.namespace.clone(),
        uid: metadata.uid.clone(),
        ..ObjectReference::default()
    }
}
