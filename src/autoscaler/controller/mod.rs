//! Makes and removes one group's machines. Each stage is stored before it begins, and is safe to repeat.
//!
//! ```text
//! Launching ─▶ Joining ─▶ Running ─▶ Removing ─▶ gone, or Failed if it is still wanted
//! ```

mod sweep;

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use anyhow::{Context, Result, anyhow, ensure};
use futures::{StreamExt, future::LocalBoxFuture, stream::FuturesUnordered};
use k8s_openapi::api::core::v1::Node;
use kube::{
    Api, Client, ResourceExt,
    api::{DeleteParams, Patch, PatchParams},
};
use russh::keys::PrivateKey;
use serde_json::json;
use tokio::time::{Instant, MissedTickBehavior, interval, sleep, timeout_at};

use super::{
    config::Config,
    group::Group,
    join,
    machines::{Launch, Machines},
    rules::{self, Order, Role, Task},
    ssh::Session,
};
use crate::{
    cluster::{self, KubeContext},
    node_pools::machine_group::{Failure, FailureCode, Machine, MachineGroup, MachinePhase},
    objects::health::node,
    util::{clock::Time, input},
};

const CHECK_EVERY: Duration = Duration::from_secs(1);
const RETRY_AFTER: Duration = Duration::from_secs(5);
const SWEEP_EVERY: Duration = Duration::from_secs(120);
/// A program that was down past a machine's time must not remove one that it has had no time to see come up.
const RESUME_LIMIT: Duration = Duration::from_secs(60);
/// Of removals at once.
const MAX_TASKS: usize = 120;

pub struct Controller {
    pub config: Arc<Config>,
    pub client: Client,
    pub group: Arc<Group>,
    pub machines: Box<dyn Machines>,
    pub ssh_key: Option<Arc<PrivateKey>>,
}

impl Controller {
    /// Runs for ever.
    pub async fn run(self) -> Result<()> {
        let sweep = async || self.sweep().await.inspect_err(|error| self.warn("", error)).is_ok();
        // First, so that a machine whose record was lost is not made again.
        let mut was_swept = sweep().await;
        let sweeping = async {
            loop {
                sleep(if was_swept { SWEEP_EVERY } else { RETRY_AFTER * 3 }).await;
                was_swept = sweep().await;
            }
        };
        tokio::select! { never = sweeping => never, never = self.work() => never }
    }

    async fn work(&self) -> Result<()> {
        let mut busy = BTreeSet::new();
        // `None` is the end of a reading. It is polled with the tasks, since they take turns with it to reach the group.
        let mut running: FuturesUnordered<LocalBoxFuture<'_, Option<String>>> = FuturesUnordered::new();
        let mut ticks = interval(CHECK_EVERY);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut is_reading = false;
        loop {
            tokio::select! {
                _ = ticks.tick(), if !is_reading => {
                    is_reading = true;
                    running.push(Box::pin(async { self.group.refresh().await.inspect_err(|error| self.warn("", error)).ok().and(None) }));
                }
                Some(ended) = running.next() => match ended {
                    Some(name) => drop(busy.remove(&name)),
                    None => {
                        is_reading = false;
                        for task in rules::tasks(&self.config, &self.group.latest(), Time::now()) {
                            if busy.len() < MAX_TASKS && busy.insert(task.name().to_owned()) {
                                running.push(Box::pin(self.perform(task)));
                            }
                        }
                    }
                },
            }
        }
    }

    async fn perform(&self, task: Task) -> Option<String> {
        let outcome = match &task {
            Task::Create(order) => self.create(order).await,
            Task::Remove(name) => self.remove(name).await,
            Task::Forget(name) => self.forget(name).await,
        };
        if let Err(error) = outcome {
            self.warn(task.name(), &error);
            sleep(RETRY_AFTER).await;
        }
        Some(task.name().to_owned())
    }

    fn warn(&self, machine: &str, error: &anyhow::Error) {
        tracing::warn!(group = self.group.name, machine, "{error:#}");
    }

    fn record_of(&self, name: &str) -> Option<Machine> {
        rules::records(&self.group.latest()).get(name).cloned()
    }

    async fn store(&self, name: &str, record: &Machine) -> Result<()> {
        self.group.record(name, |_| Ok(Some(record.clone()))).await?;
        let failure = record.failure.as_ref().map(Failure::to_string);
        tracing::info!(group = self.group.name, machine = name, phase = ?record.phase, instance = record.instance, failure);
        Ok(())
    }

    fn nodes(&self) -> Api<Node> {
        Api::all(self.client.clone())
    }

    /// Stores the first record, with the host that it takes or with why it is refused.
    async fn begin(&self, order: &Order) -> Result<()> {
        let namesake = self
            .nodes()
            .get_metadata_opt(&order.name)
            .await
            .doing("looking for its name")?;
        let first = |group: &_| {
            ensure!(
                !rules::records(group).contains_key(&order.name),
                "another program has begun it"
            );
            let is_free = namesake.as_ref().map_or(Ok(()), |_| {
                Err(rules::refused("a Node has this name already".to_owned()))
            });
            let reserved = is_free
                .and(rules::admit(&self.config, group, order))
                .and_then(|()| self.machines.reserve(group));
            let record = Machine {
                since: Time::now(),
                control_plane: order.role == Role::ControlPlane,
                ..Machine::default()
            };
            Ok(Some(match reserved {
                Ok(instance) => Machine { instance, ..record },
                Err(failure) => Machine {
                    phase: MachinePhase::Failed,
                    failure: Some(failure),
                    ..record
                },
            }))
        };
        self.group.record(&order.name, first).await
    }

    async fn create(&self, order: &Order) -> Result<()> {
        if self.record_of(&order.name).is_none() {
            self.begin(order).await?;
        }
        let Some(record) = self.record_of(&order.name).filter(|record| record.failure.is_none()) else {
            return Ok(());
        };
        let limit = self.config.join_timeout.0;
        let deadline = Instant::now() + (record.since + limit).since(Time::now()).max(RESUME_LIMIT.min(limit));
        let mut last_error = "it was not done in time".to_owned();
        let trying = async {
            loop {
                match self.bring_up(order).await.map_err(anyhow::Error::downcast::<Failure>) {
                    Ok(()) => return None,
                    Err(Ok(failure)) => return Some(failure),
                    Err(Err(error)) => last_error = format!("{error:#}"),
                }
                tracing::info!(
                    group = self.group.name,
                    machine = order.name,
                    "trying again: {last_error}"
                );
                sleep(RETRY_AFTER).await;
            }
        };
        let outcome = tokio::select! {
            outcome = timeout_at(deadline, trying) => outcome,
            () = self.withdrawal(&order.name) => return Ok(()),
        };
        let late = |_| {
            Some(Failure {
                code: FailureCode::NeverJoined,
                message: format!("after {}: {last_error}", self.config.join_timeout),
            })
        };
        let Some(mut failure) = outcome.unwrap_or_else(late) else {
            return Ok(());
        };
        failure.message = input::clip(&failure.message, 400);
        // A write that was cut off may have been stored.
        self.group.refresh().await?;
        let record = self.record_of(&order.name).unwrap_or(record);
        self.store(
            &order.name,
            &Machine {
                phase: MachinePhase::Removing,
                failure: Some(failure),
                ..record
            },
        )
        .await
    }

    async fn withdrawal(&self, name: &str) {
        while self.is_wanted(name) {
            sleep(CHECK_EVERY).await;
        }
    }

    fn is_wanted(&self, name: &str) -> bool {
        let group = self.group.latest();
        group.spec.machines.contains_key(name) || rules::orders(&self.config, &group).contains_key(name)
    }

    /// An error that is no [`Failure`] may pass.
    async fn bring_up(&self, order: &Order) -> Result<()> {
        let (name, mut record) = (&order.name, self.record_of(&order.name).context("its record has gone")?);
        while record.phase == MachinePhase::Launching {
            let group_uid = self.group.latest().uid().unwrap_or_default();
            match self.machines.launch(order, &record, &group_uid).await? {
                Launch::Done(launched) => {
                    record = Machine {
                        phase: MachinePhase::Joining,
                        ..launched
                    }
                }
                Launch::TryTheNextSubnet => record.attempt += 1,
            }
            self.store(name, &record).await?;
        }
        self.machines.publish(name, &record).await?;
        if self.own_node(name, &record).await?.is_none() {
            let wait = cluster::after(self.config.ssh.wait_ssh_ready_seconds.into());
            let session = Session::open_by(wait, &self.config.ssh, self.ssh_key.as_ref(), || {
                self.machines.endpoint(&record)
            })
            .await?;
            join::join(
                &self.config,
                &session,
                order,
                record.provider_id.as_deref().unwrap_or_default(),
            )
            .await?;
        }
        let has_registered = || async {
            self.own_node(name, &record)
                .await?
                .context("its Node has not registered")
        };
        cluster::poll(cluster::after(20), CHECK_EVERY, has_registered).await?;
        let labels = json!({"metadata": {"labels": rules::node_labels(&self.config, &self.group.name, &order.wanted)}});
        self.nodes()
            .patch(name, &PatchParams::default(), &Patch::Merge(labels))
            .await
            .doing("labelling its Node")?;
        let is_ready = || async {
            self.own_node(name, &record)
                .await?
                .filter(node::is_ready)
                .context("its Node is not Ready")
        };
        cluster::poll(cluster::after(20), CHECK_EVERY, is_ready).await?;
        self.store(
            name,
            &Machine {
                phase: MachinePhase::Running,
                ..record
            },
        )
        .await
    }

    /// Never another machine's Node of the same name.
    async fn own_node(&self, name: &str, record: &Machine) -> Result<Option<Node>> {
        let found = self.nodes().get_opt(name).await.doing("reading its Node")?;
        let id_of = |found: &Node| found.spec.as_ref()?.provider_id.clone();
        Ok(found.filter(|found| record.provider_id.is_some() && id_of(found) == record.provider_id))
    }

    async fn remove(&self, name: &str) -> Result<()> {
        let Some(mut record) = self.record_of(name) else {
            return Ok(());
        };
        if record.phase != MachinePhase::Failed {
            let own = self.own_node(name, &record).await?;
            // A pool and cluster-autoscaler drain a node before they let go of it. Nothing drains a kept one.
            let is_kept = [&self.config.managed_name_prefix, &self.config.controlplane_name_prefix]
                .iter()
                .any(|prefix| name.starts_with(&format!("{}-{prefix}-", self.group.name)));
            if is_kept && record.phase == MachinePhase::Running && own.as_ref().is_some_and(|it| !node::is_cordoned(it))
            {
                return Err(anyhow!("it stays until it has been drained: kubectl drain {name}"));
            }
            record.phase = MachinePhase::Removing;
            self.store(name, &record).await?;
            // The machine goes first: its kubelet could otherwise register the Node again.
            self.machines.remove(name, &record).await?;
            if self.own_node(name, &record).await?.is_some() {
                self.nodes()
                    .delete_opt(name, &DeleteParams::default())
                    .await
                    .doing("deleting its Node")?;
            }
        }
        if record.failure.is_some() && self.is_wanted(name) {
            let failed = Machine {
                phase: MachinePhase::Failed,
                since: Time::now(),
                instance: None,
                address: None,
                ..record
            };
            return self.store(name, &failed).await;
        }
        self.group.record(name, |_| Ok(None)).await
    }

    async fn forget(&self, name: &str) -> Result<()> {
        let without_it = |group: &MachineGroup| {
            let mut spec = group.spec.clone();
            spec.machines.remove(name);
            Ok(spec)
        };
        self.group.change_spec(without_it).await?;
        self.group.record(name, |_| Ok(None)).await
    }
}
