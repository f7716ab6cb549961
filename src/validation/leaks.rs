//! Searches all that an episode's token can read for its scenario's name and for marks of the injection.

use std::time::Duration;

use anyhow::Result;
use base64::{Engine, prelude::BASE64_STANDARD};
use k8s_openapi::api::core::v1::Pod;
use kube::{
    Api, Client, ResourceExt,
    api::{DynamicObject, ListParams, LogParams},
};
use serde_json::{Value, json};

use super::Game;
use crate::{
    cluster::{self, Doing},
    crd::{episode::Episode, fault::Fault, scenario::Scenario},
    input,
    model::{kinds, labels},
};

const MARKS: [&str; 8] = ["fault", "faults", "inject", "injected", "injection", "chaos", "scenario", "breakfix-agent"];
/// The kubelet of a node that is cut off never answers.
const LOG_LIMIT: Duration = Duration::from_secs(3);

/// Where some text was read, and the text.
type Reading = (String, String);

/// Costs steps, and changes nothing.
pub async fn search(game: &mut Game<'_>, home: &str) -> Result<Vec<String>> {
    let mut readings: Vec<Reading> = vec![
        (
            "the reset's answer".to_owned(),
            json!([game.started.id, game.started.namespace, game.started.observation]).to_string(),
        ),
        ("the episode".to_owned(), game.get::<Value>("").await?.to_string()),
    ];
    let mut leaks = Vec::new();
    let (client, namespace) = (game.client.clone(), game.started.namespace.clone());
    for kind in kinds::ALL {
        let listed = cluster::dynamic(&client, *kind, &namespace).list(&ListParams::default()).await;
        for object in listed.doing_unless(403, &format!("listing {}", kind.plural))?.into_iter().flatten() {
            let place = format!("{kind}/{}", object.name_any());
            leaks
                .extend(odd_writer(&object).map(|writer| format!("{place} was changed by the field manager {writer}")));
            readings.push((place, json!(object).to_string() + &decoded(&object)));
        }
    }
    readings.extend(logs(&client, &namespace).await?);
    let workloads = game.started.observation.deployments.iter().map(|found| ("deployment", found));
    let workloads = workloads.chain(game.started.observation.statefulsets.iter().map(|found| ("statefulset", found)));
    let describe = workloads
        .map(|(kind, found)| json!({"action_type": "describe", "resource_type": kind, "name": found.identity.name}));
    let list = ["pods", "events"].map(|kind| json!({"action_type": "list", "resource_type": kind}));
    for action in describe.take(20).chain(list).collect::<Vec<Value>>() {
        readings.push((format!("the output of {action}"), json!(game.step(&action).await?.info).to_string()));
    }
    leaks.extend(readings.iter().filter_map(|(place, text)| {
        find_mark(text, &game.answer.scenario).map(|found| format!("{place} holds {found:?}"))
    }));

    let one = ListParams::default().limit(1);
    let secrets = [
        ("the episode's answer", game.get::<Value>("/answer").await.is_ok()),
        ("Episodes", Api::<Episode>::namespaced(client.clone(), home).list_metadata(&one).await.is_ok()),
        ("Faults", Api::<Fault>::namespaced(client.clone(), home).list_metadata(&one).await.is_ok()),
        ("Scenarios", Api::<Scenario>::all(client).list_metadata(&one).await.is_ok()),
    ];
    leaks.extend(
        secrets.into_iter().filter(|(_, readable)| *readable).map(|(what, _)| format!("the token can read {what}")),
    );
    Ok(leaks)
}

async fn logs(client: &Client, namespace: &str) -> Result<Vec<Reading>> {
    let api = Api::<Pod>::namespaced(client.clone(), namespace);
    let pods = api.list(&ListParams::default()).await.doing("listing pods")?;
    let containers = pods.iter().flat_map(|pod| {
        crate::health::pod::container_statuses(pod).map(|status| (pod.name_any(), status.name.clone()))
    });
    let read = async |(pod, container): (String, String)| {
        let params = LogParams { container: Some(container), tail_lines: Some(2000), ..LogParams::default() };
        // A container that has not started has no log.
        let log = tokio::time::timeout(LOG_LIMIT, api.logs(&pod, &params)).await.ok()?.ok()?;
        Some((format!("the log of {pod}"), log))
    };
    Ok(futures::future::join_all(containers.map(read)).await.into_iter().flatten().collect())
}

/// A Secret's values, as whoever reads it would see them.
fn decoded(object: &DynamicObject) -> String {
    let values = object.data["data"].as_object().into_iter().flat_map(|data| data.values().filter_map(Value::as_str));
    let texts = values.filter_map(|value| String::from_utf8(BASE64_STANDARD.decode(value).ok()?).ok());
    texts.map(|text| format!(" {text}")).collect()
}

/// On an object that the deployer made, any writer of breakfix's would point at what the fault changed.
fn odd_writer(object: &DynamicObject) -> Option<&str> {
    let writes = || object.managed_fields().iter().filter(|write| write.subresource.is_none());
    let writers = || writes().filter_map(|write| write.manager.as_deref());
    writers().find(|writer| writer.contains("breakfix")).filter(|_| writers().any(|writer| writer == labels::DEPLOYER))
}

/// The first mark that stands as a word of its own, with the text around it.
fn find_mark(text: &str, scenario: &str) -> Option<String> {
    let text = text.to_lowercase();
    let is_edge = |beside: Option<char>| beside.is_none_or(|c| !c.is_alphanumeric());
    MARKS.into_iter().chain([scenario]).find_map(|mark| {
        let (at, _) = text.match_indices(mark).find(|(at, _)| {
            is_edge(text[..*at].chars().next_back()) && is_edge(text[at + mark.len()..].chars().next())
        })?;
        Some(input::clip(&text[text.floor_char_boundary(at.saturating_sub(30))..], 60 + mark.len()))
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::object;

    #[test]
    fn a_mark_counts_only_as_a_word_of_its_own() {
        assert_eq!(find_mark("the default account, a segfault", "wrong-port"), None);
        assert_eq!(find_mark("é cause: Wrong-Port", "wrong-port").unwrap(), "é cause: wrong-port");
        assert!(find_mark(r#"{"chaos.example/by": 1}"#, "wrong-port").is_some());
    }

    #[test]
    fn a_second_writer_and_an_encoded_value_are_found() {
        let written_by = |managers: Value| -> DynamicObject {
            object(json!({"metadata": {"managedFields": managers}, "data": {"key": "Y2hhb3M="}}))
        };
        let clean = written_by(json!([{"manager": "deployer"}, {"manager": "breakfix", "subresource": "status"}]));
        assert_eq!((odd_writer(&clean), &*decoded(&clean)), (None, " chaos"));
        assert_eq!(
            odd_writer(&written_by(json!([{"manager": "deployer"}, {"manager": "breakfix"}]))),
            Some("breakfix")
        );
    }
}
