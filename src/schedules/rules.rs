//! Whether a run is due, and which old ones go.

use std::time::Duration;

use kube::ResourceExt;

use super::crd::{READY, Schedule, ScheduleSpec, ScheduleStatus};
use crate::{
    experiments::crd::{Experiment, Verdict},
    faults::crd::{ABORTED, Fault, RECOVERED},
    objects::{labels, window},
    util::{
        clock::{Cron, Time, Zone},
        error::Refusal,
        hash,
    },
};

/// On a run: which spec it was made from.
pub const SPEC_DIGEST: &str = "breakfix.dev/schedule-spec";
/// A run begins no later than this. It is long enough for another server to take over.
const GRACE: Duration = Duration::from_secs(45);
const TIMES_TO_TRY: usize = 400;

#[derive(Clone, Debug, PartialEq)]
pub enum State {
    Active,
    Over,
    Failed(String),
}

/// A Fault or an Experiment that a schedule has made.
#[derive(Clone, Debug)]
pub struct Run {
    pub name: String,
    pub is_a_fault: bool,
    created: Time,
    digest: Option<String>,
    state: State,
}

impl Run {
    fn new(object: &impl kube::Resource, is_a_fault: bool, state: State) -> Self {
        Self {
            name: object.name_any(),
            is_a_fault,
            created: object.creation_timestamp().as_ref().map(Time::from).unwrap_or_default(),
            digest: labels::annotation(object.meta(), SPEC_DIGEST).map(str::to_owned),
            state,
        }
    }

    /// A fault is active until its target has recovered.
    pub fn of_fault(fault: &Fault) -> Self {
        let status = fault.status.clone().unwrap_or_default();
        let with_reason = |name, reason: &str| {
            Some(
                status
                    .conditions
                    .get(name)
                    .filter(|it| it.reason == reason)?
                    .message
                    .clone(),
            )
        };
        let failure = (status.failure.clone())
            .or(with_reason(ABORTED, "CheckFailed"))
            .or(with_reason(RECOVERED, "GaveUp"));
        let is_active = !status.phase.is_over() || status.awaits_recovery();
        Self::new(
            fault,
            true,
            if is_active {
                State::Active
            } else {
                failure.map_or(State::Over, State::Failed)
            },
        )
    }

    pub fn of_experiment(experiment: &Experiment) -> Self {
        let status = experiment.status.clone().unwrap_or_default();
        let state = match status.verdict {
            None => State::Active,
            Some(Verdict::Failed) => State::Failed(status.reason.unwrap_or_default()),
            Some(_) => State::Over,
        };
        Self::new(experiment, false, state)
    }
}

/// Suspending is no change, or it would clear a failure that nobody has looked at.
pub fn digest(spec: &ScheduleSpec) -> String {
    hash::of_json(&serde_json::json!(ScheduleSpec {
        suspend: false,
        ..spec.clone()
    }))
}

pub struct Plan {
    pub status: ScheduleStatus,
    /// Whether `status.lastRun` is to be created now.
    pub begins: bool,
    pub expired: Vec<Run>,
}

/// The reason of `Ready`, and its words.
pub type Obstacle = (&'static str, String);

pub fn plan(schedule: &Schedule, mut runs: Vec<Run>, obstacle: Option<Obstacle>, now: Time) -> Plan {
    let (spec, mut status) = (&schedule.spec, schedule.status.clone().unwrap_or_default());
    runs.sort_by_key(|run| (run.created, run.name.clone()));
    let failure = runs
        .last()
        .filter(|last| !spec.continue_after_failure && last.digest == Some(digest(spec)));
    let failure = failure.and_then(|last| match &last.state {
        State::Failed(why) => Some((
            "RunFailed",
            format!("{} failed: {why}. Delete it, or change the spec, to go on", last.name),
        )),
        _ => None,
    });
    let kept = (spec.history_limit.unsigned_abs() as usize).max(failure.iter().count());
    let expired = runs
        .iter()
        .rev()
        .filter(|run| run.state != State::Active)
        .skip(kept)
        .cloned()
        .collect();
    let parsed = parse(spec);
    let invalid = parsed.as_ref().err().map(|refusal| ("Invalid", refusal.0.clone()));
    let obstacle = invalid
        .or(failure)
        .or(obstacle)
        .or(spec.suspend.then(|| ("Suspended", "it is suspended".to_owned())));
    match &obstacle {
        Some((reason, why)) => status.conditions.set(READY, false, reason, why, now),
        None => status.conditions.set(READY, true, "Scheduled", "", now),
    }
    let expected = status.next_schedule_time.take();
    let Ok((cron, zone)) = parsed else {
        return Plan {
            status,
            begins: false,
            expired,
        };
    };
    if let Some(missed) = expected.filter(|due| now.since(*due) > GRACE) {
        status.last_skipped = Some(format!("{missed}: no server was running"));
    }
    let created = schedule
        .creation_timestamp()
        .as_ref()
        .map(Time::from)
        .unwrap_or_default();
    let since = Time::from_millis(now.millis() - GRACE.as_millis() as i64).max(created);
    let due = cron
        .next_after(since.max(status.last_schedule_time.unwrap_or_default()))
        .filter(|due| *due <= now);
    status.next_schedule_time = cron.next_after(now);
    let Some(due) = due else {
        return Plan {
            status,
            begins: false,
            expired,
        };
    };
    status.last_schedule_time = Some(due);
    let active = runs
        .iter()
        .find(|run| run.state == State::Active)
        .map(|run| format!("{} is still running", run.name));
    let is_outside = !window::allow(&spec.windows, &zone, due, length(spec));
    let skipped = (obstacle.map(|(_, why)| why))
        .or(active)
        .or(is_outside.then(|| "it does not fit within a window".to_owned()));
    match &skipped {
        Some(why) => status.last_skipped = Some(format!("{due}: {why}")),
        None => {
            let name = schedule.name_any();
            let name = name[..name.floor_char_boundary(180)].trim_end_matches(['.', '-']);
            status.last_run = Some(format!("{name}-{}", due.millis() / 60_000));
        }
    }
    Plan {
        status,
        begins: skipped.is_none(),
        expired,
    }
}

fn parse(spec: &ScheduleSpec) -> Result<(Cron, Zone), Refusal> {
    let checked = (spec
        .experiment
        .iter()
        .try_for_each(|it| it.check().map_err(|invalid| invalid.within("experiment"))))
    .and(
        spec.fault
            .iter()
            .try_for_each(|it| it.check_against_its_type().map_err(|invalid| invalid.within("fault"))),
    );
    checked.map_err(|invalid| Refusal(invalid.to_string()))?;
    let zone = Zone::named(spec.time_zone.as_deref())?;
    let cron = Cron::parse(&spec.cron, zone.clone())?;
    // 2000 was a leap year.
    let first = cron
        .next_after(Time::from_millis(946_684_800_000))
        .ok_or_else(|| Refusal(format!("{:?} is never due", spec.cron)))?;
    // Windows repeat each week, so a few weeks of times that all miss them show a mistake.
    let times = std::iter::successors(Some(first), |time| cron.next_after(*time)).take(TIMES_TO_TRY);
    let misses = Vec::from_iter(times.take_while(|time| !window::allow(&spec.windows, &zone, *time, length(spec))));
    if misses
        .get(TIMES_TO_TRY - 1)
        .is_some_and(|last| last.since(first) > Duration::from_hours(14 * 24))
    {
        return Err(Refusal(format!("no run at {:?} fits within a window", spec.cron)));
    }
    Ok((cron, zone))
}

fn length(spec: &ScheduleSpec) -> Duration {
    spec.fault
        .iter()
        .map(|fault| fault.duration.0)
        .chain(spec.experiment.iter().map(|it| it.length()))
        .sum()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::testing::object;

    fn time(text: &str) -> Time {
        object(json!(text))
    }

    fn schedule(mut spec: Value) -> Schedule {
        spec["fault"] = json!({"type": "pod-kill", "target": {"kind": "Deployment", "name": "web"}});
        object(json!({"metadata": {"name": "nightly", "creationTimestamp": "2027-01-01T00:00:00Z"}, "spec": spec}))
    }

    fn run(schedule: &Schedule, minute: i64, state: State) -> Run {
        let (created, digest) = (Time::from_millis(minute * 60_000), Some(digest(&schedule.spec)));
        Run {
            name: format!("run-{minute}"),
            is_a_fault: true,
            created,
            digest,
            state,
        }
    }

    /// When runs begin, for a server that looks every 20 s.
    fn beginnings(cron: &str, from: &str, hours: u64) -> Vec<String> {
        let mut schedule = schedule(json!({"cron": cron, "timeZone": "Europe/Berlin"}));
        let looks = (0..hours * 3600)
            .step_by(20)
            .map(|second| time(from) + Duration::from_secs(second));
        let mut begins = |now: &Time| {
            let plan = plan(&schedule, Vec::new(), None, *now);
            schedule.status = Some(plan.status);
            plan.begins
        };
        looks
            .filter(|now| begins(now))
            .map(|now| now.to_string()[5..16].to_owned())
            .collect()
    }

    #[test]
    fn a_nightly_run_comes_once_on_each_night_that_the_clocks_change() {
        assert_eq!(
            beginnings("30 2 * * *", "2027-03-27T00:00:00Z", 50),
            ["03-27T01:30", "03-28T01:30", "03-29T00:30"]
        );
        assert_eq!(
            beginnings("30 2 * * *", "2027-10-30T00:00:00Z", 50),
            ["10-30T00:30", "10-31T00:30", "11-01T01:30"]
        );
        assert_eq!(
            beginnings("0 * * * sun", "2027-03-27T23:30:00Z", 3),
            ["03-28T00:00", "03-28T01:00", "03-28T02:00"]
        );
    }

    #[test]
    fn a_time_is_skipped_for_good_and_the_status_says_why() {
        let hourly = |more: Value| {
            let mut spec = json!({"cron": "@hourly"});
            spec.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
            schedule(spec)
        };
        let plain = hourly(json!({}));
        for (mut schedule, state, now, words) in [
            (
                plain.clone(),
                State::Over,
                "2027-01-01T05:00:46Z",
                "no server was running",
            ),
            (plain.clone(), State::Active, "2027-01-01T05:00:00Z", "still running"),
            (
                plain.clone(),
                State::Failed("down".to_owned()),
                "2027-01-01T05:00:00Z",
                "run-1 failed: down",
            ),
            (
                hourly(json!({"suspend": true})),
                State::Over,
                "2027-01-01T05:00:00Z",
                "suspended",
            ),
            (
                hourly(json!({"windows": [{"start": "05:00", "end": "05:04"}, {"start": "09:00", "end": "10:00"}]})),
                State::Over,
                "2027-01-01T05:00:00Z",
                "window",
            ),
        ] {
            schedule.status = Some(plan(&schedule, Vec::new(), None, time("2027-01-01T04:30:00Z")).status);
            let skipped = plan(&schedule, vec![run(&schedule, 1, state)], None, time(now));
            assert!(
                !skipped.begins && skipped.status.last_skipped.as_ref().unwrap().contains(words),
                "{:?}",
                skipped.status
            );
            let cured = Schedule {
                status: Some(skipped.status),
                ..plain.clone()
            };
            assert!(
                !plan(&cured, Vec::new(), None, time(now) + Duration::from_secs(1)).begins,
                "{words}"
            );
            assert!(
                plan(&cured, Vec::new(), None, time("2027-01-01T06:00:00Z")).begins,
                "{words}"
            );
        }
    }

    #[test]
    fn the_failed_run_outlives_the_history_and_a_new_spec_goes_on() {
        let mut schedule = schedule(json!({"cron": "@hourly", "historyLimit": 0}));
        let runs = vec![
            run(&schedule, 2, State::Failed(String::new())),
            run(&schedule, 1, State::Over),
        ];
        let now = time("2027-01-01T05:00:00Z");
        let stopped = plan(&schedule, runs.clone(), None, now);
        assert_eq!(Vec::from_iter(stopped.expired.iter().map(|run| &*run.name)), ["run-1"]);
        schedule.spec.cron = "0 5 * * *".to_owned();
        assert!(plan(&schedule, runs, None, now).begins);
    }

    #[test]
    fn a_spec_that_could_never_run_says_so() {
        for spec in [
            json!({"cron": "61 * * * *"}),
            json!({"cron": "0 0 30 2 *"}),
            json!({"cron": "0 3 * * *", "windows": [{"start": "09:00", "end": "10:00"}]}),
            json!({"cron": "@daily", "timeZone": "Mars/Base"}),
        ] {
            let status = plan(&schedule(spec), Vec::new(), None, time("2027-01-01T05:00:00Z")).status;
            assert_eq!(
                (
                    &*status.conditions.get(READY).unwrap().reason,
                    status.next_schedule_time
                ),
                ("Invalid", None)
            );
        }
    }
}
