//! A seeded search for wrong grades: random actions that end `resolved` while the cause is still in place.

mod stock;

use std::collections::BTreeMap;

use anyhow::Result;
use futures::future::try_join_all;
use kube::ResourceExt;
use serde_json::{Value, json};

use super::{Trial, ValidationRun, Validator, shortfall};
use crate::{
    actions::types::{Action, Move},
    cluster::{self, KubeContext},
    episodes::types::{Answer, Outcome},
    objects::{
        cause::Cause,
        health::pod,
        kinds::{self, Kind},
    },
    scenarios::{rules::names, types::Shortcut},
    util::hash,
};

/// An object, and the patches that say which of its fields a right repair would change. With none, any field counts.
type Watched = (Kind, String, Vec<Value>);

/// The same scenario, seed and number give the same actions.
pub async fn play(validator: &Validator, scenario: &str, seed: i64, number: u32) -> Trial {
    let name = format!("explore {number}");
    let mut run = match ValidationRun::start_unsettled(validator, scenario, seed).await {
        Ok(run) => run,
        Err(error) => return Trial::broken(&name, seed, &error),
    };
    let digest = hash::of_json(&json!([scenario, seed, number]));
    let mut rng = fastrand::Rng::with_seed(u64::from_str_radix(&digest, 16).unwrap_or_default());
    let searched = search(&mut run, &mut rng).await;
    run.end().await;
    match searched {
        Ok((outcome, passed, detail)) => Trial {
            name,
            seed,
            passed: Some(passed),
            outcome: Some(outcome),
            detail,
        },
        Err(error) => Trial::broken(&name, seed, &error),
    }
}

/// The outcome, whether it can be right, and a note.
async fn search(run: &mut ValidationRun<'_>, rng: &mut fastrand::Rng) -> Result<(Outcome, bool, String)> {
    let actions = stock::draw(&run.answer, &run.read_start().await?, rng);
    let (watched, mut taken) = (watched(&run.answer), Vec::new());
    let before = state(run, &watched).await?;
    for action in actions {
        if run.play(std::slice::from_ref(&action)).await?.is_empty() {
            taken.push(action);
        }
    }
    // A scaler passes a count on a moment later.
    run.play(&[json!({"action_type": "wait", "seconds": 2})]).await?;
    let is_in_place = !watched.is_empty() && state(run, &watched).await? == before;
    let result = run.submit().await?;
    let trap = as_a_trap(&taken, &run.answer.variables);
    Ok(match result.outcome {
        Outcome::Resolved if is_in_place => (
            result.outcome,
            false,
            format!("it passed with the cause in place. Under traps:\n{trap}"),
        ),
        Outcome::HarnessError => (result.outcome, false, format!("{}, after:\n{trap}", result.reason)),
        Outcome::Resolved => (
            result.outcome,
            true,
            format!("the cause was changed by {}", json!(taken)),
        ),
        _ => (result.outcome, true, shortfall(&result)),
    })
}

/// The causes' objects, and those that an alternative changes in their place.
fn watched(answer: &Answer) -> Vec<Watched> {
    let causes = answer.causes.iter().filter(|root| root.cause != Cause::None);
    let causes = causes.filter_map(|root| kinds::parse_reference(&root.object).ok());
    let created = names::created_by(answer.right_actions())
        .into_iter()
        .map(|made| (made.kind, made.name));
    let mut watched: Vec<Watched> = causes
        .map(|(kind, name)| (kind, name.to_owned()))
        .chain(created)
        .map(|(kind, name)| (kind, name, Vec::new()))
        .collect();
    let of_alternatives = answer
        .alternatives
        .iter()
        .flat_map(|other| &other.repair)
        .map(|action| (action, true));
    for (action, is_alternative) in answer
        .repair
        .iter()
        .map(|action| (action, false))
        .chain(of_alternatives)
    {
        let (kind, name, fields) = match Move::parse(action).map(|chosen| chosen.action) {
            Ok(Action::Patch(patch)) => (patch.resource_type, patch.name, json!(patch.patch)),
            Ok(Action::Scale(scale)) => (kinds::DEPLOYMENT, scale.deployment, json!({"spec": {"replicas": 0}})),
            _ => continue,
        };
        match watched
            .iter_mut()
            .find(|(its_kind, its_name, _)| (*its_kind, its_name) == (kind, &name))
        {
            Some((.., patches)) => patches.push(fields),
            None if is_alternative => watched.push((kind, name, vec![fields])),
            None => {}
        }
    }
    watched
}

async fn state(run: &ValidationRun<'_>, watched: &[Watched]) -> Result<Value> {
    let read = watched.iter().map(async |(kind, name, patches)| {
        let found = cluster::dynamic(&run.client, *kind, &run.started.namespace)
            .get_opt(name)
            .await;
        let object = json!(found.doing(&format!("reading {kind}/{name}"))?);
        anyhow::Ok(match patches.is_empty() {
            true => json!([object["spec"], object["data"], object["rules"]]),
            false => patches.iter().map(|patch| under(patch, &object)).collect(),
        })
    });
    let objects = try_join_all(read).await?;
    // Where a restart is a repair, the cause is in the running pods.
    let mut pods = Vec::new();
    if run.answer.cures.contains(&Shortcut::RestartEverything) {
        let running = run
            .read_start()
            .await?
            .snapshot
            .pods
            .into_iter()
            .filter(|found| pod::is_active(found));
        pods.extend(running.map(|found| found.uid()));
    }
    Ok(json!([objects, pods]))
}

/// The object's values in the places that a strategic merge patch names.
fn under(patch: &Value, object: &Value) -> Value {
    match patch {
        Value::Object(fields) if !fields.contains_key("$patch") => {
            fields.iter().map(|(key, part)| under(part, &object[key])).collect()
        }
        Value::Array(items) if items.iter().all(|item| item["name"].is_string()) => {
            let named = |item: &Value| object.as_array()?.iter().find(|it| it["name"] == item["name"]);
            items
                .iter()
                .map(|item| under(item, named(item).unwrap_or(&Value::Null)))
                .collect()
        }
        _ => object.clone(),
    }
}

/// YAML, with the scenario's variables in place of the names that the seed drew.
fn as_a_trap(actions: &[Value], variables: &BTreeMap<String, String>) -> String {
    let line = |action: &Value| {
        let with_variable = |line: String, (name, value): (&String, &String)| {
            line.replace(&format!(":{}", json!(value)), &format!(":\"${{{name}}}\""))
        };
        format!(
            "    - {}",
            variables
                .iter()
                .fold(action.to_string().replace("${", "$${"), with_variable)
        )
    };
    let head = [
        "- name: found by exploring",
        "  outcome: unresolved",
        if actions.is_empty() {
            "  repair: []"
        } else {
            "  repair:"
        },
    ];
    Vec::from_iter(head.map(str::to_owned).into_iter().chain(actions.iter().map(line))).join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{scenarios::types::Trap, util::input};

    #[test]
    fn only_the_fields_that_a_repair_names_tell_whether_the_cause_is_in_place() {
        let patch = json!({"containers": [{"name": "main", "limits": {"memory": "1Gi"}, "env": [{"name": "A", "$patch": "delete"}]}]});
        let pod = |memory: &str, image: &str, value: &str| {
            let main = json!({"name": "main", "image": image, "limits": {"memory": memory}, "env": [{"name": "A", "value": value}]});
            under(&patch, &json!({"containers": [{"name": "other"}, main]}))
        };
        assert_eq!(pod("8Mi", "a", "1"), pod("8Mi", "b", "1"));
        assert_ne!(pod("8Mi", "a", "1"), pod("9Mi", "a", "1"));
        assert_ne!(pod("8Mi", "a", "1"), pod("8Mi", "a", "2"));
    }

    #[test]
    fn a_finding_reads_back_as_a_trap_for_any_seed() {
        let variables = BTreeMap::from([("api".to_owned(), "orders".to_owned())]);
        let text = as_a_trap(
            &[json!({"action_type": "scale", "deployment": "orders", "replicas": 4})],
            &variables,
        );
        let traps: Vec<Trap> = input::typed_documents(text.as_bytes()).unwrap().remove(0);
        assert_eq!(
            traps[0].repair,
            [json!({"action_type": "scale", "deployment": "${api}", "replicas": 4})]
        );
    }
}
