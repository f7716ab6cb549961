use proptest::prelude::*;
use serde_json::json;

use super::*;
use crate::{
    crd::policy::Mode,
    diagnosis::{
        self,
        tests::{Namespace, at},
    },
    testing,
    units::Span,
};

/// A policy, its namespace, and a clock that the test steps.
struct Bench {
    spec: RemediationPolicySpec,
    status: PolicyStatus,
    namespace: Namespace,
    seconds: i64,
}

impl Bench {
    /// With a release that crashes.
    fn new() -> Self {
        let mut namespace = Namespace::new();
        namespace.deploy("web", json!({"image": "app:2"}));
        namespace.crash("web", "Error");
        let spec = RemediationPolicySpec { mode: Mode::Auto, ..RemediationPolicySpec::default() };
        Self { spec, status: PolicyStatus::default(), namespace, seconds: 0 }
    }

    fn after(&mut self, seconds: i64) -> Option<Deed> {
        self.seconds += seconds;
        let (snapshot, history) = self.namespace.split();
        let (measured, memory, ceilings) = (&self.namespace.measured, &memory(&self.status), ceilings(&self.spec));
        let case = Case { snapshot: &snapshot, history: &history, measured, memory, ceilings, now: at(self.seconds) };
        let world = World { case: &case, findings: &diagnosis::diagnose(&case), seniors: &[] };
        let (status, deed) = next(&self.spec, &self.status, &world);
        self.status = status;
        deed
    }

    fn when_due(&mut self) -> Option<Deed> {
        assert_eq!((self.after(0), self.after(29)), (None, None));
        self.after(1)
    }

    fn phases(&self) -> Vec<RepairPhase> {
        self.status.repairs.iter().map(|record| record.phase).collect()
    }

    fn stopped(&self) -> &str {
        &self.status.conditions.get(STOPPED).unwrap().reason
    }
}

#[test]
fn a_repair_is_recorded_verified_and_timed() {
    let mut bench = Bench::new();
    assert_eq!((bench.when_due(), bench.phases()), (Some(Deed::Repair(0)), vec![RepairPhase::Intended]));
    bench.namespace.deploy("web", json!({}));
    assert_eq!([bench.after(1), bench.after(4), bench.after(9)], [None; 3]);
    assert_eq!(bench.phases(), [RepairPhase::Verifying]);
    bench.after(1);
    assert_eq!(
        (bench.phases(), bench.status.last_time_to_repair),
        (vec![RepairPhase::Repaired], Some(Span::seconds(35)))
    );
}

#[test]
fn an_intent_that_a_restart_finds_is_not_acted_on_again() {
    let mut bench = Bench::new();
    bench.when_due();
    assert_eq!([bench.after(1), bench.after(60), bench.after(60)], [None; 3]);
    assert_eq!(bench.phases(), [RepairPhase::Verifying]);
}

#[test]
fn a_repair_that_is_put_back_is_not_made_again() {
    let mut bench = Bench::new();
    bench.when_due();
    bench.namespace.deploy("web", json!({}));
    bench.after(1);
    bench.namespace.deploy("web", json!({"image": "app:2"}));
    bench.namespace.crash("web", "Error");
    assert_eq!([bench.after(1), bench.after(600), bench.after(7200)], [None; 3]);
    assert_eq!((bench.phases(), bench.stopped()), (vec![RepairPhase::Reverted], "Reverted"));
}

#[test]
fn a_repair_that_makes_health_worse_is_undone_unless_another_has_changed_it() {
    for is_changed_by_another in [false, true] {
        let mut bench = Bench::new();
        bench.namespace.one("deployments", "web")["status"]["availableReplicas"] = 1.into();
        bench.when_due();
        bench.namespace.deploy("web", json!({}));
        bench.after(1);
        if is_changed_by_another {
            bench.namespace.deploy("web", json!({"image": "app:9"}));
        }
        bench.namespace.crash("web", "Error");
        assert_eq!(bench.after(180), (!is_changed_by_another).then_some(Deed::Undo(0)));
    }
}

#[test]
fn it_says_why_it_stops() {
    type Change = fn(&mut Bench);
    let cases: [(&str, Change); 3] = [
        ("NotAllowed", |bench| bench.spec.repairs = vec![Repair::RaiseMemory]),
        ("NoKnownRepair", |bench| drop(bench.namespace.objects["replica_sets"].as_array_mut().unwrap().remove(0))),
        ("TooManyNodesDown", |bench| {
            bench.namespace.objects["nodes"] =
                json!([testing::node("a", &[], true), testing::node("b", &[], false), testing::node("c", &[], false)]);
        }),
    ];
    for (reason, change) in cases {
        let mut bench = Bench::new();
        change(&mut bench);
        assert_eq!((bench.when_due(), bench.stopped()), (None, reason));
    }
}

#[test]
fn suggest_a_paused_rollout_and_an_uncovered_workload_get_no_action() {
    let changes: [fn(&mut Bench); 3] = [
        |bench| bench.spec.mode = Mode::Suggest,
        |bench| bench.namespace.one("deployments", "web")["spec"]["paused"] = true.into(),
        |bench| bench.spec.workloads = vec!["other".to_owned()],
    ];
    for change in changes {
        let mut bench = Bench::new();
        change(&mut bench);
        assert_eq!((bench.when_due(), bench.after(3600)), (None, None));
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 32, ..testing::seeded() })]

    #[test]
    fn no_course_of_time_passes_the_caps_or_the_cooldown(
        pauses in prop::collection::vec(1..200i64, 60), cap in 1..5i32, attempts in 1..5i32,
    ) {
        let mut bench = Bench::new();
        bench.namespace.crash("web", "OOMKilled");
        (bench.spec.max_actions_per_hour, bench.spec.max_attempts) = (cap, attempts);
        let mut times = Vec::new();
        for pause in pauses {
            times.extend(bench.after(pause).map(|_| bench.seconds));
        }
        prop_assert!(!times.is_empty());
        prop_assert!(times.windows(2).all(|pair| pair[1] - pair[0] >= 180 + 120));
        prop_assert!(times.windows(cap.min(attempts) as usize + 1).all(|run| run[run.len() - 1] - run[0] >= 3600));
    }
}
