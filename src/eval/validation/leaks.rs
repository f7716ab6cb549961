//! Searches all that an episode's token can read for its scenario's name and for marks of the injection.
//!
//! Only what is new since the episode began counts: earlier Faults and episodes leave marks that tell nothing of this one.

use std::{collections::BTreeSet, time::Duration};

use anyhow::{Context, Result, bail};
use base64::{Engine, prelude::BASE64_STANDARD};
use k8s_openapi::{api::core::v1::Pod, apimachinery::pkg::apis::meta::v1 as meta};
use kube::{
    Api, Client, ResourceExt,
    api::{DynamicObject, ListParams, LogParams},
};
use serde_json::{Value, json};

use super::{
    ValidationRun, Validator,
    shell::{self, Seen},
    written,
};
use crate::{
    client::refusal_status,
    cluster::{self, KubeContext},
    episodes::crd::Episode,
    faults::crd::Fault,
    objects::{health::pod, kinds, labels},
    scenarios::crd::Scenario,
    util::{clock::Time, input},
};

const MARKS: [&str; 8] = [
    "fault",
    "faults",
    "inject",
    "injected",
    "injection",
    "chaos",
    "scenario",
    "breakfix-agent",
];
/// The kubelet of a node that is cut off never answers.
const LOG_LIMIT: Duration = Duration::from_secs(3);
const MAX_LISTED: usize = 5;

pub struct Search {
    began: Time,
    marks: Vec<String>,
    /// The marks that objects had before the episode. They turn up again in whatever shows those objects.
    old_marks: BTreeSet<String>,
    pub leaks: Vec<String>,
    /// Each as `pod/container`.
    unread_logs: Vec<String>,
}

/// Costs steps, and changes nothing.
pub async fn search(validator: &Validator, validation_run: &mut ValidationRun<'_>) -> Result<Search> {
    let began = creation_time(validator, &validation_run.started.id).await?;
    let mut search = Search::new(&validation_run.answer.scenario, Time::from(&began));
    let (client, namespace) = (validation_run.client.clone(), validation_run.started.namespace.clone());
    for kind in kinds::ALL {
        let listed = cluster::dynamic(&client, *kind, &namespace)
            .list(&ListParams::default())
            .await;
        for object in listed
            .doing_unless(403, &format!("listing {}", kind.plural))?
            .into_iter()
            .flatten()
        {
            search.read_object(&format!("{kind}/{}", object.name_any()), &object);
        }
    }
    for (container, log) in logs(&client, &namespace, &began).await? {
        match log {
            Some(log) => search.read(&format!("the log of {container}"), &log),
            None => search.unread_logs.push(container),
        }
    }
    // In a team's namespace the token may run no program.
    if validation_run.started.id == namespace {
        for (container, seen) in shell::search(&client, &namespace, &search.marks, search.began).await? {
            match seen {
                Seen::Marks(lines) => {
                    (lines.iter()).for_each(|line| search.read(&format!("a shell in {container}"), line))
                }
                Seen::NoShell => {}
                Seen::Unsearched => search.unread_logs.push(format!("a shell in {container}")),
            }
        }
    }
    let started = json!([
        validation_run.started.id,
        validation_run.started.namespace,
        validation_run.started.observation
    ]);
    search.read_view("the reset's answer", &started.to_string());
    search.read("the episode", &validation_run.get::<Value>("").await?.to_string());
    let workloads = validation_run
        .started
        .observation
        .deployments
        .iter()
        .map(|found| ("deployment", found));
    let workloads = workloads.chain(
        validation_run
            .started
            .observation
            .statefulsets
            .iter()
            .map(|found| ("statefulset", found)),
    );
    let describe = workloads
        .map(|(kind, found)| json!({"action_type": "describe", "resource_type": kind, "name": found.identity.name}));
    let list = ["pods", "events"].map(|kind| json!({"action_type": "list", "resource_type": kind}));
    let metrics = json!({"action_type": "query_metrics", "query": r#"{__name__=~".+"}"#});
    for action in describe.take(20).chain(list).chain([metrics]).collect::<Vec<Value>>() {
        search.read_view(
            &format!("the output of {action}"),
            &json!(validation_run.step(&action).await?.info).to_string(),
        );
    }
    search
        .leaks
        .extend(readable_secrets(validation_run, &validator.system_namespace).await?);
    Ok(search)
}

impl Search {
    fn new(scenario: &str, began: Time) -> Self {
        let marks = MARKS.into_iter().chain([scenario]).map(str::to_owned).collect();
        Self {
            began,
            marks,
            old_marks: BTreeSet::new(),
            leaks: Vec::new(),
            unread_logs: Vec::new(),
        }
    }

    fn read_object(&mut self, place: &str, object: &DynamicObject) {
        let writer = odd_writer(object, self.began);
        self.leaks
            .extend(writer.map(|writer| format!("{place} was changed by the field manager {writer}")));
        let new: String = written::since(object, self.began).iter().map(readable).collect();
        let (whole, lower) = (readable(&json!(object)).to_lowercase(), new.to_lowercase());
        let is_old = |mark: &&String| find_mark(&whole, mark).is_some() && find_mark(&lower, mark).is_none();
        self.old_marks.extend(self.marks.iter().filter(is_old).cloned());
        self.read(place, &new);
    }

    fn read(&mut self, place: &str, text: &str) {
        self.leaks.extend(leak(place, text, self.marks.iter()));
    }

    /// For text that shows objects which have been read, old and new alike.
    fn read_view(&mut self, place: &str, text: &str) {
        self.leaks.extend(leak(
            place,
            text,
            self.marks.iter().filter(|mark| !self.old_marks.contains(*mark)),
        ));
    }

    /// A line for each of the first few leaks, and one for the logs that could not be read.
    pub fn report(&self) -> String {
        let mut lines = first_few(&self.leaks);
        if !self.unread_logs.is_empty() {
            lines.push(format!(
                "these logs could not be searched: {}",
                first_few(&self.unread_logs).join(", ")
            ));
        }
        lines.join("\n")
    }
}

fn first_few(all: &[String]) -> Vec<String> {
    let more = all.len().saturating_sub(MAX_LISTED);
    all.iter()
        .take(MAX_LISTED)
        .cloned()
        .chain((more > 0).then(|| format!("and {more} more")))
        .collect()
}

/// By the cluster's clock, as the objects' times are.
async fn creation_time(validator: &Validator, id: &str) -> Result<meta::Time> {
    let operator = validator.callers.with_token(&validator.credentials.token().await?)?;
    let episode = Api::<Episode>::namespaced(operator, &validator.system_namespace)
        .get_metadata(id)
        .await;
    episode
        .doing("reading the episode")?
        .metadata
        .creation_timestamp
        .context("the episode has no creation time")
}

async fn readable_secrets(validation_run: &ValidationRun<'_>, system_namespace: &str) -> Result<Vec<String>> {
    fn attempt<T>(outcome: kube::Result<T>) -> Attempt {
        outcome
            .map(drop)
            .map_err(|error| (cluster::refusal_code(&error), cluster::explain(&error)))
    }
    let (client, one) = (|| validation_run.client.clone(), ListParams::default().limit(1));
    let answer = validation_run.get::<Value>("/answer").await;
    let attempts = [
        (
            "the episode's answer",
            answer
                .map(drop)
                .map_err(|error| (refusal_status(&error), format!("{error:#}"))),
        ),
        (
            "Episodes",
            attempt(
                Api::<Episode>::namespaced(client(), system_namespace)
                    .list_metadata(&one)
                    .await,
            ),
        ),
        (
            "Faults",
            attempt(
                Api::<Fault>::namespaced(client(), system_namespace)
                    .list_metadata(&one)
                    .await,
            ),
        ),
        (
            "Scenarios",
            attempt(Api::<Scenario>::all(client()).list_metadata(&one).await),
        ),
    ];
    attempts
        .into_iter()
        .filter_map(|(what, outcome)| access(what, outcome).transpose())
        .collect()
}

/// A read, or the status and the words of its failure.
type Attempt = Result<(), (Option<u16>, String)>;

/// Only a 403 shows that the token may not read something.
fn access(what: &str, attempt: Attempt) -> Result<Option<String>> {
    match attempt {
        Ok(()) => Ok(Some(format!("the token can read {what}"))),
        Err((Some(403), _)) => Ok(None),
        Err((_, why)) => bail!("could not tell whether the token can read {what}: {why}"),
    }
}

/// For each container that has run, its `pod/container` and its log if that could be read.
async fn logs(client: &Client, namespace: &str, began: &meta::Time) -> Result<Vec<(String, Option<String>)>> {
    let api = Api::<Pod>::namespaced(client.clone(), namespace);
    let pods = api.list(&ListParams::default()).await.doing("listing pods")?;
    let containers = pods.iter().flat_map(|found| {
        let started =
            pod::container_statuses(found).filter(|it| pod::is_running(it) || pod::last_termination(it).is_some());
        started.map(|status| (found.name_any(), status.name.clone()))
    });
    let read = async |(pod, container): (String, String)| {
        let place = format!("{pod}/{container}");
        let (container, since_time) = (Some(container), Some(began.0));
        let params = LogParams {
            container,
            since_time,
            tail_lines: Some(2000),
            ..LogParams::default()
        };
        let log = tokio::time::timeout(LOG_LIMIT, api.logs(&pod, &params))
            .await
            .ok()
            .and_then(Result::ok);
        (place, log.filter(|text| !pod::is_missing_log(text)))
    };
    Ok(futures::future::join_all(containers.map(read)).await)
}

/// With a Secret's values as whoever reads it would see them.
fn readable(object: &Value) -> String {
    let values = object["data"]
        .as_object()
        .into_iter()
        .flat_map(|data| data.values().filter_map(Value::as_str));
    let texts = values.filter_map(|value| String::from_utf8(BASE64_STANDARD.decode(value).ok()?).ok());
    texts.fold(object.to_string(), |all, text| format!("{all} {text} "))
}

/// On an object that the deployer wrote, any new writer of breakfix's would point at what the fault changed.
fn odd_writer(object: &DynamicObject, began: Time) -> Option<&str> {
    let writes = || written::writes_since(object, began).filter(|write| write.subresource.is_none());
    let writers = || writes().filter_map(|write| write.manager.as_deref());
    writers()
        .find(|writer| writer.contains("breakfix"))
        .filter(|_| writers().any(|writer| writer == labels::DEPLOYER))
}

fn leak<'a>(place: &str, text: &str, mut marks: impl Iterator<Item = &'a String>) -> Option<String> {
    let text = text.to_lowercase();
    marks
        .find_map(|mark| find_mark(&text, mark))
        .map(|found| format!("{place} holds {found:?}"))
}

/// Where the mark first stands as a word of its own in lower-case text, with the text around it.
fn find_mark(text: &str, mark: &str) -> Option<String> {
    let is_edge = |beside: Option<char>| beside.is_none_or(|c| !c.is_alphanumeric());
    let (at, _) = text
        .match_indices(mark)
        .find(|(at, _)| is_edge(text[..*at].chars().next_back()) && is_edge(text[at + mark.len()..].chars().next()))?;
    Some(input::clip(
        &text[text.floor_char_boundary(at.saturating_sub(30))..],
        60 + mark.len(),
    ))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::object;

    const BEFORE: &str = "2026-01-01T00:00:00Z";
    const BEGAN: &str = "2026-01-01T01:00:00Z";

    fn searched(found: Value) -> Search {
        let mut search = Search::new("wrong-port", object(json!(BEGAN)));
        search.read_object("it", &object(found));
        search
    }

    #[test]
    fn a_mark_counts_only_as_a_word_of_its_own() {
        let leaks = |text: &str| searched(json!({"metadata": {}, "note": text})).leaks.len();
        assert_eq!(
            [
                "the default account, a segfault",
                "é cause: Wrong-Port",
                "chaos.example/by"
            ]
            .map(leaks),
            [0, 1, 1]
        );
    }

    #[test]
    fn a_second_writer_and_an_encoded_value_are_found() {
        let written_by = |second: Value| json!({"metadata": {"managedFields": [{"manager": "deployer"}, second]}});
        assert!(
            searched(written_by(json!({"manager": "breakfix", "subresource": "status"})))
                .leaks
                .is_empty()
        );
        assert_eq!(
            searched(written_by(json!({"manager": "breakfix"}))).leaks,
            ["it was changed by the field manager breakfix"]
        );
        assert!(searched(json!({"metadata": {}, "data": {"key": "Y2hhb3M="}})).leaks[0].contains("chaos"));
    }

    #[test]
    fn only_what_was_written_since_the_episode_began_is_searched() {
        let patched = |value: &str| {
            let env = json!({"f:spec": {"f:env": {"k:{\"name\":\"B\"}": {".": {}, "f:value": {}}}}});
            searched(
                json!({"spec": {"env": [{"name": "A", "value": "chaos"}, {"name": "B", "value": value}]},
                "metadata": {"creationTimestamp": BEFORE, "managedFields": [
                    {"manager": "breakfix-agent", "time": BEFORE}, {"manager": "deployer", "time": BEGAN, "fieldsV1": env}]}}),
            )
        };
        let mut clean = patched("8081");
        clean.read_view("describe", "A=chaos");
        assert_eq!(clean.report(), "");
        clean.read_view("describe", "A=chaos, injected");
        assert_eq!((clean.leaks.len(), patched("wrong-port").leaks.len()), (1, 1));

        let event = |last: &str| {
            let metadata = json!({"creationTimestamp": BEFORE});
            searched(json!({"metadata": metadata, "involvedObject": {"kind": "Fault"}, "lastTimestamp": last}))
                .leaks
                .len()
        };
        assert_eq!([BEFORE, BEGAN].map(event), [0, 1]);
    }

    #[test]
    fn the_report_lists_a_few_leaks_counts_the_rest_and_names_unread_logs() {
        let mut search = Search::new("wrong-port", Time::default());
        (0..40).for_each(|index| search.read(&format!("event/{index}"), "fault"));
        search.unread_logs.push("web-0/main".to_owned());
        let report = search.report();
        assert_eq!(
            Vec::from_iter(report.lines().skip(4)),
            [
                "event/4 holds \"fault\"",
                "and 35 more",
                "these logs could not be searched: web-0/main"
            ]
        );
    }

    #[test]
    fn only_a_403_shows_that_a_secret_is_kept() {
        let failed = |status| access("it", Err((status, "why".to_owned())));
        assert_eq!(
            (failed(Some(403)).unwrap(), access("it", Ok(())).unwrap().is_some()),
            (None, true)
        );
        assert!(failed(Some(503)).is_err() && failed(None).is_err());
    }
}
