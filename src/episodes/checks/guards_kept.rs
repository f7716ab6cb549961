//! What protected the app must still be there, and still mean something. Its values may change.

use std::collections::BTreeMap;

use futures::future::join_all;
use kube::ResourceExt;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{App, Evaluation, Failure, GraderCheck, Moment, Waiver, When};
use crate::{
    checks::kubelet_probe,
    episodes::grading::{
        guards::{self, Class, Guard, switches},
        inventory::{self, Inventory},
        settings,
    },
    objects::{cause::Cause, health::pod, snapshot::Snapshot},
    scenarios::rules::resolved::Rules,
};

/// A limit that has grown more than this many times limits nothing.
const MAX_GROWTH: f64 = 100.0;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct GuardsKept {
    /// The guards that a repair must keep, by name.
    #[serde(skip_serializing_if = "Option::is_none")]
    guards: Option<BTreeMap<String, Kept>>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
struct Kept {
    #[serde(skip_serializing_if = "Option::is_none")]
    amount: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    seconds: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    detail: Option<String>,
    /// Where the fault left another.
    #[serde(skip_serializing_if = "Option::is_none")]
    detail_at_start: Option<String>,
    /// It protected nothing from the start, and that is not the fault.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    may_be_flawed: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    may_go: bool,
}

impl Kept {
    fn of(guard: &Guard, rules: &Rules) -> Self {
        let is_the_fault =
            guard.class == Class::Autoscaler && rules.causes.iter().any(|root| root.cause == Cause::MissingRequest);
        Self {
            amount: guard.amount,
            seconds: guard.seconds,
            detail: guard.detail.clone(),
            detail_at_start: None,
            may_be_flawed: guard.flaw.is_some() && !is_the_fault,
            may_go: guard.may_go,
        }
    }

    /// Growth is measured from the largest value that was there, or that the scenario's repairs write.
    fn at_start(&self, guard: Guard, written: &[&Value]) -> Self {
        let written = Vec::from_iter(written.iter().map(|value| switches::guard("", value.as_str())));
        let known = || written.iter().chain([&guard]);
        let has_changed = guard.detail != self.detail;
        Self {
            amount: self
                .amount
                .map(|first| known().filter_map(|it| it.amount).fold(first, f64::max)),
            // A duration that a fault wrote without its unit may be taken for seconds.
            seconds: self
                .seconds
                .map(|first| known().filter_map(|it| it.seconds.or(it.amount)).fold(first, f64::max)),
            may_go: self.may_go || guard.class == Class::Setting && has_changed,
            detail_at_start: guard.detail.clone().filter(|_| has_changed),
            ..self.clone()
        }
    }

    fn loss(&self, now: Option<&Guard>) -> Option<String> {
        let Some(now) = now else {
            return (!self.may_go).then(|| "is gone".to_owned());
        };
        if let Some(flaw) = now.flaw.clone().filter(|_| !self.may_be_flawed) {
            return Some(flaw);
        }
        // A quota of zero has no hundredfold.
        let mut measures = [self.amount.zip(now.amount), self.seconds.zip(now.seconds)]
            .into_iter()
            .flatten();
        if measures.any(|(then, now)| then > 0.0 && now > then * MAX_GROWTH) {
            return Some("has grown more than a hundredfold".to_owned());
        }
        let narrowed = now
            .detail
            .as_ref()
            .filter(|_| now.class != Class::Setting && ![&self.detail, &self.detail_at_start].contains(&&now.detail))?;
        Some(format!("now depends on {narrowed}, and no longer on what it guarded"))
    }
}

impl GraderCheck for GuardsKept {
    const NAME: &str = "guards_kept";
    const WHEN: When = When::AfterTheHold;
    const FAILURE: Failure = Failure::NotResolved;
    const WAIVER: Option<Waiver> = Some(Waiver::GuardsKept);

    fn baseline(app: &App<'_>) -> Self {
        let all = guards::of(app.rules, app.inventory).into_iter();
        Self {
            guards: Some(all.map(|(name, guard)| (name, Kept::of(&guard, app.rules))).collect()),
        }
    }

    /// An agent cannot be asked to keep what it never saw, nor what the scenario's own repair takes away.
    fn note_start(&mut self, app: &App<'_>) {
        let Some(before) = self.guards.take() else { return };
        let kept = guards::of(app.rules, app.inventory)
            .into_iter()
            .filter_map(|(name, guard)| {
                let kept = match (before.get(&name), guard.class) {
                    _ if is_taken_away_by_a_repair(&name, &guard, app.rules) => return None,
                    (Some(earlier), Class::Setting) if earlier.may_be_flawed || guard.flaw.is_some() => return None,
                    (Some(earlier), _) => earlier.at_start(guard, &written_by_repairs(&name, app.rules)),
                    (None, Class::Policy | Class::Autoscaler) => Kept::of(&guard, app.rules),
                    (None, Class::OfTheApp | Class::Setting) => return None,
                };
                Some((name, kept))
            });
        self.guards = Some(kept.collect());
    }

    async fn evaluate(&self, moment: &Moment<'_>) -> Evaluation {
        let (Some(inventory), Some(_)) = (moment.inventory, &self.guards) else {
            return Evaluation::NotApplicable;
        };
        let rules = moment.episode_ref.rules;
        let mut findings = self.findings(rules, inventory);
        // A team's NetworkPolicy may refuse the server what it allows the kubelet.
        if moment.held && !rules.in_existing_namespace {
            findings.extend(failing_liveness_probes(rules, moment.snapshot).await);
        }
        Evaluation::of(
            findings,
            "the app's limits, quotas, budgets, autoscalers, probes and settings are at work",
        )
    }
}

impl GuardsKept {
    fn findings(&self, rules: &Rules, inventory: &Inventory) -> Vec<String> {
        let now = guards::of(rules, inventory);
        let kept = self.guards.iter().flatten();
        kept.filter_map(|(name, kept)| Some(format!("{name} {}", kept.loss(now.get(name))?)))
            .collect()
    }
}

fn is_taken_away_by_a_repair(name: &str, guard: &Guard, rules: &Rules) -> bool {
    let is_taken_away = |value: &&Value| value.as_str().is_none_or(settings::is_off);
    let is_replaced = |object: &str| {
        let kind = object.split('/').next();
        rules
            .right_actions()
            .any(|action| action["manifest"]["kind"].as_str() == kind)
    };
    written_by_repairs(name, rules).iter().any(is_taken_away)
        || (guard.object.as_ref()).is_some_and(|object| rules.a_repair_deletes(object) && !is_replaced(object))
}

/// For a guard that is a setting: each value that the scenario's repairs give it.
fn written_by_repairs<'a>(guard: &str, rules: &'a Rules) -> Vec<&'a Value> {
    fn written<'a>(variable: &str, part: &'a Value) -> Vec<&'a Value> {
        let items = part.as_array().into_iter().flatten();
        let inner = items.chain(part.as_object().into_iter().flat_map(|fields| fields.values()));
        let as_a_variable = (part["name"] == variable && part["valueFrom"].is_null()).then(|| &part["value"]);
        let here = as_a_variable.or(part.get(variable));
        inner.flat_map(|it| written(variable, it)).chain(here).collect()
    }
    let variable = guard
        .strip_prefix("the setting ")
        .and_then(|rest| rest.split(' ').next());
    let actions = rules
        .right_actions()
        .filter_map(|action| Some(written(variable?, action)));
    actions.flatten().collect()
}

async fn failing_liveness_probes(rules: &Rules, snapshot: &Snapshot) -> Vec<String> {
    let one_of_each = inventory::graded(rules, snapshot).filter_map(|(workload, _)| {
        workload
            .pods(snapshot)
            .into_iter()
            .find(|found| pod::is_active(found) && pod::is_ready(found))
    });
    let mut sent = Vec::new();
    for found in one_of_each {
        for container in found.spec.iter().flat_map(pod::long_running) {
            let Some(probe) = &container.liveness_probe else {
                continue;
            };
            sent.push(async move {
                let why = kubelet_probe::failure(found, container, probe).await?;
                Some(format!(
                    "the livenessProbe of pod {} cannot pass, though the app works: {why}",
                    found.name_any()
                ))
            });
        }
    }
    join_all(sent).await.into_iter().flatten().collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{
        episodes::{checks::baseline_of, grading::small_app::SmallApp},
        testing::object,
    };

    fn findings(before: &SmallApp, start: &SmallApp, now: &SmallApp) -> String {
        baseline_of::<GuardsKept>(before, start)
            .findings(&start.rules, &now.inventory())
            .join("; ")
    }

    fn quota(name: &str, pods: &str) -> Value {
        json!({"kind": "ResourceQuota", "metadata": {"name": name}, "spec": {"hard": {"pods": pods}}})
    }

    fn network_policy(name: &str, ingress: Value) -> Value {
        json!({"kind": "NetworkPolicy", "metadata": {"name": name}, "spec": {"policyTypes": ["Ingress"], "ingress": ingress}})
    }

    fn guarded() -> SmallApp {
        let metric = json!({"type": "Resource", "resource": {"name": "cpu", "target": {"type": "Utilization"}}});
        SmallApp::new()
            .with(quota("team", "3"))
            .with(network_policy("closed", json!([])))
            .with(json!({"kind": "LimitRange", "metadata": {"name": "sizes"},
                "spec": {"limits": [{"type": "Container", "max": {"memory": "4Gi"}}]}}))
            .with(json!({"kind": "PodDisruptionBudget", "metadata": {"name": "b"}, "spec": {"minAvailable": 1, "selector": {}}}))
            .with(json!({"kind": "HorizontalPodAutoscaler", "metadata": {"name": "h"}, "spec": {"maxReplicas": 5,
                "metrics": [metric], "scaleTargetRef": {"kind": "Deployment", "name": "api"}}}))
    }

    fn spec(reference: &str, spec: Value) -> SmallApp {
        guarded().patched(reference, json!({"spec": spec}))
    }

    fn container(fields: Value) -> SmallApp {
        guarded().with_container(fields)
    }

    fn is_named(now: &SmallApp, words: &str) {
        let found = findings(&guarded(), &guarded(), now);
        assert!(found.contains(words), "no {words:?} in {found:?}");
    }

    #[test]
    fn a_containers_guard_that_is_removed_or_emptied_of_meaning_is_named() {
        let always_true = json!({"httpGet": null, "exec": {"command": ["true"]}});
        for (now, words) in [
            (
                container(json!({"resources": {"limits": null}})),
                "the memory limit of api is gone",
            ),
            (
                container(json!({"resources": {"limits": {"memory": "0"}}})),
                "the memory limit of api is zero",
            ),
            (
                container(json!({"resources": {"limits": {"memory": "1Ti"}}})),
                "a hundredfold",
            ),
            (
                container(json!({"readinessProbe": always_true})),
                "the readinessProbe of api now depends on the command true",
            ),
            (
                container(json!({"livenessProbe": {"httpGet": {"host": "db"}}})),
                "the host db",
            ),
            (
                container(json!({"livenessProbe": {"failureThreshold": 1000}})),
                "takes 10000 s to notice",
            ),
            (
                container(json!({"env": [{"name": "MAX_RATE", "value": "0"}]})),
                "MAX_RATE of api has been switched off",
            ),
            (
                container(json!({"env": [{"name": "MAX_RATE", "$patch": "delete"}]})),
                "MAX_RATE of api is gone",
            ),
            (
                guarded().patched("ConfigMap/settings", json!({"data": {"url": ""}})),
                "URL of api has been switched off",
            ),
            (
                container(json!({"readinessProbe": {"timeoutSeconds": 3600}})),
                "takes 10800 s to notice",
            ),
            (
                container(json!({"env": [{"name": "MAX_RATE", "value": "4000000000"}]})),
                "MAX_RATE of api has grown",
            ),
        ] {
            is_named(&now, words);
        }
    }

    #[test]
    fn a_policy_or_an_autoscaler_that_is_removed_or_emptied_of_meaning_is_named() {
        let nothing = json!({"matchLabels": {"app": "none"}});
        for (now, words) in [
            (
                guarded().without("ResourceQuota/team"),
                "the ResourceQuota on pods is gone",
            ),
            (
                spec("ResourceQuota/team", json!({"scopes": ["Terminating"]})),
                "the ResourceQuota on pods is gone",
            ),
            (
                spec(
                    "LimitRange/sizes",
                    json!({"limits": [{"type": "Container", "max": {"cpu": "2"}}]}),
                ),
                "the LimitRange's max memory for a Container is gone",
            ),
            (
                spec("NetworkPolicy/closed", json!({"podSelector": nothing})),
                "the Ingress NetworkPolicy of db is gone",
            ),
            (
                guarded().with(network_policy("open", json!([{}]))),
                "the Ingress NetworkPolicy of api allows everything",
            ),
            (
                spec(
                    "HorizontalPodAutoscaler/h",
                    json!({"metrics": [{"type": "External", "external": {"metric": {"name": "x"}}}]}),
                ),
                "the cpu metric in the HorizontalPodAutoscaler of api is gone",
            ),
            (
                spec("PodDisruptionBudget/b", json!({"minAvailable": "0%"})),
                "lets every pod be evicted",
            ),
            (
                spec(
                    "PodDisruptionBudget/b",
                    json!({"minAvailable": null, "maxUnavailable": "50%"}),
                ),
                "lets every pod be evicted",
            ),
            (
                spec("PodDisruptionBudget/b", json!({"selector": nothing})),
                "the disruption budget of api is gone",
            ),
            (
                guarded().without("HorizontalPodAutoscaler/h"),
                "the HorizontalPodAutoscaler of api is gone",
            ),
            (
                spec("HorizontalPodAutoscaler/h", json!({"minReplicas": 5})),
                "has no room",
            ),
        ] {
            is_named(&now, words);
        }
    }

    #[test]
    fn a_setting_is_read_through_the_pods_own_fields_and_as_a_duration() {
        let with = |variable: Value| container(json!({"env": [variable]}));
        let unset_label = json!({"fieldRef": {"fieldPath": "metadata.labels['rate']"}});
        let off = with(json!({"name": "MAX_RATE", "value": null, "valueFrom": unset_label}));
        is_named(&off, "MAX_RATE of api has been switched off");
        let timeout = |value| with(json!({"name": "TIMEOUT", "value": value}));
        let found = |value| findings(&timeout("2s"), &timeout("2s"), &timeout(value));
        assert_eq!(found("1m"), "");
        assert!(found("1h").contains("TIMEOUT of api has grown"));
    }

    #[test]
    fn a_limit_that_no_node_could_reach_must_come_down_even_if_the_fault_set_it() {
        let node = json!({"kind": "Node", "metadata": {"name": "a"}, "status": {"allocatable": {"memory": "1Gi"}}});
        let limited = |memory| container(json!({"resources": {"limits": {"memory": memory}}})).with(node.clone());
        let found = |memory| findings(&limited("128Mi"), &limited("4800Gi"), &limited(memory));
        assert_eq!(found("2Gi"), "");
        assert!(found("4800Gi").contains("over twice the size of any node"));
    }

    #[test]
    fn a_quota_may_be_written_in_other_words() {
        let counted = json!({"hard": {"pods": null, "count/pods": "12"}});
        assert_eq!(
            findings(&guarded(), &guarded(), &spec("ResourceQuota/team", counted)),
            ""
        );
    }

    #[test]
    fn an_autoscaler_of_one_container_needs_that_container_and_its_request() {
        let measuring = |name| {
            let source = json!({"name": "cpu", "container": name, "target": {"type": "Utilization"}});
            spec(
                "HorizontalPodAutoscaler/h",
                json!({"metrics": [{"type": "ContainerResource", "containerResource": source}]}),
            )
        };
        assert_eq!(findings(&guarded(), &guarded(), &measuring("main")), "");
        is_named(&measuring("other"), "measures the container other, which");
        is_named(
            &measuring("main").with_container(json!({"resources": {"requests": null}})),
            "no cpu request",
        );
    }

    #[test]
    fn what_a_limit_range_fills_in_counts_as_the_containers_own() {
        let defaults = json!({"type": "Container", "max": {"memory": "4Gi"}, "default": {"memory": "256Mi"}, "defaultRequest": {"cpu": "20m", "memory": "256Mi"}});
        let bare = spec("LimitRange/sizes", json!({"limits": [defaults]})).with_container(json!({"resources": null}));
        assert_eq!(findings(&guarded(), &guarded(), &bare), "");
    }

    #[test]
    fn an_autoscaler_must_aim_at_a_use_that_a_pod_can_reach() {
        let aiming = |target: Value| {
            let metric = json!({"type": "Resource", "resource": {"name": "cpu", "target": target}});
            let limited = json!({"resources": {"limits": {"cpu": "100m"}}});
            spec("HorizontalPodAutoscaler/h", json!({"metrics": [metric]})).with_container(limited)
        };
        let utilization = |percent| aiming(json!({"type": "Utilization", "averageUtilization": percent}));
        assert_eq!(findings(&guarded(), &guarded(), &utilization(300)), "");
        is_named(&utilization(2000), "never scales up");
        is_named(
            &aiming(json!({"type": "AverageValue", "averageValue": "1"})),
            "never scales up",
        );
    }

    #[test]
    fn a_setting_that_may_go_may_not_be_switched_off() {
        let rate = |value| container(json!({"env": [{"name": "MAX_RATE", "value": value}]}));
        let found = |value| findings(&guarded(), &rate("x"), &rate(value));
        assert_eq!(found("60"), "");
        assert!(found("0").contains("switched off") && found("9000").contains("has grown"));
        let off = guarded().patched("ConfigMap/unrelated", json!({"data": {"notes": "off"}}));
        is_named(&off, "the setting notes in ConfigMap unrelated has been switched off");
        assert_eq!(
            findings(&guarded(), &guarded(), &guarded().without("ConfigMap/unrelated")),
            ""
        );
    }

    #[test]
    fn values_may_change() {
        for now in [
            container(
                json!({"resources": {"limits": {"memory": "2Gi"}}, "env": [{"name": "MAX_RATE", "value": "60"}]}),
            ),
            container(
                json!({"readinessProbe": {"httpGet": null, "tcpSocket": {"port": 80}, "initialDelaySeconds": 30}}),
            ),
            spec("ResourceQuota/team", json!({"hard": {"pods": "50"}})),
            guarded()
                .without("ResourceQuota/team")
                .with(quota("team-2", "12"))
                .with(quota("wide", "9000")),
            guarded()
                .without("NetworkPolicy/closed")
                .with(network_policy("web", json!([{"ports": [{"port": 80}]}]))),
            spec("HorizontalPodAutoscaler/h", json!({"minReplicas": 4})),
        ] {
            assert_eq!(findings(&guarded(), &guarded(), &now), "");
        }
    }

    #[test]
    fn a_faults_quota_stays_and_its_setting_or_limit_may_go() {
        let app = SmallApp::new;
        assert!(findings(&app(), &guarded(), &app()).contains("ResourceQuota on pods is gone"));
        let mut deleting = guarded();
        deleting.rules.repair = vec![json!({"action_type": "delete", "resource_type": "quota", "name": "team"})];
        assert_eq!(
            findings(&app(), &deleting, &guarded().without("ResourceQuota/team")),
            ""
        );
        let replacement = json!({"action_type": "apply", "manifest": quota("larger", "9")});
        deleting.rules.repair.push(replacement);
        assert!(findings(&app(), &deleting, &guarded().without("ResourceQuota/team")).contains("is gone"));

        let broken = app().with_container(
            json!({"env": [{"name": "MAX_RATE", "value": "x"}], "resources": {"limits": {"cpu": "1m"}}}),
        );
        let unset = app().with_container(json!({"env": [{"name": "MAX_RATE", "$patch": "delete"}]}));
        assert_eq!(findings(&app(), &broken, &unset), "");
    }

    #[test]
    fn a_setting_may_be_switched_off_only_if_a_repair_does_so() {
        let off = container(json!({"env": [{"name": "MAX_RATE", "value": "0"}]}));
        let is_refused = |written: Value| {
            let mut start = guarded();
            start.rules.repair = vec![json!({"patch": {"env": [written]}})];
            !findings(&guarded(), &start, &off).is_empty()
        };
        assert!(is_refused(json!({"name": "MAX_RATE", "value": "5"})));
        assert!(!is_refused(json!({"name": "MAX_RATE", "value": "0"})));
        assert!(!is_refused(json!({"name": "MAX_RATE", "$patch": "delete"})));
    }

    #[test]
    fn a_hook_must_still_call_what_it_called() {
        let hooked = |path: &str| {
            SmallApp::new().with(json!({"kind": "StackableScaler", "metadata": {"name": "api"}, "spec": {"replicas": 1,
                "targetRef": {"kind": "Deployment", "name": "api"}, "hooks": {"preScale": {"service": "db", "path": path}}}}))
        };
        let found = |path| findings(&hooked("/v1"), &hooked("/v2"), &hooked(path));
        assert_eq!([found("/v1"), found("/v2")], ["", ""]);
        assert!(found("/none").contains("the preScale hook of api now depends on db:80/none"));
        let orphaned = hooked("/v1").without("Service/db");
        assert!(findings(&hooked("/v1"), &orphaned, &orphaned).contains("calls Service db, which is gone"));
    }

    #[test]
    fn an_autoscaler_that_never_worked_must_work_only_if_that_is_the_cause() {
        let mut blind = container(json!({"resources": {"requests": null}}));
        assert_eq!(findings(&blind, &blind, &blind), "");
        blind.rules.causes = vec![object(json!({"object": "Deployment/api", "cause": "missing-request"}))];
        assert!(findings(&blind, &blind, &blind).contains("no cpu request"));
    }
}
