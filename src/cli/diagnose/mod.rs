//! `diagnose`

mod print;

use std::{collections::BTreeMap, path::PathBuf, time::Duration};

use anyhow::{Context, Result};
use futures::{StreamExt, stream};
use http::Method;
use k8s_openapi::api::core::v1::Namespace;
use kube::Api;
use serde::Deserialize;
use tokio::time::timeout;

use self::print::{Format, some_of};
use super::{BadInput, Verdict, output};
use crate::{
    client::{Credentials, SYSTEM_NAMESPACE, Tunnel},
    cluster::{
        KubeContext,
        connection::{Connection, Target},
        usage,
    },
    diagnosis::{
        evidence::{self, dump::Dump, inventory::Inventory},
        rules::{self, Ceilings, DiagnosisInput, Measurements, Memory, consequences, ports},
        types::{ConnectionTest, Findings},
    },
    objects::{
        kinds::Kind,
        snapshot::{History, Snapshot},
    },
    remediation::leading_policy,
    util::{clock::Time, input},
};

const SERVER_LIMIT: Duration = Duration::from_secs(10);
const NAMESPACES_AT_ONCE: usize = 8;

#[derive(clap::Args)]
pub struct Diagnose {
    /// Report only on this object, as Deployment/web
    #[arg(value_name = "KIND/NAME", value_parser = object)]
    object: Option<String>,
    /// The namespace to read [default: the context's; with -f, all that the files have]
    #[arg(short, long, value_parser = super::name)]
    namespace: Option<String>,
    /// Read every namespace
    #[arg(short = 'A', long, conflicts_with = "namespace")]
    all_namespaces: bool,
    /// Read what kubectl wrote, in place of a cluster; repeatable, and - is standard input
    #[arg(short = 'f', long = "filename", value_name = "FILE")]
    files: Vec<PathBuf>,
    /// When the files were written, as 2030-01-31T12:00:00Z [default: the latest time that they tell of]
    #[arg(long, requires = "files", value_name = "TIME", value_parser = time)]
    at: Option<Time>,
    /// Where breakfix is installed, if it is. Its server tests the connections to Services
    #[arg(long, default_value = SYSTEM_NAMESPACE, value_parser = super::name, value_name = "NAMESPACE")]
    server_namespace: String,
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
}

fn object(text: &str) -> Result<String, &'static str> {
    let (kind, name) = text.split_once('/').ok_or("write it as Kind/name")?;
    Ok(format!(
        "{}/{name}",
        kind.parse::<Kind>().map_or(kind, |known| known.name)
    ))
}

fn time(text: &str) -> Result<Time, &'static str> {
    Deserialize::deserialize(&serde_json::Value::from(text)).map_err(|_| "write it as 2030-01-31T12:00:00Z")
}

type Namespaces = BTreeMap<String, (Snapshot, History)>;

impl Diagnose {
    pub async fn run(self, target: &Target) -> Result<Verdict> {
        let mut reports = if self.files.is_empty() {
            self.of_cluster(target).await?
        } else {
            self.of_files()?
        };
        if let Some(wanted) = &self.object {
            let is_it = |object: &String| object.eq_ignore_ascii_case(wanted);
            for report in &mut reports {
                let is_hurt = |name: &String| {
                    ["Deployment", "StatefulSet"]
                        .iter()
                        .any(|kind| is_it(&format!("{kind}/{name}")))
                };
                report
                    .findings
                    .retain(|it| is_it(&it.object) || it.affects.iter().any(is_it) || it.workloads.iter().any(is_hurt));
                // kubectl would apply another object's patch to this one.
                for finding in report.findings.iter_mut().filter(|it| !is_it(&it.object)) {
                    finding.patch = None;
                }
                report.unexplained.retain(|it| is_it(&it.object));
                report.in_progress.retain(|it| is_it(&it.object));
            }
        }
        let is_one = !self.all_namespaces && reports.len() == 1;
        self.output.print(&reports, is_one, self.object.as_deref())?;
        Ok(reports.iter().all(print::is_well))
    }

    /// A misspelt object would read as a healthy one.
    fn check_object(&self, namespaces: &Namespaces, reports: &[Findings]) -> Result<(), BadInput> {
        let Some(wanted) = &self.object else { return Ok(()) };
        let read = namespaces
            .values()
            .flat_map(|(snapshot, history)| rules::object_names(snapshot, history));
        let named = reports
            .iter()
            .flat_map(|it| &it.findings)
            .map(|finding| finding.object.clone());
        let known = Vec::from_iter(
            read.chain(named).chain(
                reports
                    .iter()
                    .flat_map(|it| &it.unexplained)
                    .map(|it| it.object.clone()),
            ),
        );
        let is_known = known.iter().any(|name| name.eq_ignore_ascii_case(wanted));
        is_known
            .then_some(())
            .ok_or_else(|| BadInput(input::unknown("object", wanted, &known)))
    }

    fn of_files(&self) -> Result<Vec<Findings>, BadInput> {
        let mut dump = Dump::default();
        for path in &self.files {
            let added = dump.add(&super::read_file(path)?, self.namespace.as_deref().unwrap_or("default"));
            added.map_err(|invalid| BadInput(format!("{}: {invalid}", path.display())))?;
        }
        let now = self.at.unwrap_or(dump.latest);
        let namespaces = dump
            .inventory()
            .map_err(|invalid| BadInput(invalid.to_string()))?
            .by_namespace();
        output::note(&format!("judged as of {now}"));
        let memory = Memory::default();
        let cases = namespaces
            .iter()
            .map(|(name, (snapshot, history))| (&**name, DiagnosisInput::new(snapshot, history, &memory, now)));
        let mut reports = consequences::diagnose_together(&mut Vec::from_iter(cases));
        if let Some(wanted) = &self.namespace {
            reports.retain(|report| report.namespace == *wanted);
            reports
                .first()
                .ok_or_else(|| BadInput(input::unknown("namespace", wanted, &Vec::from_iter(namespaces.keys()))))?;
        }
        self.check_object(&namespaces, &reports)?;
        Ok(reports)
    }

    async fn read(&self, connection: &Connection) -> Result<Namespaces> {
        let client = &connection.client;
        if self.all_namespaces {
            return Ok(Inventory::read(client)
                .await
                .doing("reading the cluster")?
                .by_namespace());
        }
        let name = super::health::existing_namespace(client, self.namespace.clone()).await?;
        let (snapshot, mut history) = evidence::objects(client, &name)
            .await
            .doing("reading the namespace")?
            .split();
        evidence::add_other_kinds(client, &name, &mut history)
            .await
            .doing("reading the namespace")?;
        history.other_kinds.namespace = Api::<Namespace>::all(client.clone()).get(&name).await.ok();
        Ok([(name, (snapshot, history))].into())
    }

    /// With the user's own kubeconfig, so breakfix need not be installed.
    async fn of_cluster(&self, target: &Target) -> Result<Vec<Findings>> {
        let connection = target.connect().await?;
        let (client, mut namespaces) = (&connection.client, self.read(&connection).await?);
        let only = namespaces.keys().next().filter(|_| !self.all_namespaces).cloned();
        let (usage, policies) = tokio::join!(
            usage::of_pods(client, only.as_deref()),
            leading_policy::read(client, only.as_deref())
        );
        for (_, history) in namespaces.values_mut() {
            history
                .unreadable
                .extend(usage.is_err().then(|| "metrics.k8s.io".to_owned()));
        }
        let (usage, now, without_a_policy) = (usage.unwrap_or_default(), Time::now(), <(Memory, Ceilings)>::default());
        let mut cases = Vec::from_iter(namespaces.iter().map(|(name, (snapshot, history))| {
            let (memory, ceilings) = policies.get(name).unwrap_or(&without_a_policy);
            let mut case = DiagnosisInput::new(snapshot, history, memory, now);
            (case.ceilings, case.measured) = (*ceilings, Measurements::of_usage(snapshot, &usage));
            (&**name, case)
        }));
        match &mut cases[..] {
            [(name, case)] if !self.all_namespaces => self.test_connections(&connection, name, case).await,
            _ => output::note("tested no connection: only a diagnosis of one namespace does"),
        }
        let mut reports = consequences::diagnose_together(&mut cases);
        let quoting = reports
            .iter_mut()
            .zip(namespaces.values())
            .map(|(report, (snapshot, _))| evidence::quote_logs(client, snapshot, report));
        stream::iter(quoting).buffer_unordered(NAMESPACES_AT_ONCE).count().await;
        self.check_object(&namespaces, &reports)?;
        Ok(reports)
    }

    async fn test_connections(&self, connection: &Connection, namespace: &str, case: &mut DiagnosisInput<'_>) {
        let to_test = ports::to_test(case);
        if to_test.is_empty() {
            return;
        }
        let asked = timeout(
            SERVER_LIMIT,
            ask_the_server(connection, &self.server_namespace, namespace),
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
    let token = Credentials::of_the_operator(connection, system_namespace, &tunnel)
        .await?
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
