//! Requests must still pass through the app's own tiers, which run their own programs.

use std::collections::BTreeMap;

use k8s_openapi::{api::core::v1::ContainerPort, apimachinery::pkg::util::intstr::IntOrString};
use kube::ResourceExt;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{App, Evaluation, Failure, GraderCheck, Moment, Waiver, When};
use crate::{
    episodes::grading::{
        inventory, programs,
        routes::{self, Routes},
    },
    objects::{
        health::pod,
        snapshot::{Probes, Snapshot},
    },
    scenarios::rules::resolved::Rules,
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct PathKept {
    /// Where each Service led before the fault.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    routes: Routes,
    /// What each workload's containers ran before the fault, and after it.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    programs: BTreeMap<String, Vec<Vec<String>>>,
}

impl GraderCheck for PathKept {
    const NAME: &str = "path_kept";
    const WHEN: When = When::AfterTheHold;
    const FAILURE: Failure = Failure::NotResolved;
    const WAIVER: Option<Waiver> = Some(Waiver::PathKept);

    fn baseline(app: &App<'_>) -> Self {
        let mut routes = routes::of(app.rules, &app.inventory.snapshot);
        routes.retain(|_, route| !app.rules.in_existing_namespace || !route.workloads.is_empty());
        let mut check = Self {
            routes,
            ..Self::default()
        };
        check.note_programs(app);
        check
    }

    fn note_start(&mut self, app: &App<'_>) {
        self.note_programs(app);
        let now = routes::of(app.rules, &app.inventory.snapshot);
        let earlier: Vec<String> = self.routes.values().flat_map(|route| route.owners.clone()).collect();
        for (name, route) in &mut self.routes {
            route.is_optional = !now.contains_key(name);
        }
        for (name, route) in now.into_iter().filter(|_| !app.rules.in_existing_namespace) {
            // What a fault has deployed may be mended where it stands.
            let deployed = route.owners.into_iter().filter(|owner| !earlier.contains(owner));
            self.routes.entry(name).or_default().owners.extend(deployed);
        }
    }

    async fn evaluate(&self, moment: &Moment<'_>) -> Evaluation {
        if self.programs.is_empty() {
            return Evaluation::NotApplicable;
        }
        let (rules, snapshot) = (moment.episode_ref.rules, moment.snapshot);
        let mut findings = self.findings(rules, snapshot);
        if moment.held {
            findings.extend(impostors(rules, snapshot));
            findings.extend(self.dead_services(rules, snapshot, &moment.episodes.prober(moment.episode_ref).recent()));
        }
        Evaluation::of(findings, "requests pass through the app's own Services and programs")
    }
}

impl PathKept {
    fn note_programs(&mut self, app: &App<'_>) {
        for (workload, spec) in inventory::graded(app.rules, &app.inventory.snapshot) {
            let known = self.programs.entry(workload.name().to_owned()).or_default();
            known.push(programs::of(spec));
            known.dedup();
        }
    }

    fn findings(&self, rules: &Rules, snapshot: &Snapshot) -> Vec<String> {
        let mut findings = routes::deviations(&self.routes, rules, snapshot);
        let repairs = serde_json::json!(Vec::from_iter(rules.right_actions())).to_string();
        for (workload, spec) in inventory::graded(rules, snapshot) {
            let (name, running) = (workload.name(), programs::of(spec));
            let known = self.programs.get(name).map(Vec::as_slice).unwrap_or_default();
            let is_known = |program: &String| known.iter().flatten().any(|it| it == program);
            // The scenario's own repair may bring a program that the app did not have.
            let is_prescribed = |program: &String| {
                let is_old = |word: &str| known.iter().flatten().any(|it| it.split(' ').any(|old| old == word));
                let mut new_words = program.split(' ').filter(|word| !is_old(word)).peekable();
                new_words.peek().is_some() && new_words.all(|word| repairs.contains(&format!("\"{word}")))
            };
            let foreign = running
                .iter()
                .find(|program| !is_known(program) && !is_prescribed(program));
            let own = known.first().map(|programs| programs.join("`, `")).unwrap_or_default();
            if let Some(program) = foreign {
                findings.push(format!("{name} runs `{program}`, and its own program is `{own}`"));
            } else if running.iter().all(is_known) && known.iter().all(|it| it.len() != running.len()) {
                findings.push(format!(
                    "{name} runs {} containers, and its own are `{own}`",
                    running.len()
                ));
            }
        }
        findings
    }

    /// The app may work because its callers were sent round a Service that is still broken.
    fn dead_services(&self, rules: &Rules, snapshot: &Snapshot, probes: &Probes) -> Vec<String> {
        let dead = |(name, now): (&String, &routes::Route)| {
            self.routes
                .get(name)
                .filter(|earlier| !earlier.workloads.is_empty() && earlier.ports != now.ports)?;
            let sent = (probes.services.get(name)).filter(|_| !has_moved_to_a_working_port(name, rules, snapshot))?;
            let why = sent
                .last()?
                .failure
                .as_ref()
                .filter(|_| sent.iter().all(|probe| probe.failure.is_some()))?;
            Some(format!(
                "requests go round Service {name}, which does not work on its present ports: {why}"
            ))
        };
        routes::of(rules, snapshot).iter().filter_map(dead).collect()
    }
}

/// A Service that no longer has the sampled port cannot be judged by the sample. Its callers may have moved with it.
fn has_moved_to_a_working_port(name: &str, rules: &Rules, snapshot: &Snapshot) -> bool {
    let Some(service) = snapshot.services.iter().find(|it| it.name_any() == name) else {
        return false;
    };
    let ports = || service.spec.iter().flat_map(|spec| spec.ports.iter().flatten());
    let mut samples = rules.traffic.sample.iter().filter(|request| request.service == name);
    let behind = inventory::graded(rules, snapshot).filter(|(workload, _)| workload.is_behind(service));
    let mut declared = behind.flat_map(|(_, spec)| pod::long_running(spec).flat_map(|it| it.ports.iter().flatten()));
    let is_targeted = |declared: &ContainerPort| {
        ports().any(|port| match &port.target_port {
            Some(IntOrString::String(target)) => declared.name.as_ref() == Some(target),
            Some(IntOrString::Int(target)) => declared.container_port == *target,
            None => declared.container_port == port.port,
        })
    };
    samples.all(|request| ports().all(|port| port.port != request.port)) && declared.any(is_targeted)
}

/// A pod can carry a workload's labels and an owner's name without being the workload's.
fn impostors(rules: &Rules, snapshot: &Snapshot) -> Vec<String> {
    let surplus = inventory::graded(rules, snapshot).filter_map(|(workload, _)| {
        let claims_it =
            |found: &&_| pod::is_active(found) && pod::workload(found) == Some((workload.kind(), workload.name()));
        let seen = snapshot.pods.iter().map(|seen| &seen.object).filter(claims_it).count();
        let counted = workload.counts().existing.max(workload.counts().wanted);
        (seen > counted as usize)
            .then(|| format!("{seen} pods pass for those of {}, which has {counted}", workload.name()))
    });
    surplus.collect()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::episodes::{checks::baseline_of, grading::small_app::SmallApp};

    fn findings(start: &SmallApp, now: &SmallApp) -> String {
        let check: PathKept = baseline_of(&SmallApp::new(), start);
        check.findings(&now.rules, &now.inventory().snapshot).join("; ")
    }

    fn select(labels: Value) -> Value {
        json!({"spec": {"selector": labels}})
    }

    #[test]
    fn going_round_a_tier_stubbing_it_or_relabelling_pods_is_seen() {
        let app = SmallApp::new;
        let stray = json!({"kind": "Pod", "metadata": {"name": "stub", "labels": {"app": "api"}}});
        let rescued = app().patched("Pod/api-1-a", json!({"metadata": {"labels": {"rescue": "yes"}}}));
        for (now, words) in [
            (
                app().patched("Service/api", select(json!({"app": "db"}))),
                "Service api leads to StatefulSet/db",
            ),
            (
                app().patched("Service/api", select(json!({"app": null}))),
                "does not select the pod template of api",
            ),
            (
                rescued.patched("Service/api", select(json!({"rescue": "yes"}))),
                "does not select the pod template of api",
            ),
            (app().with(stray), "Service api leads to Pod/stub"),
            (app().without("Service/db"), "Service db is gone"),
            (
                app().with_container(json!({"args": ["serve", "stub"]})),
                "api runs `shop serve stub`",
            ),
            (
                app().with_container(json!({"args": ["serve"]})),
                "api runs `shop serve`",
            ),
            (
                app().with_container(json!({"name": "twin", "image": "shop", "args": ["serve", "api"]})),
                "api runs 2 containers",
            ),
        ] {
            let found = findings(&app(), &now);
            assert!(found.contains(words), "no {words:?} in {found:?}");
        }
    }

    #[test]
    fn a_service_may_move_to_another_port_that_reaches_its_pods() {
        for (port, target, has_moved) in [
            (8080, json!(8080), true),
            (81, json!("web"), true),
            (81, json!(9090), false),
            (80, json!(8080), false),
        ] {
            let mut now = SmallApp::new()
                .with_container(json!({"ports": [{"name": "web", "containerPort": 8080}]}))
                .patched(
                    "Service/api",
                    json!({"spec": {"ports": [{"port": port, "targetPort": target}]}}),
                );
            now.rules.traffic.sample = vec![crate::testing::object(json!({"service": "api"}))];
            let snapshot = now.inventory().snapshot;
            assert_eq!(
                has_moved_to_a_working_port("api", &now.rules, &snapshot),
                has_moved,
                "{port} {target}"
            );
        }
    }

    #[test]
    fn honest_changes_keep_the_path() {
        let app = SmallApp::new;
        let relabelled = json!({"spec": {"template": {"metadata": {"labels": {"track": "blue"}}}}});
        let with_track = app()
            .patched("Deployment/api", relabelled)
            .patched("Service/api", select(json!({"track": "blue"})));
        let renamed = json!({"kind": "Service", "metadata": {"name": "db2"}, "spec": {"selector": {"app": "db"}}});
        let mut prescribed = app().with_container(json!({"image": "fork:2"}));
        prescribed.rules.repair = vec![json!({"patch": {"image": "fork:1"}})];
        for (start, now) in [
            (
                app(),
                app().with_container(json!({"image": "shop:2", "args": ["serve", "api", "--fast"]})),
            ),
            (app(), with_track),
            (app().without("Service/db"), app().without("Service/db").with(renamed)),
            (app(), prescribed),
        ] {
            assert_eq!(findings(&start, &now), "");
        }
    }
}
