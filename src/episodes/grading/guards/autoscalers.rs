//! The guards that scale a workload: its scaler with its hooks, and its HorizontalPodAutoscaler.

use k8s_openapi::api::{
    autoscaling::v2::HorizontalPodAutoscaler,
    core::v1::{Container, PodSpec},
};
use kube::ResourceExt;
use serde_json::{Value, json};

use super::{Class, Guard, Named, flawed_if, resources};
use crate::{
    episodes::grading::inventory::Inventory,
    objects::{
        health::{Workload, pod},
        scaler::Stage,
        snapshot::Snapshot,
    },
    scalers,
    util::units,
};

pub(super) fn of(workload: Workload<'_>, spec: &PodSpec, inventory: &Inventory) -> Vec<Named> {
    let snapshot = &inventory.snapshot;
    let mut guards = scaler(workload, snapshot);
    let flaws = hpas_of(workload, snapshot).map(|hpa| (hpa, hpa_flaw(hpa, spec, inventory)));
    if let Some((hpa, flaw)) = flaws.min_by_key(|(_, flaw)| flaw.is_some()) {
        let guard = Guard {
            class: Class::Autoscaler,
            object: Some(format!("HorizontalPodAutoscaler/{}", hpa.name_any())),
            ..Guard::default()
        };
        let metrics = json!(hpa.spec)["metrics"].take();
        let names = metrics
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(|metric| name(source(metric)?));
        guards.extend(names.map(|name| (format!("{name} metric in the HorizontalPodAutoscaler"), guard.clone())));
        guards.push(("HorizontalPodAutoscaler".to_owned(), Guard { flaw, ..guard }));
    }
    guards
}

fn scaler(workload: Workload<'_>, snapshot: &Snapshot) -> Vec<Named> {
    let Some(scaler) = scalers::rules::owner(&snapshot.scalers, workload.kind(), workload.name()) else {
        return Vec::new();
    };
    let object = Some(format!("StackableScaler/{}", scaler.name_any()));
    let whole = Guard {
        class: Class::Policy,
        object: object.clone(),
        flaw: flawed_if(
            scaler.stage() == Stage::Failed,
            "is in state failed, and scales nothing",
        ),
        ..Guard::default()
    };
    let hooks = scaler.spec.hooks.clone().unwrap_or_default();
    let hooks = [("preScale", hooks.pre_scale), ("postScale", hooks.post_scale)].map(|(name, hook)| {
        let hook = hook?;
        let guard = Guard {
            object: object.clone(),
            detail: Some(format!("{}:{}{}", hook.service, hook.port, hook.path)),
            flaw: (snapshot.services.iter().all(|it| it.name_any() != hook.service))
                .then(|| format!("calls Service {}, which is gone", hook.service)),
            ..Guard::default()
        };
        Some((format!("{name} hook"), guard))
    });
    hooks
        .into_iter()
        .flatten()
        .chain([("scaler".to_owned(), whole)])
        .collect()
}

/// Those that scale it directly, or through its scaler.
pub fn hpas_of<'a>(
    workload: Workload<'a>,
    snapshot: &'a Snapshot,
) -> impl Iterator<Item = &'a HorizontalPodAutoscaler> {
    let scaler = scalers::rules::owner(&snapshot.scalers, workload.kind(), workload.name());
    snapshot.hpas.iter().map(|seen| &seen.object).filter(move |hpa| {
        let Some(target) = hpa.spec.as_ref().map(|spec| &spec.scale_target_ref) else {
            return false;
        };
        let by_scaler = target.kind == "StackableScaler" && scaler.is_some_and(|it| it.name_any() == target.name);
        by_scaler || target.kind == workload.kind().name && target.name == workload.name()
    })
}

fn hpa_flaw(hpa: &HorizontalPodAutoscaler, pod_spec: &PodSpec, inventory: &Inventory) -> Option<String> {
    let spec = hpa.spec.as_ref()?;
    if spec.min_replicas.unwrap_or(1) >= spec.max_replicas {
        return Some("has no room between its least and its most replicas".to_owned());
    }
    if json!(spec.behavior)["scaleUp"]["selectPolicy"] == "Disabled" {
        return Some("may not scale up".to_owned());
    }
    let metrics = json!(spec.metrics);
    let mut sources = metrics.as_array()?.iter().filter_map(source);
    sources.find_map(|source| resource_metric_flaw(source, pod_spec, inventory))
}

fn resource_metric_flaw(source: &Value, spec: &PodSpec, inventory: &Inventory) -> Option<String> {
    let (resource, only, target) = (
        source["name"].as_str()?,
        source["container"].as_str(),
        &source["target"],
    );
    let measured = Vec::from_iter(pod::long_running(spec).filter(|it| only.is_none_or(|name| it.name == name)));
    if measured.is_empty() {
        return Some(format!("measures the container {}, which the pods do not have", only?));
    }
    let total = |list: &str| -> Option<f64> {
        let amount = |it: &&Container| units::quantity(json!(it.resources)[list][resource].as_str()?);
        measured.iter().map(amount).sum()
    };
    let aim = match (target["type"] == "Utilization", total("requests")) {
        (true, None) => {
            return Some(format!(
                "cannot work out a utilization, since the pods have no {resource} request"
            ));
        }
        (true, Some(request)) => request * target["averageUtilization"].as_f64()? / 100.0,
        (false, _) => units::quantity(target["averageValue"].as_str()?)?,
    };
    let most = total("limits").or(resources::largest_node(resource, inventory))?;
    (aim > most).then(|| format!("aims at more {resource} than a pod can use, and so never scales up"))
}

/// The replicas that it asks for once its stabilization window has passed. `None` until it has measured each metric.
pub fn steady_replicas(hpa: &HorizontalPodAutoscaler, replicas: i32) -> Option<i32> {
    let (spec, whole) = (hpa.spec.as_ref()?, json!(hpa));
    let sources = |list: &'static str| {
        whole
            .pointer(list)
            .and_then(Value::as_array)
            .into_iter()
            .flatten()
            .filter_map(source)
    };
    let wanted = |asked: &Value| {
        let measured = sources("/status/currentMetrics").find(|it| name(it) == name(asked))?;
        let field = match asked["target"]["type"].as_str()? {
            "Utilization" => "averageUtilization",
            "AverageValue" => "averageValue",
            _ => "value",
        };
        let number = |value: &Value| value.as_f64().or_else(|| units::quantity(value.as_str()?));
        let ratio = number(&measured["current"][field])? / number(&asked["target"][field])?;
        Some((ratio * f64::from(replicas)).ceil() as i32)
    };
    let each: Vec<i32> = sources("/spec/metrics").map(wanted).collect::<Option<_>>()?;
    let most = each.into_iter().max()?;
    Some(most.min(spec.max_replicas).max(spec.min_replicas.unwrap_or(1)))
}

/// A metric has one of these fields, in an HPA's spec and in its status alike.
fn source(metric: &Value) -> Option<&Value> {
    let fields = ["resource", "containerResource", "pods", "object", "external"];
    fields.into_iter().find_map(|field| metric.get(field))
}

fn name(source: &Value) -> Option<&str> {
    source["name"].as_str().or(source["metric"]["name"].as_str())
}
