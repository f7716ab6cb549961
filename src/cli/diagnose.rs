//! `diagnose`

use std::time::Duration;

use anyhow::{Context, Result};
use http::Method;
use serde::Deserialize;
use tokio::time::timeout;

use super::{
    Verdict,
    output::{self, Format},
};
use crate::{
    client::{Credentials, Role, SYSTEM_NAMESPACE, Tunnel},
    cluster::{
        KubeContext,
        connection::{Connection, Target},
        usage,
    },
    diagnosis::{
        self, evidence,
        rules::{DiagnosisInput, Measurements, ports},
        types::{Answer, ConnectionTest, Finding, Findings, LogQuote, Symptom},
    },
    remediation::leading_policy,
    util::clock::Time,
};

const SERVER_LIMIT: Duration = Duration::from_secs(10);
const MAX_NAMES: usize = 5;

#[derive(clap::Args)]
pub struct Diagnose {
    /// The namespace to read [default: the context's]
    #[arg(short, long, value_parser = super::name)]
    namespace: Option<String>,
    /// Where breakfix is installed, if it is. Its server tests the connections to Services
    #[arg(long, default_value = SYSTEM_NAMESPACE, value_parser = super::name, value_name = "NAMESPACE")]
    server_namespace: String,
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
}

impl Diagnose {
    /// With the user's own kubeconfig, so breakfix need not be installed.
    pub async fn run(self, target: &Target) -> Result<Verdict> {
        let connection = target.connect().await?;
        let client = &connection.client;
        let namespace = super::health::existing_namespace(client, self.namespace).await?;
        let (snapshot, mut history) = evidence::objects(client, &namespace)
            .await
            .doing("reading the namespace")?
            .split();
        let usage = usage::of_namespace(client, &namespace).await;
        history
            .unreadable
            .extend(usage.is_err().then(|| "metrics.k8s.io".to_owned()));
        let (memory, ceilings) = leading_policy::of_policy(client, &namespace).await;
        let mut case = DiagnosisInput::new(&snapshot, &history, &memory, Time::now());
        case.ceilings = ceilings;
        case.measured = Measurements::of_usage(&snapshot, &usage.unwrap_or_default());
        let to_test = ports::to_test(&case);
        if !to_test.is_empty() {
            let asked = timeout(
                SERVER_LIMIT,
                ask_the_server(&connection, &self.server_namespace, &namespace),
            )
            .await;
            match asked.context("the server did not answer").and_then(|answer| answer) {
                Ok(connections) => case.measured.connections = connections,
                Err(_) => {
                    let services = some_of(to_test.iter().map(|it| format!("{}:{}", it.service, it.port)));
                    output::note(&format!(
                        "tested no connection, since no breakfix server would try {services}"
                    ));
                }
            }
        }
        let mut report = diagnosis::rules::diagnose(&case, &namespace);
        evidence::quote_logs(client, &snapshot, &mut report).await;

        notes(&report).iter().for_each(|note| output::note(note));
        let is_well = report.findings.is_empty() && report.unexplained.is_empty();
        if !is_well || !matches!(self.output, Format::Table) {
            let rows = report
                .findings
                .iter()
                .map(row)
                .chain(report.unexplained.iter().map(unexplained_row));
            self.output
                .print(&report, ["OBJECT", "CAUSE", "CERTAIN", "ACTION", "EVIDENCE"], rows)?;
        }
        Ok(is_well)
    }
}

/// Only something inside the cluster can reach a Service.
async fn ask_the_server(
    connection: &Connection,
    system_namespace: &str,
    namespace: &str,
) -> Result<Vec<ConnectionTest>> {
    #[derive(Deserialize)]
    struct Tested {
        connections: Vec<ConnectionTest>,
    }
    let tunnel = Tunnel::open(&connection.client, system_namespace).await?;
    let token = Credentials::new(connection, system_namespace, Role::Operator)
        .token()
        .await?;
    let tested: Tested = tunnel
        .call(
            Method::GET,
            &format!("/v1/namespaces/{namespace}/diagnosis"),
            &token,
            None,
        )
        .await?;
    Ok(tested.connections)
}

fn some_of(names: impl Iterator<Item = String>) -> String {
    let mut names: Vec<String> = names.collect();
    let more = names.len().saturating_sub(MAX_NAMES);
    names.truncate(MAX_NAMES);
    names.extend((more > 0).then(|| format!("and {more} more")));
    names.join(", ")
}

fn notes(report: &Findings) -> Vec<String> {
    let silent = report.connections.iter().filter(|test| test.answer == Answer::Silent);
    let lists = [
        ("could not read", report.withheld.join(", ")),
        (
            "a connection got no answer from",
            some_of(silent.map(|test| format!("{}:{}", test.service, test.port))),
        ),
        (
            "too early to judge",
            some_of(report.in_progress.iter().map(|symptom| symptom.object.clone())),
        ),
    ];
    let filled = lists.iter().filter(|(_, names)| !names.is_empty());
    let mut notes: Vec<String> = filled.map(|(what, names)| format!("{what}: {names}")).collect();
    if report.findings.is_empty() && report.unexplained.is_empty() {
        let verdict = if report.in_progress.is_empty() {
            "found nothing wrong"
        } else {
            "nothing else is wrong"
        };
        notes.push(format!("{verdict} in namespace {}", report.namespace));
    }
    notes
}

fn evidence<'a>(seen: impl Iterator<Item = &'a String>, log: Option<&LogQuote>) -> String {
    let mut parts: Vec<String> = seen.map(|words| words.trim_end_matches('.').to_owned()).collect();
    parts.extend(
        log.and_then(|log| log.line.as_ref())
            .map(|line| format!("its log says: {line}")),
    );
    parts.extend(
        log.and_then(|log| log.source.as_ref())
            .map(|source| format!("that comes from {source}")),
    );
    parts.join("; ")
}

fn row(finding: &Finding) -> [String; 5] {
    [
        finding.object.clone(),
        finding.cause.as_str().to_owned(),
        finding.certain.to_string(),
        output::or_dash(finding.action.as_ref().map(|action| action.summary())),
        evidence(finding.evidence.iter().chain(&finding.obstacle), finding.log.as_ref()),
    ]
}

fn unexplained_row(
    Symptom {
        object,
        evidence: seen,
        log,
    }: &Symptom,
) -> [String; 5] {
    [
        object.clone(),
        "unexplained".to_owned(),
        "-".to_owned(),
        "-".to_owned(),
        evidence(seen.iter(), log.as_ref()),
    ]
}
