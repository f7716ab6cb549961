//! `inject`: writes a Fault with the user's own credentials, and follows it.

mod parameters;
mod spec;

use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use clap::Args;
use k8s_openapi::api::authentication::v1::SelfSubjectReview;
use kube::{
    Api, Client, ResourceExt,
    api::{DeleteParams, Patch, PatchParams, PostParams},
};

use super::{
    BadInput, Verdict,
    output::{self, Format},
};
use crate::{
    client::SYSTEM_NAMESPACE,
    cluster::{self, KubeContext, connection::Target},
    eval::Interrupted,
    faults::{
        self,
        crd::{Fault, FaultPhase, FaultStatus, INJECTED, OBSERVED, REVERTED, TargetKind},
        rules::verdict,
        types::FaultView,
    },
    util::signals,
};

const CHECK_EVERY: Duration = Duration::from_millis(300);
/// Long enough for a killed server's successor to take the lease.
const AWAIT_SERVER_SECONDS: u64 = 45;
/// Long enough for a helper to start, or for the server to give it up.
const AWAIT_INJECTION_SECONDS: u64 = 90;
/// Long enough for a node's kubelet to return, or for the server to give it up.
const AWAIT_UNDO_SECONDS: u64 = 150;
/// Long enough for the server to give it up, which it does after ten minutes.
const AWAIT_RECOVERY_SECONDS: u64 = 630;

#[derive(Args)]
pub struct Inject {
    #[command(flatten)]
    spec: spec::SpecArgs,
    /// The target's namespace [default: the context's]. For a node, breakfix's own [default: breakfix-system]
    #[arg(short, long, value_parser = super::name)]
    namespace: Option<String>,
    /// The Fault's name [default: made from its kind]
    #[arg(long, value_parser = super::name)]
    name: Option<String>,
    /// Stay until the target has recovered; exit 1 unless the fault bit, ran its course and was recovered from. Ctrl-C aborts it
    #[arg(long, conflicts_with = "dry_run")]
    wait: bool,
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
}

impl Inject {
    pub async fn run(self, target: &Target) -> Result<Verdict> {
        let spec = self.spec.into_spec().map_err(|invalid| BadInput(invalid.to_string()))?;
        let connection = target.connect().await?;
        let client = connection.client;
        let default = if spec.target.kind == TargetKind::Node {
            SYSTEM_NAMESPACE
        } else {
            client.default_namespace()
        };
        let namespace = self.namespace.as_deref().unwrap_or(default);
        let manner = if spec.dry_run { " (dry run)" } else { "" };
        output::note(&format!(
            "{} on {} for {}, in namespace {namespace} of context {}{manner}",
            spec.r#type, spec.target, spec.duration, connection.context
        ));
        let (api, author) = (Api::namespaced(client.clone(), namespace), whoami(&client).await?);
        // A dry run's Fault is deleted at once, so it takes no name that the real one may want.
        let fault = Fault::signed(self.name.filter(|_| !spec.dry_run), namespace, spec, &author);
        let created = api.create(&PostParams::default(), &fault).await.map_err(refusal)?;
        let mut watch = Watch {
            api,
            fault: created,
            told: Vec::new(),
        };
        tokio::select! {
            followed = watch.follow(self.wait) => followed?,
            _ = signals::stop() => {
                let patch = Patch::Merge(faults::crd::abort_patch(&author));
                watch.api.patch(&watch.fault.name_any(), &PatchParams::default(), &patch).await.doing("aborting the fault")?;
                output::note(&format!("Fault {} is being undone", watch.fault.name_any()));
                bail!(Interrupted);
            }
        }
        let (fault, view) = (&watch.fault, watch.fault.view(namespace));
        self.output.print(&view, COLUMNS, [row(&view)].into_iter())?;
        if let Some(why) = view.failure {
            bail!("the fault failed: {why}");
        }
        let shortfalls = verdict::shortfalls(fault, self.wait);
        for line in &shortfalls {
            output::note(&format!("{}: {line}", view.name));
        }
        Ok(shortfalls.is_empty())
    }
}

pub async fn whoami(client: &Client) -> Result<String> {
    let review = Api::<SelfSubjectReview>::all(client.clone())
        .create(&PostParams::default(), &Default::default())
        .await;
    let name = review
        .doing("asking who you are")?
        .status
        .and_then(|status| status.user_info?.username);
    name.ok_or_else(|| anyhow!("the cluster did not say who you are"))
}

/// The API server's no is the user's to mend. Its silence is not.
pub fn refusal(error: kube::Error) -> anyhow::Error {
    let words = cluster::explain(&error);
    match cluster::refusal_code(&error) {
        Some(404) if !words.contains("\" not found") => anyhow!("breakfix is not installed in this cluster"),
        Some(400 | 403 | 404 | 409 | 422) => BadInput(words).into(),
        _ => anyhow!(words),
    }
}

pub const COLUMNS: [&str; 7] = ["NAMESPACE", "NAME", "TYPE", "TARGETS", "PHASE", "OBSERVED", "RECOVERY"];

pub fn row(view: &FaultView) -> [String; 7] {
    let observed = view
        .conditions
        .iter()
        .find(|found| found.r#type == OBSERVED)
        .map(|found| found.status);
    [
        view.namespace.clone(),
        view.name.clone(),
        view.r#type.clone(),
        view.targets.join(","),
        if view.dry_run {
            "DryRun".to_owned()
        } else {
            view.phase.clone()
        },
        output::or_dash(observed),
        output::seconds(view.seconds_to_recover),
    ]
}

/// Follows a Fault, and says each condition that comes true and each reason for which its undo fails.
pub struct Watch {
    pub api: Api<Fault>,
    /// As last read.
    pub fault: Fault,
    pub told: Vec<String>,
}

impl Watch {
    async fn follow(&mut self, to_the_end: bool) -> Result<()> {
        let admitted = self
            .until(AWAIT_SERVER_SECONDS, |fault| fault.phase() != FaultPhase::Pending)
            .await?;
        let status = self.fault.status.clone().unwrap_or_default();
        if status.undo.is_none() || self.fault.spec.dry_run {
            // It changed nothing. A user who may not delete it leaves a harmless record.
            let _ = self.api.delete(&self.fault.name_any(), &DeleteParams::default()).await;
            return match status.failure {
                _ if !admitted => bail!("no breakfix server took the fault up in {AWAIT_SERVER_SECONDS} s"),
                Some(why) => bail!(BadInput(format!("refused: {why}"))),
                None => Ok(()),
            };
        }
        if !self
            .until(AWAIT_INJECTION_SECONDS, |fault| {
                fault.holds(INJECTED) || fault.phase().is_over()
            })
            .await?
        {
            bail!(
                "Fault {} is still not injected: see its conditions, or abort it",
                self.fault.name_any()
            );
        }
        if to_the_end {
            self.until_undone(self.fault.spec.duration.0.as_secs()).await?;
            let is_judged = |fault: &Fault| !fault.status.as_ref().is_some_and(FaultStatus::awaits_recovery);
            self.until(AWAIT_RECOVERY_SECONDS, is_judged).await?;
        }
        Ok(())
    }

    /// `seconds` is how long the fault has yet to run.
    pub async fn until_undone(&mut self, seconds: u64) -> Result<()> {
        if !self
            .until(seconds + AWAIT_UNDO_SECONDS, |fault| fault.phase().is_over())
            .await?
        {
            bail!(
                "Fault {} is still not undone: see its condition Reverted, and the server",
                self.fault.name_any()
            );
        }
        Ok(())
    }

    /// Returns whether it came to hold in time. An API server that is away for a while is waited for.
    async fn until(&mut self, seconds: u64, holds: impl Fn(&Fault) -> bool) -> Result<bool> {
        let (name, deadline) = (self.fault.name_any(), cluster::after(seconds));
        while let Ok(read) = tokio::time::timeout_at(deadline, self.api.get_opt(&name)).await {
            match read {
                Ok(Some(fault)) if fault.uid() == self.fault.uid() => self.fault = fault,
                Ok(_) => bail!("Fault {name} was deleted, and so undone"),
                Err(error) if matches!(cluster::refusal_code(&error), Some(401 | 403)) => return Err(refusal(error)),
                Err(_) => {}
            }
            for condition in self.fault.view("").conditions {
                if condition.status && !self.told.contains(&condition.r#type) {
                    let words = if condition.message.is_empty() {
                        &condition.reason
                    } else {
                        &condition.message
                    };
                    output::note(&format!("{name}: {}: {words}", condition.r#type));
                    self.told.push(condition.r#type);
                } else if condition.r#type == REVERTED && condition.reason == "UndoFailed" {
                    let line = format!(
                        "{name}: the undo failed, and is being tried again: {}",
                        condition.message
                    );
                    if !self.told.contains(&line) {
                        output::note(&line);
                        self.told.push(line);
                    }
                }
            }
            if holds(&self.fault) {
                return Ok(true);
            }
            tokio::time::sleep(CHECK_EVERY).await;
        }
        Ok(false)
    }
}
