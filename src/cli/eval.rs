//! `eval`

use anyhow::{Result, bail, ensure};
use clap::Args;

use super::{
    BadInput, Verdict,
    output::{self, Format, Progress},
};
use crate::{
    client::{Credentials, HOME_NAMESPACE, Role, Tunnel},
    cluster::connection::Target,
    eval::{Agent, Played, Report, Runner},
    input,
    model::episode::{Outcome, ScenarioSummary},
};

#[derive(Args)]
pub struct Eval {
    #[arg(long, value_enum, default_value = "reference")]
    agent: Agent,
    /// A scenario to play; repeatable [default: all that the cluster can play]
    #[arg(long = "scenario", value_name = "NAME")]
    scenarios: Vec<String>,
    /// The same seed gives the same episodes [default: random]
    #[arg(long, value_parser = clap::value_parser!(i64).range(0..))]
    seed: Option<i64>,
    /// Exit 1 if the share of resolved episodes is below this, from 0 to 1
    #[arg(long, value_name = "RATE", default_value_t = 0.0, value_parser = rate)]
    fail_under: f64,
    /// Where breakfix is installed
    #[arg(short, long, default_value = HOME_NAMESPACE, value_parser = super::name)]
    namespace: String,
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
}

fn rate(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|rate| (0.0..=1.0).contains(rate)).ok_or("give a number from 0 to 1")
}

impl Eval {
    pub async fn run(self, mut target: Target, _contexts: &[String]) -> Result<Verdict> {
        // Never the current context by default: that may be a cluster that someone cares about.
        target.context.get_or_insert("kind-breakfix".to_owned());
        let connection = target.connect().await?;
        let runner = Runner {
            tunnel: Tunnel::open(&connection.client, &self.namespace).await?,
            credentials: Credentials::new(&connection, &self.namespace, Role::Operator),
            agent: self.agent,
        };
        let chosen = self.choose(runner.scenarios().await?.items)?;
        let seed = self.seed.unwrap_or_else(|| fastrand::i64(0..1_000_000));
        output::note(&format!("playing in context {} with seed {seed}", connection.context));

        let progress = Progress::start();
        let mut episodes = Vec::new();
        for (index, ScenarioSummary { name, .. }) in chosen.iter().enumerate() {
            let say = |stage: &str| progress.say(&format!("[{}/{}] {name}: {stage}", index + 1, chosen.len()));
            episodes.push(runner.play(name, seed, &say).await?);
        }
        drop(progress);

        let report = Report::new(self.agent, episodes);
        let header = ["SCENARIO", "SEED", "OUTCOME", "SCORE", "STEPS", "RESET", "REPAIR", "NOTE"];
        self.output.print(&report, header, report.episodes.iter().map(row))?;
        ensure!(
            report.harness_errors == 0,
            "{} of {} episodes ended in a harness error",
            report.harness_errors,
            chosen.len()
        );
        Ok(report.pass_rate.is_some_and(|rate| rate >= self.fail_under))
    }

    /// Node episodes go last, so that no other waits for a node to recover.
    fn choose(&self, mut all: Vec<ScenarioSummary>) -> Result<Vec<ScenarioSummary>> {
        let names: Vec<String> = all.iter().map(|scenario| scenario.name.clone()).collect();
        if let Some(wrong) = self.scenarios.iter().find(|name| !names.contains(name)) {
            bail!(BadInput(input::unknown("scenario", wrong, &names)));
        }
        all.retain(|scenario| match &scenario.unavailable {
            _ if !self.scenarios.is_empty() => self.scenarios.contains(&scenario.name),
            Some(why) => {
                output::note(&format!("skipping {}: {why}", scenario.name));
                false
            }
            None => true,
        });
        all.sort_by_key(|scenario| scenario.exclusive);
        Ok(all)
    }
}

fn row(Played { scenario, seed, result, reset_seconds, .. }: &Played) -> [String; 8] {
    let seconds = |value: Option<f64>| value.map_or("-".to_owned(), |seconds| format!("{seconds:.1}s"));
    let failed = result.checks.iter().find(|check| !check.passed).filter(|_| result.outcome != Outcome::HarnessError);
    [
        scenario.clone(),
        seed.to_string(),
        result.outcome.as_str().to_owned(),
        format!("{:.2}", result.score),
        result.steps.to_string(),
        seconds(*reset_seconds),
        seconds(result.time_to_repair),
        failed.map_or(result.reason.clone(), |check| format!("{}: {}", check.name, input::clip(&check.detail, 80))),
    ]
}
