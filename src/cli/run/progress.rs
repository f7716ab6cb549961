//! Says what an experiment does, as it happens.

use std::collections::BTreeSet;

use crate::{
    cli::output,
    experiments::crd::{ExperimentSpec, ExperimentStatus, PAUSED, Phase},
};

pub struct Progress {
    stages: output::Progress,
    told: BTreeSet<String>,
}

impl Progress {
    pub fn start() -> Self {
        Self {
            stages: output::Progress::start(),
            told: BTreeSet::new(),
        }
    }

    pub fn show(&mut self, spec: &ExperimentSpec, status: &ExperimentStatus) {
        let faults = status.steps.iter().flat_map(|step| &step.faults);
        let harms = faults.filter_map(|fault| Some(format!("  {}: {}", fault.name, fault.observed.as_ref()?)));
        let blips = status.checks.iter().filter(|check| check.tally.failures > 0);
        let blips = blips.map(|check| format!("  check {} has had a bad measurement", check.tally.name));
        let problems = status.problems.iter().map(|problem| format!("  {}", problem.message));
        for line in harms
            .chain(blips)
            .chain(problems)
            .filter(|line| self.told.insert(line.clone()))
        {
            self.stages.note(&line);
        }
        let step = spec
            .steps
            .iter()
            .take(status.steps.len())
            .next_back()
            .map(|step| step.title())
            .unwrap_or_default();
        let pause = status
            .conditions
            .get(PAUSED)
            .filter(|_| status.conditions.holds(PAUSED));
        self.stages.say(&match (status.phase, pause) {
            (Phase::Finished, _) => return,
            (_, Some(pause)) => format!("held: {}", pause.message),
            (Phase::Pending | Phase::Checking, _) => "checking beforehand".to_owned(),
            (Phase::Running, _) => format!("step {} of {}: {step}", status.steps.len(), spec.steps.len()),
            (Phase::Recovering, _) => format!("awaiting the recovery, for up to {}", spec.recover_within),
        });
    }
}
