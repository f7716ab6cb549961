//! `report`

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::{
    BadInput, Verdict,
    output::{self, Format},
};
use crate::{
    eval::{
        Folder, Summary,
        reports::{
            compare::{Compared, Comparison},
            html,
        },
    },
    util::input,
};

#[derive(clap::Args)]
pub struct Report {
    /// A folder that `eval --out` wrote, or a summary file. The others are measured against the first
    #[arg(value_name = "RUN", required = true)]
    runs: Vec<PathBuf>,
    /// Also write a page: the comparison, or for one run its whole report
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
}

impl Report {
    pub fn run(self) -> Result<Verdict> {
        let runs = self
            .runs
            .iter()
            .map(|path| Ok((path.display().to_string(), read(path)?)));
        let runs = runs.collect::<Result<Vec<(String, Summary)>, BadInput>>()?;
        let comparison = Comparison::of(&runs);
        let apart = "the runs share no graded episode: play them with the same --scenario, --seed and --repeat";
        ensure!(comparison.shared > 0 || runs.len() == 1, BadInput(apart.to_owned()));
        if let Some(file) = &self.html {
            let page = match (&runs[..], &self.runs[..]) {
                ([(_, summary)], [path]) => {
                    let folder = if path.is_dir() {
                        path
                    } else {
                        path.parent().unwrap_or(path)
                    };
                    html::run(summary, |played| Folder::records(folder, played))
                        .map_err(|error| BadInput(format!("{error:#}")))?
                }
                _ => html::comparison(&comparison)?,
            };
            std::fs::write(file, page).with_context(|| BadInput(format!("cannot write {}", file.display())))?;
        }
        output::note(&format!("on the {} episodes that every run graded", comparison.shared));
        let all_k = format!("PASS^{}", comparison.runs.first().map_or(0, |run| run.figures.k));
        let header = [
            "RUN",
            "AGENT",
            "PASS@1",
            &all_k,
            "REPAIR",
            "UNSAFE",
            "LEFT OUT",
            "AGAINST THE FIRST",
        ];
        self.output
            .print(&comparison, header, comparison.runs.iter().map(row))?;
        comparison.differences.iter().for_each(|line| output::note(line));
        for Compared { name, figures, .. } in &comparison.runs {
            figures
                .sandbox()
                .iter()
                .for_each(|words| output::note(&format!("{name}: {words}")));
            figures
                .marks()
                .for_each(|(what, count)| output::note(&format!("{name}: {what}: {count}")));
            if figures.writes_outside_steps > 0 && runs.len() > 1 {
                output::note(&format!(
                    "{name}: its score and its time to repair cannot be compared, and are left out"
                ));
            }
        }
        Ok(true)
    }
}

fn read(path: &Path) -> Result<Summary, BadInput> {
    let file = if path.is_dir() {
        path.join(Folder::SUMMARY)
    } else {
        path.to_owned()
    };
    Summary::parse(&super::read_file(&file)?).map_err(|invalid| BadInput(format!("{}: {invalid}", file.display())))
}

fn row(
    Compared {
        name,
        agent,
        left_out,
        figures,
        against_first,
        ..
    }: &Compared,
) -> [String; 8] {
    [
        name.clone(),
        input::clip(agent, 40),
        output::or_dash(figures.pass_at_1),
        output::or_dash(figures.pass_all_k),
        output::seconds(figures.median_time_to_repair),
        figures.r#unsafe.to_string(),
        left_out.to_string(),
        output::or_dash(against_first.as_ref()),
    ]
}
