//! One MachineGroup as last read or written. A call is answered from it, and never waits for a machine.

use std::sync::Arc;

use anyhow::Result;
use kube::{
    Api, Client, ResourceExt,
    api::{Patch, PatchParams, PostParams},
};
use parking_lot::RwLock;
use serde_json::{Value, json};
use tokio::sync::Mutex;

use crate::{
    cluster::{self, KubeContext},
    node_pools::machine_group::{Machine, MachineGroup, MachineGroupSpec},
};

const MAX_CONFLICTS: usize = 5;

enum Write {
    Spec(MachineGroupSpec),
    Records(Value),
}

pub struct Group {
    pub name: String,
    api: Api<MachineGroup>,
    latest: RwLock<Arc<MachineGroup>>,
    /// Held through each request, so that `latest` never goes back.
    turn: Mutex<()>,
    /// Records queue here first, so that a caller's change waits for one of them at most.
    record_turn: Mutex<()>,
}

impl Group {
    pub async fn open(client: &Client, name: &str) -> Result<Self> {
        let empty = MachineGroup::new(name, MachineGroupSpec::default());
        let group = Self {
            name: name.to_owned(),
            api: Api::all(client.clone()),
            latest: RwLock::new(Arc::new(empty)),
            turn: Mutex::default(),
            record_turn: Mutex::default(),
        };
        group.refresh().await.map(|_| group)
    }

    pub fn latest(&self) -> Arc<MachineGroup> {
        self.latest.read().clone()
    }

    pub async fn refresh(&self) -> Result<Arc<MachineGroup>> {
        let _turn = self.turn.lock().await;
        self.read().await
    }

    /// Creates the resource if it is missing.
    async fn read(&self) -> Result<Arc<MachineGroup>> {
        let found = match self.api.get_opt(&self.name).await.doing("reading the machine group")? {
            Some(found) => found,
            None => {
                let empty = MachineGroup::new(&self.name, MachineGroupSpec::default());
                self.api
                    .create(&PostParams::default(), &empty)
                    .await
                    .doing("creating the machine group")?
            }
        };
        Ok(self.keep(found))
    }

    fn keep(&self, mut group: MachineGroup) -> Arc<MachineGroup> {
        group.metadata.managed_fields = None;
        let group = Arc::new(group);
        *self.latest.write() = group.clone();
        group
    }

    /// `change` sees the resource as it is stored, and is asked again if someone else writes first.
    pub async fn change_spec(&self, change: impl Fn(&MachineGroup) -> Result<MachineGroupSpec>) -> Result<()> {
        self.write(|old| Ok(Write::Spec(change(old)?))).await
    }

    /// The same for one machine's record. `None` removes it.
    pub async fn record(&self, name: &str, change: impl Fn(&MachineGroup) -> Result<Option<Machine>>) -> Result<()> {
        let write = |old: &MachineGroup| {
            let (before, mut record) = (json!(super::rules::records(old).get(name)), json!(change(old)?));
            // A merge patch keeps what it does not name.
            if let Some((before, fields)) = before.as_object().zip(record.as_object_mut()) {
                for key in before.keys() {
                    fields.entry(key).or_insert(Value::Null);
                }
            }
            Ok(Write::Records(json!({name: record})))
        };
        let _turn = self.record_turn.lock().await;
        self.write(write).await
    }

    async fn write(&self, change: impl Fn(&MachineGroup) -> Result<Write>) -> Result<()> {
        let _turn = self.turn.lock().await;
        let (mut old, mut conflicts) = (self.latest(), 0);
        loop {
            let written = match change(&old)? {
                Write::Spec(spec) => {
                    let new = MachineGroup {
                        spec,
                        metadata: old.metadata.clone(),
                        status: None,
                    };
                    self.api.replace(&self.name, &PostParams::default(), &new).await
                }
                Write::Records(machines) => {
                    let patch = json!({"metadata": {"resourceVersion": old.resource_version()}, "status": {"machines": machines}});
                    self.api
                        .patch_status(&self.name, &PatchParams::default(), &Patch::Merge(patch))
                        .await
                }
            };
            match written {
                Err(error) if cluster::refusal_code(&error) == Some(409) && conflicts < MAX_CONFLICTS => {
                    (old, conflicts) = (self.read().await?, conflicts + 1);
                }
                written => {
                    return written
                        .doing("writing the machine group")
                        .map(|new| drop(self.keep(new)));
                }
            }
        }
    }
}
