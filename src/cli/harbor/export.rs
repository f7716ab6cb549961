//! `export harbor`

use std::{
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use clap::{Args, Subcommand, value_parser};
use include_dir::{Dir, include_dir};
use serde_json::json;

use crate::{
    cli::{
        BadInput,
        eval::Choice,
        local::unpack,
        output::{self, Format},
        scenarios,
    },
    scenarios::{
        crd::Scenario,
        rules::library,
        types::{MAX_TIME_LIMIT, ScenarioSummary},
    },
};

static TASK: Dir<'static> = include_dir!("$CARGO_MANIFEST_DIR/src/cli/harbor/task");
const DEFAULT_IMAGE: &str = "FROM docker.io/library/debian:trixie-slim
RUN apt-get update -qq && apt-get install -y -qq --no-install-recommends ca-certificates curl jq kubectl";
/// Harbor installs its agent after the episode's clock has started.
const TO_INSTALL: Duration = Duration::from_secs(600);

#[derive(Subcommand)]
pub enum Export {
    /// Write scenarios as Harbor tasks
    Harbor(Tasks),
}

#[derive(Args)]
pub struct Tasks {
    /// A new or empty folder for the tasks
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    #[command(flatten)]
    choice: Choice,
    /// A seed to write a task for; repeatable
    #[arg(long, default_value = "1", value_delimiter = ',', value_parser = value_parser!(i64).range(0..1 << 53))]
    seed: Vec<i64>,
    /// The agent's image, which has bash, curl, jq and kubectl [default: Debian with those]
    #[arg(long, value_parser = image)]
    image: Option<String>,
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
}

fn image(text: &str) -> Result<String, &'static str> {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "._-/:@".contains(c);
    (text.starts_with(|c: char| c.is_ascii_alphanumeric()) && text.chars().all(is_allowed))
        .then(|| text.to_owned())
        .ok_or("this is not an image's name")
}

impl Export {
    pub fn run(self) -> Result<()> {
        let Self::Harbor(mut tasks) = self;
        let all = match &tasks.choice.file {
            Some(path) => scenarios::read(path)?,
            None => library::scenarios()?,
        };
        let all = Vec::from_iter(all.iter().map(Scenario::summary));
        let (chosen, _) = tasks.choice.among(&Vec::from_iter(&all))?;
        let unusable = |why: &str| BadInput(format!("--out {}: {why}", tasks.out.display()));
        fs::create_dir_all(&tasks.out).map_err(|error| unusable(&error.to_string()))?;
        ensure!(
            fs::read_dir(&tasks.out)?.next().is_none(),
            unusable("the folder is not empty")
        );

        tasks.seed.sort_unstable();
        tasks.seed.dedup();
        let mut written = Vec::new();
        for (scenario, seed) in chosen
            .iter()
            .flat_map(|it| tasks.seed.iter().map(move |seed| (*it, *seed)))
        {
            // The agent can read its task's name in the paths of its mounts.
            let name = format!("task-{:012x}", fastrand::u64(..1 << 48));
            (tasks.write(&tasks.out.join(&name), scenario, seed)).with_context(|| format!("writing {name}"))?;
            written.push((name, scenario.name.as_str(), seed));
        }
        let listed = written
            .iter()
            .map(|(task, scenario, seed)| json!({"task": task, "scenario": scenario, "seed": seed}));
        let rows = written
            .iter()
            .map(|(task, scenario, seed)| [task.clone(), (*scenario).to_owned(), seed.to_string()]);
        tasks.output.print(
            &json!({"items": Vec::from_iter(listed)}),
            ["TASK", "SCENARIO", "SEED"],
            rows,
        )?;
        output::note(&format!(
            "next: breakfix harbor run --path {} --agent oracle",
            tasks.out.display()
        ));
        Ok(())
    }
}

impl Tasks {
    fn write(&self, folder: &Path, scenario: &ScenarioSummary, seed: i64) -> Result<()> {
        unpack(&TASK, folder)?;
        let prepend = |file: &str, text: &str| -> Result<()> {
            let path = folder.join(file);
            Ok(fs::write(&path, format!("{text}\n{}", fs::read_to_string(&path)?))?)
        };
        let base = self
            .image
            .as_ref()
            .map_or(DEFAULT_IMAGE.to_owned(), |image| format!("FROM {image}"));
        prepend("environment/Dockerfile", &base)?;
        prepend("tests/Dockerfile", &base)?;
        prepend("task.toml", &particulars(scenario, seed))?;
        let time_limit = (scenario.time_limit.0 + TO_INSTALL).min(MAX_TIME_LIMIT.0).as_secs();
        let options = json!({"scenario": scenario.name, "seed": seed, "time_limit": time_limit});
        Ok(fs::write(
            folder.join("environment/reset.env"),
            format!("BREAKFIX_RESET='{options}'\n"),
        )?)
    }
}

/// JSON's strings and lists are TOML's too.
fn particulars(scenario: &ScenarioSummary, seed: i64) -> String {
    let metadata = [
        ("scenario", json!(scenario.name)),
        ("seed", json!(seed)),
        ("difficulty", json!(scenario.difficulty)),
        ("split", json!(scenario.split)),
        ("tags", json!(scenario.tags)),
    ];
    let metadata = String::from_iter(metadata.map(|(name, value)| format!("{name} = {value}\n")));
    let seconds = scenario.time_limit.0.as_secs();
    format!("schema_version = \"1.4\"\n\n[metadata]\n{metadata}\n[agent]\ntimeout_sec = {seconds}\n")
}
