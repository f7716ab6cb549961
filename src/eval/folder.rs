//! `--out`: where a run's files go, and where it resumes from.

use std::{
    fs::{self, File, TryLockError},
    io::ErrorKind,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};

use super::{
    Agent, FORMAT_VERSION, Job, Played, Summary, check_version, html, junit,
    trajectory::{self, Record},
};
use crate::{input, model::labels};

const MANIFEST: &str = "run.json";
const TRAJECTORIES: &str = "trajectories";

/// What must stay the same for results to belong to one run.
#[derive(Serialize, Deserialize)]
struct Manifest {
    version: u32,
    agent: String,
    seed: i64,
}

pub struct Folder {
    path: PathBuf,
    manifest: Manifest,
    _lock: File,
}

impl Folder {
    pub const SUMMARY: &str = "summary.json";
    pub const REPORT: &str = "report.html";

    /// `seed` is what the user asked for. Without one, a resumed run keeps its own, and a new run takes `drawn`.
    pub fn open(path: &Path, agent: &Agent, seed: Option<i64>, drawn: i64) -> Result<Self> {
        fs::create_dir_all(path.join(TRAJECTORIES)).context("making the folder")?;
        let lock = File::create(path.join(".lock")).context("writing to the folder")?;
        // A file system without locks is no reason to refuse a run.
        ensure!(!matches!(lock.try_lock(), Err(TryLockError::WouldBlock)), "another eval is writing there");
        let mut manifest = Manifest { version: FORMAT_VERSION, agent: agent.to_string(), seed: seed.unwrap_or(drawn) };
        if let Some(bytes) = read(&path.join(MANIFEST))? {
            let document = input::documents(&bytes).context(MANIFEST)?.pop().unwrap_or_default();
            let old: Manifest = check_version(&document).and_then(|()| input::decode(&document)).context(MANIFEST)?;
            if old.agent != manifest.agent || seed.is_some_and(|seed| seed != old.seed) {
                bail!("it holds a run of --agent {:?} --seed {}: give those, or another folder", old.agent, old.seed);
            }
            manifest = old;
        } else if fs::read_dir(path.join(TRAJECTORIES))?.next().is_some() {
            bail!("it holds trajectories but no {MANIFEST} that says whose: give another folder");
        }
        Ok(Self { path: path.to_owned(), manifest, _lock: lock })
    }

    pub fn seed(&self) -> i64 {
        self.manifest.seed
    }

    /// From here on the folder is this agent's and this seed's.
    pub fn claim(&self) -> Result<()> {
        self.write(MANIFEST, &(serde_json::to_string_pretty(&self.manifest)? + "\n"))
    }

    pub(super) fn trajectory(&self, job: &Job) -> PathBuf {
        trajectory_path(&self.path, &job.scenario, job.seed)
    }

    /// The job's earlier result. A harness error is none, so it is played again.
    pub fn finished(&self, job: &Job) -> Result<Option<Played>> {
        Ok(match records(&self.trajectory(job))?.pop() {
            Some(Record::End { played, .. }) if played.is_graded() && job.is(&played) => Some(*played),
            _ => None,
        })
    }

    /// The context and id of an episode that was started for the job, and never ended.
    pub(super) fn orphan(&self, job: &Job) -> Option<(String, String)> {
        match &records(&self.trajectory(job)).ok()?[..] {
            [.., Record::End { .. }] => None,
            [Record::Start { context, id, .. }, ..] if labels::is_object_name(id) => {
                Some((context.clone(), id.clone()))
            }
            _ => None,
        }
    }

    pub fn write_reports(&self, summary: &Summary) -> Result<()> {
        self.write(Self::SUMMARY, &(serde_json::to_string_pretty(summary)? + "\n"))?;
        self.write("junit.xml", &junit::render(summary))?;
        self.write(Self::REPORT, &html::run(summary, |played| Self::records(&self.path, played))?)
    }

    pub fn records(folder: &Path, played: &Played) -> Result<Vec<Record>> {
        records(&trajectory_path(folder, &played.scenario, played.seed))
    }

    /// By a rename, so that a kill leaves the old file or the new.
    fn write(&self, name: &str, text: &str) -> Result<()> {
        let (draft, path) = (self.path.join(format!(".{name}.new")), self.path.join(name));
        let written = fs::write(&draft, text).and_then(|()| fs::rename(&draft, &path));
        written.with_context(|| format!("writing {}", path.display()))
    }
}

/// A name from a server or a file cannot lead out of the folder.
fn trajectory_path(folder: &Path, scenario: &str, seed: i64) -> PathBuf {
    let name = scenario.replace(|c: char| !c.is_ascii_alphanumeric() && !"-.".contains(c), "_");
    folder.join(TRAJECTORIES).join(format!("{name}.{seed}.jsonl"))
}

fn read(path: &Path) -> Result<Option<Vec<u8>>> {
    match fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        outcome => outcome.map(Some).with_context(|| format!("reading {}", path.display())),
    }
}

fn records(path: &Path) -> Result<Vec<Record>> {
    trajectory::parse(&read(path)?.unwrap_or_default()).with_context(|| path.display().to_string())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        eval::{summary::tests::played, trajectory::Writer},
        model::episode::{Difficulty, Outcome},
    };

    #[test]
    fn a_folder_keeps_its_seed_and_refuses_another_run() {
        let scratch = tempfile::tempdir().unwrap();
        let open = |agent, seed| Folder::open(scratch.path(), &agent, seed, 9).map_err(|error| error.to_string());
        let first = open(Agent::Idle, Some(4)).unwrap();
        first.claim().unwrap();
        assert_eq!(open(Agent::Idle, None).err().unwrap(), "another eval is writing there");
        drop(first);
        assert_eq!(open(Agent::Idle, None).unwrap().seed(), 4);
        for (agent, seed) in [(Agent::Rules, None), (Agent::Idle, Some(5))] {
            assert!(open(agent, seed).err().unwrap().contains("--agent \"idle\" --seed 4"));
        }
    }

    #[test]
    fn only_a_graded_episode_is_finished() {
        let scratch = tempfile::tempdir().unwrap();
        let folder = Folder::open(scratch.path(), &Agent::Idle, None, 1).unwrap();
        let job = Job { scenario: "../a".to_owned(), seed: 1, difficulty: Difficulty::Easy, exclusive: false };
        assert!(folder.finished(&job).unwrap().is_none());
        for (outcome, kept) in [(Outcome::HarnessError, false), (Outcome::Unresolved, true)] {
            let end = Record::End { version: 1, played: Box::new(played("../a", 1, outcome)) };
            Writer::create(Some(&folder.trajectory(&job))).write(&end);
            assert_eq!(folder.finished(&job).unwrap().is_some(), kept);
        }
        assert!(scratch.path().join("trajectories/.._a.1.jsonl").is_file());
    }
}
