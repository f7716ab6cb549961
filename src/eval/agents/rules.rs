//! The `rules` agent: the baseline. It diagnoses what its episode's token can read, and takes the proposed action.

use anyhow::Result;
use serde_json::{Value, json};

use crate::{
    actions::types::Action,
    diagnosis::{
        self,
        rules::{DiagnosisInput, Measurements, Memory},
        types::Finding,
    },
    eval::handle::EpisodeHandle,
    objects::{cause::Cause, snapshot::Objects},
    observation::types::Observation,
    util::clock::Time,
};

/// Longer than the window of the error rates, so that each look is at new requests.
const PAUSE_SECONDS: u32 = 8;
/// Usage is sampled up to 20 s apart, and DNS remembers a miss for 30 s.
const MAX_PAUSES: u32 = 5;

#[derive(Default)]
struct Notes {
    memory: Memory,
    tried: Vec<(String, Action)>,
    /// Since the last action.
    pauses: u32,
}

pub async fn play(handle: &EpisodeHandle) -> Result<()> {
    let mut notes = Notes::default();
    loop {
        let (objects, seen) = (handle.get("/objects").await?, handle.get("/observation").await?);
        for action in notes.next(objects, &seen, Time::now()) {
            if handle.step(action).await?.done {
                return Ok(());
            }
        }
    }
}

impl Notes {
    fn next(&mut self, objects: Objects, seen: &Observation, now: Time) -> Vec<Value> {
        let (snapshot, history) = objects.split();
        let mut case = DiagnosisInput::new(&snapshot, &history, &self.memory, now);
        case.measured = Measurements::of_observation(seen);
        let vitals = seen.vitals();
        let is_well = vitals.health >= 1.0 && vitals.requests_ok.is_none_or(|share| share >= 1.0);
        // What may be a slow start gets a pause first.
        let is_due = |finding: &Finding| finding.certain || self.pauses > 0 && !is_well;
        let is_new = |finding: &Finding| {
            finding
                .action
                .as_ref()
                .is_some_and(|action| !self.tried.contains(&(finding.object.clone(), action.clone())))
        };
        let pause = json!({"action_type": "wait", "seconds": PAUSE_SECONDS});
        let Some(finding) = diagnosis::rules::suspects(&case)
            .into_iter()
            .find(|found| is_due(found) && is_new(found))
        else {
            self.pauses += 1;
            return match (is_well, self.tried.is_empty()) {
                (false, _) if self.pauses <= MAX_PAUSES => vec![pause],
                (true, true) => {
                    vec![json!({"action_type": "submit", "diagnosis": {"object": "none", "cause": Cause::None}})]
                }
                _ => vec![json!({"action_type": "submit"})],
            };
        };
        let rolled_back = finding
            .workloads
            .first()
            .filter(|_| matches!(finding.action, Some(Action::RolloutUndo(_))));
        let left = rolled_back.and_then(|name| Some(case.revisions(case.workload(name)?).last()?.name.clone()));
        self.memory.failed.extend(left);
        self.tried
            .extend(finding.action.clone().map(|action| (finding.object.clone(), action)));
        self.pauses = 0;
        let mut first = json!(finding.action);
        first["diagnosis"] = json!({"object": finding.object, "cause": finding.cause});
        [first]
            .into_iter()
            .chain(finding.then.iter().map(|action| json!(action)))
            .chain([pause])
            .collect()
    }
}
