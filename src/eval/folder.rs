//! `--out`: where a run's files go, and where it resumes from.

use std::{
    collections::BTreeSet,
    fs::{self, File, TryLockError},
    io::ErrorKind,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};

use super::{
    Agent, EpisodeOutcome, FORMAT_VERSION, Job, Setup, Summary, check_version,
    reports::{html, junit},
    stash::{self, Stash},
    trajectory::{self, Record},
};
use crate::{objects::labels, util::input};

const MANIFEST: &str = "run.json";
const TRAJECTORIES: &str = "trajectories";
const JUNIT: &str = "junit.xml";
const REPORTS: [&str; 3] = [Folder::SUMMARY, JUNIT, Folder::REPORT];

/// What must stay the same for results to belong to one run.
#[derive(Serialize, Deserialize)]
struct Manifest {
    version: u32,
    agent: String,
    seed: i64,
    #[serde(default)]
    setup: Setup,
    /// The id of the stash that has the run's files, while one does.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    stash: Option<String>,
}

pub struct Folder {
    path: PathBuf,
    manifest: Manifest,
    stash: Option<Stash>,
    stash_places: Vec<PathBuf>,
    _lock: File,
}

impl Drop for Folder {
    fn drop(&mut self) {
        // For a run that ends in an error. What stays in the stash is fetched when the folder is next opened.
        let _ = self.bring_back();
    }
}

impl Folder {
    pub const SUMMARY: &str = "summary.json";
    pub const REPORT: &str = "report.html";

    /// `seed` is what the user asked for. Without one, a resumed run keeps its own, and a new run takes `drawn`.
    pub fn open(path: &Path, agent: &Agent, seed: Option<i64>, drawn: i64) -> Result<Self> {
        Self::open_with(stash::places(), path, agent, seed, drawn)
    }

    fn open_with(
        stash_places: Vec<PathBuf>,
        path: &Path,
        agent: &Agent,
        seed: Option<i64>,
        drawn: i64,
    ) -> Result<Self> {
        fs::create_dir_all(path.join(TRAJECTORIES)).context("making the folder")?;
        let lock = File::create(path.join(".lock")).context("writing to the folder")?;
        // A file system without locks is no reason to refuse a run.
        ensure!(
            !matches!(lock.try_lock(), Err(TryLockError::WouldBlock)),
            "another eval is writing there"
        );
        let mut manifest = Manifest {
            version: FORMAT_VERSION,
            agent: agent.to_string(),
            seed: seed.unwrap_or(drawn),
            setup: Setup::default(),
            stash: None,
        };
        if let Some(bytes) = read(&path.join(MANIFEST))? {
            let document = input::documents(&bytes).context(MANIFEST)?.pop().unwrap_or_default();
            let old: Manifest = check_version(&document)
                .and_then(|()| input::decode(&document))
                .context(MANIFEST)?;
            if old.agent != manifest.agent || seed.is_some_and(|seed| seed != old.seed) {
                bail!(
                    "it holds a run of --agent {:?} --seed {}: give those, or another folder",
                    old.agent,
                    old.seed
                );
            }
            manifest = old;
        } else if fs::read_dir(path.join(TRAJECTORIES))?.next().is_some() {
            bail!("it holds trajectories but no {MANIFEST} that says whose: give another folder");
        }
        let stash = manifest.stash.take().and_then(|id| Stash::find(&stash_places, &id));
        let mut folder = Self {
            path: path.to_owned(),
            manifest,
            stash,
            stash_places,
            _lock: lock,
        };
        folder.bring_back()?;
        Ok(folder)
    }

    pub fn seed(&self) -> i64 {
        self.manifest.seed
    }

    /// Whether it says under what set-up its results were played.
    pub fn knows_its_setup(&self) -> bool {
        self.manifest.setup.is_recorded()
    }

    /// From here on the folder is this agent's, this seed's and this set-up's.
    pub fn claim(&mut self, setup: Setup) -> Result<()> {
        let changes = setup.changes(&self.manifest.setup, &self.graded_scenarios()?);
        ensure!(
            changes.is_empty(),
            "its results are from another set-up ({}): give another folder",
            changes.join("; ")
        );
        self.manifest.setup.update(setup);
        self.write_manifest()
    }

    fn graded_scenarios(&self) -> Result<BTreeSet<String>> {
        let mut graded = BTreeSet::new();
        for (scenario, seed) in episodes_in(&self.path.join(TRAJECTORIES))? {
            // A damaged trajectory is reported only to a run that needs it.
            let is_graded = || self.result(&scenario, seed).is_ok_and(|result| result.is_some());
            if !graded.contains(&scenario) && is_graded() {
                graded.insert(scenario);
            }
        }
        Ok(graded)
    }

    /// Until `bring_back`, the trajectories and the earlier reports are kept elsewhere.
    pub fn hide_from(&mut self, agents_folder: &Path) -> Result<()> {
        let stash = Stash::create(&self.stash_places, agents_folder)?;
        self.manifest.stash = Some(stash.id().to_owned());
        let names = file_names(&self.path.join(TRAJECTORIES))?;
        let moves: Vec<_> = names
            .iter()
            .map(|name| (self.path.join(name), stash.file(name)))
            .collect();
        self.stash = Some(stash);
        self.write_manifest()?;
        moves.iter().try_for_each(|(from, to)| stash::move_file(from, to))
    }

    pub fn bring_back(&mut self) -> Result<()> {
        let Some(stash) = &self.stash else { return Ok(()) };
        for name in file_names(stash.path())? {
            stash::move_file(&stash.file(&name), &self.path.join(&name))?;
        }
        // What is left has no record: the trajectories of resets that were never answered.
        fs::remove_dir_all(stash.path()).with_context(|| format!("removing {}", stash.path().display()))?;
        (self.stash, self.manifest.stash) = (None, None);
        self.write_manifest()
    }

    fn write_manifest(&self) -> Result<()> {
        self.write(MANIFEST, &(serde_json::to_string_pretty(&self.manifest)? + "\n"))
    }

    pub(super) fn trajectory(&self, job: &Job) -> PathBuf {
        self.locate(&trajectory_name(&job.scenario, job.seed))
    }

    fn locate(&self, name: &str) -> PathBuf {
        self.stash
            .as_ref()
            .map_or_else(|| self.path.join(name), |stash| stash.file(name))
    }

    /// The job's earlier result. A harness error is none, so it is played again.
    pub fn finished(&self, job: &Job) -> Result<Option<EpisodeOutcome>> {
        self.result(&job.scenario, job.seed)
    }

    fn result(&self, scenario: &str, seed: i64) -> Result<Option<EpisodeOutcome>> {
        let last = records(&self.locate(&trajectory_name(scenario, seed)))?.pop();
        let Some(Record::End { played, .. }) = last else {
            return Ok(None);
        };
        Ok(Some(*played).filter(|played| played.is_graded() && played.scenario == scenario && played.seed == seed))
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
        self.write(JUNIT, &junit::render(summary)?)?;
        self.write(
            Self::REPORT,
            &html::run(summary, |played| Self::records(&self.path, played))?,
        )
    }

    pub fn records(folder: &Path, played: &EpisodeOutcome) -> Result<Vec<Record>> {
        records(&folder.join(trajectory_name(&played.scenario, played.seed)))
    }

    /// By a rename, so that a kill leaves the old file or the new.
    fn write(&self, name: &str, text: &str) -> Result<()> {
        let (draft, path) = (self.path.join(format!(".{name}.new")), self.path.join(name));
        let written = fs::write(&draft, text).and_then(|()| fs::rename(&draft, &path));
        written.with_context(|| format!("writing {}", path.display()))
    }
}

/// A name from a server or a file cannot lead out of the folder.
fn trajectory_name(scenario: &str, seed: i64) -> String {
    let name = scenario.replace(|c: char| !c.is_ascii_alphanumeric() && !"-.".contains(c), "_");
    format!("{TRAJECTORIES}/{name}.{seed}.jsonl")
}

/// The scenario and the seed of each trajectory there, whatever its file is called.
fn episodes_in(folder: &Path) -> Result<Vec<(String, i64)>> {
    let entries = fs::read_dir(folder).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let entries = entries.with_context(|| format!("reading {}", folder.display()))?;
    Ok(entries
        .iter()
        .filter_map(|entry| trajectory::episode_of(&entry.path()))
        .collect())
}

/// What the reports, and the trajectories that are in `folder`, are called in a run's folder.
fn file_names(folder: &Path) -> Result<Vec<String>> {
    let trajectories = episodes_in(folder)?
        .into_iter()
        .map(|(scenario, seed)| trajectory_name(&scenario, seed));
    Ok(trajectories.chain(REPORTS.map(str::to_owned)).collect())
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
        episodes::types::Outcome,
        eval::{reports::outcome::played, setup::tests::setup, trajectory::Writer},
        scenarios::types::Difficulty,
    };

    #[test]
    fn a_folder_keeps_its_seed_and_refuses_another_run() {
        let scratch = tempfile::tempdir().unwrap();
        let open = |agent, seed| Folder::open(scratch.path(), &agent, seed, 9).map_err(|error| error.to_string());
        let mut first = open(Agent::Idle, Some(4)).unwrap();
        first.claim(Setup::default()).unwrap();
        assert_eq!(open(Agent::Idle, None).err().unwrap(), "another eval is writing there");
        drop(first);
        assert_eq!(open(Agent::Idle, None).unwrap().seed(), 4);
        for (agent, seed) in [(Agent::Rules, None), (Agent::Idle, Some(5))] {
            assert!(open(agent, seed).err().unwrap().contains("--agent \"idle\" --seed 4"));
        }
    }

    fn job(seed: i64) -> Job {
        Job {
            scenario: "a".to_owned(),
            seed,
            difficulty: Difficulty::Easy,
            exclusive: false,
            digest: None,
            topic: None,
        }
    }

    fn play(folder: &Folder, seed: i64, outcome: Outcome) {
        let end = Record::End {
            version: 1,
            played: Box::new(played("a", seed, outcome)),
        };
        Writer::create(Some(&folder.trajectory(&job(seed)))).write(&end);
    }

    #[test]
    fn another_setup_is_refused_once_the_folder_has_a_result() {
        let scratch = tempfile::tempdir().unwrap();
        let claim = |timeout| {
            let mut folder = Folder::open(scratch.path(), &Agent::Idle, None, 1)?;
            folder
                .claim(setup("idle", "http://a", Some(timeout), "1", "x"))
                .map(|()| folder)
        };
        play(&claim(1).unwrap(), 1, Outcome::HarnessError);
        play(&claim(2).unwrap(), 1, Outcome::Unresolved);
        assert!(
            claim(3)
                .err()
                .unwrap()
                .to_string()
                .contains("--timeout was 2s, and is now 3s")
        );
        assert!(claim(2).unwrap().knows_its_setup());
    }

    /// Of the files that can be seen, at any depth.
    fn names(folder: &Path) -> BTreeSet<String> {
        let of_entry = |entry: fs::DirEntry| match entry.path() {
            path if path.is_dir() => names(&path),
            _ => [entry.file_name().into_string().unwrap()].into(),
        };
        fs::read_dir(folder)
            .unwrap()
            .flatten()
            .flat_map(of_entry)
            .filter(|name| !name.starts_with('.'))
            .collect()
    }

    #[test]
    fn hidden_files_come_back_at_the_end_or_after_a_kill() {
        for is_killed in [false, true] {
            let [agents, elsewhere] = [(); 2].map(|()| tempfile::tempdir().unwrap());
            let (out, places) = (
                agents.path().join("run"),
                [agents.path().join("state"), elsewhere.path().into()],
            );
            let open = || Folder::open_with(places.to_vec(), &out, &Agent::Idle, None, 1).unwrap();
            let mut folder = open();
            folder.claim(Setup::default()).unwrap();
            play(&folder, 1, Outcome::Resolved);
            folder
                .write_reports(&Summary::new("idle".to_owned(), 2, Vec::new(), Vec::new()))
                .unwrap();

            folder.hide_from(agents.path()).unwrap();
            play(&folder, 2, Outcome::Resolved);
            assert!(folder.finished(&job(1)).unwrap().is_some());
            assert_eq!(Vec::from_iter(names(agents.path())), ["run.json"]);
            let hidden = names(elsewhere.path());
            assert!(
                hidden.len() == 5 && hidden.iter().all(|name| !name.contains('.')),
                "{hidden:?}"
            );

            if is_killed {
                folder.stash = None;
                drop(folder);
                folder = open();
            } else {
                folder.bring_back().unwrap();
            }
            let all = [
                "a.1.jsonl",
                "a.2.jsonl",
                "junit.xml",
                "report.html",
                "run.json",
                "summary.json",
            ];
            assert_eq!(Vec::from_iter(names(&out)), all);
            assert!(folder.finished(&job(2)).unwrap().is_some() && names(elsewhere.path()).is_empty());
            assert!(!fs::read_to_string(out.join(MANIFEST)).unwrap().contains("stash"));
        }
    }

    #[test]
    fn only_a_graded_episode_is_finished() {
        let scratch = tempfile::tempdir().unwrap();
        let folder = Folder::open(scratch.path(), &Agent::Idle, None, 1).unwrap();
        let job = Job {
            scenario: "../a".to_owned(),
            seed: 1,
            difficulty: Difficulty::Easy,
            exclusive: false,
            digest: None,
            topic: None,
        };
        assert!(folder.finished(&job).unwrap().is_none());
        for (outcome, kept) in [(Outcome::HarnessError, false), (Outcome::Unresolved, true)] {
            let end = Record::End {
                version: 1,
                played: Box::new(played("../a", 1, outcome)),
            };
            Writer::create(Some(&folder.trajectory(&job))).write(&end);
            assert_eq!(folder.finished(&job).unwrap().is_some(), kept);
        }
        assert!(scratch.path().join("trajectories/.._a.1.jsonl").is_file());
    }
}
