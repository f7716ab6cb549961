//! Pods and their containers.

use std::collections::{BTreeMap, HashMap};

use k8s_openapi::{
    api::core::v1::{Container, ContainerStatus, EnvVar, Pod},
    apimachinery::pkg::api::resource::Quantity,
};

use super::{
    amount,
    types::{Consumption, ContainerView, Identity, PodView, Resources, Strings, Termination},
};
use crate::{
    objects::{
        health::pod,
        snapshot::{Usage, UsageSamples},
    },
    util::{input, units},
};

pub fn pod(pod: &Pod, identity: Identity, usage: &UsageSamples) -> PodView {
    let usage = usage.pods.get(&(identity.namespace.clone(), identity.name.clone()));
    let main = pod
        .spec
        .iter()
        .flat_map(|spec| &spec.containers)
        .map(|spec| container(pod, spec, false, usage));
    let init = pod.spec.iter().flat_map(|spec| spec.init_containers.iter().flatten());
    let containers: Vec<ContainerView> = main.chain(init.map(|spec| container(pod, spec, true, usage))).collect();
    let lasting = containers
        .iter()
        .filter(|view| !view.init || pod::is_sidecar(pod, &view.name));
    let latest_end = (pod::container_statuses(pod))
        .max_by_key(|status| pod::last_termination(status).map(|end| (end.exit_code != 0, end.finished_at.clone())));
    let first = containers.first();
    PodView {
        identity,
        status: pod::status(pod),
        reason: pod::reason(pod),
        ready: pod::is_ready(pod),
        last_termination: latest_end.and_then(termination),
        node: pod::node_name(pod).map(str::to_owned),
        restarts: pod::restarts(pod),
        deployment: pod::workload(pod).map(|(_, name)| name.to_owned()),
        container_image: first.map(|view| view.image.clone()).unwrap_or_default(),
        env_vars: first.map(|view| view.env_vars.clone()).unwrap_or_default(),
        resources: first.map(|view| view.resources.clone()).unwrap_or_default(),
        consumption: lasting
            .map(|view| view.consumption.clone())
            .reduce(add)
            .unwrap_or_default(),
        containers,
    }
}

/// One container without a limit leaves the pod without one.
fn add(a: Consumption, b: Consumption) -> Consumption {
    Consumption {
        cpu_request: a.cpu_request.saturating_add(b.cpu_request),
        cpu_limit: a.cpu_limit.zip(b.cpu_limit).map(|(a, b)| a.saturating_add(b)),
        cpu_usage: a.cpu_usage.saturating_add(b.cpu_usage),
        mem_request: a.mem_request.saturating_add(b.mem_request),
        mem_limit: a.mem_limit.zip(b.mem_limit).map(|(a, b)| a.saturating_add(b)),
        mem_usage: a.mem_usage.saturating_add(b.mem_usage),
        usage_measured_at: a.usage_measured_at.max(b.usage_measured_at),
    }
}

fn container(pod: &Pod, spec: &Container, init: bool, usage: Option<&HashMap<String, Usage>>) -> ContainerView {
    let status = pod::container_statuses(pod).find(|status| status.name == spec.name);
    let running = status.is_some_and(pod::is_running);
    // A sample outlives its container by some seconds.
    let used = usage.and_then(|usage| usage.get(&spec.name)).filter(|_| running);
    let requests = spec
        .resources
        .as_ref()
        .and_then(|resources| resources.requests.as_ref());
    let limits = spec.resources.as_ref().and_then(|resources| resources.limits.as_ref());
    ContainerView {
        name: spec.name.clone(),
        image: spec.image.clone().unwrap_or_default(),
        init,
        ready: status.is_some_and(|status| status.ready),
        restarts: status.map_or(0, |status| status.restart_count.unsigned_abs()),
        state: status
            .and_then(pod::stop_reason)
            .unwrap_or_else(|| if running { "Running" } else { "Waiting" }.into()),
        message: status.filter(|_| !running).and_then(message),
        last_termination: status.and_then(termination),
        env_vars: env(spec).collect(),
        resources: resources(spec),
        consumption: Consumption {
            cpu_request: amount(requests, "cpu").map_or(0, units::millicores),
            cpu_limit: amount(limits, "cpu").map(units::millicores),
            cpu_usage: used.map_or(0, |used| units::millicores(used.cores)),
            mem_request: amount(requests, "memory").map_or(0, units::mebibytes),
            mem_limit: amount(limits, "memory").map(units::mebibytes),
            mem_usage: used.map_or(0, |used| units::mebibytes(used.bytes)),
            usage_measured_at: used.map(|used| used.measured_at),
        },
    }
}

fn message(status: &ContainerStatus) -> Option<String> {
    let waiting = status
        .state
        .as_ref()
        .and_then(|state| state.waiting.as_ref()?.message.as_deref());
    let last_words = pod::last_termination(status).and_then(|end| end.message.as_deref());
    // A back-off's own message says nothing of the cause.
    let telling = if pod::waiting_reason(status) == Some("CrashLoopBackOff") {
        last_words
    } else {
        None
    };
    telling
        .or(waiting)
        .or(last_words)
        .map(|text| input::clip(text.trim_end(), 2048))
}

fn termination(status: &ContainerStatus) -> Option<Termination> {
    pod::last_termination(status).map(|end| Termination {
        reason: pod::termination_reason(end),
        exit_code: end.exit_code,
    })
}

pub fn resources(container: &Container) -> Resources {
    let written = |amounts: &Option<BTreeMap<String, Quantity>>| -> Strings {
        amounts
            .iter()
            .flatten()
            .map(|(name, amount)| (name.clone(), amount.0.clone()))
            .collect()
    };
    (container.resources.as_ref())
        .map(|resources| Resources {
            limits: written(&resources.limits),
            requests: written(&resources.requests),
        })
        .unwrap_or_default()
}

pub fn env(container: &Container) -> impl Iterator<Item = (String, String)> {
    container
        .env
        .iter()
        .flatten()
        .map(|variable| (variable.name.clone(), env_value(variable)))
}

fn env_value(variable: &EnvVar) -> String {
    let Some(source) = &variable.value_from else {
        return variable.value.clone().unwrap_or_default();
    };
    if let Some(secret) = &source.secret_key_ref {
        format!("<secret {} key {}>", secret.name, secret.key)
    } else if let Some(map) = &source.config_map_key_ref {
        format!("<configmap {} key {}>", map.name, map.key)
    } else if let Some(field) = &source.field_ref {
        format!("<field {}>", field.field_path)
    } else if let Some(resource) = &source.resource_field_ref {
        format!("<resource {}>", resource.resource)
    } else if let Some(file) = &source.file_key_ref {
        format!("<file {} key {}>", file.path, file.key)
    } else {
        String::new()
    }
}
