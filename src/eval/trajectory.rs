//! One episode as JSON lines, written as it is played.

use std::{
    fs::File,
    io::{BufRead, BufReader, Write},
    path::Path,
};

use anyhow::{Context, Result};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{EpisodeOutcome, audit::KubernetesRequest, check_version};
use crate::{
    observation::types::Vitals,
    util::{
        clock::Time,
        input::{self, Invalid},
    },
};

/// `t` is in seconds since reset answered.
#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Record {
    Start {
        version: u32,
        agent: String,
        scenario: String,
        seed: i64,
        context: String,
        id: String,
        at: Time,
        observation: Value,
    },
    Step(Box<Step>),
    Health {
        t: f64,
        #[serde(flatten)]
        vitals: Vitals,
    },
    /// A line that a program printed, or what a model said.
    Say {
        t: f64,
        text: String,
    },
    /// What a program sent to Kubernetes itself, as with kubectl. These come after the last step.
    Kubernetes(KubernetesRequest),
    End {
        version: u32,
        #[serde(flatten)]
        played: Box<EpisodeOutcome>,
    },
    /// A later release may add types.
    #[serde(other)]
    Unknown,
}

/// A step that a program took over MCP or OpenEnv has only what the server keeps: no `action` and no `observation`.
#[derive(Debug, Serialize, Deserialize)]
pub struct Step {
    /// When the step was answered.
    pub t: f64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sent: Option<f64>,
    /// From 1.
    pub step: u32,
    pub summary: String,
    pub action: Value,
    pub reward: Option<f64>,
    pub done: bool,
    pub info: Value,
    pub observation: Value,
}

/// Writes nothing for a run that has no folder.
pub struct Writer(Mutex<std::io::Result<Option<File>>>);

impl Writer {
    pub fn create(path: Option<&Path>) -> Self {
        Self(Mutex::new(path.map(File::create).transpose()))
    }

    /// A failure is kept for `check`, so that no agent has to handle it.
    pub fn write(&self, record: &Record) {
        let mut state = self.0.lock();
        let Ok(Some(file)) = &mut *state else { return };
        let line = serde_json::to_string(record).map_err(std::io::Error::from);
        if let Err(error) = line.and_then(|line| file.write_all((line + "\n").as_bytes())) {
            *state = Err(error);
        }
    }

    pub fn check(&self) -> Result<()> {
        std::mem::replace(&mut *self.0.lock(), Ok(None))
            .map(drop)
            .context("writing a trajectory")
    }
}

/// The scenario and the seed of a file's episode. `None` if it is no trajectory, or has no record yet.
pub fn episode_of(path: &Path) -> Option<(String, i64)> {
    let first = BufReader::new(File::open(path).ok()?).lines().next()?.ok()?;
    match parse(first.as_bytes()).ok()?.pop()? {
        Record::Start { scenario, seed, .. } => Some((scenario, seed)),
        Record::End { played, .. } => Some((played.scenario, played.seed)),
        _ => None,
    }
}

/// A last line that was cut short, as by a kill, is passed over.
pub fn parse(bytes: &[u8]) -> Result<Vec<Record>, Invalid> {
    let text = String::from_utf8_lossy(bytes);
    let mut lines = text
        .trim_start_matches('\u{FEFF}')
        .trim_end()
        .lines()
        .enumerate()
        .peekable();
    let mut records = Vec::new();
    while let Some((index, line)) = lines.next() {
        let at_line = |invalid: Invalid| Invalid::new("", format!("line {}: {invalid}", index + 1));
        match serde_json::from_str::<Value>(line) {
            Ok(value) => records.push(
                check_version(&value)
                    .and_then(|()| input::decode(&value))
                    .map_err(at_line)?,
            ),
            Err(error) if line.trim().is_empty() || error.is_eof() && lines.peek().is_none() => {}
            Err(_) => return Err(at_line(Invalid::new("", "not one JSON object in UTF-8"))),
        }
    }
    Ok(records)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{episodes::types::Outcome, eval::reports::outcome::played};

    fn written() -> String {
        let end = Record::End {
            version: 1,
            played: Box::new(played("a", 1, Outcome::Resolved)),
        };
        let health = Record::Health {
            t: 0.5,
            vitals: Vitals {
                health: 1.0,
                requests_ok: None,
            },
        };
        let lines = [
            Record::Say {
                t: 0.0,
                text: "é\n".to_owned(),
            },
            health,
            end,
        ];
        lines
            .iter()
            .map(|record| serde_json::to_string(record).unwrap() + "\n")
            .collect()
    }

    #[test]
    fn a_file_cut_at_any_byte_reads_as_unfinished() {
        let text = written();
        let ends = |bytes: &[u8]| matches!(parse(bytes).unwrap().last(), Some(Record::End { .. }));
        assert!(ends(text.as_bytes()));
        assert!((0..text.len() - 1).all(|length| !ends(&text.as_bytes()[..length])));
    }

    #[test]
    fn an_editors_marks_and_later_types_are_passed_over_but_a_later_version_is_not() {
        let saved = format!("\u{FEFF}{{\"type\": \"new\"}}\n\n{}\n", written()).replace('\n', "\r\n");
        assert_eq!(parse(saved.as_bytes()).unwrap().len(), 4);
        let later = written().replace("\"version\":1", "\"version\":2");
        assert_eq!(
            parse(later.as_bytes()).unwrap_err().message,
            "line 3: version: is 2, and this breakfix reads 1"
        );
        assert!(
            parse(format!("{{\n{}", written()).as_bytes())
                .unwrap_err()
                .message
                .starts_with("line 1")
        );
    }
}
