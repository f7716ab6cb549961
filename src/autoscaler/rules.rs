//! Which machines are wanted, what is next for each, and how cluster-autoscaler's requests change that.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use kube::ResourceExt;

use super::config::{Config, MachineType};
use crate::{
    node_pools::{
        crd::MACHINE_TYPE,
        machine_group::{Failure, FailureCode, Machine, MachineGroup, MachineGroupSpec, MachinePhase, Wanted},
    },
    objects::labels,
    util::{clock::Time, error::Refusal, input},
};

const GROUP_LABEL: &str = "breakfix.dev/machine-group";
/// A caller has this long to learn of a failure. Then the request is forgotten or, for a kept node, tried again.
const FAILURE_KEPT_FOR: Duration = Duration::from_secs(300);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Scaled,
    KeptWorker,
    ControlPlane,
}

/// One wanted machine.
#[derive(Clone, Debug, PartialEq)]
pub struct Order {
    pub name: String,
    pub role: Role,
    pub wanted: Wanted,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Task {
    /// From wherever its record stands.
    Create(Order),
    Remove(String),
    /// Its failure is old.
    Forget(String),
}

impl Task {
    pub fn name(&self) -> &str {
        match self {
            Self::Create(Order { name, .. }) | Self::Remove(name) | Self::Forget(name) => name,
        }
    }
}

pub fn node_name(group: &str, prefix: &str, number: i64) -> String {
    format!("{group}-{prefix}-{number}")
}

pub fn records(group: &MachineGroup) -> &BTreeMap<String, Machine> {
    static NONE: BTreeMap<String, Machine> = BTreeMap::new();
    group.status.as_ref().map_or(&NONE, |status| &status.machines)
}

/// A machine's id until it has one from its provider.
pub fn placeholder_id(group: &str, name: &str) -> String {
    format!("breakfix://{group}/{name}")
}

pub fn orders(config: &Config, group: &MachineGroup) -> BTreeMap<String, Order> {
    let order = |name: String, role, wanted| (name.clone(), Order { name, role, wanted });
    let kept = |prefix: &str, count: i32, role| {
        Vec::from_iter((1..=count).map(|number| {
            order(
                node_name(&group.name_any(), prefix, number.into()),
                role,
                Wanted::default(),
            )
        }))
    };
    let scaled = group
        .spec
        .machines
        .iter()
        .map(|(name, wanted)| order(name.clone(), Role::Scaled, wanted.clone()));
    scaled
        .chain(kept(&config.managed_name_prefix, group.spec.workers, Role::KeptWorker))
        .chain(kept(
            &config.controlplane_name_prefix,
            group.spec.control_planes,
            Role::ControlPlane,
        ))
        .collect()
}

/// What is to be done now. Machines that are on their way count against `maxNode-per-cycle`.
pub fn tasks(config: &Config, group: &MachineGroup, now: Time) -> Vec<Task> {
    let (mut orders, mut tasks) = (orders(config, group), Vec::new());
    for (name, record) in records(group) {
        match (orders.remove(name), record.phase) {
            (None, _) | (_, MachinePhase::Removing) => tasks.push(Task::Remove(name.clone())),
            (Some(order), MachinePhase::Launching | MachinePhase::Joining) => tasks.push(Task::Create(order)),
            (_, MachinePhase::Failed) if now.since(record.since) >= FAILURE_KEPT_FOR => {
                tasks.push(Task::Forget(name.clone()))
            }
            (_, MachinePhase::Failed | MachinePhase::Running) => {}
        }
    }
    let under_way = Vec::from_iter(tasks.iter().filter_map(|task| {
        if let Task::Create(order) = task {
            Some(order.role)
        } else {
            None
        }
    }));
    // etcd takes one new member at a time.
    let mut has_a_new_member = under_way.contains(&Role::ControlPlane);
    let may_begin = |order: &Order| order.role != Role::ControlPlane || !std::mem::replace(&mut has_a_new_member, true);
    let room = usize::from(config.max_node_per_cycle).saturating_sub(under_way.len());
    tasks.extend(orders.into_values().filter(may_begin).take(room).map(Task::Create));
    tasks
}

pub fn machine_type<'a>(config: &'a Config, wanted: &'a Wanted) -> Result<(&'a str, &'a MachineType), Failure> {
    let name = wanted.machine_type.as_ref().unwrap_or(&config.default_machine);
    let unknown = || {
        refused(input::unknown(
            "machine type",
            name,
            &Vec::from_iter(config.machines.keys()),
        ))
    };
    Ok((name, config.machines.get(name).ok_or_else(unknown)?))
}

pub fn refused(message: String) -> Failure {
    Failure {
        code: FailureCode::Refused,
        message,
    }
}

/// Checked for whoever wrote the order, before anything is launched.
pub fn admit(config: &Config, group: &MachineGroup, order: &Order) -> Result<(), Failure> {
    if !labels::is_object_name(&order.name) || order.name.len() > 63 {
        return Err(refused("its name is no host name".to_owned()));
    }
    let (name, machine) = machine_type(config, &order.wanted)?;
    let is_alive = |name: &&String| records(group).get(*name).is_some_and(|record| record.failure.is_none());
    if order.role == Role::Scaled && group.spec.machines.keys().filter(is_alive).count() >= config.max_node.into() {
        return Err(refused(format!(
            "the group has its maxNode of {} already",
            config.max_node
        )));
    }
    if order.role == Role::Scaled && order.wanted.pool.is_none() {
        return Ok(());
    }
    let (least, most) = (&config.managednodes_limits.min, &config.managednodes_limits.max);
    let disk = config.disk(&group.name_any(), machine).1.unwrap_or(0);
    for (what, value, least, most) in [
        ("cpu", machine.vcpus, least.cpu, most.cpu),
        ("memory", machine.memsize, least.memory, most.memory),
        ("disk", disk, least.disk, most.disk),
    ] {
        if !(least.unwrap_or(0)..=most.unwrap_or(u32::MAX)).contains(&value) {
            return Err(refused(format!(
                "the {what} of machine type {name} is outside managednodes-limits"
            )));
        }
    }
    Ok(())
}

pub fn node_labels(config: &Config, group: &str, wanted: &Wanted) -> BTreeMap<String, String> {
    let mut all = config.node_labels.clone();
    let machine_type = wanted.machine_type.as_ref().unwrap_or(&config.default_machine);
    all.extend(
        [GROUP_LABEL, MACHINE_TYPE]
            .map(str::to_owned)
            .into_iter()
            .zip([group.to_owned(), machine_type.clone()]),
    );
    all.extend(
        wanted
            .pool
            .as_ref()
            .map(|_| (labels::EXPENDABLE.to_owned(), "true".to_owned())),
    );
    all
}

/// cluster-autoscaler's own machines by each id that they have had, and by name.
pub fn scaled_by_id(group: &MachineGroup) -> BTreeMap<String, &str> {
    let (mut by_id, group_name) = (BTreeMap::new(), group.name_any());
    for name in group.spec.machines.keys() {
        by_id.insert(placeholder_id(&group_name, name), name.as_str());
        by_id.extend(
            records(group)
                .get(name)
                .and_then(|record| Some((record.provider_id.clone()?, name.as_str()))),
        );
    }
    by_id
}

pub fn increase(config: &Config, group: &MachineGroup, delta: i32) -> Result<MachineGroupSpec, Refusal> {
    let (mut spec, name) = (group.spec.clone(), group.name_any());
    let size = spec.machines.len()
        + usize::try_from(delta)
            .ok()
            .filter(|delta| *delta > 0)
            .ok_or(Refusal::new("delta must be above 0"))?;
    if size > config.max_size(&name) {
        return Err(Refusal(format!(
            "the size would be {size}, and the most is {}",
            config.max_size(&name)
        )));
    }
    while spec.machines.len() < size {
        spec.named += 1;
        let next = node_name(&name, &config.node_name_prefix, spec.named);
        if !records(group).contains_key(&next) {
            spec.machines.entry(next).or_default();
        }
    }
    Ok(spec)
}

/// Withdraws only machines that have not begun to join, those that cost nothing first.
pub fn decrease(group: &MachineGroup, delta: i32) -> Result<MachineGroupSpec, Refusal> {
    if delta >= 0 {
        return Err(Refusal::new("delta must be below 0"));
    }
    let rank = |name: &String| match records(group).get(name) {
        None | Some(Machine { failure: Some(_), .. }) => Some(0),
        Some(record) => (record.phase == MachinePhase::Launching).then_some(1),
    };
    let spare = BTreeSet::from_iter(group.spec.machines.keys().filter_map(|name| Some((rank(name)?, name))));
    if spare.len() < delta.unsigned_abs() as usize {
        return Err(Refusal(format!(
            "only {} of its machines have not begun to join, and none that has is deleted",
            spare.len()
        )));
    }
    let mut spec = group.spec.clone();
    spare
        .into_iter()
        .take(delta.unsigned_abs() as usize)
        .for_each(|(_, name)| drop(spec.machines.remove(name)));
    Ok(spec)
}

/// All or none. A machine that failed may go whatever the least size is, and one that is going already is no error.
pub fn delete(config: &Config, group: &MachineGroup, nodes: &[(String, String)]) -> Result<MachineGroupSpec, Refusal> {
    let (by_id, mut spec) = (scaled_by_id(group), group.spec.clone());
    let mut takes_a_node = false;
    for (id, node) in nodes {
        let by_name = group
            .spec
            .machines
            .get_key_value(node)
            .map(|(name, _)| name.as_str())
            .filter(|_| id.is_empty());
        match by_id.get(id).copied().or(by_name) {
            Some(name) => {
                spec.machines.remove(name);
                takes_a_node |= records(group)
                    .get(name)
                    .is_some_and(|record| record.phase == MachinePhase::Running);
            }
            None if records(group).contains_key(node) && !orders(config, group).contains_key(node) => {}
            None => return Err(Refusal(format!("node {node} does not belong to this group"))),
        }
    }
    if takes_a_node && spec.machines.len() < config.min_node.into() {
        return Err(Refusal(format!(
            "the size would be {}, and the least is {}",
            spec.machines.len(),
            config.min_node
        )));
    }
    Ok(spec)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::{autoscaler::config::tests::example_with, testing::object};

    fn group(spec: Value, machines: Value) -> MachineGroup {
        object(json!({"metadata": {"name": "batch"}, "spec": spec, "status": {"machines": machines}}))
    }

    fn mixed() -> MachineGroup {
        let failure = json!({"code": "NoCapacity", "message": ""});
        group(
            json!({"machines": {"running": {}, "joining": {}, "failed": {}, "new": {}, "newer": {}}}),
            json!({"running": {"phase": "Running", "providerId": "aws:///a/i-1"}, "joining": {"phase": "Joining"},
                "failed": {"phase": "Failed", "failure": failure}, "unwanted": {"phase": "Running"}}),
        )
    }

    #[test]
    fn no_more_are_on_their_way_than_a_cycle_allows() {
        let words = |group: &MachineGroup, seconds: i64| {
            let all = tasks(&example_with(&[]), group, Time::from_millis(seconds * 1000));
            Vec::from_iter(
                all.iter()
                    .map(|task| format!("{} {}", &format!("{task:?}")[..6], task.name())),
            )
        };
        assert_eq!(words(&mixed(), 0), ["Create joining", "Remove unwanted", "Create new"]);
        assert_eq!(words(&mixed(), 300)[0], "Forget failed");
        let kept = group(json!({"controlPlanes": 2, "workers": 1}), json!({}));
        assert_eq!(words(&kept, 0), ["Create batch-master-1", "Create batch-worker-1"]);
    }

    #[test]
    fn a_size_stays_within_its_bounds_and_no_node_goes_unasked() {
        let (config, group) = (example_with(&[("minNode", json!(5))]), mixed());
        let names =
            |spec: Result<MachineGroupSpec, Refusal>| spec.map(|it| Vec::from_iter(it.machines.into_keys()).join(" "));
        assert_eq!(increase(&config, &group, 5).unwrap().machines.len(), 10);
        assert!(
            [0, -1, 6, i32::MAX]
                .iter()
                .all(|delta| increase(&config, &group, *delta).is_err())
        );
        assert_eq!(names(decrease(&group, -3)).unwrap(), "joining running");
        assert!(
            [0, 1, -4, i32::MIN]
                .iter()
                .all(|delta| decrease(&group, *delta).is_err())
        );
        let remove = |id: &str, name: &str| names(delete(&config, &group, &[(id.to_owned(), name.to_owned())]));
        assert_eq!(
            remove("breakfix://batch/failed", "any").unwrap(),
            "joining new newer running"
        );
        assert_eq!(remove("", "unwanted").unwrap(), "failed joining new newer running");
        assert!(
            remove("aws:///a/i-1", "running")
                .unwrap_err()
                .0
                .contains("the least is 5")
        );
        assert!(
            remove("aws:///a/i-2", "running")
                .unwrap_err()
                .0
                .contains("does not belong")
        );
    }

    #[test]
    fn an_order_is_held_to_the_configuration() {
        let refusal = |setting: (&str, Value), name: &str, wanted: Value| {
            let order = Order {
                name: name.to_owned(),
                role: Role::Scaled,
                wanted: object(wanted),
            };
            admit(&example_with(&[setting]), &mixed(), &order)
                .err()
                .map(|failure| failure.message)
                .unwrap_or_default()
        };
        let limit = ("managednodes-limits/max/cpu", json!(1));
        assert!(refusal(("maxNode", json!(2)), "new", json!({})).contains("maxNode of 2"));
        assert!(refusal(limit.clone(), "new", json!({"pool": "a"})).contains("cpu of machine type"));
        assert!(refusal(limit.clone(), "new", json!({"machineType": "huge"})).contains("no machine type"));
        assert!(refusal(limit.clone(), "a; reboot", json!({})).contains("no host name"));
        assert_eq!(refusal(limit, "new", json!({})), "");
    }
}
