//! Resolves a Scenario with a seed, checking every part of it.

use std::{collections::BTreeMap, time::Duration};

use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;

use super::{choose, library, pods, variables::Variables};
use crate::{
    crd::{
        episode::{EpisodeSpec, Rules},
        fault::{FaultSpec, FaultType, TargetKind},
        scenario::{ScenarioSpec, ServiceRequest, Symptom, Traffic},
    },
    input::{self, Invalid, each},
    manifest::{self, Server, WorkloadType},
    model::{
        action::{Manifest, Move},
        kinds::{self, Kind},
    },
    units::Span,
};

const OBJECTIVE: &str = "The app in this namespace is failing its users. Find the cause and repair it, so that every \
    workload is healthy at no less than its present size and requests succeed. Keep the store's data.";

/// Covers the preparation before the time limit starts, and the grading after it.
const FAULT_MARGIN: Duration = Duration::from_secs(5 * 60);

/// What the chart lets the server create.
const DEPLOYABLE: [Kind; 6] =
    [kinds::CONFIG_MAP, kinds::SECRET, kinds::SERVICE, kinds::DEPLOYMENT, kinds::STATEFUL_SET, kinds::SCALER];

/// Where the episode will run.
pub struct Site<'a> {
    pub namespace: &'a str,
    /// breakfix's own image, which is also the sample app's.
    pub image: &'a str,
    /// The workers that a fault may break.
    pub workers: &'a [String],
}

pub struct Plan {
    pub rules: Rules,
    pub objects: Vec<Manifest>,
    pub faults: Vec<FaultSpec>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct App {
    name: String,
    servers: Vec<Server>,
    traffic: Traffic,
}

pub fn plan(scenario: &ScenarioSpec, episode: &EpisodeSpec, site: &Site<'_>) -> Result<Plan, Invalid> {
    let purpose = |name: &str| format!("{}/{name}", episode.scenario);
    let node = choose(episode.seed, &purpose("node"), site.workers);
    let mut variables = Variables(BTreeMap::from([("image".to_owned(), site.image.into())]));
    variables.0.extend(node.map(|node| ("node".to_owned(), node.as_str().into())));
    for (name, choices) in &scenario.variables {
        variables.0.extend(choose(episode.seed, &purpose(name), choices).map(|value| (name.clone(), value.clone())));
    }

    let app = load_app(&scenario.app, &variables).map_err(|invalid| invalid.within("app"))?;
    let names = manifest::App { name: &app.name, environment: "prod", namespace: site.namespace, cluster: None };
    let stateless = app.servers.iter().filter(|server| server.workload_type == WorkloadType::Deployment);
    let stateless: Vec<String> = stateless.map(|server| server.workload_name(&names)).collect();
    let isolated = match &scenario.isolate {
        Some(template) => Some(variables.fill_text(template).map_err(|invalid| invalid.within("isolate"))?),
        None => choose(episode.seed, &purpose("isolate"), &stateless).cloned(),
    };
    if let Some(wrong) = isolated.as_ref().filter(|name| !stateless.contains(name)) {
        return Err(Invalid::new("isolate", input::unknown("Deployment", wrong, &stateless)));
    }
    let objects = objects(&app, &names, node.zip(isolated.as_ref()))?;

    let time_limit = episode.time_limit.unwrap_or(scenario.time_limit);
    let faults = each("faults", &scenario.faults, |template| {
        let mut fault: FaultSpec = filled(template, &variables)?;
        check_fault(&fault)?;
        fault.duration = Span(time_limit.0 + FAULT_MARGIN);
        fault.target.namespace = (fault.target.kind != TargetKind::Node).then(|| site.namespace.to_owned());
        Ok(fault)
    })?;
    if !scenario.is_exclusive() && faults.iter().any(|fault| fault.target.kind == TargetKind::Node) {
        return Err(Invalid::new("faults", "write `kind: Node` out: it decides whether the episode runs alone"));
    }
    // An overload's requests stand for users'. Turning them away is no repair.
    let mut traffic = app.traffic.clone();
    traffic.require.extend(faults.iter().filter_map(|FaultSpec { target, load, .. }| {
        load.as_ref().map(|load| ServiceRequest {
            service: target.name.clone(),
            port: load.port,
            path: load.path.clone(),
        })
    }));
    let objective = variables.fill_text(scenario.objective.as_deref().unwrap_or(OBJECTIVE));
    let rules = Rules {
        objective: objective.map_err(|invalid| invalid.within("objective"))?,
        max_steps: episode.max_steps.unwrap_or(scenario.max_steps),
        time_limit,
        hold: scenario.hold,
        exclusive: scenario.is_exclusive(),
        workloads: app.servers.iter().map(|server| (server.workload_name(&names), server.replicas.into())).collect(),
        traffic,
        symptom: symptom(&scenario.symptom, &variables).map_err(|invalid| invalid.within("symptom"))?,
        faults: faults.len() as i32,
        repair: each("repair", &scenario.repair, |template| {
            let action = variables.fill(template)?;
            Move::parse(&action).map(|_| action)
        })?,
    };
    Ok(Plan { rules, objects, faults })
}

/// Plans the scenario with enough seeds to meet each choice of a variable that has a handful.
pub fn validate(name: &str, scenario: &ScenarioSpec) -> Result<(), Invalid> {
    let site = Site { namespace: "validation", image: "image", workers: &["worker".to_owned()] };
    (0..24).try_for_each(|seed| plan(scenario, &EpisodeSpec::new(name, seed), &site).map(drop))
}

fn filled<T: DeserializeOwned>(template: &Value, variables: &Variables) -> Result<T, Invalid> {
    input::decode(&variables.fill(template)?)
}

fn load_app(written: &Value, variables: &Variables) -> Result<App, Invalid> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Builtin {
        builtin: String,
    }
    let template = match written.get("builtin") {
        Some(_) => library::app(&input::decode::<Builtin>(written)?.builtin)?,
        None => written.clone(),
    };
    let mut app: App = input::decode_as_yaml(&variables.fill(&template)?)?;
    if app.servers.iter().any(|server| server.namespace.is_some()) {
        return Err(Invalid::new("servers", "a Server takes no namespace here: each episode has its own"));
    }
    if app
        .servers
        .iter()
        .flat_map(|server| server.extra_resources.values())
        .any(|extra| extra.pointer("/spec/template").is_some())
    {
        return Err(Invalid::new(
            "servers",
            "a workload must be a Server, not an extra resource, or it would go ungraded",
        ));
    }
    app.servers.iter_mut().for_each(|server| server.need_namespace = false);
    Ok(app)
}

fn objects(app: &App, names: &manifest::App<'_>, home: Option<(&String, &String)>) -> Result<Vec<Manifest>, Invalid> {
    let rendered = manifest::render(&app.servers, names).map_err(|invalid| invalid.within("app"))?;
    let mut objects = each("app.objects", &rendered, |object| Manifest::parse(object.clone()))?;
    if let Some(other) = objects.iter().find(|manifest| !DEPLOYABLE.contains(&manifest.kind)) {
        return Err(Invalid::new("app", format!("an episode cannot deploy a {}", other.kind.name)));
    }
    for Manifest { name, object, .. } in &mut objects {
        if let Some(pod) = object.pointer_mut("/spec/template/spec") {
            pods::prepare(pod, home.map(|(node, isolated)| (node.as_str(), isolated == name)));
        }
    }
    // Workloads go after all but their scalers: a pod that looks up a Service too early may have the miss cached by DNS.
    objects
        .sort_by_key(|manifest| (manifest.kind == kinds::SCALER, manifest.object.pointer("/spec/template").is_some()));
    Ok(objects)
}

fn check_fault(fault: &FaultSpec) -> Result<(), Invalid> {
    if (fault.r#type == FaultType::NodeNotReady) != (fault.target.kind == TargetKind::Node) {
        return Err(Invalid::new("target.kind", "node-not-ready targets a Node, and no other type does"));
    }
    if (fault.r#type == FaultType::Patch) != fault.patch.as_ref().is_some_and(Value::is_object) {
        return Err(Invalid::new("patch", "type patch needs an object here, and no other type takes one"));
    }
    if (fault.r#type == FaultType::Overload) != fault.load.is_some() {
        return Err(Invalid::new("load", "type overload needs this, and no other type takes it"));
    }
    Ok(())
}

fn symptom(template: &Value, variables: &Variables) -> Result<Symptom, Invalid> {
    let symptom: Symptom = filled(template, variables)?;
    if symptom.pod.is_none() && symptom.node.is_none() && !symptom.requests_fail {
        return Err(Invalid::new("", "give at least one of pod, node and requestsFail"));
    }
    Ok(symptom)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use kube::ResourceExt;
    use serde_json::json;

    use super::*;
    use crate::crd::scenario::Scenario;

    fn planned(scenario: &Scenario, seed: i64) -> Plan {
        let site = Site { namespace: "ns", image: "image", workers: &["a".to_owned(), "b".to_owned()] };
        plan(&scenario.spec, &EpisodeSpec::new(&scenario.name_any(), seed), &site).unwrap()
    }

    #[test]
    fn the_seed_alone_decides_the_episode_and_seeds_differ() {
        for scenario in library::scenarios().unwrap() {
            validate(&scenario.name_any(), &scenario.spec).unwrap();
            let faults = |seed| json!(planned(&scenario, seed).faults).to_string();
            assert_eq!(faults(5), faults(5));
            assert!((0..20).map(faults).collect::<BTreeSet<_>>().len() > 1, "{}", scenario.name_any());
        }
    }

    #[test]
    fn nothing_that_an_agent_can_read_names_the_scenario() {
        for scenario in library::scenarios().unwrap() {
            let plan = planned(&scenario, 1);
            let objects: Vec<_> = plan.objects.iter().map(|manifest| &manifest.object).collect();
            let patches: Vec<_> = plan.faults.iter().map(|fault| &fault.patch).collect();
            assert!(!json!([objects, patches]).to_string().contains(&scenario.name_any()));
            assert_eq!(plan.rules.objective, OBJECTIVE);
        }
    }

    #[test]
    fn reference_repairs_need_only_the_core_actions_and_time() {
        let core = ["scale", "delete_pod", "patch", "rollout_restart", "set_hpa", "drain_node", "describe", "wait"];
        for scenario in library::scenarios().unwrap() {
            for action in planned(&scenario, 1).rules.repair {
                assert!(core.contains(&action["action_type"].as_str().unwrap()));
            }
        }
    }

    #[test]
    fn a_fault_outlasts_the_longest_episode_within_the_cap_on_faults() {
        let scenario = library::scenarios().unwrap().remove(0);
        let limit = crate::model::episode::MAX_TIME_LIMIT;
        let episode = EpisodeSpec { time_limit: Some(limit), ..EpisodeSpec::new("any", 0) };
        let site = Site { namespace: "ns", image: "image", workers: &["a".to_owned()] };
        let lasts = plan(&scenario.spec, &episode, &site).unwrap().faults[0].duration;
        assert!(limit < lasts && lasts <= Span::seconds(2 * 3600));
    }

    #[test]
    fn a_mistake_in_a_scenario_is_named_by_its_path() {
        let good = library::scenarios().unwrap().remove(0).spec;
        let with_server = |fields: Value| {
            let mut app = library::app("sample").unwrap();
            app["servers"][0].as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
            ScenarioSpec { app, ..good.clone() }
        };
        let odd = json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "a"}, "spec": {"template": {"spec": 1}}});
        for (bad, field) in [
            (with_server(json!({"replica": 1})), "app.servers[0].replica"),
            (with_server(json!({"namespace": "default"})), "app.servers"),
            (with_server(json!({"extraResources": {"a": odd}})), "app.servers"),
            (with_server(json!({"serviceAccount": {}})), "app"),
            (ScenarioSpec { app: json!({"builtin": "smaple"}), ..good.clone() }, "app.builtin"),
            (ScenarioSpec { isolate: Some("store".into()), ..good.clone() }, "isolate"),
            (ScenarioSpec { symptom: json!({}), ..good.clone() }, "symptom"),
            (ScenarioSpec { faults: vec![json!({"type": "patch"})], ..good.clone() }, "faults[0].target"),
            (ScenarioSpec { repair: vec![json!({"action_type": "${nope}"})], ..good.clone() }, "repair[0].action_type"),
        ] {
            assert_eq!(validate("any", &bad).unwrap_err().field, field);
        }
    }
}
