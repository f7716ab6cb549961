//! Finds the machines that have no record, and the records that have no machine.

use std::collections::BTreeSet;

use anyhow::Result;

use super::Controller;
use crate::{
    autoscaler::rules,
    node_pools::machine_group::{Failure, FailureCode, Machine, MachineGroup, MachinePhase},
    objects::health::node,
    util::clock::Time,
};

impl Controller {
    pub(super) async fn sweep(&self) -> Result<()> {
        let before = self.group.latest();
        let Some(found) = self.machines.list().await? else {
            return Ok(());
        };
        let alive = BTreeSet::from_iter(found.iter().map(|it| &it.record.instance));
        for (name, record) in rules::records(&before)
            .iter()
            .filter(|(_, record)| record.phase == MachinePhase::Running)
        {
            let is_silent =
                || async { anyhow::Ok(self.own_node(name, record).await?.is_none_or(|it| !node::is_ready(&it))) };
            if !alive.contains(&record.instance) && self.record_of(name).as_ref() == Some(record) && is_silent().await?
            {
                let failure = Failure {
                    code: FailureCode::Lost,
                    message: "its instance has gone".to_owned(),
                };
                self.store(
                    name,
                    &Machine {
                        phase: MachinePhase::Removing,
                        failure: Some(failure),
                        ..record.clone()
                    },
                )
                .await?;
            }
        }
        let has_a_record = |name: &str, instance: &Option<String>| {
            let records = [rules::records(&before).get(name).cloned(), self.record_of(name)];
            records
                .iter()
                .flatten()
                .any(|record| record.instance == *instance || record.phase == MachinePhase::Launching)
        };
        for stray in found.iter().filter(|it| !has_a_record(&it.name, &it.record.instance)) {
            match Some(&stray.group_uid) == before.metadata.uid.as_ref() {
                true => self.machines.terminate(&stray.record).await?,
                // The resource was lost, as by a removal of the CRDs. The machine may be running pods.
                false => self.adopt(&stray.name, &stray.record).await?,
            }
        }
        Ok(())
    }

    async fn adopt(&self, name: &str, record: &Machine) -> Result<()> {
        let number_after = |prefix: &str| {
            name.strip_prefix(&format!("{}-{prefix}-", self.group.name))?
                .parse::<i32>()
                .ok()
        };
        let (worker, control_plane) = (
            number_after(&self.config.managed_name_prefix),
            number_after(&self.config.controlplane_name_prefix),
        );
        let with_it = |group: &MachineGroup| {
            let mut spec = group.spec.clone();
            spec.workers = spec.workers.max(worker.unwrap_or(0));
            spec.control_planes = spec.control_planes.max(control_plane.unwrap_or(0));
            if worker.or(control_plane).is_none() {
                spec.machines.entry(name.to_owned()).or_default();
            }
            Ok(spec)
        };
        let phase = if self.own_node(name, record).await?.is_some() {
            MachinePhase::Running
        } else {
            MachinePhase::Joining
        };
        self.group.change_spec(with_it).await?;
        self.store(
            name,
            &Machine {
                phase,
                since: Time::now(),
                control_plane: control_plane.is_some(),
                ..record.clone()
            },
        )
        .await
    }
}
