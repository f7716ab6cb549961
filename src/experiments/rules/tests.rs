//! Whole experiments, second by second, against Faults whose status the test writes.

use serde_json::{Value, json};

use super::*;
use crate::{
    checks::types::Judged,
    faults::crd::{ABORTED, FaultPhase, INJECTED, OBSERVED, REVERTED},
    testing::object,
};

struct World {
    spec: ExperimentSpec,
    status: ExperimentStatus,
    faults: Vec<Fault>,
    second: i64,
    bites: bool,
    paused: bool,
}

fn world(check: Value) -> World {
    let fault =
        json!({"fault": {"type": "freeze", "target": {"kind": "Deployment", "name": "web"}, "duration": "20s"}});
    let spec = object(json!({"checks": [check], "recoverWithin": "10s",
        "steps": [fault, {"wait": "5s"}, {"parallel": [fault, fault]}]}));
    World {
        spec,
        status: ExperimentStatus::default(),
        faults: Vec::new(),
        second: 0,
        bites: true,
        paused: false,
    }
}

fn home() -> Value {
    json!({"name": "home", "http": {"service": "web"}, "atLeast": 0.9})
}

fn share(value: f64) -> Reading {
    Reading {
        value: Some(value),
        judged: if value < 0.9 {
            Judged::Failed("low".to_owned())
        } else {
            Judged::Passed
        },
    }
}

impl World {
    fn tick(&mut self, reading: Reading) {
        self.second += 1;
        let now = Time::from_millis(self.second * 1000);
        for fault in self.faults.iter_mut().filter(|fault| !fault.phase().is_over()) {
            let status = fault.status.get_or_insert_default();
            status.conditions.set(INJECTED, true, "", "", now);
            status.conditions.set(OBSERVED, self.bites, "", "", now);
            if self.paused {
                status.conditions.set(ABORTED, true, "Paused", "paused", now);
            }
            if self.paused || now >= *status.deadline.get_or_insert(now + fault.spec.duration.0) {
                status.conditions.set(REVERTED, true, "Restored", "", now);
                status.conditions.set(RECOVERED, true, "", "", now);
                status.phase = FaultPhase::Finished;
            }
        }
        let readings = Vec::from_iter(self.status.measurement_due_in(now).map(|_| reading));
        let paused = self.paused.then(|| "paused".to_owned());
        let facts = Facts {
            now,
            prefix: "x",
            faults: &self.faults,
            readings: &readings,
            paused,
            obstacle: None,
        };
        self.status = next(&self.spec, &self.status, &facts);
        for (record, step) in self.status.steps.iter().zip(&self.spec.steps) {
            let new = record
                .faults
                .iter()
                .zip(step.faults())
                .filter(|(record, _)| !record.created);
            self.faults
                .extend(new.map(|(record, spec)| Fault::new(&record.name, spec.clone())));
        }
    }

    fn run(&mut self, reading: impl Fn(&Self) -> Reading) -> (Verdict, String) {
        while self.status.phase != Phase::Finished {
            assert!(self.second < 2000, "{:#?}", self.status);
            self.tick(reading(self));
        }
        (
            self.status.verdict.unwrap(),
            self.status.reason.clone().unwrap_or_default(),
        )
    }
}

#[test]
fn each_step_runs_once_and_a_blip_within_the_bound_passes() {
    let mut world = world(home());
    assert_eq!(
        world.run(|world| share(if world.second == 12 { 0.0 } else { 1.0 })).0,
        Verdict::Passed
    );
    let names = Vec::from_iter(world.faults.iter().filter_map(|fault| fault.metadata.name.as_deref()));
    assert_eq!(names, ["x-1-1", "x-3-1", "x-3-2"]);
    assert_eq!(world.status.checks[0].tally.failures, 1);
}

#[test]
fn each_way_to_miss_a_pass_has_its_verdict() {
    type Case = (fn(&World) -> Reading, Verdict, &'static str, usize);
    fn no_data() -> Reading {
        Reading {
            value: None,
            judged: Judged::Unmeasured("gone".to_owned()),
        }
    }
    let cases: [Case; 5] = [
        (|_| share(0.5), Verdict::Inconclusive, "failed beforehand", 0),
        (
            |it| share(if (8..12).contains(&it.second) { 0.0 } else { 1.0 }),
            Verdict::Failed,
            "failed in step 1",
            1,
        ),
        (
            |it| if it.second == 12 { no_data() } else { share(1.0) },
            Verdict::Inconclusive,
            "could not be measured in step 1",
            3,
        ),
        (
            |it| share(f64::from(it.status.phase != Phase::Recovering)),
            Verdict::Failed,
            "10s after the last step",
            3,
        ),
        (
            |it| {
                if it.status.phase == Phase::Recovering {
                    no_data()
                } else {
                    share(1.0)
                }
            },
            Verdict::Inconclusive,
            "no data",
            3,
        ),
    ];
    for (reading, expected, words, steps) in cases {
        let mut world = world(home());
        let (verdict, reason) = world.run(reading);
        assert!(verdict == expected && reason.contains(words), "{verdict:?}: {reason}");
        assert_eq!(world.status.steps.len(), steps, "{reason}");
    }
}

#[test]
fn one_bad_value_fails_a_check_that_is_no_share_of_requests_unless_it_is_for_the_recovery() {
    let blip = |world: &World| share(if world.second == 12 { 0.0 } else { 1.0 });
    let mut strict = world(json!({"workload": "web"}));
    assert_eq!(strict.run(blip).0, Verdict::Failed);
    let mut lenient = world(json!({"workload": "web"}));
    lenient.spec.recovery_checks = std::mem::take(&mut lenient.spec.checks);
    assert_eq!(lenient.run(blip).0, Verdict::Passed);
}

#[test]
fn a_fault_that_never_bit_or_that_nobody_watched_is_inconclusive() {
    let mut harmless = World {
        bites: false,
        ..world(home())
    };
    assert_eq!(
        harmless.run(|_| share(1.0)),
        (
            Verdict::Inconclusive,
            "step 1, freeze on deployment/web: no harm was seen".to_owned()
        )
    );
    let mut unwatched = world(home());
    (0..7).for_each(|_| unwatched.tick(share(1.0)));
    unwatched.second += 30;
    let (verdict, reason) = unwatched.run(|_| share(1.0));
    assert!(
        verdict == Verdict::Inconclusive && reason.contains("was measured for only"),
        "{reason}"
    );
}

#[test]
fn a_pause_holds_the_later_steps_until_it_is_lifted() {
    let mut world = world(home());
    (0..10).for_each(|_| world.tick(share(1.0)));
    world.paused = true;
    (0..100).for_each(|_| world.tick(share(1.0)));
    assert_eq!((world.status.phase, world.status.steps.len()), (Phase::Running, 1));
    world.paused = false;
    assert_eq!(world.run(|_| share(1.0)).0, Verdict::Inconclusive);
    assert_eq!(world.faults.len(), 3);
}

#[test]
fn a_long_run_keeps_few_points_and_its_worst_moment() {
    let mut world = world(home());
    world.spec.steps[1].wait = Some("20m".parse().unwrap());
    world.run(|world| share(if world.second == 700 { 0.3 } else { 1.0 }));
    let points = &world.status.checks[0].points;
    assert!((60..=120).contains(&points.len()), "{}", points.len());
    assert_eq!(
        Vec::from_iter(points.iter().filter(|point| point.bad).map(|point| point.value)),
        [Some(0.3)]
    );
}

#[test]
fn a_failed_request_counts_at_any_moment_of_a_step() {
    let mut counted = 0;
    for second in 1..40 {
        let mut world = world(json!({"http": {"service": "web"}, "atLeast": 1}));
        let (verdict, _) = world.run(|world| {
            let is_bad = world.second == second && world.status.phase == Phase::Running;
            share(if is_bad { 0.0 } else { 1.0 })
        });
        let has_failed = world.status.checks[0].tally.failures > 0;
        assert_eq!(verdict == Verdict::Failed, has_failed, "at {second} s");
        counted += u32::from(has_failed);
    }
    assert!(counted > 10, "{counted}");
}
