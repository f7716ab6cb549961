use proptest::prelude::*;
use serde_json::json;

use super::*;
use crate::testing;

#[derive(Clone, Copy, Debug)]
enum Event {
    /// One step. A hook that is called gives this answer.
    Reconcile(Reply),
    Want(i32),
    Converge,
    Edit(i32),
    Retry,
    Minutes(u64),
}

/// A scaler and a workload, with no memory but theirs: so every step is also a restart.
struct World {
    scaler: StackableScaler,
    target: Target,
    now: Time,
    stages: Vec<Stage>,
    /// The hooks that answered done, with their old and new counts.
    done: Vec<(HookName, i32, i32)>,
}

impl World {
    fn new() -> Self {
        let hook = json!({"service": "db", "timeout": "5m"});
        let spec = json!({"replicas": 3, "hooks": {"preScale": hook, "postScale": hook}});
        let mut world = Self {
            scaler: testing::object(json!({"metadata": {"name": "db"}, "spec": spec})),
            target: Target {
                uid: "a".into(),
                generation: 1,
                replicas: 3,
                converged: true,
                selector: "app=db".into(),
            },
            now: Time::default(),
            stages: vec![Stage::Idle],
            done: Vec::new(),
        };
        world.run(Reply::Done);
        world
    }

    fn status(&self) -> ScalerStatus {
        self.scaler.status.clone().unwrap_or_default()
    }

    fn set(&mut self, replicas: i32) {
        if replicas != self.target.replicas {
            self.target = Target {
                replicas,
                converged: false,
                generation: self.target.generation + 1,
                ..self.target.clone()
            };
        }
    }

    fn apply(&mut self, event: Event) {
        match event {
            Event::Reconcile(answer) => self.take(next(&self.scaler, Ok(&self.target), self.now), answer),
            Event::Want(replicas) => self.scaler.spec.replicas = replicas,
            Event::Converge => self.target.converged = true,
            Event::Edit(replicas) => self.set(replicas),
            Event::Retry => drop(self.scaler.annotations_mut().insert(RETRY.into(), "true".into())),
            Event::Minutes(minutes) => self.now = self.now + Duration::from_secs(60 * minutes),
        }
    }

    fn take(&mut self, step: Step, answer: Reply) {
        match step {
            Step::Rest => {}
            Step::RemoveRetry => drop(self.scaler.annotations_mut().remove(RETRY)),
            Step::SetReplicas { replicas, .. } => {
                assert_eq!(replicas, self.status().replicas);
                self.set(replicas);
            }
            Step::CallHook(call) => {
                self.done
                    .extend((answer == Reply::Done).then_some((call.hook, call.old_replicas, call.new_replicas)));
                self.take(answered(&self.scaler, &HookAnswer::new(answer, ""), self.now), answer);
            }
            Step::Store(status) => {
                self.check(&status);
                self.stages.push(status.state.state);
                self.stages.dedup();
                self.scaler.status = Some(*status);
            }
        }
    }

    /// What must hold of every stored change.
    fn check(&self, new: &ScalerStatus) {
        use Stage::*;
        let old = self.status();
        let (from, to) = (old.state.state, new.state.state);
        let legal = matches!(
            (from, to),
            (Idle, PreScaling) | (PreScaling, Scaling) | (Scaling, PostScaling) | (PostScaling, Idle)
        ) || matches!((from, to), (PreScaling | Scaling | PostScaling, Failed))
            || (from, to) == (Failed, Idle) && self.scaler.annotations().contains_key(RETRY)
            || (from, to) == (Idle, Scaling) && old.operation.is_some();
        assert!(from == to || legal, "{from:?} -> {to:?}");
        if old.target_uid.is_some() && new.replicas != old.replicas {
            assert_eq!((from, to), (PreScaling, Scaling));
            assert_eq!(
                self.done.last(),
                Some(&(HookName::PreScale, old.replicas, new.replicas))
            );
        }
        if let Some((old, new)) = old.operation.zip(new.operation) {
            assert_eq!((old.from, old.to), (new.from, new.to));
        }
        let details = new.state.details.clone().unwrap_or_default();
        assert_eq!(details.previous_replicas.is_some(), matches!(to, Scaling | PostScaling));
        assert_eq!(
            (details.failed_in.is_some(), details.reason.is_some()),
            (to == Failed, to == Failed)
        );
    }

    fn reconcile(&mut self, answer: Reply) {
        (0..8).for_each(|_| self.apply(Event::Reconcile(answer)));
    }

    fn run(&mut self, answer: Reply) {
        for _ in 0..5 {
            self.reconcile(answer);
            self.apply(Event::Converge);
        }
    }

    fn failed_in(&self) -> Option<FailedIn> {
        self.status().state.details?.failed_in
    }
}

#[test]
fn a_change_in_mid_operation_becomes_the_next_operation() {
    let mut world = World::new();
    world.apply(Event::Want(2));
    world.reconcile(Reply::InProgress);
    let Step::CallHook(call) = next(&world.scaler, Ok(&world.target), world.now) else {
        panic!()
    };
    assert_eq!((call.direction, call.ordinals), (Direction::Down, vec![2]));
    world.apply(Event::Want(1));
    world.run(Reply::Done);
    let (pre, post) = (HookName::PreScale, HookName::PostScale);
    assert_eq!(world.done, [(pre, 3, 2), (post, 3, 2), (pre, 2, 1), (post, 2, 1)]);
    assert_eq!(
        world.stages[..5],
        [
            Stage::Idle,
            Stage::PreScaling,
            Stage::Scaling,
            Stage::PostScaling,
            Stage::Idle
        ]
    );
}

#[test]
fn each_stage_fails_at_its_deadline_and_a_retry_runs_what_is_owed() {
    let mut world = World::new();
    world.apply(Event::Want(5));
    for (stage, answer) in [
        (FailedIn::PreScaling, Reply::InProgress),
        (FailedIn::Scaling, Reply::Done),
        (FailedIn::PostScaling, Reply::InProgress),
    ] {
        world.target.converged |= stage == FailedIn::PostScaling;
        world.reconcile(answer);
        world.apply(Event::Minutes(4));
        world.reconcile(answer);
        assert_eq!(world.failed_in(), None);
        world.apply(Event::Minutes(6));
        world.reconcile(answer);
        world.reconcile(Reply::Done);
        assert_eq!(world.failed_in(), Some(stage));
        world.apply(Event::Retry);
    }
    world.run(Reply::Done);
    assert_eq!(world.done, [(HookName::PreScale, 3, 5), (HookName::PostScale, 3, 5)]);
}

#[test]
fn edits_are_put_back_until_they_keep_coming() {
    let mut world = World::new();
    for (minutes, replicas, contested) in [
        (0, 3, false),
        (61, 3, false),
        (1, 3, false),
        (1, 3, false),
        (1, 9, true),
    ] {
        world.apply(Event::Minutes(minutes));
        world.apply(Event::Edit(9));
        world.run(Reply::Done);
        assert_eq!(
            (world.target.replicas, world.status().conditions.holds(CONTESTED)),
            (replicas, contested)
        );
    }
}

#[test]
fn a_workload_that_goes_or_is_replaced_fails_the_operation() {
    let mut world = World::new();
    world.apply(Event::Want(1));
    world.reconcile(Reply::InProgress);
    let Step::Store(status) = next(&world.scaler, Err(&("TargetNotFound", "gone".into())), world.now) else {
        panic!()
    };
    assert_eq!(
        (status.state.state, status.conditions.holds(READY)),
        (Stage::Failed, false)
    );
    let newcomer = Target {
        uid: "b".into(),
        replicas: 7,
        ..world.target.clone()
    };
    let Step::Store(status) = next(&world.scaler, Ok(&newcomer), world.now) else {
        panic!()
    };
    assert_eq!(
        (status.state.state, status.replicas, status.operation),
        (Stage::Failed, 7, None)
    );
}

#[test]
fn a_workload_beyond_the_largest_count_is_not_adopted() {
    let mut world = World::new();
    world.target = Target {
        uid: "huge".into(),
        replicas: i32::MAX,
        ..world.target
    };
    world.run(Reply::Done);
    assert_eq!(
        (
            world.status().conditions.get(READY).unwrap().reason.as_str(),
            world.done.len()
        ),
        ("TargetTooLarge", 0)
    );
}

fn event() -> impl Strategy<Value = Event> {
    prop_oneof![
        12 => Just(Event::Reconcile(Reply::Done)),
        2 => Just(Event::Reconcile(Reply::InProgress)),
        1 => Just(Event::Reconcile(Reply::Error)),
        2 => (0..5).prop_map(Event::Want),
        2 => Just(Event::Converge),
        1 => (0..5).prop_map(Event::Edit),
        1 => Just(Event::Retry),
        1 => (0..12u64).prop_map(Event::Minutes),
    ]
}

proptest! {
    #![proptest_config(testing::seeded())]

    #[test]
    fn any_order_of_events_is_safe_and_ends_at_the_wanted_count(events in prop::collection::vec(event(), 0..200)) {
        let mut world = World::new();
        for event in events {
            world.apply(event);
        }
        for _ in 0..2 {
            world.run(Reply::Done);
            world.apply(Event::Retry);
        }
        world.run(Reply::Done);
        prop_assert_eq!((world.scaler.stage(), world.status().operation), (Stage::Idle, None));
        prop_assert_eq!(world.target.replicas, world.scaler.spec.replicas);
        prop_assert!(world.scaler.annotations().is_empty());
    }
}

#[test]
fn an_edit_that_changes_nothing_else_is_still_observed() {
    let mut scaler: StackableScaler =
        crate::testing::object(serde_json::json!({"metadata": {"generation": 1}, "spec": {"replicas": 1}}));
    let missing = ("TargetNotFound", String::new());
    for generation in [Some(1), Some(2)] {
        scaler.metadata.generation = generation;
        let Step::Store(status) = next(&scaler, Err(&missing), Time::default()) else {
            panic!("nothing was stored");
        };
        assert_eq!(status.observed_generation, generation);
        assert_eq!(status.conditions.get(READY).unwrap().observed_generation, generation);
        scaler.status = Some(*status);
        assert_eq!(next(&scaler, Err(&missing), Time::default()), Step::Rest);
    }
}
