//! The observation as compact text for language models, problems first.

use std::{cmp::Reverse, collections::HashSet, fmt::Display};

use serde_json::json;

use super::types::{EventView, HpaView, NodeView, Observation, PodView, ScalerView, ServiceView, WorkloadView};
use crate::{
    objects::{
        alert::Alert,
        health::state::{NodeStatus, PodStatus},
    },
    util::input::clip,
};

/// A fifth of a nearly empty namespace's JSON would not hold its objective.
const MIN_BUDGET: usize = 1000;
/// Kept back for the line that says how many were left out.
const LAST_LINE: usize = 64;
const MAX_WARNINGS: usize = 6;
const VALUE_CHARS: usize = 80;
const MESSAGE_CHARS: usize = 200;

/// At most a fifth of the JSON's bytes, or `MIN_BUDGET`. What does not fit is cut from the end.
pub fn render(seen: &Observation) -> String {
    let budget = (json!(seen).to_string().len() / 5).max(MIN_BUDGET) - LAST_LINE;
    let (mut text, mut left_out) = (String::new(), 0);
    for line in lines(seen) {
        // Text from the cluster must not be able to start a line of its own.
        let line = line.replace(|c: char| c.is_control() || matches!(c, '\u{2028}' | '\u{2029}'), " ");
        if text.len() + line.len() < budget {
            text += &line;
            text.push('\n');
        } else {
            left_out += 1;
        }
    }
    if left_out > 0 {
        text += &format!("({left_out} lines left out: use list and describe)\n");
    }
    text
}

fn lines(seen: &Observation) -> Vec<String> {
    let workloads = || {
        let deployments = seen.deployments.iter().map(|workload| ("deployment", workload));
        deployments.chain(seen.statefulsets.iter().map(|workload| ("statefulset", workload)))
    };
    let (well_nodes, ill_nodes): (Vec<_>, Vec<_>) =
        seen.nodes.iter().partition(|node| node.status == NodeStatus::Ready);
    let (well_pods, ill_pods): (Vec<_>, Vec<_>) = seen
        .pods
        .iter()
        .partition(|pod| pod.ready && pod.status == PodStatus::Running || pod.status == PodStatus::Succeeded);
    let (ill_services, well_services): (Vec<_>, Vec<_>) = (seen.services.iter())
        .partition(|service| service.error_rate > 0.0 || service.ready_endpoints == 0 && !service.selector.is_empty());
    let (ill_scalers, well_scalers): (Vec<_>, Vec<_>) = seen.scalers.iter().partition(|scaler| scaler.reason.is_some());

    let mut problems: Vec<String> = ill_nodes.into_iter().map(node).collect();
    for (kind, workload) in workloads().filter(|(_, workload)| !workload.health.healthy) {
        let why = workload.health.further_errors().chain(&workload.health.reasons);
        problems.push(format!(
            "{kind}/{}: {}",
            workload.identity.name,
            clip(&joined(why, "; "), MESSAGE_CHARS)
        ));
    }
    problems.extend(ill_services.into_iter().map(service));
    problems.extend(ill_scalers.into_iter().map(scaler));
    problems.extend(ill_pods.into_iter().map(pod));
    if problems.is_empty() {
        problems.push("none seen".to_owned());
    }

    let mut state: Vec<String> = workloads().map(workload).collect();
    state.extend(
        seen.configmaps
            .iter()
            .map(|map| format!("configmap/{} {}", map.identity.name, pairs(&map.data))),
    );
    state.extend(well_services.into_iter().map(service));
    state.extend(seen.hpa.iter().map(hpa));
    state.extend(well_scalers.into_iter().map(scaler));
    state.extend(well_pods.into_iter().map(pod));
    state.extend(well_nodes.into_iter().map(node));

    let mut lines = Vec::new();
    if !seen.objective.is_empty() {
        lines.push(format!("Objective: {}", seen.objective));
        lines.push(format!("Steps taken: {}", seen.step));
    }
    for (title, section) in [
        ("PROBLEMS", problems),
        ("ALERTS", seen.alerts.iter().take(MAX_WARNINGS).map(alert).collect()),
        ("OTHER OBJECTS", by_kind(&seen.other_objects)),
        ("WARNING EVENTS", warnings(&seen.events)),
        ("STATE", state),
    ] {
        lines.extend((!section.is_empty()).then(|| title.to_owned()));
        lines.extend(section.into_iter().map(|line| format!("- {line}")));
    }
    lines
}

fn alert(alert: &Alert) -> String {
    let Alert {
        name,
        severity,
        summary,
        ..
    } = alert;
    format!(
        "{name} ({severity}) since {}: {}",
        word(alert.since),
        clip(summary, MESSAGE_CHARS)
    )
}

/// One line for each kind, from names that are in order.
fn by_kind(objects: &[String]) -> Vec<String> {
    let named = Vec::from_iter(objects.iter().filter_map(|object| object.split_once('/')));
    let line = |alike: &[(&str, &str)]| {
        let names = joined(alike.iter().map(|(_, name)| name), ", ");
        Some(format!(
            "{}: {}",
            alike.first()?.0.to_lowercase(),
            clip(&names, 2 * MESSAGE_CHARS)
        ))
    };
    named.chunk_by(|a, b| a.0 == b.0).filter_map(line).collect()
}

fn joined(items: impl IntoIterator<Item: Display>, between: &str) -> String {
    items
        .into_iter()
        .map(|item| item.to_string())
        .collect::<Vec<String>>()
        .join(between)
}

fn pairs<'a>(pairs: impl IntoIterator<Item = (&'a String, &'a String)>) -> String {
    let pairs = pairs
        .into_iter()
        .map(|(key, value)| format!("{key}={}", clip(value, VALUE_CHARS)));
    format!("{{{}}}", joined(pairs, ", "))
}

/// A status as the JSON spells it.
fn word(status: impl serde::Serialize) -> String {
    json!(status).as_str().unwrap_or_default().to_owned()
}

fn node(node: &NodeView) -> String {
    let mut line = format!("node/{} {}", node.name, word(node.status));
    if node.usage_measured_at.is_some() {
        line += &format!(" cpu={:.0}% mem={:.0}%", node.cpu_usage, node.mem_usage);
    }
    if !node.taints.is_empty() {
        line += &format!(" taints={}", node.taints.join(","));
    }
    line
}

fn workload((kind, workload): (&str, &WorkloadView)) -> String {
    let WorkloadView {
        identity,
        available_replicas,
        desired_replicas,
        image,
        resources,
        ..
    } = workload;
    let env = workload
        .env_vars
        .iter()
        .filter_map(|variable| variable.get("name").zip(variable.get("value")));
    format!(
        "{kind}/{} {available_replicas}/{desired_replicas} image={image} requests={} limits={} env={}",
        identity.name,
        pairs(&resources.requests),
        pairs(&resources.limits),
        pairs(env)
    )
}

fn pod(pod: &PodView) -> String {
    let status = word(pod.status);
    let mut line = format!("pod/{} {status}", pod.identity.name);
    if pod.reason != status {
        line += &format!(" ({})", pod.reason);
    }
    if pod.status == PodStatus::Running && !pod.ready {
        line += " not ready";
    }
    line.extend(pod.node.iter().map(|node| format!(" on {node}")));
    if pod.restarts > 0 {
        line += &format!(" restarts={}", pod.restarts);
    }
    line.extend(
        pod.last_termination
            .iter()
            .map(|last| format!(" last={}({})", last.reason, last.exit_code)),
    );
    if pod.consumption.usage_measured_at.is_some() {
        line += &format!(
            " cpu={}m mem={}Mi",
            pod.consumption.cpu_usage, pod.consumption.mem_usage
        );
    }
    let mut troubled = pod.containers.iter().filter(|container| !container.ready);
    if let Some((name, message)) = troubled.find_map(|container| Some((&container.name, container.message.as_ref()?))) {
        // A crash's cause is at the end of its log.
        let last_line = message.trim_end().lines().next_back().unwrap_or_default();
        line += &format!(" {name}: {}", clip(last_line, MESSAGE_CHARS));
    }
    line
}

fn service(service: &ServiceView) -> String {
    let target = |port: &serde_json::Value| port.as_str().map_or(port.to_string(), str::to_owned);
    let ports = service
        .ports
        .iter()
        .map(|port| format!("{}->{}", port.port, target(&port.target_port)));
    let mut line = format!(
        "service/{} {} endpoints={}",
        service.identity.name,
        joined(ports, ","),
        service.ready_endpoints
    );
    if service.requests_sampled > 0 {
        line += &format!(
            " errors={:.0}% p95={:.0}ms",
            service.error_rate * 100.0,
            service.latency_p95
        );
    }
    if service.ready_endpoints == 0 || service.error_rate > 0.0 {
        line += &format!(" selector={}", pairs(&service.selector));
    }
    line
}

fn hpa(hpa: &HpaView) -> String {
    let HpaView {
        identity,
        target_deployment,
        min_replicas,
        max_replicas,
        current_replicas,
        cpu_target_percent,
    } = hpa;
    let range = format!("{min_replicas}..{max_replicas}");
    format!(
        "hpa/{} of {target_deployment} {current_replicas} in {range} cpu={cpu_target_percent}%",
        identity.name
    )
}

fn scaler(
    ScalerView {
        identity,
        target,
        desired_replicas,
        replicas,
        state,
        reason,
        ..
    }: &ScalerView,
) -> String {
    let reason = reason
        .as_ref()
        .map(|reason| format!(": {}", clip(reason, MESSAGE_CHARS)))
        .unwrap_or_default();
    format!(
        "scaler/{} of {target} {replicas}/{desired_replicas} {state}{reason}",
        identity.name
    )
}

/// The newest of each reason, since a workload's pods all say the same.
fn warnings(events: &[EventView]) -> Vec<String> {
    let mut warnings: Vec<&EventView> = events.iter().filter(|event| event.r#type == "Warning").collect();
    warnings.sort_by_key(|event| Reverse(event.timestamp));
    let mut reasons = HashSet::new();
    warnings.retain(|event| reasons.insert(&event.reason));
    let line =
        |EventView {
             reason,
             involved_object,
             count,
             message,
             ..
         }: &EventView| { format!("{reason} x{count} {involved_object}: {}", clip(message, MESSAGE_CHARS)) };
    warnings.into_iter().take(MAX_WARNINGS).map(line).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::{
        objects::snapshot::{Cached, Snapshot},
        observation::types::{ConfigMapView, Identity},
        testing,
        util::{clock::Time, input},
    };

    fn crash_loop() -> Observation {
        let capture = input::documents(include_bytes!("../../tests/fixtures/crash-loop.yaml")).unwrap();
        let objects = input::flatten_lists(capture);
        let of = |kind: &'static str| objects.iter().filter(move |object| object["kind"] == kind).cloned();
        let snapshot = Snapshot {
            pods: of("Pod").map(testing::object).map(Cached::share).collect(),
            deployments: of("Deployment").map(testing::object).map(Cached::share).collect(),
            statefulsets: of("StatefulSet").map(testing::object).map(Cached::share).collect(),
            ..Snapshot::default()
        };
        crate::observation::build(&snapshot, &Default::default(), &Default::default(), Time::default())
    }

    #[test]
    fn what_is_broken_comes_first_and_what_is_well_is_not_called_a_problem() {
        let text = render(&crash_loop());
        let (problems, state) = text.split_once("STATE\n").unwrap();
        assert!(problems.starts_with("PROBLEMS\n- deployment/api: "), "{text}");
        assert_eq!(problems.matches("CrashLoopBackOff").count(), 2, "{text}");
        assert!(
            !problems.contains("frontend") && state.contains("- deployment/frontend 2/2"),
            "{text}"
        );
        assert_eq!(crash_loop().vitals().health, 2.0 / 3.0);
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 24, ..testing::seeded() })]

        #[test]
        fn no_data_breaks_the_budget_or_forges_a_line(
            maps in prop::collection::vec(prop::collection::btree_map("[a-z]{1,9}", "(\nPROBLEMS\n|é|.){0,40}", 0..9), 0..30),
        ) {
            let identity = Identity { name: "a".into(), namespace: "b".into(), last_updated: Time::default() };
            let configmaps = maps.into_iter().map(|data| ConfigMapView { identity: identity.clone(), data }).collect();
            let seen = Observation { configmaps, ..Observation::default() };
            let text = render(&seen);
            prop_assert!(text.len() <= (json!(seen).to_string().len() / 5).max(MIN_BUDGET));
            prop_assert_eq!(text.lines().filter(|line| *line == "PROBLEMS").count(), 1);
        }
    }
}
