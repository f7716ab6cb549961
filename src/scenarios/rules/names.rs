//! Holds each name in a scenario to the objects that the episode will have by then.

use serde_json::{Value, json};

use super::{Plan, Step, inventory::Inventory, steps::Named};
use crate::{
    actions::types::{Action, Manifest, Move, Target as ActionTarget},
    checks::types::ServiceRequest,
    faults::crd::{FaultSpec, Target},
    objects::{
        cause::{Cause, RootCause},
        kinds::{self, Kind},
    },
    observation::symptom::Symptom,
    util::input::{self, Invalid, each},
};

/// For a plan whose steps are still those that were written. An existing namespace's objects are not known here.
pub fn check(plan: &Plan, starts_broken: bool) -> Result<(), Invalid> {
    let Plan { rules, steps, .. } = plan;
    if rules.in_existing_namespace {
        return Ok(());
    }
    let deployed = Inventory::of(&plan.objects);
    let mut broken = deployed.clone();
    for (index, step) in steps.iter().enumerate() {
        let place = match index.checked_sub(steps.len() - rules.trigger.len()) {
            Some(index) => format!("trigger[{index}]"),
            None => format!("faults[{index}]"),
        };
        take_step(step, &mut broken).map_err(within(&place))?;
    }
    let mut repaired = broken.clone();
    repaired.add_all(&created_by(rules.right_actions()));

    // An app that starts broken need not answer before its repair.
    traffic(plan, if starts_broken { &repaired } else { &deployed }, &repaired).map_err(within("app.traffic"))?;
    each("app.load", &rules.load, |load| {
        request(&load.request, &repaired).map_err(within("request"))
    })?;
    symptom(&rules.symptom, &broken).map_err(within("symptom"))?;
    let checks = Vec::from_iter(rules.checks.iter().map(|check| &check.name));
    if let Some(wrong) = rules
        .symptom
        .failed_check
        .as_ref()
        .filter(|name| !checks.contains(name))
    {
        return Err(Invalid::new(
            "symptom.failedCheck",
            input::unknown("check", wrong, &checks),
        ));
    }
    if let Some(index) = rules
        .checks
        .iter()
        .position(|it| it.after_recurring && !rules.recurring_must_run)
    {
        return Err(Invalid::new(
            &format!("checks[{index}].afterRecurring"),
            "it needs recurringMustRun",
        ));
    }
    for (index, it) in plan.objects.iter().enumerate() {
        if plan
            .objects
            .iter()
            .take(index)
            .any(|earlier| (earlier.kind, &earlier.name) == (it.kind, &it.name))
        {
            return Err(Invalid::new(
                "app",
                format!("it has {}/{} twice", it.kind.name, it.name),
            ));
        }
    }
    if let Some(name) = &rules.recurring {
        broken.find(kinds::CRON_JOB, name).map_err(within("recurring"))?;
    }
    each("causes", &rules.causes, |root| {
        cause(root, &repaired, steps).map_err(within("object"))
    })?;
    each("checks", &rules.checks, |check| {
        (check
            .setting
            .iter()
            .try_for_each(|it| repaired.find_workload(&it.workload)))
        .map_err(within("setting.workload"))?;
        check.services().try_for_each(|(service, port)| {
            let sent = ServiceRequest {
                service: service.to_owned(),
                port,
                ..ServiceRequest::default()
            };
            request(&sent, &repaired)
        })
    })?;
    repair(&rules.repair, broken.clone())?;
    each("traps", &rules.traps, |trap| repair(&trap.repair, broken.clone()))?;
    each("alternatives", &rules.alternatives, |other| {
        repair(&other.repair, broken.clone())
    })
    .map(drop)
}

/// Whether the Services are there that must answer before the faults go in. `existing` is what is not deployed.
pub fn check_services(plan: &Plan, existing: &[Manifest]) -> Result<(), Invalid> {
    let mut known = Inventory::of(&plan.objects);
    known.add_all(existing);
    let traffic = &plan.rules.traffic;
    match plan.unstarted {
        Some(_) => traffic.seed.iter().try_for_each(|sent| request(sent, &known)),
        None => traffic
            .write
            .iter()
            .chain(&traffic.require)
            .try_for_each(|sent| request(sent, &known)),
    }
}

/// The objects that these actions apply.
pub fn created_by<'a>(actions: impl IntoIterator<Item = &'a Value>) -> Vec<Manifest> {
    let applied = actions
        .into_iter()
        .filter_map(|action| match Move::parse(action).ok()?.action {
            Action::Apply(apply) => apply.objects().ok(),
            _ => None,
        });
    applied.flatten().collect()
}

/// Whether the cause says that an object of this kind is not there.
pub fn is_absence(kind: Kind, cause: Cause) -> bool {
    matches!(
        (kind.name, cause),
        ("Service", Cause::MissingService)
            | ("ConfigMap", Cause::MissingConfigMap)
            | ("Secret", Cause::MissingSecret)
            | ("PersistentVolumeClaim", Cause::MissingVolumeClaim)
            | ("Role" | "RoleBinding", Cause::MissingPermission)
    )
}

fn within(field: &str) -> impl Fn(Invalid) -> Invalid {
    move |invalid| invalid.within(field)
}

/// `first` is what there is when the app must first work, and `ever` all that there is at any time.
fn traffic(Plan { rules, steps, .. }: &Plan, first: &Inventory, ever: &Inventory) -> Result<(), Invalid> {
    let traffic = &rules.traffic;
    for (field, sent) in [("write", &traffic.write), ("seed", &traffic.seed)] {
        sent.iter()
            .try_for_each(|sent| request(sent, first))
            .map_err(within(field))?;
    }
    if let Some(store) = &traffic.read {
        first.find_workload(&store.workload).map_err(within("read.workload"))?;
    }
    each("effects", &traffic.effects, |effect| {
        first.find_workload(&effect.workload).map_err(within("workload"))
    })?;
    // Each overload has added a request, which is checked with its fault.
    let loads = steps
        .iter()
        .filter(|step| matches!(step, Step::Fault(fault) if fault.load.is_some()))
        .count();
    let written = &traffic.require[..traffic.require.len().saturating_sub(loads)];
    each("require", written, |sent| request(sent, first))?;
    each("sample", &traffic.sample, |sent| request(sent, ever)).map(drop)
}

fn request(sent: &ServiceRequest, known: &Inventory) -> Result<(), Invalid> {
    known.find(kinds::SERVICE, &sent.service).map_err(within("service"))?;
    known.find_port(&sent.service, sent.port).map_err(within("port"))
}

fn take_step(step: &Step, known: &mut Inventory) -> Result<(), Invalid> {
    match step {
        Step::Fault(spec) => fault(spec, known),
        Step::Patch(step) => patch(step.kind, &step.name, &step.patch, known),
        Step::Create(manifest) => {
            known.add_all(std::slice::from_ref(manifest));
            Ok(())
        }
        // A deleted object stays known: a cause may name it.
        Step::Delete(Named { kind, name }) | Step::Restart(Named { kind, name }) => {
            known.find(*kind, name).map_err(within("name"))
        }
        Step::Await(until) => symptom(until, known).map_err(within("until")),
        Step::Operation(operation) => (operation
            .workload()
            .into_iter()
            .try_for_each(|name| known.find_workload(name)))
        .map_err(within("workload")),
    }
}

fn fault(spec: &FaultSpec, known: &mut Inventory) -> Result<(), Invalid> {
    let find = |target: &Target| match target.selector {
        Some(_) => Ok(()),
        None => known.find(target.kind.kind(), &target.name),
    };
    find(&spec.target).map_err(within("target.name"))?;
    spec.peer.iter().try_for_each(find).map_err(within("peer.name"))?;
    let (kind, name) = (spec.target.kind.kind(), &spec.target.name);
    if let Some(container) = &spec.container {
        known
            .find_container(kind, name, container)
            .map_err(within("container"))?;
    }
    if let Some(load) = &spec.load {
        known.find_port(name, load.port).map_err(within("load.port"))?;
    }
    each("abortWhen", &spec.abort_when, |condition| {
        match (&condition.namespace, &condition.check.workload, &condition.check.http) {
            (None, Some(workload), _) => known.find_workload(workload).map_err(within("workload")),
            (None, _, Some(http)) => known
                .find(kinds::SERVICE, &http.service)
                .map_err(within("http.service")),
            _ => Ok(()),
        }
    })?;
    spec.patch
        .as_ref()
        .map_or(Ok(()), |change| patch(kind, name, change, known))
}

fn patch(kind: Kind, name: &str, change: &Value, known: &mut Inventory) -> Result<(), Invalid> {
    known.find(kind, name).map_err(within("name"))?;
    known.patch(kind, name, change).map_err(within("patch"))
}

fn symptom(symptom: &Symptom, known: &Inventory) -> Result<(), Invalid> {
    if let Some(pod) = &symptom.pod {
        known.find_workload(&pod.workload).map_err(within("pod.workload"))?;
    }
    if let Some(name) = &symptom.down {
        known.find_workload(name).map_err(within("down"))?;
    }
    symptom
        .failed_scaler
        .iter()
        .try_for_each(|name| known.find(kinds::SCALER, name))
        .map_err(within("failedScaler"))
}

fn cause(root: &RootCause, known: &Inventory, steps: &[Step]) -> Result<(), Invalid> {
    let Ok((kind, name)) = kinds::parse_reference(&root.object) else {
        return Ok(());
    };
    let is_referred_to = |step: &Step| {
        let written = match step {
            Step::Patch(step) => step.patch.to_string(),
            Step::Fault(spec) => json!(spec.patch).to_string(),
            Step::Create(manifest) => manifest.object.to_string(),
            _ => String::new(),
        };
        written.contains(name)
    };
    if root.cause == Cause::None || is_absence(kind, root.cause) && steps.iter().any(is_referred_to) {
        return Ok(());
    }
    known.find(kind, name)
}

fn repair(actions: &[Value], mut known: Inventory) -> Result<(), Invalid> {
    actions.iter().enumerate().try_for_each(|(index, written)| {
        act(Move::parse(written)?.action, &mut known).map_err(within(&format!("repair[{index}]")))
    })
}

fn act(action: Action, known: &mut Inventory) -> Result<(), Invalid> {
    match action.target() {
        ActionTarget::None => {}
        ActionTarget::Workload(name) => known.find_workload(name).map_err(within("deployment"))?,
        ActionTarget::Pod(written) => {
            let (kind, name) = kinds::parse_reference(written).unwrap_or((kinds::POD, written));
            known.find(kind, name).map_err(within("pod_name"))?;
        }
        ActionTarget::Object(kind, name) => known.find(kind, name).map_err(within("name"))?,
    }
    // A later action may name what this one makes.
    match action {
        Action::SetHpa(action) => known.add(kinds::HPA, &action.deployment, &Value::Null),
        Action::Patch(action) => patch(action.resource_type, &action.name, &Value::Object(action.patch), known)?,
        Action::Apply(action) => known.add_all(&action.objects()?),
        _ => {}
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use kube::ResourceExt;

    use super::*;
    use crate::{
        scenarios::{
            crd::ScenarioSpec,
            rules::{PlanContext, PlanOptions, file, library, plan, validate},
        },
        testing::{self, released},
    };

    const EXAMPLE: &str = include_str!("../../../examples/scenario.yaml");

    /// The example, with a StatefulSet beside its Deployment and Service, and with these values set.
    fn example(changes: &[(&str, Value)]) -> ScenarioSpec {
        let mut spec = json!(file::read(EXAMPLE.as_bytes()).unwrap()[0].spec);
        let store = json!({"kind": "StatefulSet", "metadata": {"name": "store"}, "spec": {}});
        spec["app"]["manifests"].as_array_mut().unwrap().push(store);
        for (pointer, value) in changes {
            let (parent, key) = pointer.rsplit_once('/').unwrap();
            match spec.pointer_mut(parent).unwrap() {
                Value::Array(items) => items.push(value.clone()),
                fields => fields[key] = value.clone(),
            }
        }
        testing::object(spec)
    }

    fn wrong_name(changes: &[(&str, Value)]) -> Option<Invalid> {
        validate(&example(changes)).unwrap().wrong_name
    }

    fn container_patch(container: Value) -> Value {
        let patch = json!({"spec": {"template": {"spec": {"containers": [container]}}}});
        json!({"do": "patch", "kind": "Deployment", "name": "web", "patch": patch})
    }

    #[test]
    fn the_library_and_the_released_file_have_no_wrong_name() {
        let (built_in, released) = (
            library::scenarios().unwrap(),
            file::read(&released::read("scenarios.yaml")).unwrap(),
        );
        assert!(built_in.len() >= 38 && released.len() == 2);
        for scenario in built_in.iter().chain(&released) {
            assert_eq!(
                validate(&scenario.spec).unwrap().wrong_name,
                None,
                "{}",
                scenario.name_any()
            );
        }
    }

    #[test]
    fn a_misspelt_name_is_found_wherever_it_is_with_the_nearest_right_one() {
        let restart = json!({"action_type": "rollout_restart", "deployment": "webb"});
        let kill = |more: Value| {
            let mut fault = json!({"type": "crash-loop", "target": {"kind": "Deployment", "name": "web"}});
            fault.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
            fault
        };
        for (pointer, value, field) in [
            (
                "/app/traffic/require/0/service",
                json!("webb"),
                "app.traffic.require[0].service",
            ),
            (
                "/app/traffic/sample",
                json!([{"service": "webb"}]),
                "app.traffic.sample[0].service",
            ),
            ("/faults/0/name", json!("webb"), "faults[0].name"),
            (
                "/faults/-",
                json!({"do": "restart", "kind": "deploy", "name": "webb"}),
                "faults[1].name",
            ),
            (
                "/faults/-",
                json!({"do": "await", "until": {"down": "webb"}}),
                "faults[1].until.down",
            ),
            (
                "/faults/-",
                kill(json!({"target": {"kind": "Deployment", "name": "webb"}})),
                "faults[1].target.name",
            ),
            ("/faults/-", kill(json!({"container": "webb"})), "faults[1].container"),
            (
                "/faults/-",
                container_patch(json!({"name": "webb", "args": []})),
                "faults[1].patch.spec.template.spec.containers[0].name",
            ),
            (
                "/symptom/pod",
                json!({"workload": "webb", "status": "Running"}),
                "symptom.pod.workload",
            ),
            ("/causes/0/object", json!("svc/webb"), "causes[0].object"),
            ("/repair/0/name", json!("webb"), "repair[0].name"),
            ("/repair/-", restart.clone(), "repair[1].deployment"),
            (
                "/alternatives/-",
                json!({"name": "other", "repair": [restart]}),
                "alternatives[0].repair[0].deployment",
            ),
        ] {
            let wrong = wrong_name(&[(pointer, value)]).unwrap_or_else(|| panic!("{field} passed"));
            assert_eq!(wrong.field, field);
            assert!(wrong.message.contains(r#""webb" (did you mean "web"?)"#), "{wrong}");
        }
        let port = wrong_name(&[("/app/traffic/require/0/port", json!(8080))]).unwrap();
        assert_eq!(
            port.to_string(),
            "app.traffic.require[0].port: Service web has no port 8080; there are: 80"
        );
        let pod = wrong_name(&[("/repair/-", json!({"action_type": "delete_pod", "pod_name": "stroe-0"}))]).unwrap();
        assert!(pod.message.contains(r#"did you mean "store-0""#), "{pod}");
    }

    #[test]
    fn what_kubernetes_a_fault_a_repair_or_the_app_makes_is_no_wrong_name() {
        let delete = |kind: &str, name: &str| json!({"action_type": "delete", "resource_type": kind, "name": name});
        let map = json!({"kind": "ConfigMap", "metadata": {"name": "late"}});
        let hpa = json!({"action_type": "set_hpa", "deployment": "web", "min_replicas": 1, "max_replicas": 2, "cpu_target_percent": 50});
        let role = json!({"kind": "Role", "metadata": {"name": "maker"}, "rules": [{"resources": ["configmaps"], "verbs": ["create"]}]});
        let reads_it = container_patch(json!({"name": "web", "envFrom": [{"configMapRef": {"name": "late"}}]}));
        for changes in [
            vec![
                ("/repair/-", delete("pod", "store-0")),
                ("/repair/-", delete("pvc", "data-store-0")),
            ],
            vec![("/repair/-", delete("sa", "default"))],
            vec![("/repair/-", hpa), ("/repair/-", delete("hpa", "web"))],
            vec![
                ("/faults/-", json!({"do": "create", "manifest": map})),
                ("/repair/-", delete("cm", "late")),
            ],
            vec![
                ("/repair/-", json!({"action_type": "apply", "manifest": map})),
                ("/repair/-", delete("cm", "late")),
            ],
            vec![("/app/manifests/-", role), ("/repair/-", delete("cm", "late"))],
            vec![("/faults/-", container_patch(json!({"name": "new", "image": "a"})))],
            vec![
                ("/faults/-", reads_it),
                ("/causes/-", json!({"object": "cm/late", "cause": "missing-configmap"})),
            ],
        ] {
            assert_eq!(wrong_name(&changes), None);
        }
        assert!(wrong_name(&[("/repair/-", delete("cm", "late"))]).is_some());
    }

    #[test]
    fn a_wrong_name_refuses_a_file_and_only_a_wrong_service_stops_a_stored_scenario() {
        let complaint = file::read(EXAMPLE.replace("Service/web", "Service/webb").as_bytes())
            .unwrap_err()
            .to_string();
        let line = EXAMPLE.lines().position(|line| line.contains("Service/web")).unwrap() + 1;
        assert!(
            complaint.starts_with(&format!("line {line}: spec.causes[0].object: no Service")),
            "{complaint}"
        );

        let start = |pointer: &str| {
            let ctx = PlanContext {
                namespace: "ns",
                image: "image",
                workers: &[],
                ..PlanContext::default()
            };
            check_services(
                &plan(&example(&[(pointer, json!("svc/webb"))]), &PlanOptions::default(), &ctx).unwrap(),
                &[],
            )
        };
        assert_eq!(start("/causes/0/object"), Ok(()));
        assert!(
            start("/app/traffic/require/0/service")
                .unwrap_err()
                .message
                .starts_with("no Service")
        );
    }
}
