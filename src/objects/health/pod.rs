//! What a pod's status says: the symptom, and kubectl's STATUS column.

use std::time::Duration;

use k8s_openapi::{
    api::core::v1::{Container, ContainerStateTerminated, ContainerStatus, Pod, PodCondition, PodSpec},
    apimachinery::pkg::apis::meta::v1::OwnerReference,
};
use kube::ResourceExt;

use super::state::PodStatus;
use crate::{
    objects::{
        kinds::{self, Kind},
        labels,
    },
    util::clock::Time,
};

pub const SIGKILL_EXIT_CODE: i32 = 137;
/// In the kubelet's event, for a container and for a native sidecar alike.
pub const PROBE_KILLS: [&str; 2] = ["failed liveness probe", "failed startup probe"];
/// A kubelet may ask for a new pod's ConfigMap, Secret or token before the API server lets its node read them.
const KUBELET_LAG: [&str; 4] = [
    "failed to sync configmap cache",
    "failed to sync secret cache",
    "no relationship found between node",
    "\" not registered",
];

/// Whether the kubelet's warning is of its own delay, which says nothing of the pod. It tries again by itself.
pub fn is_kubelet_lag(message: &str) -> bool {
    KUBELET_LAG.iter().any(|words| message.contains(words))
}

pub fn phase(pod: &Pod) -> &str {
    pod.status
        .as_ref()
        .and_then(|status| status.phase.as_deref())
        .unwrap_or("Pending")
}

pub fn has_finished(pod: &Pod) -> bool {
    matches!(phase(pod), "Succeeded" | "Failed")
}

pub fn is_terminating(pod: &Pod) -> bool {
    pod.metadata.deletion_timestamp.is_some()
}

/// Neither finished nor on its way out.
pub fn is_active(pod: &Pod) -> bool {
    !is_terminating(pod) && !has_finished(pod)
}

/// Whether it is meant to end, as a Job's pod is.
pub fn runs_to_completion(pod: &Pod) -> bool {
    matches!(
        pod.spec.as_ref().and_then(|spec| spec.restart_policy.as_deref()),
        Some("Never" | "OnFailure")
    )
}

pub fn node_name(pod: &Pod) -> Option<&str> {
    pod.spec.as_ref()?.node_name.as_deref()
}

fn condition<'a>(pod: &'a Pod, name: &str) -> Option<&'a PodCondition> {
    pod.status
        .as_ref()?
        .conditions
        .iter()
        .flatten()
        .find(|condition| condition.type_ == name)
}

fn holds(pod: &Pod, name: &str) -> bool {
    condition(pod, name).is_some_and(|condition| condition.status == "True")
}

/// By the condition: on a lost node the containers go on claiming to be ready.
pub fn is_ready(pod: &Pod) -> bool {
    holds(pod, "Ready")
}

pub fn created_at(pod: &Pod) -> Time {
    pod.metadata
        .creation_timestamp
        .as_ref()
        .map(Time::from)
        .unwrap_or_default()
}

/// Its volumes are mounted, and its network is set up.
pub fn has_sandbox(pod: &Pod) -> bool {
    holds(pod, "PodReadyToStartContainers")
}

/// When it last became ready or stopped being so, or else when it was made.
pub fn ready_changed_at(pod: &Pod) -> Time {
    let changed = condition(pod, "Ready").and_then(|ready| ready.last_transition_time.as_ref());
    changed
        .or(pod.metadata.creation_timestamp.as_ref())
        .map(Time::from)
        .unwrap_or_default()
}

fn init_statuses(pod: &Pod) -> &[ContainerStatus] {
    pod.status
        .as_ref()
        .and_then(|status| status.init_container_statuses.as_deref())
        .unwrap_or_default()
}

fn main_statuses(pod: &Pod) -> &[ContainerStatus] {
    pod.status
        .as_ref()
        .and_then(|status| status.container_statuses.as_deref())
        .unwrap_or_default()
}

pub fn container_statuses(pod: &Pod) -> impl Iterator<Item = &ContainerStatus> {
    init_statuses(pod).iter().chain(main_statuses(pod))
}

pub fn restarts(pod: &Pod) -> u32 {
    container_statuses(pod)
        .map(|status| status.restart_count.unsigned_abs())
        .fold(0, u32::saturating_add)
}

pub fn waiting_reason(container: &ContainerStatus) -> Option<&str> {
    container
        .state
        .as_ref()?
        .waiting
        .as_ref()?
        .reason
        .as_deref()
        .filter(|reason| !reason.is_empty())
}

/// The waiting reason, unless the kubelet is only on its way to start the container.
pub fn start_failure(container: &ContainerStatus) -> Option<&str> {
    let message = container.state.as_ref()?.waiting.as_ref()?.message.as_deref();
    waiting_reason(container).filter(|reason| match *reason {
        "ContainerCreating" | "PodInitializing" => false,
        "CreateContainerConfigError" => !message.is_some_and(is_kubelet_lag),
        _ => true,
    })
}

pub fn terminated(container: &ContainerStatus) -> Option<&ContainerStateTerminated> {
    container.state.as_ref()?.terminated.as_ref()
}

pub fn is_running(container: &ContainerStatus) -> bool {
    container.state.as_ref().is_some_and(|state| state.running.is_some())
}

pub fn last_termination(container: &ContainerStatus) -> Option<&ContainerStateTerminated> {
    terminated(container).or_else(|| container.last_state.as_ref()?.terminated.as_ref())
}

pub fn controller(pod: &Pod) -> Option<&OwnerReference> {
    pod.metadata
        .owner_references
        .iter()
        .flatten()
        .find(|owner| owner.controller == Some(true))
}

/// The Deployment or StatefulSet above the pod. A ReplicaSet's name is its Deployment's plus the template's hash.
pub fn workload(pod: &Pod) -> Option<(Kind, &str)> {
    let owner = controller(pod)?;
    match owner.kind.as_str() {
        "StatefulSet" => Some((kinds::STATEFUL_SET, &owner.name)),
        "ReplicaSet" => {
            let hash = labels::label(&pod.metadata, "pod-template-hash")?;
            Some((kinds::DEPLOYMENT, owner.name.strip_suffix(hash)?.strip_suffix('-')?))
        }
        _ => None,
    }
}

/// The ConfigMaps and Secrets whose later changes the pod's containers and native sidecars do not see.
pub fn settings_read_at_start(pod: &Pod) -> Vec<(Kind, &str)> {
    pod.spec
        .iter()
        .flat_map(long_running)
        .flat_map(|container| settings_of(pod, container))
        .collect()
}

/// The same for one container: those of its environment, and those mounted with a `subPath`.
pub fn settings_of<'a>(pod: &'a Pod, container: &'a Container) -> Vec<(Kind, &'a str)> {
    let by_key = container
        .env
        .iter()
        .flatten()
        .filter_map(|env| env.value_from.as_ref())
        .map(|from| {
            (
                from.config_map_key_ref.as_ref().map(|map| &*map.name),
                from.secret_key_ref.as_ref().map(|secret| &*secret.name),
            )
        });
    let whole = container.env_from.iter().flatten().map(|from| {
        (
            from.config_map_ref.as_ref().map(|map| &*map.name),
            from.secret_ref.as_ref().map(|secret| &*secret.name),
        )
    });
    let is_frozen = |volume: &str| {
        let mut mounts = container.volume_mounts.iter().flatten();
        mounts.any(|mount| mount.name == volume && (mount.sub_path.is_some() || mount.sub_path_expr.is_some()))
    };
    let volumes = pod.spec.iter().flat_map(|spec| spec.volumes.iter().flatten());
    let frozen = volumes.filter(|volume| is_frozen(&volume.name));
    let sources = frozen
        .clone()
        .filter_map(|volume| volume.projected.as_ref()?.sources.as_ref())
        .flatten();
    let projected = sources.map(|source| {
        (
            source.config_map.as_ref().map(|map| &*map.name),
            source.secret.as_ref().map(|secret| &*secret.name),
        )
    });
    let mounted = frozen.map(|volume| {
        (
            volume.config_map.as_ref().map(|map| &*map.name),
            volume.secret.as_ref().and_then(|secret| secret.secret_name.as_deref()),
        )
    });
    let named = |(map, secret): (Option<&'a str>, Option<&'a str>)| {
        map.map(|name| (kinds::CONFIG_MAP, name))
            .or(secret.map(|name| (kinds::SECRET, name)))
    };
    by_key
        .chain(whole)
        .chain(mounted)
        .chain(projected)
        .filter_map(named)
        .collect()
}

pub fn backs_off(pod: &Pod) -> bool {
    container_statuses(pod).any(|container| waiting_reason(container) == Some("CrashLoopBackOff"))
}

fn is_down_for_memory(pod: &Pod) -> bool {
    container_statuses(pod).any(|container| {
        !is_running(container)
            && last_termination(container).is_some_and(|end| end.reason.as_deref() == Some("OOMKilled"))
    })
}

/// A crash loop mostly shows as `terminated`: the kubelet reports the back-off only now and then.
fn is_down_again(pod: &Pod) -> bool {
    let failed = |container: &ContainerStatus| terminated(container).is_some_and(|end| end.exit_code != 0);
    backs_off(pod) || container_statuses(pod).any(|container| container.restart_count > 0 && failed(container))
}

/// Its work is done, and the kubelet is stopping its sidecars. How those exit says nothing.
fn is_completing(pod: &Pod) -> bool {
    let has_succeeded = |container: &ContainerStatus| terminated(container).is_some_and(|end| end.exit_code == 0);
    runs_to_completion(pod) && !main_statuses(pod).is_empty() && main_statuses(pod).iter().all(has_succeeded)
}

pub fn is_crashing(pod: &Pod) -> bool {
    is_active(pod)
        && !is_completing(pod)
        && (backs_off(pod)
            || is_down_for_memory(pod)
            || container_statuses(pod)
                .filter_map(terminated)
                .any(|end| end.exit_code != 0))
}

/// The scheduler's own words for why no node takes the pod.
pub fn unschedulable(pod: &Pod) -> Option<&str> {
    let refused =
        condition(pod, "PodScheduled").filter(|scheduled| scheduled.reason.as_deref() == Some("Unschedulable"))?;
    Some(refused.message.as_deref().unwrap_or_default())
}

/// Crashing, unschedulable, or unable to start for a reason that waiting does not cure.
pub fn is_failing(pod: &Pod) -> bool {
    let cannot_start = container_statuses(pod).any(|container| start_failure(container).is_some());
    is_crashing(pod) || is_active(pod) && !is_completing(pod) && (unschedulable(pod).is_some() || cannot_start)
}

pub fn status(pod: &Pod) -> PodStatus {
    match phase(pod) {
        _ if is_terminating(pod) => PodStatus::Terminating,
        "Succeeded" => PodStatus::Succeeded,
        _ if is_down_for_memory(pod) => PodStatus::OomKilled,
        "Failed" => PodStatus::Failed,
        _ if is_down_again(pod) => PodStatus::CrashLoopBackOff,
        "Running" => PodStatus::Running,
        "Pending" => PodStatus::Pending,
        _ => PodStatus::Unknown,
    }
}

/// kubectl's STATUS column.
pub fn reason(pod: &Pod) -> String {
    let stated = pod
        .status
        .as_ref()
        .and_then(|status| status.reason.as_deref())
        .filter(|reason| !reason.is_empty());
    if is_terminating(pod) && stated == Some("NodeLost") {
        return "Unknown".to_owned();
    }
    if is_terminating(pod) && !has_finished(pod) {
        return "Terminating".to_owned();
    }
    let gated = condition(pod, "PodScheduled").and_then(|scheduled| scheduled.reason.as_deref());
    let general = gated
        .filter(|reason| *reason == "SchedulingGated")
        .or(stated)
        .unwrap_or(phase(pod));
    match init_reason(pod) {
        Some(initializing) if !holds(pod, "Initialized") => initializing,
        initializing => main_reason(pod).or(initializing).unwrap_or_else(|| general.to_owned()),
    }
}

/// The containers that run for as long as the pod does: its main ones, and then its native sidecars.
pub fn long_running(spec: &PodSpec) -> impl Iterator<Item = &Container> + Clone {
    let init = spec.init_containers.iter().flatten();
    spec.containers
        .iter()
        .chain(init.filter(|container| container.restart_policy.as_deref() == Some("Always")))
}

pub fn is_sidecar(pod: &Pod, name: &str) -> bool {
    let mut containers = pod.spec.iter().flat_map(|spec| spec.init_containers.iter().flatten());
    containers.any(|container| container.name == name && container.restart_policy.as_deref() == Some("Always"))
}

fn init_reason(pod: &Pod) -> Option<String> {
    let finished = |container: &ContainerStatus| {
        terminated(container).is_some_and(|end| end.exit_code == 0)
            || is_sidecar(pod, &container.name) && container.started == Some(true)
    };
    let (index, container) = init_statuses(pod)
        .iter()
        .enumerate()
        .find(|(_, container)| !finished(container))?;
    let total = pod
        .spec
        .as_ref()
        .and_then(|spec| spec.init_containers.as_ref())
        .map_or(0, Vec::len);
    let stopped = stop_reason(container).filter(|reason| reason != "PodInitializing");
    Some(format!(
        "Init:{}",
        stopped.unwrap_or_else(|| format!("{index}/{total}"))
    ))
}

fn main_reason(pod: &Pod) -> Option<String> {
    let containers = || main_statuses(pod).iter();
    let first = containers().find_map(stop_reason)?;
    if first != "Completed" {
        return Some(first);
    }
    let serving = containers().any(|container| container.ready && is_running(container));
    let error = containers().find(|container| terminated(container).is_some_and(|end| end.exit_code != 0));
    match error.and_then(stop_reason) {
        _ if serving && is_ready(pod) => Some("Running".to_owned()),
        Some(error) => Some(error),
        None if serving => Some("NotReady".to_owned()),
        None => Some(first),
    }
}

/// Why the container is not running.
pub fn stop_reason(container: &ContainerStatus) -> Option<String> {
    waiting_reason(container)
        .map(str::to_owned)
        .or_else(|| terminated(container).map(termination_reason))
}

pub fn termination_reason(end: &ContainerStateTerminated) -> String {
    match (end.reason.as_deref(), end.signal) {
        (Some(reason), _) if !reason.is_empty() => reason.to_owned(),
        (_, Some(signal)) if signal != 0 => format!("Signal:{signal}"),
        _ => format!("ExitCode:{}", end.exit_code),
    }
}

pub fn age(found: &Pod, now: Time) -> Duration {
    found
        .metadata
        .creation_timestamp
        .as_ref()
        .map_or(Duration::ZERO, |created| now.since(created.into()))
}

/// What would replace the pod, or the pod itself.
pub fn owner(pod: &Pod) -> String {
    let controller = pod
        .owner_references()
        .iter()
        .find(|owner| owner.controller == Some(true));
    match (workload(pod), controller) {
        (Some((kind, name)), _) => format!("{}/{name}", kind.name),
        (None, Some(controller)) => format!("{}/{}", controller.kind, controller.name),
        (None, None) => format!("Pod/{}", pod.name_any()),
    }
}

/// Whether this is what the kubelet sends, with status 200, in place of a log that it no longer has.
pub fn is_missing_log(text: &str) -> bool {
    text.starts_with("unable to retrieve container logs")
}
