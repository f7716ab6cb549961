//! `eval`

mod agent;
mod choice;
mod job;
mod server;
pub mod transfer;

use std::{collections::BTreeSet, path::PathBuf, sync::Arc};

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use kube::ResourceExt;
use tokio_util::sync::CancellationToken;

pub use self::choice::Choice;
use self::{agent::AgentFlags, job::InCluster, server::Server};
use super::{
    BadInput, Verdict,
    local::audit,
    output::{self, Board, Format},
    scenarios::{self, Installed},
};
use crate::{
    client::SYSTEM_NAMESPACE,
    cluster::connection::Target,
    eval::{Agent, ClusterClient, EpisodeOutcome, Folder, Interrupted, Job, Run, Settings, Setup, Summary, exposure},
    util::{error::Refusal, signals, units::HumanDuration},
};

#[derive(Args)]
pub struct Eval {
    /// reference (the scenario's own repair), idle (only submits), undo (rolls back and restarts), rules, exec:COMMAND, container:IMAGE, openai:MODEL or anthropic:MODEL
    #[arg(long, default_value = "reference")]
    agent: Agent,
    #[command(flatten)]
    choice: Choice,
    /// The same seed gives the same episodes [default: random, or that of the run in --out]
    #[arg(long, value_parser = clap::value_parser!(i64).range(0..))]
    seed: Option<i64>,
    /// Play each scenario this many times, with seeds that count up from --seed
    #[arg(long, value_name = "K", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..=1000))]
    repeat: u16,
    /// Episodes at a time on each cluster
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..=256))]
    parallel: u16,
    /// Prepare each next episode while the agent plays the one before; for agents that think for long
    #[arg(long)]
    prepare: bool,
    /// Keep the pods of the sample app that an episode left untouched for the next; agents then have no kubectl
    #[arg(long)]
    reuse: bool,
    /// Keep the namespace of an episode that cannot be prepared, until its Episode is deleted or pruned
    #[arg(long)]
    keep_namespace: bool,
    /// Play without the distractions that the seed would add to an incident
    #[arg(long)]
    no_noise: bool,
    /// Stop the agent after this long in an episode, such as 90s or 5m, and submit [default: the scenario's limit]
    #[arg(long, value_name = "DURATION", value_parser = timeout)]
    timeout: Option<HumanDuration>,
    /// Write trajectories, summary.json, junit.xml and report.html here; the same folder again resumes
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Exit 1 if the share of resolved episodes is below this, from 0 to 1
    #[arg(long, value_name = "RATE", default_value_t = 0.0, value_parser = rate)]
    fail_under: f64,
    /// Where breakfix is installed
    #[arg(short, long, default_value = SYSTEM_NAMESPACE, value_parser = super::name)]
    namespace: String,
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
    #[command(flatten)]
    agent_flags: AgentFlags,
    #[command(flatten)]
    server: Server,
    #[command(flatten)]
    job: InCluster,
}

fn rate(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|rate| (0.0..=1.0).contains(rate))
        .ok_or("give a number from 0 to 1")
}

/// A bare number is seconds.
fn timeout(text: &str) -> Result<HumanDuration, Refusal> {
    let span = text
        .parse::<u32>()
        .map(|seconds| HumanDuration::seconds(seconds.into()))
        .or_else(|_| text.parse())?;
    if span.0.is_zero() {
        Err(Refusal::new("it must be more than 0"))
    } else {
        Ok(span)
    }
}

impl Eval {
    pub async fn run(mut self, target: Target, contexts: &[String]) -> Result<Verdict> {
        let names_a_cluster = target.kubeconfig.is_some() || !contexts.is_empty();
        ensure!(
            self.server.url.is_none() || !names_a_cluster,
            BadInput("give either --server, or --context and --kubeconfig".to_owned())
        );
        let targets = targets(&target, contexts);
        if self.job.in_cluster || self.job.fetch.is_some() {
            return self.as_a_job(&targets).await;
        }
        let Some(path) = self.choice.file.clone() else {
            return self.play(&targets).await;
        };
        let (scenarios, mut installed) = (scenarios::read(&path)?, Vec::new());
        if self.choice.scenarios.is_empty() {
            self.choice.scenarios = scenarios.iter().map(ResourceExt::name_any).collect();
        }
        let verdict = async {
            for target in &targets {
                installed.push(Installed::install(&target.connect().await?, scenarios.clone()).await?);
            }
            self.play(&targets).await
        }
        .await;
        futures::future::join_all(installed.into_iter().map(Installed::remove)).await;
        verdict
    }

    async fn play(&self, targets: &[Target]) -> Result<Verdict> {
        let settings = Settings {
            timeout: self.timeout.map(|limit| limit.0),
            noise: !self.no_noise,
            reuse: self.reuse,
            tooling: self.agent_flags.tooling(&self.agent).await?,
        };
        let drawn = fastrand::i64(0..1_000_000);
        let folder = self
            .out
            .as_ref()
            .map(|out| Folder::open(out, &self.agent, self.seed, drawn))
            .transpose();
        let mut folder = folder.map_err(|error| self.bad_folder(&error))?;
        let seed = folder.as_ref().map_or(self.seed.unwrap_or(drawn), Folder::seed);
        let last_seed = seed.checked_add(i64::from(self.repeat) - 1);
        let last_seed = last_seed.ok_or(BadInput("--seed is too large to count up from".to_owned()))?;

        let cluster_clients = self.open_all(targets).await?;
        let (chosen, skipped) = self.choice.among(
            &cluster_clients
                .iter()
                .flat_map(|cluster_client| &cluster_client.scenarios)
                .collect::<Vec<_>>(),
        )?;
        let jobs = Job::plan(&chosen, seed..=last_seed);
        let mut episodes = Vec::new();
        if let Some(folder) = &mut folder {
            let servers = cluster_clients
                .iter()
                .map(|cluster_client| cluster_client.version.as_str())
                .collect();
            let setup = Setup::of(&self.agent, &settings, &servers, &chosen);
            episodes = resume(folder, &jobs, setup).map_err(|error| self.bad_folder(&error))?;
        }
        let left: Vec<Job> = jobs
            .iter()
            .filter(|job| !episodes.iter().any(|played| job.is(played)))
            .cloned()
            .collect();
        let contexts: Vec<&str> = cluster_clients
            .iter()
            .map(|cluster_client| cluster_client.context.as_str())
            .collect();
        if !left.is_empty() {
            output::note(&format!("playing in context {} with seed {seed}", contexts.join(", ")));
        }
        let exposed = self.hide_answers(folder.as_mut(), &left)?;

        let run = Run {
            agent: &self.agent,
            settings: &settings,
            cluster_clients: &cluster_clients,
            parallel: self.parallel.into(),
            prepares: self.prepare,
            folder: folder.as_ref(),
            exposed,
            watcher: Arc::new(Board::counting("episodes", episodes.len(), jobs.len())),
            stop: CancellationToken::new(),
        };
        episodes.extend(play_until_stopped(run, left).await?);
        folder.as_mut().map(Folder::bring_back).transpose()?;
        episodes.sort_by_cached_key(|played| jobs.iter().position(|job| job.is(played)));
        let summary = Summary {
            suite: self.choice.filter.suite.as_ref().map(|suite| suite.name.clone()),
            ..Summary::new(self.agent.to_string(), jobs.len(), skipped, episodes)
        };
        self.conclude(&summary, folder.as_ref(), &settings)
    }

    async fn open_all(&self, targets: &[Target]) -> Result<Vec<ClusterClient>> {
        let mut all = Vec::new();
        match &self.server.url {
            Some(url) => all.push(self.server.open(url).await?),
            None => {
                for target in targets {
                    all.push(self.open(target).await?);
                }
            }
        }
        for cluster_client in &mut all {
            (cluster_client.keep_namespace, cluster_client.noise) = (self.keep_namespace, !self.no_noise);
            cluster_client.reuse = self.reuse;
        }
        Ok(all)
    }

    async fn open(&self, target: &Target) -> Result<ClusterClient> {
        let mut cluster_client = ClusterClient::open(target, &self.namespace).await?;
        let wanted = cluster_client
            .scenarios
            .iter()
            .filter(|scenario| self.choice.wants(scenario));
        let are_named = !self.choice.scenarios.is_empty() || self.choice.filter.suite.is_some();
        if scenarios::apps_image::provide(target, wanted, are_named).await? {
            cluster_client = ClusterClient::open(target, &self.namespace).await?;
        }
        if matches!(self.agent, Agent::Exec(_) | Agent::Container(_)) {
            cluster_client.audit_log = audit::log_of(target).await;
        }
        Ok(cluster_client)
    }

    /// Takes the run's own files out of a program's working folder. Gives the scenarios whose answer is still there.
    fn hide_answers(&self, folder: Option<&mut Folder>, jobs: &[Job]) -> Result<BTreeSet<String>> {
        if jobs.is_empty() || !matches!(self.agent, Agent::Exec(_)) {
            return Ok(BTreeSet::new());
        }
        let here = std::env::current_dir().context("finding the current folder")?;
        let is_here = |path: &Option<PathBuf>| path.as_ref().is_some_and(|path| exposure::is_inside(path, &here));
        if let Some(folder) = folder.filter(|_| is_here(&self.out)) {
            folder.hide_from(&here)?;
        }
        let scenarios: BTreeSet<&str> = jobs.iter().map(|job| job.scenario.as_str()).collect();
        let exposed = match is_here(&self.choice.file) {
            true => scenarios.into_iter().map(str::to_owned).collect(),
            false => exposure::answers_in(&here, &scenarios),
        };
        if let Some(first) = exposed.first() {
            output::note(&format!(
                "the agent's working folder holds the file or an earlier trajectory of {first}, so results are marked: \
                 run eval from another folder"
            ));
        }
        Ok(exposed)
    }

    fn bad_folder(&self, error: &anyhow::Error) -> BadInput {
        BadInput(format!(
            "--out {}: {error:#}",
            self.out.clone().unwrap_or_default().display()
        ))
    }

    fn conclude(&self, summary: &Summary, folder: Option<&Folder>, settings: &Settings) -> Result<Verdict> {
        if let Some((folder, out)) = folder.zip(self.out.as_ref()) {
            folder.write_reports(summary)?;
            output::note(&format!("the report is {}", out.join(Folder::REPORT).display()));
        }
        let Summary {
            planned,
            figures,
            episodes,
            ..
        } = summary;
        ensure!(episodes.len() == *planned || settings.is_out_of_budget(), Interrupted);
        let header = [
            "SCENARIO", "SEED", "OUTCOME", "SCORE", "STEPS", "RESET", "REPAIR", "NOTE",
        ];
        self.output.print(summary, header, episodes.iter().map(row))?;
        figures.lines().iter().for_each(|line| output::note(line));
        ensure!(
            episodes.len() == *planned,
            "--run-tokens was used up after {} of {planned} episodes: the same --out resumes the run",
            episodes.len()
        );
        ensure!(
            figures.harness_errors == 0,
            "{} of {planned} episodes ended in a harness error",
            figures.harness_errors
        );
        Ok(figures.pass_rate.is_some_and(|rate| rate >= self.fail_under))
    }
}

/// The jobs' earlier results, if they were played under this set-up.
fn resume(folder: &mut Folder, jobs: &[Job], setup: Setup) -> Result<Vec<EpisodeOutcome>> {
    let done = jobs
        .iter()
        .filter_map(|job| folder.finished(job).transpose())
        .collect::<Result<Vec<EpisodeOutcome>>>()?;
    if !done.is_empty() && !folder.knows_its_setup() {
        output::note("the folder does not say under what set-up it was played, so this one is taken to be the same");
    }
    folder.claim(setup)?;
    if done.len() == jobs.len() {
        output::note(
            "nothing was left to play: these results are from an earlier run. Give another --out to play again",
        );
    } else if !done.is_empty() {
        output::note(&format!("resuming: {} of {} episodes are done", done.len(), jobs.len()));
    }
    Ok(done)
}

fn targets(target: &Target, contexts: &[String]) -> Vec<Target> {
    if contexts.is_empty() {
        return vec![target.clone().or_local()];
    }
    let each = BTreeSet::from_iter(contexts).into_iter();
    each.map(|context| Target {
        context: Some(context.clone()),
        ..target.clone()
    })
    .collect()
}

/// The first Ctrl-C ends the episodes under way. A second does not wait for that.
async fn play_until_stopped(run: Run<'_>, jobs: Vec<Job>) -> Result<Vec<EpisodeOutcome>> {
    let stopped_twice = async {
        signals::stop().await?;
        run.stop.cancel();
        run.watcher.warn("interrupted", "ending the episodes under way");
        signals::stop().await?;
        bail!(Interrupted)
    };
    tokio::select! { biased; stopped = stopped_twice => stopped, played = run.play_all(jobs) => played }
}

fn row(
    played @ EpisodeOutcome {
        scenario,
        seed,
        result,
        reset_seconds,
        ..
    }: &EpisodeOutcome,
) -> [String; 8] {
    [
        scenario.clone(),
        seed.to_string(),
        result.outcome.as_str().to_owned(),
        format!("{:.2}", result.score),
        result.steps.to_string(),
        output::seconds(*reset_seconds),
        output::seconds(result.time_to_repair),
        played.short_note(),
    ]
}
