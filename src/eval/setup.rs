//! All beside the agent's name and the seed that decides a run's results, so that a resumed run can be held to it.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
};

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Agent, Model, Settings, Tooling};
use crate::{
    scenarios::types::ScenarioSummary,
    util::{hash, units::HumanDuration},
};

const SCRIPT_ENDINGS: [&str; 9] = ["sh", "bash", "py", "js", "mjs", "ts", "rb", "pl", "jar"];

/// The first release recorded none of this.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Setup {
    /// By the name that a user knows each by.
    settings: BTreeMap<String, String>,
    /// The digest of each program that an `exec:` command names, by its path, or of an image.
    programs: BTreeMap<String, String>,
    /// The digest of each scenario that the run has played.
    scenarios: BTreeMap<String, String>,
}

impl Setup {
    pub fn of(agent: &Agent, settings: &Settings, servers: &BTreeSet<&str>, scenarios: &[&ScenarioSummary]) -> Self {
        let timeout = settings
            .timeout
            .map_or("not set".to_owned(), |limit| HumanDuration(limit).to_string());
        let mut named = BTreeMap::from([
            ("--timeout".to_owned(), timeout),
            (
                "--reuse".to_owned(),
                if settings.reuse { "on" } else { "off" }.to_owned(),
            ),
            ("noise".to_owned(), if settings.noise { "on" } else { "off" }.to_owned()),
            (
                "this program's version".to_owned(),
                env!("CARGO_PKG_VERSION").to_owned(),
            ),
            (
                "the server's version".to_owned(),
                Vec::from_iter(servers.iter().copied()).join(" and "),
            ),
        ]);
        if let Tooling::Model(model) = &settings.tooling {
            named.extend(of_model(model).map(|(name, value)| (name.to_owned(), value)));
        }
        if let Tooling::Container(container) = &settings.tooling {
            // A value from the environment is left out, so that a key may be renewed.
            let variables = json!(BTreeSet::from_iter(&container.variables)).to_string();
            named.insert("--agent-env".to_owned(), digest(&variables));
        }
        let programs = match (agent, &settings.tooling) {
            (Agent::Exec(command), _) => programs(command),
            (Agent::Container(image), Tooling::Container(it)) => [(image.clone(), it.image_id.clone())].into(),
            _ => BTreeMap::new(),
        };
        let scenarios = scenarios
            .iter()
            .filter_map(|scenario| Some((scenario.name.clone(), scenario.digest.clone()?)));
        Self {
            settings: named,
            programs,
            scenarios: scenarios.collect(),
        }
    }

    pub(super) fn is_recorded(&self) -> bool {
        !self.settings.is_empty()
    }

    /// What differs from the `earlier` set-up, under which the `graded` scenarios got results.
    pub(super) fn changes(&self, earlier: &Self, graded: &BTreeSet<String>) -> Vec<String> {
        if graded.is_empty() {
            return Vec::new();
        }
        let settings = differences(&earlier.settings, &self.settings);
        let programs = differences(&earlier.programs, &self.programs);
        let scenarios = differences(&earlier.scenarios, &self.scenarios).filter(|(name, ..)| graded.contains(*name));
        (settings.map(|(name, old, new)| format!("{name} was {old}, and is now {new}")))
            .chain(programs.map(|(path, ..)| format!("{path} has changed")))
            .chain(scenarios.map(|(name, ..)| format!("scenario {name} has changed")))
            .collect()
    }

    /// Keeps the scenarios that the filters leave out this time, since their results stay in the folder.
    pub(super) fn update(
        &mut self,
        Self {
            settings,
            programs,
            scenarios,
        }: Self,
    ) {
        self.settings = settings;
        self.programs.extend(programs);
        self.scenarios.extend(scenarios);
    }
}

/// For a setting that may hold a key.
fn digest(text: &str) -> String {
    format!("sha256:{}", &hash::sha256(text.as_bytes())[..12])
}

fn of_model(model: &Model) -> [(&'static str, String); 6] {
    let or_unset = |value: Option<String>| value.unwrap_or("not set".to_owned());
    let fields = (!model.fields.is_empty()).then(|| json!(model.fields).to_string());
    [
        ("--base-url", model.endpoint.place()),
        ("--api", format!("{:?}", model.endpoint.api).to_lowercase()),
        ("--request-field", or_unset(fields.as_deref().map(digest))),
        ("--system-prompt", or_unset(model.system_prompt.as_deref().map(digest))),
        (
            "--context-tokens",
            or_unset(model.context_tokens.map(|it| it.to_string())),
        ),
        (
            "--episode-tokens",
            or_unset(model.episode_budget.map(|it| it.to_string())),
        ),
    ]
}

/// The name, the old value and the new one of each entry that is in both.
fn differences<'a>(
    old: &'a BTreeMap<String, String>,
    new: &'a BTreeMap<String, String>,
) -> impl Iterator<Item = (&'a String, &'a String, &'a String)> {
    old.iter()
        .filter_map(|(name, old)| Some((name, old, new.get(name).filter(|new| *new != old)?)))
}

/// Other files are passed over: the command may name a log that it writes to.
fn programs(command: &str) -> BTreeMap<String, String> {
    let words = command.split(|c: char| c.is_whitespace() || "'\";&|()<>=".contains(c));
    let digest = |word: &str| Some((word.to_owned(), hash::sha256(&fs::read(word).ok()?)));
    words
        .filter(|word| is_program(Path::new(word)))
        .filter_map(digest)
        .collect()
}

fn is_program(path: &Path) -> bool {
    let is_script = path
        .extension()
        .is_some_and(|ending| SCRIPT_ENDINGS.iter().any(|known| ending == *known));
    path.is_file() && (is_script || rustix::fs::access(path, rustix::fs::Access::EXEC_OK).is_ok())
}

#[cfg(test)]
pub mod tests {
    use std::time::Duration;

    use super::*;
    use crate::{
        eval::{Api, Endpoint},
        testing,
    };

    /// With the one scenario `a`.
    pub fn setup(agent: &str, url: &str, timeout: Option<u64>, server: &str, digest: &str) -> Setup {
        let endpoint = Endpoint::new(Api::Chat, url, None).unwrap();
        let settings = Settings {
            timeout: timeout.map(Duration::from_secs),
            noise: true,
            reuse: false,
            tooling: Tooling::Model(Box::new(Model::at(endpoint))),
        };
        let scenario = testing::object(
            json!({"name": "a", "exclusive": false, "difficulty": "easy", "description": "",
            "max_steps": 20, "time_limit": "1m", "digest": digest}),
        );
        Setup::of(&agent.parse().unwrap(), &settings, &[server].into(), &[&scenario])
    }

    fn changes(earlier: &Setup, now: &Setup, graded: &[&str]) -> String {
        now.changes(earlier, &graded.iter().map(|name| (*name).to_owned()).collect())
            .join("; ")
    }

    #[test]
    fn each_change_is_named_if_it_would_mix_results() {
        let earlier = setup("openai:m", "http://me:secret@a:1/v1?key=secret", None, "1", "x");
        assert!(!json!(earlier).to_string().contains("secret"));
        for (url, timeout, server, digest, expected) in [
            ("http://a:1/v1/", None, "1", "x", ""),
            (
                "http://b/v1",
                None,
                "1",
                "x",
                "--base-url was http://a:1/v1, and is now http://b/v1",
            ),
            (
                "http://a:1/v1",
                Some(60),
                "1",
                "x",
                "--timeout was not set, and is now 1m",
            ),
            (
                "http://a:1/v1",
                None,
                "2",
                "x",
                "the server's version was 1, and is now 2",
            ),
            ("http://a:1/v1", None, "1", "y", "scenario a has changed"),
        ] {
            let now = setup("openai:m", url, timeout, server, digest);
            assert_eq!(changes(&earlier, &now, &["a"]), expected);
            assert_eq!(changes(&earlier, &now, &[]), "");
            assert_eq!(changes(&Setup::default(), &now, &["a"]), "");
        }
        assert_eq!(
            changes(&earlier, &setup("openai:m", "http://a:1/v1", None, "1", "y"), &["b"]),
            ""
        );
    }

    #[test]
    fn an_edited_script_is_a_change_and_a_grown_log_is_none() {
        let scratch = tempfile::tempdir().unwrap();
        let [script, log] = ["agent.py", "agent.log"].map(|name| scratch.path().join(name));
        let agent = format!("exec:python3 '{}' >>{}", script.display(), log.display());
        let after_writing = |file: &Path, text: &str| {
            fs::write(file, text).unwrap();
            setup(&agent, "http://a", None, "1", "x")
        };
        after_writing(&log, "one");
        let earlier = after_writing(&script, "one");
        assert_eq!(changes(&earlier, &after_writing(&log, "two"), &["a"]), "");
        let expected = format!("{} has changed", script.display());
        assert_eq!(changes(&earlier, &after_writing(&script, "two"), &["a"]), expected);
    }
}
