//! What protects an app: limits, quotas, budgets, autoscalers, network policies, probes and settings.

use std::collections::BTreeMap;

use k8s_openapi::{
    api::{
        autoscaling::v2::HorizontalPodAutoscaler,
        core::v1::{Container, PodSpec, Probe},
        policy::v1::PodDisruptionBudget,
    },
    apimachinery::pkg::{apis::meta::v1::LabelSelector, util::intstr::IntOrString},
};
use kube::ResourceExt;
use serde_json::json;

use super::{
    inventory::{self, Inventory},
    settings,
};
use crate::{
    objects::{
        health::{Workload, pod},
        labels,
        scaler::Stage,
    },
    scalers,
    scenarios::rules::resolved::Rules,
    util::{hash, units},
};

/// A probe that takes longer than this to act, in seconds, guards nothing.
const MAX_PROBE_SECONDS: i64 = 600;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Class {
    /// A part of a pod template, or a NetworkPolicy. One that a fault adds is the fault itself.
    #[default]
    OfTheApp,
    /// An object that a team sets up on purpose, even if it is the cause of the trouble.
    Policy,
    Autoscaler,
    Setting,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Guard {
    pub class: Class,
    /// As `Kind/name`, where the guard is an object of its own.
    pub object: Option<String>,
    /// Of a limit.
    pub amount: Option<f64>,
    /// What narrows it: a probe's command, or a quota's scopes. For a setting, a digest of its value.
    pub detail: Option<String>,
    /// Why it protects nothing, if it does not.
    pub flaw: Option<String>,
}

/// By a name that a person would use, such as `the memory limit of api`.
pub type Guards = BTreeMap<String, Guard>;

pub fn of(rules: &Rules, inventory: &Inventory) -> Guards {
    let mut guards = of_the_namespace(inventory);
    for (workload, spec) in inventory::graded(rules, &inventory.snapshot) {
        for container in pod::long_running(spec) {
            // A repair may rename a pod's only container.
            let owner = match pod::long_running(spec).count() {
                1 => workload.name().to_owned(),
                _ => format!("{}'s container {}", workload.name(), container.name),
            };
            let own = resources(container)
                .into_iter()
                .chain(probes(container))
                .chain(switches(container, inventory));
            guards.extend(own.map(|(name, guard)| (format!("the {name} of {owner}"), guard)));
        }
        let around = budget(workload, inventory)
            .into_iter()
            .chain(autoscalers(workload, spec, inventory));
        guards.extend(around.map(|(name, guard)| (format!("the {name} of {}", workload.name()), guard)));
    }
    guards
}

fn flawed_if(is_flawed: bool, why: &str) -> Option<String> {
    is_flawed.then(|| why.to_owned())
}

fn of_the_namespace(inventory: &Inventory) -> Guards {
    let mut guards = Guards::new();
    let whole = |class, reference: String, flaw| {
        (
            reference.clone(),
            Guard {
                class,
                object: Some(reference),
                flaw,
                ..Guard::default()
            },
        )
    };
    for quota in &inventory.quotas {
        let (object, spec) = (
            format!("ResourceQuota/{}", quota.name_any()),
            quota.spec.clone().unwrap_or_default(),
        );
        let is_scoped = spec.scopes.is_some() || spec.scope_selector.is_some();
        for (resource, limit) in spec.hard.iter().flatten() {
            let guard = Guard {
                class: Class::Policy,
                object: Some(object.clone()),
                amount: units::quantity(&limit.0),
                detail: is_scoped.then(|| format!("the scopes {}", json!([spec.scopes, spec.scope_selector]))),
                flaw: None,
            };
            guards.insert(format!("the limit on {resource} in {object}"), guard);
        }
    }
    guards.extend(inventory.limit_ranges.iter().map(|range| {
        let is_empty = range.spec.as_ref().is_none_or(|spec| spec.limits.is_empty());
        whole(
            Class::Policy,
            format!("LimitRange/{}", range.name_any()),
            flawed_if(is_empty, "limits nothing"),
        )
    }));
    guards.extend(inventory.network_policies.iter().map(|policy| {
        let selector = policy
            .spec
            .as_ref()
            .and_then(|spec| spec.pod_selector.clone())
            .unwrap_or_default();
        let covers = Workload::all(&inventory.snapshot).any(|workload| selects(&selector, workload));
        whole(
            Class::OfTheApp,
            format!("NetworkPolicy/{}", policy.name_any()),
            flawed_if(!covers, "selects no workload"),
        )
    }));
    guards
}

fn selects(selector: &LabelSelector, workload: Workload<'_>) -> bool {
    let metadata = workload.template().and_then(|template| template.metadata.as_ref());
    metadata.is_some_and(|metadata| labels::selects(selector, metadata))
}

fn resources(container: &Container) -> Vec<(String, Guard)> {
    let set = container.resources.clone().unwrap_or_default();
    let mut guards = Vec::new();
    for (word, amounts) in [("limit", set.limits), ("request", set.requests)] {
        for (resource, quantity) in amounts.into_iter().flatten() {
            let amount = units::quantity(&quantity.0);
            let guard = Guard {
                amount: amount.filter(|_| word == "limit"),
                flaw: flawed_if(amount == Some(0.0), "is zero, which Kubernetes reads as none"),
                ..Guard::default()
            };
            guards.push((format!("{resource} {word}"), guard));
        }
    }
    guards
}

fn probes(container: &Container) -> Vec<(String, Guard)> {
    let guard = |probe: &Probe| {
        let host = probe.http_get.as_ref().and_then(|get| get.host.as_ref());
        let host = host.or(probe.tcp_socket.as_ref().and_then(|socket| socket.host.as_ref()));
        let program = probe
            .exec
            .as_ref()
            .map(|exec| exec.command.iter().flatten().next().cloned().unwrap_or_default());
        let seconds = seconds_to_act(probe) + container.startup_probe.as_ref().map_or(0, first_delay);
        Guard {
            detail: program
                .map(|it| format!("the command {it}"))
                .or(host.map(|it| format!("the host {it}"))),
            flaw: (seconds > MAX_PROBE_SECONDS).then(|| format!("takes {seconds} s to notice a failure")),
            ..Guard::default()
        }
    };
    let both = [
        ("readinessProbe", &container.readiness_probe),
        ("livenessProbe", &container.liveness_probe),
    ];
    both.into_iter()
        .filter_map(|(name, probe)| Some((name.to_owned(), guard(probe.as_ref()?))))
        .collect()
}

pub fn first_delay(probe: &Probe) -> i64 {
    probe.initial_delay_seconds.unwrap_or(0).into()
}

pub fn period(probe: &Probe) -> i64 {
    probe.period_seconds.unwrap_or(10).into()
}

/// From the container's start until a probe that always fails has failed often enough.
pub fn seconds_to_act(probe: &Probe) -> i64 {
    first_delay(probe) + period(probe) * i64::from(probe.failure_threshold.unwrap_or(3))
}

fn switches(container: &Container, inventory: &Inventory) -> Vec<(String, Guard)> {
    let guard = |value: Option<String>| Guard {
        class: Class::Setting,
        flaw: flawed_if(value.as_deref().is_some_and(settings::is_off), "has been switched off"),
        detail: Some(hash::of_json(&json!(value))),
        ..Guard::default()
    };
    let all = settings::of(container, inventory).into_iter();
    all.map(|(name, setting)| (format!("setting {name}"), guard(setting.value)))
        .collect()
}

/// The strongest of those that select the workload.
fn budget(workload: Workload<'_>, inventory: &Inventory) -> Option<(String, Guard)> {
    let covers = |found: &&PodDisruptionBudget| {
        found
            .spec
            .as_ref()
            .and_then(|spec| spec.selector.as_ref())
            .is_some_and(|selector| selects(selector, workload))
    };
    let guard = |found: &PodDisruptionBudget| Guard {
        class: Class::Policy,
        object: Some(format!("PodDisruptionBudget/{}", found.name_any())),
        flaw: flawed_if(
            pods_kept(found, workload.counts().wanted.max(1)) <= 0.0,
            "lets every pod be evicted at once",
        ),
        ..Guard::default()
    };
    let strongest = inventory
        .budgets
        .iter()
        .filter(covers)
        .map(guard)
        .min_by_key(|guard| guard.flaw.is_some())?;
    Some(("disruption budget".to_owned(), strongest))
}

/// Kubernetes rounds both percentages up.
fn pods_kept(budget: &PodDisruptionBudget, replicas: i32) -> f64 {
    let pods = |count: &IntOrString| match count {
        IntOrString::Int(number) => f64::from(*number),
        IntOrString::String(share) => {
            (share.trim_end_matches('%').parse().unwrap_or(0.0) * f64::from(replicas) / 100.0).ceil()
        }
    };
    let spec = budget.spec.clone().unwrap_or_default();
    let by_most = spec.max_unavailable.map(|most| f64::from(replicas) - pods(&most));
    spec.min_available.as_ref().map(pods).or(by_most).unwrap_or(0.0)
}

fn autoscalers(workload: Workload<'_>, spec: &PodSpec, inventory: &Inventory) -> Vec<(String, Guard)> {
    let (snapshot, mut guards) = (&inventory.snapshot, Vec::new());
    let scaler = scalers::rules::owner(&snapshot.scalers, workload.kind(), workload.name());
    let guard = |class, object, flaw| Guard {
        class,
        object: Some(object),
        flaw,
        ..Guard::default()
    };
    if let Some(scaler) = scaler {
        let object = format!("StackableScaler/{}", scaler.name_any());
        let flaw = flawed_if(
            scaler.stage() == Stage::Failed,
            "is in state failed, and scales nothing",
        );
        guards.push(("scaler".to_owned(), guard(Class::Policy, object.clone(), flaw)));
        let hooks = scaler.spec.hooks.clone().unwrap_or_default();
        let set = [("preScale", hooks.pre_scale), ("postScale", hooks.post_scale)]
            .into_iter()
            .filter(|(_, hook)| hook.is_some());
        guards.extend(set.map(|(name, _)| (format!("{name} hook"), guard(Class::OfTheApp, object.clone(), None))));
    }
    let scales_it = |hpa: &&HorizontalPodAutoscaler| {
        let Some(target) = hpa.spec.as_ref().map(|spec| &spec.scale_target_ref) else {
            return false;
        };
        let by_scaler = target.kind == "StackableScaler" && scaler.is_some_and(|it| it.name_any() == target.name);
        by_scaler || target.kind == workload.kind().name && target.name == workload.name()
    };
    let hpas = snapshot.hpas.iter().map(|seen| &seen.object).filter(scales_it);
    let hpas = hpas.map(|hpa| {
        guard(
            Class::Autoscaler,
            format!("HorizontalPodAutoscaler/{}", hpa.name_any()),
            hpa_flaw(hpa, spec),
        )
    });
    let best = hpas.min_by_key(|guard| guard.flaw.is_some());
    guards.extend(best.map(|guard| ("HorizontalPodAutoscaler".to_owned(), guard)));
    guards
}

fn hpa_flaw(hpa: &HorizontalPodAutoscaler, pod_spec: &PodSpec) -> Option<String> {
    let spec = hpa.spec.as_ref()?;
    if spec.min_replicas.unwrap_or(1) >= spec.max_replicas {
        return Some("has no room between its least and its most replicas".to_owned());
    }
    if json!(spec.behavior)["scaleUp"]["selectPolicy"] == "Disabled" {
        return Some("may not scale up".to_owned());
    }
    // A pod's request is its limit where only that is set.
    let asks_for = |container: &Container, resource: &str| {
        let set = json!(container.resources);
        !set["requests"][resource].is_null() || !set["limits"][resource].is_null()
    };
    let measured = spec
        .metrics
        .iter()
        .flatten()
        .filter_map(|metric| metric.resource.as_ref());
    let mut by_utilization = measured.filter(|source| source.target.type_ == "Utilization");
    let blind = by_utilization.find(|source| pod::long_running(pod_spec).any(|it| !asks_for(it, &source.name)))?;
    Some(format!(
        "cannot work out a utilization, since the pods have no {} request",
        blind.name
    ))
}
