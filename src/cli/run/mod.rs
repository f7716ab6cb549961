//! `run`: writes an Experiment with the user's own credentials, follows it, and exits by its verdict.

mod file;
mod progress;

use std::{path::PathBuf, time::Duration};

use anyhow::{Context, Result, bail};
use clap::Args;
use kube::{
    Api, Client, ResourceExt,
    api::{DeleteParams, Patch, PatchParams, PostParams},
};

use super::{
    BadInput, inject,
    output::{self, Format},
};
use crate::{
    cluster::{self, KubeContext, connection::Target},
    eval::{Interrupted, reports::experiment as reports},
    experiments::crd::{Experiment, ExperimentStatus, Phase, Verdict},
    faults::crd::{REQUESTED_BY, abort_patch},
    util::signals,
};

const CHECK_EVERY: Duration = Duration::from_millis(500);
/// Long enough for a killed server's successor to take the lease.
const AWAIT_SERVER_SECONDS: u64 = 45;
/// Beyond its steps and its recovery, for each undo and for a server that is away.
const SLACK: Duration = Duration::from_secs(600);

#[derive(Args)]
pub struct Run {
    /// An Experiment, a Fault, or a resource of Chaos Mesh. Several in one file run in turn; - is standard input
    #[arg(short, long, value_name = "FILE")]
    file: PathBuf,
    /// For a resource that names none [default: the context's]
    #[arg(short, long, value_parser = super::name)]
    namespace: Option<String>,
    /// Write junit.xml, report.html and experiments.json into this folder
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Print the Experiments that the file comes to, once the cluster has accepted them, and run nothing
    #[arg(long, conflicts_with = "out")]
    dry_run: bool,
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
}

impl Run {
    pub async fn run(self, target: &Target) -> Result<super::Verdict> {
        let bad = |why: String| BadInput(format!("{}: {why}", self.file.display()));
        let planned =
            file::read(&super::read_file(&self.file)?, self.namespace.as_deref()).map_err(|it| bad(it.to_string()))?;
        if let Some(folder) = &self.out {
            std::fs::create_dir_all(folder).map_err(|error| BadInput(format!("{}: {error}", folder.display())))?;
        }
        let connection = target.connect().await?;
        let (client, mut experiments) = (&connection.client, Vec::new());
        let author = inject::whoami(client).await?;
        // None begins unless the cluster would take them all.
        for (mut experiment, notes) in planned {
            notes.iter().for_each(|note| output::note(&format!("note: {note}")));
            experiment
                .metadata
                .namespace
                .get_or_insert(client.default_namespace().to_owned());
            experiment
                .annotations_mut()
                .insert(REQUESTED_BY.to_owned(), author.clone());
            create(client, &experiment, true).await?;
            experiments.push(experiment);
        }
        if self.dry_run {
            let shown = file::without_passwords(&experiments);
            let text = match self.output {
                Format::Json => serde_json::to_string_pretty(&shown)? + "\n",
                _ => serde_saphyr::to_string_multiple(&shown)?,
            };
            return output::write(&text).map(|()| true);
        }
        let mut ran = Vec::new();
        let outcome = run_in_turn(client, &connection.context, &experiments, &author, &mut ran).await;
        self.report(&ran)?;
        outcome?;
        let statuses = ran.iter().filter_map(|experiment| experiment.status.as_ref());
        match statuses.max_by_key(|status| status.verdict) {
            Some(ExperimentStatus {
                verdict: Some(Verdict::Passed),
                ..
            }) => Ok(true),
            Some(ExperimentStatus {
                verdict: Some(Verdict::Failed),
                ..
            }) => Ok(false),
            worst => bail!(
                "inconclusive: {}",
                worst.and_then(|status| status.reason.as_deref()).unwrap_or_default()
            ),
        }
    }

    fn report(&self, ran: &[Experiment]) -> Result<()> {
        if let Some(folder) = &self.out {
            let files = [
                ("junit.xml", reports::junit(ran)?),
                ("report.html", reports::page(ran)?),
                (
                    "experiments.json",
                    serde_json::to_string_pretty(&file::without_passwords(ran))?,
                ),
            ];
            for (name, text) in files {
                std::fs::write(folder.join(name), text)
                    .with_context(|| format!("writing {name} in {}", folder.display()))?;
            }
        }
        let row = |experiment: &Experiment| {
            let status = experiment.status.clone().unwrap_or_default();
            let verdict = output::or_dash(status.verdict.map(|verdict| format!("{verdict:?}")));
            [
                experiment.namespace().unwrap_or_default(),
                experiment.name_any(),
                verdict,
                output::or_dash(status.reason),
            ]
        };
        self.output.print(
            &file::without_passwords(ran),
            ["NAMESPACE", "NAME", "VERDICT", "REASON"],
            ran.iter().map(row),
        )
    }
}

fn api(client: &Client, experiment: &Experiment) -> Api<Experiment> {
    Api::namespaced(client.clone(), &experiment.namespace().unwrap_or_default())
}

/// An earlier run keeps its record, so a name that is taken gets a suffix.
async fn create(client: &Client, experiment: &Experiment, dry_run: bool) -> Result<Experiment> {
    let (api, params) = (
        api(client, experiment),
        PostParams {
            dry_run,
            field_manager: None,
        },
    );
    let created = match api.create(&params, experiment).await {
        Err(error) if cluster::refusal_code(&error) == Some(409) => {
            let mut renamed = experiment.clone();
            renamed.metadata.generate_name = renamed.metadata.name.take().map(|name| name + "-");
            api.create(&params, &renamed).await
        }
        created => created,
    };
    created.map_err(inject::refusal)
}

/// Each goes into `ran` as it was last read. One that does not pass is the last.
async fn run_in_turn(
    client: &Client,
    context: &str,
    all: &[Experiment],
    author: &str,
    ran: &mut Vec<Experiment>,
) -> Result<()> {
    for planned in all {
        let (api, mut experiment) = (api(client, planned), create(client, planned, false).await?);
        let name = experiment.name_any();
        output::note(&format!(
            "Experiment {name} in namespace {} of context {context}",
            planned.namespace().unwrap_or_default()
        ));
        let followed = tokio::select! {
            followed = follow(&api, &mut experiment) => followed,
            _ = signals::stop() => {
                api.patch(&name, &PatchParams::default(), &Patch::Merge(abort_patch(author))).await.doing("aborting it")?;
                output::note(&format!("Experiment {name} is being aborted"));
                Err(Interrupted.into())
            }
        };
        let has_passed = experiment
            .status
            .as_ref()
            .is_some_and(|status| status.verdict == Some(Verdict::Passed));
        ran.push(experiment);
        if !has_passed {
            return followed;
        }
    }
    Ok(())
}

/// An API server that is away for a while is waited for, and so is the end of a pause.
async fn follow(api: &Api<Experiment>, experiment: &mut Experiment) -> Result<()> {
    let (name, mut progress) = (experiment.name_any(), progress::Progress::start());
    let patience = experiment.spec.length() + experiment.spec.recover_within.0 + SLACK;
    let (taken_up_by, mut finished_by) = (cluster::after(AWAIT_SERVER_SECONDS), cluster::after(patience.as_secs()));
    loop {
        match tokio::time::timeout(Duration::from_secs(10), api.get_opt(&name)).await {
            Ok(Ok(Some(read))) if read.uid() == experiment.uid() => *experiment = read,
            Ok(Ok(_)) => bail!("Experiment {name} was deleted"),
            Ok(Err(error)) if matches!(cluster::refusal_code(&error), Some(401 | 403)) => {
                return Err(inject::refusal(error));
            }
            _ => {}
        }
        let now = tokio::time::Instant::now();
        match &experiment.status {
            None if now > taken_up_by => {
                api.delete(&name, &DeleteParams::default())
                    .await
                    .doing("withdrawing the experiment")?;
                bail!("no breakfix server took the experiment up in {AWAIT_SERVER_SECONDS} s");
            }
            None => {}
            Some(status) => {
                progress.show(&experiment.spec, status);
                if status.phase == Phase::Finished {
                    return Ok(());
                } else if status.conditions.holds(crate::experiments::crd::PAUSED) {
                    finished_by = now + patience;
                } else if now > finished_by {
                    bail!("Experiment {name} has not finished: see its Faults, and the server");
                }
            }
        }
        tokio::time::sleep(CHECK_EVERY).await;
    }
}
