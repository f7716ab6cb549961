//! The answers that follow from the configuration and a group alone.

use std::{collections::BTreeMap, time::Duration};

use kube::ResourceExt;
use tonic::Status;

use super::messages::*;
use crate::{
    autoscaler::{
        config::{Config, GoDuration},
        rules,
    },
    node_pools::{
        crd::MACHINE_TYPE,
        machine_group::{FailureCode, Machine, MachineGroup, MachinePhase, Wanted},
    },
};

pub const GPU_LABEL: &str = "k8s.amazonaws.com/accelerator";
const INSTANCE_TYPE: &str = "node.kubernetes.io/instance-type";
/// The kubelet keeps this much memory free by default.
const EVICTION_MEBIBYTES: u32 = 100;

pub fn node_group(config: &Config, name: &str) -> NodeGroup {
    let (min_size, max_size) = (config.min_node.into(), config.max_size(name) as i32);
    NodeGroup {
        id: name.to_owned(),
        min_size,
        max_size,
        debug: format!("{name} ({min_size}:{max_size})"),
    }
}

/// A kept node is not cluster-autoscaler's to touch.
pub fn has_node(config: &Config, group: &MachineGroup, node: &NodeName) -> bool {
    let (records, prefix) = (rules::records(group), rules::placeholder_id(&group.name_any(), ""));
    let by_id = || {
        records
            .iter()
            .find(|(_, record)| record.provider_id.as_ref() == Some(&node.provider_id))
            .map(|(name, _)| name.as_str())
    };
    let name = node
        .provider_id
        .strip_prefix(&prefix)
        .or_else(by_id)
        .or(node.provider_id.is_empty().then_some(&node.name));
    name.is_some_and(|name| {
        group.spec.machines.contains_key(name) || records.contains_key(name) && is_scaled(config, group, name)
    })
}

fn is_scaled(config: &Config, group: &MachineGroup, name: &str) -> bool {
    name.starts_with(&format!("{}-{}-", group.name_any(), config.node_name_prefix))
}

pub fn target_size(group: &MachineGroup) -> TargetSize {
    TargetSize {
        size: group.spec.machines.len() as i32,
    }
}

pub fn instances(config: &Config, group: &MachineGroup) -> Instances {
    let (records, group_name) = (rules::records(group), group.name_any());
    let instance = |name: &String, state, record: Option<&Machine>| {
        let error = record
            .and_then(|it| it.failure.as_ref())
            .filter(|_| state == CREATING)
            .map(|failure| InstanceError {
                code: format!("{:?}", failure.code),
                message: failure.message.clone(),
                class: if failure.code == FailureCode::NoCapacity {
                    OUT_OF_RESOURCES
                } else {
                    OTHER_ERROR
                },
            });
        let id = record
            .and_then(|it| it.provider_id.clone())
            .unwrap_or_else(|| rules::placeholder_id(&group_name, name));
        Instance {
            id,
            status: Some(InstanceStatus { state, error }),
        }
    };
    let wanted = group.spec.machines.keys().map(|name| {
        let is_running = records
            .get(name)
            .is_some_and(|record| record.phase == MachinePhase::Running);
        instance(name, if is_running { RUNNING } else { CREATING }, records.get(name))
    });
    let leaving = records
        .iter()
        .filter(|(name, _)| !group.spec.machines.contains_key(*name) && is_scaled(config, group, name));
    Instances {
        instances: wanted
            .chain(leaving.map(|(name, record)| instance(name, DELETING, Some(record))))
            .collect(),
    }
}

fn price(config: &Config, hourly: f64, start: Option<&Seconds>, end: Option<&Seconds>) -> Result<Price, Status> {
    if config.optionals.pricing {
        return Err(Status::unimplemented("optionals.pricing turns it off"));
    }
    let seconds = |time: &Seconds| time.seconds as f64 + f64::from(time.nanos) / 1e9;
    let length = start
        .zip(end)
        .map(|(start, end)| seconds(end) - seconds(start))
        .filter(|length| *length >= 0.0);
    let length = length.ok_or_else(|| Status::invalid_argument("give a start, and an end that is not before it"))?;
    Ok(Price {
        price: hourly * length / 3600.0,
    })
}

/// By the type in the node's labels, or else the default type. `nodePrice` is for a type that has no price.
pub fn node_price(config: &Config, asked: &NodePriceRequest) -> Result<Price, Status> {
    let named = asked
        .node
        .iter()
        .flat_map(|node| [MACHINE_TYPE, INSTANCE_TYPE].map(|label| node.labels.get(label)))
        .flatten()
        .next();
    let own = config
        .machines
        .get(named.unwrap_or(&config.default_machine))
        .map(|machine| machine.price);
    let hourly = own.filter(|price| *price > 0.0).unwrap_or(config.node_price);
    price(
        config,
        hourly,
        asked.start.as_ref().or(asked.old_start.as_ref()),
        asked.end.as_ref().or(asked.old_end.as_ref()),
    )
}

pub fn pod_price(config: &Config, asked: &PodPriceRequest) -> Result<Price, Status> {
    price(
        config,
        config.pod_price,
        asked.start.as_ref().or(asked.old_start.as_ref()),
        asked.end.as_ref().or(asked.old_end.as_ref()),
    )
}

pub fn gpu_types(config: &Config) -> GpuTypes {
    GpuTypes {
        types: config
            .node_labels
            .get(GPU_LABEL)
            .map(|name| (name.clone(), Empty {}))
            .into_iter()
            .collect(),
    }
}

pub fn template(config: &Config, group: &str) -> Result<Template, Status> {
    let machine = config
        .machines
        .get(&config.default_machine)
        .filter(|it| it.vcpus > 0 && it.memsize > 0);
    let Some(machine) = machine.filter(|_| !config.optionals.template_node_info) else {
        return Err(Status::unimplemented(
            "optionals.templateNodeInfo turns it off, or the default machine has no size",
        ));
    };
    let name = format!("{group}-template");
    let given = [
        ("kubernetes.io/os", "linux"),
        ("kubernetes.io/arch", "amd64"),
        ("kubernetes.io/hostname", &name),
        (INSTANCE_TYPE, &config.default_machine),
    ];
    let mut labels = BTreeMap::from(given.map(|(key, value)| (key.to_owned(), value.to_owned())));
    labels.extend(rules::node_labels(config, group, &Wanted::default()));
    let resources = |kept_memory: u32| {
        let amounts = [
            ("cpu", Some(machine.vcpus.to_string())),
            (
                "memory",
                Some(format!("{}Mi", machine.memsize.saturating_sub(kept_memory))),
            ),
            ("pods", Some(config.max_pods.to_string())),
            (
                "ephemeral-storage",
                config.disk(group, machine).1.map(|size| format!("{size}Gi")),
            ),
            ("nvidia.com/gpu", (machine.gpus > 0).then(|| machine.gpus.to_string())),
        ];
        amounts
            .into_iter()
            .filter_map(|(name, text)| Some((name.to_owned(), Quantity { text: text? })))
            .collect()
    };
    let conditions = vec![Condition {
        kind: "Ready".to_owned(),
        status: "True".to_owned(),
    }];
    let status = NodeStatus {
        capacity: resources(0),
        allocatable: resources(EVICTION_MEBIBYTES),
        conditions,
    };
    let node = Some(Node {
        metadata: Some(Metadata { name, labels }),
        spec: Some(Empty {}),
        status: Some(status),
    });
    Ok(Template {
        old_node: node.clone(),
        node,
    })
}

/// The caller's defaults, but for what the configuration sets.
pub fn options(config: &Config, defaults: Option<Options>) -> GroupOptions {
    let (own, mut options) = (&config.autoscaling_options, defaults.unwrap_or_default());
    let share = |own: Option<f64>, default| own.filter(|share| *share > 0.0).unwrap_or(default);
    options.utilization_threshold = share(own.scale_down_utilization_threshold, options.utilization_threshold);
    options.gpu_utilization_threshold = share(
        own.scale_down_gpu_utilization_threshold,
        options.gpu_utilization_threshold,
    );
    (options.old_unneeded, options.unneeded) =
        both_forms(own.scale_down_unneeded_time, options.old_unneeded, options.unneeded);
    (options.old_unready, options.unready) =
        both_forms(own.scale_down_unready_time, options.old_unready, options.unready);
    (options.old_provision, options.provision) = both_forms(None, options.old_provision, options.provision);
    GroupOptions { options: Some(options) }
}

/// The older caller reads its form without checking that it is there.
fn both_forms(
    own: Option<GoDuration>,
    old: Option<Nanoseconds>,
    new: Option<Seconds>,
) -> (Option<Nanoseconds>, Option<Seconds>) {
    const SECOND: i64 = 1_000_000_000;
    let own = own
        .map(|it| it.0.0)
        .filter(|span| *span > Duration::ZERO)
        .and_then(|span| i64::try_from(span.as_nanos()).ok());
    let new = new.map(|it| it.seconds.saturating_mul(SECOND).saturating_add(it.nanos.into()));
    let nanos = own.or(new).or(old.map(|it| it.nanos)).unwrap_or(0);
    (
        Some(Nanoseconds { nanos }),
        Some(Seconds {
            seconds: nanos / SECOND,
            nanos: (nanos % SECOND) as i32,
        }),
    )
}
