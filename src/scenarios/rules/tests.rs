use std::collections::BTreeSet;

use kube::ResourceExt;
use serde_json::{Value, json};

use super::{objective::DEFAULT_TASK, *};
use crate::{
    scenarios::{
        crd::{Scenario, ScenarioSpec},
        types::{Difficulty, MAX_TIME_LIMIT, Split},
    },
    util::units::HumanDuration,
};

fn planned(scenario: &Scenario, episode: PlanOptions) -> Plan {
    let ctx = PlanContext {
        namespace: "ns",
        image: "image",
        workers: &["a".to_owned(), "b".to_owned()],
        apps_image: "apps",
        ..PlanContext::default()
    };
    plan(
        &scenario.spec,
        &PlanOptions {
            scenario: scenario.name_any(),
            ..episode
        },
        &ctx,
    )
    .unwrap()
}

fn seeded(scenario: &Scenario, seed: i64) -> Plan {
    planned(
        scenario,
        PlanOptions {
            seed,
            ..PlanOptions::default()
        },
    )
}

fn named(name: &str) -> Scenario {
    library::scenarios()
        .unwrap()
        .into_iter()
        .find(|scenario| scenario.name_any() == name)
        .unwrap()
}

/// All that the episode writes to the cluster.
fn written(plan: &Plan) -> String {
    let steps = plan.steps.iter().map(|step| match step {
        Step::Fault(fault) => json!([fault.target.name, fault.patch, fault.load]),
        Step::Patch(patch) => json!([patch.name, patch.patch]),
        Step::Create(manifest) => manifest.object.clone(),
        Step::Delete(named) | Step::Restart(named) => json!(named.name),
        Step::Operation(operation) => json!(operation),
        Step::Await(_) => Value::Null,
    });
    plan.objects
        .iter()
        .map(|manifest| manifest.object.clone())
        .chain(steps)
        .collect::<Value>()
        .to_string()
}

#[test]
fn the_library_has_every_difficulty_in_both_splits() {
    let library = library::scenarios().unwrap();
    assert!(library.len() >= 36);
    for difficulty in [Difficulty::Easy, Difficulty::Medium, Difficulty::Hard] {
        for split in [Split::Train, Split::Test] {
            assert!(
                library
                    .iter()
                    .any(|found| (found.spec.difficulty, found.spec.split) == (difficulty, split))
            );
        }
    }
}

fn incidents() -> Vec<Scenario> {
    let (names, mut all) = (library::suite("incidents").unwrap(), library::scenarios().unwrap());
    all.retain(|scenario| names.contains(&scenario.name_any()));
    all
}

#[test]
fn each_incident_has_a_ticket_a_background_a_trap_and_a_read_that_shows_its_cause() {
    let all = incidents();
    for scenario in &all {
        let (spec, rules) = (&scenario.spec, seeded(scenario, 1).rules);
        let reads = rules.evidence.iter().take(2).any(|it| !it.shows.is_empty());
        let has = [
            spec.objective.is_some(),
            !spec.background.is_empty(),
            !spec.traps.is_empty(),
            reads,
        ];
        assert_eq!(has, [true; 4], "{}", scenario.name_any());
        assert!(rules.objective.contains("If nothing is wrong, change nothing."));
        let is_tagged = |tag: &str| spec.tags.iter().any(|it| it == tag);
        assert_eq!(is_tagged("control"), rules.control, "{}", scenario.name_any());
    }
    let count = |such: fn(&ScenarioSpec) -> bool| all.iter().filter(|it| such(&it.spec)).count();
    assert!(all.len() >= 62 && count(|it| it.difficulty == Difficulty::Hard) >= 25);
    assert!((all.len() / 4..all.len() * 2 / 5).contains(&count(|it| it.split == Split::Test)));
}

#[test]
fn noise_follows_the_seed_and_changes_nothing_that_is_graded() {
    let (scenario, mut kinds_of_noise) = (named("false-alarm"), BTreeSet::new());
    for seed in 0..40 {
        let without_noise = PlanOptions {
            seed,
            without_noise: true,
            ..PlanOptions::default()
        };
        let (noisy, quiet) = (seeded(&scenario, seed), planned(&scenario, without_noise));
        assert_eq!(noisy.rules, quiet.rules);
        assert!(quiet.steps.is_empty() && quiet.objects.iter().all(|it| !it.name.starts_with("third-party")));
        kinds_of_noise.insert((noisy.objects.len() - quiet.objects.len(), noisy.steps.len()));
    }
    assert!(
        kinds_of_noise.len() >= 6 && kinds_of_noise.contains(&(0, 0)),
        "{kinds_of_noise:?}"
    );
}

#[test]
fn a_check_takes_the_apps_defaults_and_evidence_leaves_the_actions_plain() {
    let rules = seeded(&named("row-policy-hides-data"), 1).rules;
    let logins = rules
        .checks
        .iter()
        .filter_map(|it| it.sql.as_ref())
        .map(|it| (&*it.user, &it.service));
    let db = &rules.variables["db"];
    assert_eq!(BTreeSet::from_iter(logins), [("auditor", db), ("orders", db)].into());

    let rules = seeded(&named("slot-pins-wal"), 1).rules;
    assert!(rules.repair.iter().all(|action| action.get("shows").is_none()));
    let [dead] = &rules.evidence[1].uses[..] else {
        panic!("{:?}", rules.evidence)
    };
    assert!(
        rules.repair[1]["stdin"]
            .as_str()
            .unwrap()
            .contains(&format!("('{dead}')"))
    );
}

#[test]
fn the_seed_alone_decides_the_episode_and_seeds_differ() {
    for scenario in library::scenarios().unwrap() {
        validate(&scenario.spec).unwrap_or_else(|invalid| panic!("{}: {invalid}", scenario.name_any()));
        let episode = |seed| written(&seeded(&scenario, seed));
        assert_eq!(episode(5), episode(5));
        assert!(
            (0..5).map(episode).collect::<BTreeSet<_>>().len() > 1,
            "{}",
            scenario.name_any()
        );
    }
}

#[test]
fn nothing_that_an_agent_can_read_names_the_scenario() {
    for scenario in library::scenarios().unwrap() {
        let plan = seeded(&scenario, 1);
        assert!(
            !written(&plan).contains(&scenario.name_any()),
            "{}",
            scenario.name_any()
        );
        let shared = resolved::Rules {
            objective: DEFAULT_TASK.to_owned(),
            waive: Vec::new(),
            checks: Vec::new(),
            ..plan.rules.clone()
        };
        if scenario.spec.needs_apps_image() {
            let causes = plan
                .rules
                .causes
                .iter()
                .map(|root| root.cause.as_str().replace('-', " "));
            let ticket = scenario.spec.objective.clone().unwrap();
            assert!(causes.into_iter().all(|cause| !ticket.contains(&cause)), "{ticket}");
        } else {
            assert_eq!(plan.rules.objective, objective::with_rules(&shared));
        }
        assert!(!plan.rules.causes.is_empty(), "{}", scenario.name_any());
    }
}

#[test]
fn a_scenario_claims_the_core_actions_exactly_when_a_listed_repair_needs_no_others() {
    let core = [
        "scale",
        "delete_pod",
        "patch",
        "rollout_restart",
        "set_hpa",
        "drain_node",
        "describe",
        "wait",
        "submit",
    ];
    for scenario in library::scenarios().unwrap() {
        let rules = seeded(&scenario, 1).rules;
        let mut repairs = rules
            .alternatives
            .iter()
            .map(|other| &other.repair)
            // Where the cause must be found first, only the reference repair has the reads that find it.
            .filter(|_| rules.evidence.is_empty())
            .chain([&rules.repair]);
        let suffices = repairs.any(|repair| {
            repair
                .iter()
                .all(|action| core.iter().any(|name| action["action_type"] == *name))
        });
        assert_eq!(scenario.spec.core_actions, suffices, "{}", scenario.name_any());
    }
}

#[test]
fn a_fault_outlasts_the_longest_episode_within_the_cap_on_faults() {
    let longest = PlanOptions {
        time_limit: Some(MAX_TIME_LIMIT),
        ..PlanOptions::default()
    };
    let Step::Fault(fault) = &planned(&named("node-not-ready"), longest).steps[0] else {
        panic!()
    };
    assert!(MAX_TIME_LIMIT < fault.duration && fault.duration <= HumanDuration::seconds(2 * 3600));
}

#[test]
fn plain_manifests_keep_their_own_settings_and_lose_their_namespace() {
    let scenario = file::read(include_bytes!("../../../examples/scenario.yaml"))
        .unwrap()
        .remove(0);
    let mut spec = scenario.spec.clone();
    let deployment = &mut spec.app["manifests"][0];
    deployment["metadata"]["namespace"] = "production".into();
    deployment["spec"]["template"]["spec"]["securityContext"] = json!({"runAsUser": 101});
    deployment["spec"]["template"]["spec"]["containers"][0]["securityContext"] = json!({"capabilities": {"drop": []}});
    let plan = seeded(&Scenario { spec, ..scenario }, 0);
    let object = &plan.objects.last().unwrap().object;
    let pod = &object["spec"]["template"]["spec"];
    assert_eq!(object["metadata"]["namespace"], "ns");
    assert_eq!(
        (
            &pod["securityContext"]["runAsUser"],
            &pod["securityContext"]["runAsNonRoot"]
        ),
        (&json!(101), &json!(true))
    );
    assert_eq!(pod["containers"][0]["env"][0]["value"], "8080");
    assert_eq!(
        pod["containers"][0]["securityContext"]["capabilities"]["drop"],
        json!(["ALL"])
    );
    assert_eq!(plan.rules.workloads, [("web".to_owned(), 2)].into());
}

#[test]
fn a_mistake_in_a_scenario_is_named_by_its_path() {
    let good = named("crash-loop").spec;
    let with_server = |fields: Value| {
        let mut app = library::app("sample").unwrap();
        app["servers"][0]
            .as_object_mut()
            .unwrap()
            .extend(fields.as_object().unwrap().clone());
        ScenarioSpec { app, ..good.clone() }
    };
    let with_app = |app| ScenarioSpec { app, ..good.clone() };
    let with_fault = |fault| ScenarioSpec {
        faults: vec![fault],
        ..good.clone()
    };
    let odd = json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "a"}, "spec": {"template": {"spec": 1}}});
    let existing = json!({"namespace": "shop", "traffic": {"require": [{"service": "a", "port": 80, "path": "/"}]}});
    for (bad, field) in [
        (with_server(json!({"replica": 1})), "app.servers[0].replica"),
        (with_server(json!({"namespace": "default"})), "app.servers"),
        (with_server(json!({"extraResources": {"a": odd}})), "app.servers"),
        (with_app(json!({"builtin": "smaple"})), "app.builtin"),
        (
            with_app(json!({"builtin": "sample", "namespace": "shop"})),
            "app.namespace",
        ),
        (with_app(json!({"builtin": "sample", "traffic": {}})), "app.traffic"),
        (
            with_app(json!({"builtin": "sample", "patches": [{"kind": "svc", "name": "x", "patch": {}}]})),
            "app.patches[0].name",
        ),
        (
            ScenarioSpec {
                isolate: Some("store".into()),
                ..good.clone()
            },
            "isolate",
        ),
        (
            ScenarioSpec {
                symptom: None,
                ..good.clone()
            },
            "symptom",
        ),
        (
            ScenarioSpec {
                hold: HumanDuration::seconds(16),
                ..good.clone()
            },
            "hold",
        ),
        (
            ScenarioSpec {
                causes: vec![json!({"object": "api", "cause": "quota"})],
                ..good.clone()
            },
            "causes[0].object",
        ),
        (with_fault(json!({"type": "patch"})), "faults[0].target"),
        (with_fault(json!({"do": "pach"})), "faults[0].do"),
        (
            with_fault(json!({"do": "patch", "kind": "no", "name": "a", "patch": {}})),
            "faults[0]",
        ),
        (
            ScenarioSpec {
                app: existing,
                variables: Default::default(),
                ..with_fault(json!({"do": "delete", "kind": "svc", "name": "a"}))
            },
            "faults[0]",
        ),
        (
            ScenarioSpec {
                repair: vec![json!({"action_type": "${nope}"})],
                ..good.clone()
            },
            "repair[0].action_type",
        ),
    ] {
        assert_eq!(validate(&bad).unwrap_err().field, field);
    }
}

#[test]
fn each_episode_has_its_own_passwords_and_the_toolbox_has_none() {
    let with_secret = |name, secret| {
        let ctx = PlanContext {
            secret,
            namespace: "ns",
            apps_image: "apps",
            image: "image",
            ..PlanContext::default()
        };
        plan(&named(name).spec, &PlanOptions::default(), &ctx).unwrap()
    };
    for name in ["oom-killed", "orphan-prepared-tx", "kinto-rotated-hmac"] {
        let (first, second) = (with_secret(name, "a"), with_secret(name, "b"));
        let secrets = first
            .objects
            .iter()
            .flat_map(|it| it.object["stringData"].as_object())
            .flatten();
        let passwords = Vec::from_iter(secrets.map(|(_, value)| value.as_str().unwrap()));
        assert!(
            !passwords.is_empty() && passwords.iter().all(|it| !written(&second).contains(it)),
            "{name}"
        );
        let toolbox = first
            .objects
            .iter()
            .find(|it| it.name == "toolbox")
            .map(|it| it.object.to_string());
        assert_eq!(toolbox.is_some(), name != "oom-killed");
        assert!(
            !toolbox.unwrap_or_default().contains("secretKeyRef") && !first.rules.workloads.contains_key("toolbox")
        );
    }
}

#[test]
fn the_guard_leaves_ingress_to_a_scenario_that_has_policies_of_its_own() {
    let directions = |scenario: &Scenario| {
        network_policy::guard(&seeded(scenario, 1), "system", &[], &[])["spec"]["policyTypes"].clone()
    };
    let mut scenario = named("rotated-secret");
    assert_eq!(directions(&scenario), json!(["Ingress", "Egress"]));
    let policy = json!({"kind": "NetworkPolicy", "metadata": {"name": "deny"}, "spec": {"podSelector": {}}});
    scenario.spec.faults.push(json!({"do": "create", "manifest": policy}));
    assert_eq!(directions(&scenario), json!(["Egress"]));
}

#[test]
fn a_mistake_in_an_incident_is_named_by_its_path() {
    let load = |load: Value| json!({"builtin": "orders", "load": [load]});
    for (field, value, blamed) in [
        ("app", json!({"builtin": "orders", "parts": ["worker"]}), "app.parts[0]"),
        ("app", json!({"builtin": "orders", "parts": ["poler"]}), "app.parts[0]"),
        (
            "app",
            json!({"builtin": "orders", "pods": {"nobody": {"user": 1}}}),
            "app.pods.nobody",
        ),
        (
            "app",
            json!({"builtin": "orders", "pods": {"${web}": {"user": 0}}}),
            "app.pods.web.user",
        ),
        (
            "app",
            json!({"builtin": "orders", "manifests": [{"from": "k8s"}]}),
            "app.manifests[0].from",
        ),
        (
            "app",
            load(json!({"request": {"service": "${web}"}, "rate": 101})),
            "app.load[0].rate",
        ),
        (
            "trigger",
            json!([{"do": "spike", "rate": 1, "duration": "1s"}]),
            "trigger[0]",
        ),
        ("trigger", json!([{"do": "await", "until": {}}]), "trigger[0].do"),
        (
            "faults",
            json!([{"do": "exec", "workload": "${db}", "command": []}]),
            "faults[0].command",
        ),
        ("repair", json!([{"restore": "Service/nobody"}]), "repair[0].restore"),
        ("recurringMustRun", json!(true), "recurringMustRun"),
    ] {
        let mut spec = json!(named("orphan-prepared-tx").spec);
        spec[field] = value;
        assert_eq!(
            validate(&serde_json::from_value(spec).unwrap()).unwrap_err().field,
            blamed
        );
    }
}
