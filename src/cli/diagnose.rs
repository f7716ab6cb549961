//! `diagnose`

use anyhow::Result;

use super::{
    Verdict,
    output::{self, Format},
};
use crate::{
    clock::Time,
    cluster::{Doing, connection::Target, usage},
    diagnosis::{self, Case, Ceilings, Measurements, Memory},
    evidence,
    model::finding::{Finding, Findings},
};

#[derive(clap::Args)]
pub struct Diagnose {
    /// The namespace to read [default: the context's]
    #[arg(short, long, value_parser = super::name)]
    namespace: Option<String>,
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
}

impl Diagnose {
    /// With the user's own kubeconfig, so breakfix need not be installed.
    pub async fn run(self, target: &Target) -> Result<Verdict> {
        let client = target.connect().await?.client;
        let namespace = super::health::existing_namespace(&client, self.namespace).await?;
        let (snapshot, mut history) =
            evidence::objects(&client, &namespace).await.doing("reading the namespace")?.split();
        let usage = usage::of_namespace(&client, &namespace).await;
        history.unreadable.extend(usage.is_err().then(|| "metrics.k8s.io".to_owned()));
        let findings = diagnosis::diagnose(&Case {
            snapshot: &snapshot,
            history: &history,
            measured: &Measurements::of_usage(&snapshot, &usage.unwrap_or_default()),
            memory: &Memory::default(),
            ceilings: Ceilings::default(),
            now: Time::now(),
        });
        let report = Findings { namespace, findings, withheld: history.unreadable };
        if !report.withheld.is_empty() {
            output::note(&format!("could not read: {}", report.withheld.join(", ")));
        }
        if report.findings.is_empty() {
            output::note(&format!("found nothing wrong in namespace {}", report.namespace));
        }
        let header = ["OBJECT", "CAUSE", "CERTAIN", "ACTION", "EVIDENCE"];
        self.output.print(&report, header, report.findings.iter().map(row))?;
        Ok(report.findings.is_empty())
    }
}

fn row(finding: &Finding) -> [String; 5] {
    [
        finding.object.clone(),
        finding.cause.as_str().to_owned(),
        finding.certain.to_string(),
        output::or_dash(finding.action.as_ref().map(|action| action.summary())),
        Vec::from_iter(finding.evidence.iter().chain(&finding.obstacle).cloned()).join("; "),
    ]
}
