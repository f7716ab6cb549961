//! Helper pods: what the server tells one, what it reports, and its life from the server's side.
//!
//! A helper has no port. Its order is in its arguments, and the two speak through its annotations.

pub mod runtime;
mod task;

use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use kube::{
    Api, ResourceExt,
    api::{DeleteParams, ListParams, PostParams},
};
use serde::Deserialize;
use serde_json::{Value, json};

pub use self::task::{Selection, Shape, Task};
use super::{Applied, Error, FaultContext, Trace, Undone, crd::Victim, pods, trace::Harm};
use crate::{
    objects::{health::pod, labels},
    util::{clock::Time, error::Refusal},
};

/// From the helper: the fault is in force.
pub const APPLIED: &str = "breakfix.dev/applied";
/// From the helper: the harm that it measured, in words.
pub const EVIDENCE: &str = "breakfix.dev/evidence";
/// From the server: a network fault's `Peers`, as JSON.
pub const PEERS: &str = "breakfix.dev/peers";
/// Where a pod's helper finds the node's cgroups.
pub const HOST_CGROUPS: &str = "/host/cgroup";

const FAULT_LABEL: &str = "breakfix.dev/fault-uid";
const VICTIM_LABEL: &str = "breakfix.dev/victim-uid";
const REQUESTED_BYTES: u64 = 16 << 20;
const LIMIT_BYTES: u64 = 64 << 20;
/// Long enough for a first pull of the image.
const START_LIMIT: Duration = Duration::from_secs(60);
/// Long enough for the kubelet to try a failed pull again.
const FAILING_LIMIT: Duration = Duration::from_secs(15);
/// A helper ends at the deadline by its node's clock.
const CLOCK_SKEW: Duration = Duration::from_secs(5);
/// After this a pod's helper has stopped by itself, and it is only its kubelet that has not said so.
const REMOVAL_LIMIT: Duration = Duration::from_secs(30);

pub fn api(ctx: FaultContext<'_>) -> Result<Api<Pod>, Error> {
    let fault_type = ctx.fault.spec.r#type;
    let unsupported = || {
        Error::Refused(format!(
            "{fault_type} is unsupported without the chart value helper.enabled"
        ))
    };
    Ok(Api::namespaced(
        ctx.cluster.client.clone(),
        ctx.cluster.settings.helper_namespace.as_ref().ok_or_else(unsupported)?,
    ))
}

/// The fault's helpers, read live.
pub async fn list(ctx: FaultContext<'_>) -> Result<Vec<Pod>, Error> {
    let own = format!("{FAULT_LABEL}={}", ctx.fault.uid().unwrap_or_default());
    Ok(api(ctx)?.list(&ListParams::default().labels(&own)).await?.items)
}

/// A helper on the node, that runs `command` until the deadline. The caller adds the rights that it needs.
pub fn template(ctx: FaultContext<'_>, name: &str, node: &str, command: &str, flags: Vec<String>) -> Value {
    let common = vec![
        command.to_owned(),
        format!("--pod={name}"),
        format!("--until={}", ctx.deadline.millis()),
    ];
    let fault = format!("{}/{}", ctx.fault.namespace().unwrap_or_default(), ctx.fault.name_any());
    json!({
        "metadata": {"name": name, "labels": {FAULT_LABEL: ctx.fault.uid()}, "annotations": {"breakfix.dev/fault": fault}},
        "spec": {
            "nodeName": node,
            "restartPolicy": "Never",
            "serviceAccountName": "helper",
            "enableServiceLinks": false,
            "terminationGracePeriodSeconds": 2,
            "tolerations": [{"operator": "Exists"}],
            "containers": [{
                "name": "helper",
                "image": ctx.cluster.settings.image,
                "args": ([common, flags].concat()),
                "terminationMessagePolicy": "FallbackToLogsOnError",
                "resources": {"requests": {"cpu": "10m", "memory": REQUESTED_BYTES.to_string()},
                    "limits": {"memory": LIMIT_BYTES.to_string()}},
            }],
        },
    })
}

pub async fn create(ctx: FaultContext<'_>, helper: Value) -> Result<Pod, Error> {
    let helper = Deserialize::deserialize(&helper).map_err(|error| Error::Refused(error.to_string()))?;
    api(ctx)?
        .create(&PostParams::default(), &helper)
        .await
        .map_err(|error| match Error::from(error) {
            Error::Refused(why) => Error::Refused(format!("the helper cannot start: {why}")),
            transient => transient,
        })
}

/// Refuses to go on with a helper that has stopped early, or will not start.
pub fn check(ctx: FaultContext<'_>, helper: &Pod) -> Result<(), Error> {
    let (now, container) = (Time::now(), pod::container_statuses(helper).next());
    let words = container.and_then(|found| {
        let waiting = found
            .state
            .as_ref()?
            .waiting
            .as_ref()
            .and_then(|waiting| waiting.message.clone());
        pod::terminated(found).and_then(|end| end.message.clone()).or(waiting)
    });
    let words = words
        .or_else(|| helper.status.as_ref()?.message.clone())
        .unwrap_or_default();
    let why = format!("{} {}", pod::reason(helper), words.trim()).trim().to_owned();
    let limit = if pod::is_failing(helper) {
        FAILING_LIMIT
    } else {
        START_LIMIT
    };
    match pod::phase(helper) {
        "Succeeded" if ctx.deadline.since(now) < CLOCK_SKEW => Ok(()),
        "Succeeded" | "Failed" => Err(Error::Refused(format!("the helper stopped: {why}"))),
        _ if !has_applied(helper) && pod::age(helper, now) > limit => {
            Err(Error::Refused(format!("the helper cannot start: {why}")))
        }
        _ => Ok(()),
    }
}

pub fn has_applied(helper: &Pod) -> bool {
    labels::annotation(&helper.metadata, APPLIED).is_some()
}

pub fn evidence(helper: &Pod) -> Option<&str> {
    labels::annotation(&helper.metadata, EVIDENCE)
}

/// Keeps one helper beside each running victim, and no other. Returns the victims with their helpers.
pub async fn ensure_helpers<'a>(
    ctx: FaultContext<'a>,
    task: impl Fn(&Pod) -> Result<Task, Refusal>,
    annotations: &[(&str, &str)],
) -> Result<Vec<(&'a Pod, Pod)>, Error> {
    let (mut helpers, mut pairs) = (list(ctx).await?, Vec::new());
    for victim in pods::running(ctx)? {
        let uid = victim.uid().unwrap_or_default();
        let helper = match helpers
            .iter()
            .position(|found| labels::label(&found.metadata, VICTIM_LABEL) == Some(&uid))
        {
            Some(place) => helpers.swap_remove(place),
            None => create(ctx, beside(ctx, victim, &task(victim)?, annotations)).await?,
        };
        if !pod::is_terminating(&helper) {
            check(ctx, &helper)?;
        }
        pairs.push((victim, helper));
    }
    remove(ctx, &helpers, REMOVAL_LIMIT).await?;
    Ok(pairs)
}

/// Privileged, because only then does a runtime leave a container in the node's cgroup namespace.
fn beside(ctx: FaultContext<'_>, victim: &Pod, task: &Task, annotations: &[(&str, &str)]) -> Value {
    let uid = victim.uid().unwrap_or_default();
    let name = format!(
        "helper-{}-{}",
        ctx.fault.uid().unwrap_or_default(),
        &uid[..uid.floor_char_boundary(13)]
    );
    let flags = vec![format!("--victim={uid}"), format!("--task={}", json!(task))];
    let mut helper = template(
        ctx,
        &name,
        pod::node_name(victim).unwrap_or_default(),
        "pod-helper",
        flags,
    );
    helper["metadata"]["labels"][VICTIM_LABEL] = uid.into();
    for (key, value) in annotations {
        helper["metadata"]["annotations"][key] = (*value).into();
    }
    let spec = &mut helper["spec"];
    spec["hostPID"] = true.into();
    // What is written to a volume in memory is charged to its writer. The kubelet refuses a pod that does not fit.
    if let Task::DiskFill { volume, .. } = task {
        let resources = &mut spec["containers"][0]["resources"];
        resources["requests"]["memory"] = (REQUESTED_BYTES + volume.memory_bytes).to_string().into();
        resources["limits"]["memory"] = (LIMIT_BYTES + volume.memory_bytes).to_string().into();
    }
    spec["volumes"] = json!([{"name": "cgroups", "hostPath": {"path": "/sys/fs/cgroup", "type": "Directory"}}]);
    spec["containers"][0]["volumeMounts"] = json!([{"name": "cgroups", "mountPath": HOST_CGROUPS}]);
    spec["containers"][0]["securityContext"] =
        json!({"privileged": true, "runAsUser": 0, "readOnlyRootFilesystem": true});
    helper
}

pub fn progress(pairs: &[(&Pod, Pod)]) -> Applied {
    match pairs.iter().find(|(_, helper)| !has_applied(helper)) {
        Some((victim, _)) => Applied::Waiting(format!("the helper of pod {} is starting", victim.name_any())),
        None if pairs.is_empty() => Applied::Waiting("no victim is running".to_owned()),
        None => Applied::Done,
    }
}

/// What the victims' helpers have reported. `harm` is given a victim and its helper, and `missing` is said without any.
pub async fn inspect(
    ctx: FaultContext<'_>,
    harm: impl Fn(&Victim, &Pod) -> Option<String>,
    missing: &str,
) -> Result<Trace, Error> {
    let helpers = list(ctx).await?;
    let victim_of = |helper: &Pod| {
        ctx.fault
            .victims()
            .iter()
            .find(|victim| labels::label(&helper.metadata, VICTIM_LABEL) == Some(&victim.uid))
    };
    let at_work = helpers.iter().filter(|helper| has_applied(helper));
    let pairs: Vec<(&Victim, &Pod)> = at_work
        .filter_map(|helper| Some((victim_of(helper)?, helper)))
        .collect();
    Ok(Trace {
        was_applied: !pairs.is_empty(),
        hit: pairs.iter().map(|(victim, _)| victim.uid.clone()).collect(),
        harm: Harm::seen_or(pairs.iter().find_map(|(victim, helper)| harm(victim, helper)), missing),
    })
}

/// Asks each helper to go, and forgets one whose kubelet has not confirmed that within `limit`.
pub async fn remove(ctx: FaultContext<'_>, helpers: &[Pod], limit: Duration) -> Result<(), Error> {
    for helper in helpers {
        let params = match &helper.metadata.deletion_timestamp {
            None => DeleteParams::default(),
            Some(asked) if Time::now().since(asked.into()) > limit => DeleteParams::default().grace_period(0),
            Some(_) => continue,
        };
        api(ctx)?.delete_opt(&helper.name_any(), &params).await?;
    }
    Ok(())
}

/// The undo of a pod's fault. Only the kubelet completes a deletion, so a helper's going proves that it has stopped.
pub async fn delete_helpers(ctx: FaultContext<'_>) -> Result<Undone, Error> {
    delete_helpers_within(ctx, REMOVAL_LIMIT).await
}

pub async fn delete_helpers_within(ctx: FaultContext<'_>, limit: Duration) -> Result<Undone, Error> {
    // The helpers went with their namespace.
    if api(ctx).is_err() {
        return Ok(Undone::Needless("HelperOff"));
    }
    let helpers = list(ctx).await?;
    if helpers.is_empty() {
        return ctx.nothing_to_restore().await;
    }
    remove(ctx, &helpers, limit).await?;
    Ok(Undone::Waiting(
        "waiting for the kubelet to remove the helper".to_owned(),
    ))
}
