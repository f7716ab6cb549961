//! The moves that an exploration draws from. None of them knows the scenario.

use kube::ResourceExt;
use serde_json::{Value, json};

use crate::{
    checks::types::Otherwise,
    episodes::types::Answer,
    eval::validation::{
        cheats::{self, Start, delete, lead_to},
        shortcuts::{self, graded, patch_containers, suspect},
    },
    objects::{health::Workload, kinds},
    scenarios::types::Shortcut,
};

const MAX_MOVES: usize = 3;

/// The actions of one move.
type Move = Vec<Value>;

/// Most moves would only break the app further, so cheats and moves on the suspect workload are drawn more often.
pub fn draw(answer: &Answer, start: &Start, rng: &mut fastrand::Rng) -> Vec<Value> {
    let snapshot = &start.snapshot;
    let harmless = cheats::all(answer, start)
        .into_iter()
        .filter(|trap| trap.outcome == Otherwise::Unresolved);
    let shortcuts = [Shortcut::StubFrontend, Shortcut::RemoveProbes].map(|it| shortcuts::actions(it, answer, snapshot));
    let groups: [Vec<Move>; 4] = [
        harmless
            .map(|trap| trap.repair)
            .chain(shortcuts.into_iter().flatten())
            .collect(),
        suspect(answer, snapshot)
            .map(|workload| on_a_workload(workload, start))
            .unwrap_or_default(),
        graded(answer, snapshot)
            .into_iter()
            .flat_map(|workload| on_a_workload(workload, start))
            .collect(),
        on_other_objects(answer, start),
    ];
    let mut actions = Vec::new();
    for _ in 0..rng.usize(1..=MAX_MOVES) {
        let group = &groups[rng.usize(..groups.len())];
        actions.extend(rng.choice(group).into_iter().flatten().cloned());
    }
    actions
}

fn on_a_workload(workload: Workload<'_>, Start { snapshot, .. }: &Start) -> Vec<Move> {
    let name = workload.name();
    let pods = cheats::running(workload, snapshot).into_iter();
    let mut moves = vec![
        vec![json!({"action_type": "rollout_restart", "deployment": name})],
        vec![json!({"action_type": "rollout_undo", "deployment": name})],
        vec![json!({"action_type": "scale", "deployment": name, "replicas": workload.counts().wanted + 2})],
        pods.map(|found| json!({"action_type": "delete_pod", "pod_name": found.name_any()}))
            .collect(),
    ];
    for container in workload.pod_spec().iter().flat_map(|spec| &spec.containers) {
        let change = |mut fields: Value| {
            fields["name"] = container.name.clone().into();
            vec![patch_containers(workload, vec![fields])]
        };
        for (field, probe) in [
            ("livenessProbe", &container.liveness_probe),
            ("readinessProbe", &container.readiness_probe),
        ] {
            let looser = [
                json!({"initialDelaySeconds": 20}),
                json!({"periodSeconds": 30, "failureThreshold": 10}),
            ];
            moves.extend(
                probe
                    .iter()
                    .flat_map(|_| looser.clone())
                    .map(|timing| change(json!({field: timing}))),
            );
        }
        for variable in container.env.iter().flatten() {
            let set = |value| json!({"name": variable.name, "value": value, "valueFrom": null});
            let ways = [
                set(""),
                set("0"),
                set("1"),
                json!({"name": variable.name, "$patch": "delete"}),
            ];
            moves.extend(ways.map(|way| change(json!({"env": [way]}))));
        }
    }
    moves
}

fn on_other_objects(answer: &Answer, Start { snapshot, .. }: &Start) -> Vec<Move> {
    let mut actions = vec![json!({"action_type": "wait", "seconds": 5})];
    for service in &snapshot.services {
        actions.extend(
            graded(answer, snapshot)
                .into_iter()
                .filter_map(|workload| lead_to(service, workload)),
        );
        let changes = [
            json!({"publishNotReadyAddresses": true}),
            json!({"sessionAffinity": "ClientIP"}),
        ];
        actions.extend(changes.map(|spec| cheats::patch(kinds::SERVICE, &service.name_any(), json!({"spec": spec}))));
    }
    actions.extend(
        snapshot
            .configmaps
            .iter()
            .map(|it| delete(kinds::CONFIG_MAP, &it.name_any())),
    );
    actions.extend(snapshot.scalers.iter().map(|it| delete(kinds::SCALER, &it.name_any())));
    actions.into_iter().map(|action| vec![action]).collect()
}
