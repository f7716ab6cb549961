//! The stages of the phase `Preparing`. Each is stored before it begins, so that any server can go on from it.
//!
//! ```text
//! Deploying ──▶ AwaitingApp ──▶ Injecting, once for each entry of `faults` ──▶ AwaitingSymptom
//! ```

use std::time::Duration;

use crate::{
    episodes::crd::{EpisodeSpec, Preparation, Stage},
    scenarios::rules::resolved::MAX_PREPARATION,
    util::clock::Time,
};

/// Short enough for reset to answer with the cause within its own 50 s.
const TIME_LIMIT: Duration = Duration::from_secs(45);
/// Where no single request has to see it through: it is prepared ahead, or its reset can be sent again.
const PATIENT_TIME_LIMIT: Duration = Duration::from_secs(100);

/// What a try at the present stage came to.
#[derive(Debug, PartialEq)]
pub enum Progress {
    Done,
    NotYet(String),
    Failed(String),
}

#[derive(Debug, PartialEq)]
pub enum Next {
    Store(Preparation),
    TryAgain,
    GiveUp(String),
    /// The episode can be played.
    Finish,
}

#[derive(Clone, Copy)]
pub struct TimeLimits {
    for_one_server: Duration,
    in_all: Duration,
}

impl TimeLimits {
    pub fn of(spec: &EpisodeSpec, app_start_time: Duration) -> Self {
        let is_patient = spec.prepared_for.is_some() || spec.request.is_some();
        Self {
            for_one_server: app_start_time + if is_patient { PATIENT_TIME_LIMIT } else { TIME_LIMIT },
            in_all: app_start_time + MAX_PREPARATION,
        }
    }
}

pub fn begin(workers: Vec<String>, limits: TimeLimits, now: Time) -> Preparation {
    Preparation {
        since: now,
        deadline: now + limits.for_one_server,
        latest_deadline: now + limits.in_all,
        workers,
        ..Preparation::default()
    }
}

/// The time without a server is not the app's fault, so the clock starts again. After a long outage nobody waits for
/// the episode any more, and its baselines are out of date.
pub fn resume(stored: &Preparation, limits: TimeLimits, now: Time) -> Option<Preparation> {
    (now < stored.latest_deadline).then(|| Preparation {
        deadline: stored.latest_deadline.min(now + limits.for_one_server),
        ..stored.clone()
    })
}

/// `faults` is the number of entries in the scenario's `faults`.
pub fn next(stored: &Preparation, faults: usize, progress: Progress, now: Time) -> Next {
    let faults_done = match (progress, stored.stage) {
        (Progress::NotYet(_), _) if now < stored.deadline => return Next::TryAgain,
        (Progress::NotYet(why) | Progress::Failed(why), _) => return Next::GiveUp(why),
        (Progress::Done, Stage::AwaitingSymptom) => return Next::Finish,
        (Progress::Done, Stage::Injecting) => stored.faults_done.saturating_add(1),
        (Progress::Done, Stage::Deploying | Stage::AwaitingApp) => 0,
    };
    let stage = match stored.stage {
        Stage::Deploying => Stage::AwaitingApp,
        _ if (faults_done as usize) < faults => Stage::Injecting,
        _ => Stage::AwaitingSymptom,
    };
    Next::Store(Preparation {
        stage,
        faults_done,
        since: now,
        ..stored.clone()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(seconds: u64) -> Time {
        Time::default() + Duration::from_secs(seconds)
    }

    fn limits() -> TimeLimits {
        TimeLimits::of(&EpisodeSpec::new("a", 1), Duration::ZERO)
    }

    fn stages(faults: usize) -> Vec<(Stage, i32)> {
        let mut stored = begin(Vec::new(), limits(), at(0));
        let mut seen = vec![(stored.stage, stored.faults_done)];
        while let Next::Store(later) = next(&stored, faults, Progress::Done, at(1)) {
            seen.push((later.stage, later.faults_done));
            stored = later;
        }
        assert_eq!(next(&stored, faults, Progress::Done, at(1)), Next::Finish);
        seen
    }

    #[test]
    fn each_fault_is_a_stage_of_its_own_and_a_control_has_none() {
        use Stage::*;
        assert_eq!(stages(0), [(Deploying, 0), (AwaitingApp, 0), (AwaitingSymptom, 0)]);
        assert_eq!(
            stages(2),
            [
                (Deploying, 0),
                (AwaitingApp, 0),
                (Injecting, 0),
                (Injecting, 1),
                (AwaitingSymptom, 2)
            ]
        );
    }

    #[test]
    fn a_wait_ends_at_the_deadline_and_a_failure_at_once() {
        let stored = begin(Vec::new(), limits(), at(0));
        let why = || "why".to_owned();
        assert_eq!(next(&stored, 1, Progress::NotYet(why()), at(44)), Next::TryAgain);
        assert_eq!(next(&stored, 1, Progress::NotYet(why()), at(45)), Next::GiveUp(why()));
        assert_eq!(next(&stored, 1, Progress::Failed(why()), at(0)), Next::GiveUp(why()));
    }

    #[test]
    fn a_restart_keeps_the_stage_and_renews_the_deadline_within_four_minutes() {
        let stored = Preparation {
            stage: Stage::Injecting,
            faults_done: 1,
            ..begin(Vec::new(), limits(), at(0))
        };
        let resumed = resume(&stored, limits(), at(100)).unwrap();
        assert_eq!(
            resumed,
            Preparation {
                deadline: at(145),
                ..stored
            }
        );
        assert_eq!(resume(&resumed, limits(), at(230)).unwrap().deadline, at(240));
        assert_eq!(resume(&resumed, limits(), at(240)), None);
    }

    #[test]
    fn a_slow_app_gets_its_start_time_on_top() {
        let limits = TimeLimits::of(&EpisodeSpec::new("a", 1), Duration::from_secs(600));
        let begun = begin(Vec::new(), limits, at(0));
        assert_eq!((begun.deadline, begun.latest_deadline), (at(645), at(840)));
    }
}
