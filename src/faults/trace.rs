//! What a fault is found to have done. A fault can end before that is stored, as when its own harm aborts it.

use super::crd::{FaultStatus, INJECTED, OBSERVED, VictimState};
use crate::util::clock::Time;

#[derive(Default)]
pub struct Trace {
    pub was_applied: bool,
    /// The UIDs of the victims that it has reached.
    pub hit: Vec<String>,
    pub harm: Harm,
}

#[derive(Default)]
pub enum Harm {
    /// With the evidence.
    Seen(String),
    /// With what was missing.
    NotSeen(String),
    /// It is too late to look.
    #[default]
    Unknown,
}

impl Harm {
    pub fn seen_or(evidence: Option<String>, missing: &str) -> Self {
        evidence.map_or_else(|| Self::NotSeen(missing.to_owned()), Self::Seen)
    }
}

impl Trace {
    pub fn record_hits(&self, status: &mut FaultStatus) {
        for victim in &mut status.victims {
            if victim.state == VictimState::Chosen && self.hit.contains(&victim.uid) {
                victim.state = VictimState::Hit;
            }
        }
    }

    /// Takes back nothing that was seen before.
    pub fn record(&self, status: &mut FaultStatus, now: Time) {
        self.record_hits(status);
        let conditions = &mut status.conditions;
        if self.was_applied {
            conditions.set(INJECTED, true, "Applied", "", now);
        }
        if !conditions.holds(INJECTED) || conditions.holds(OBSERVED) {
            return;
        }
        match &self.harm {
            Harm::Seen(how) => conditions.set(OBSERVED, true, "Biting", how, now),
            Harm::NotSeen(why) => conditions.set(OBSERVED, false, "NotSeen", &format!("no harm was seen: {why}"), now),
            Harm::Unknown => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::object;

    #[test]
    fn a_fault_that_ends_before_it_is_seen_in_force_is_recorded_by_what_it_did() {
        let chosen = |name: &str| json!({"name": name, "uid": name, "owner": "", "state": "Chosen"});
        let mut status: FaultStatus = object(json!({"phase": "Reverting", "victims": [chosen("a"), chosen("b")]}));
        let mut record = |was_applied: bool, harm: Harm| {
            let hit = Vec::from_iter(was_applied.then(|| "a".to_owned()));
            Trace { was_applied, hit, harm }.record(&mut status, Time::default());
            let observed = status
                .conditions
                .get(OBSERVED)
                .map(|found| (found.status, &found.message));
            json!([status.conditions.holds(INJECTED), observed])
        };
        let (seen, missed) = (
            || Harm::Seen("killed".to_owned()),
            || Harm::NotSeen("no kill".to_owned()),
        );
        assert_eq!(record(false, seen()), json!([false, null]));
        assert_eq!(
            record(true, missed()),
            json!([true, ["False", "no harm was seen: no kill"]])
        );
        assert_eq!(record(true, seen()), json!([true, ["True", "killed"]]));
        assert_eq!(record(false, missed()), json!([true, ["True", "killed"]]));
        assert_eq!(
            [status.victims[0].state, status.victims[1].state],
            [VictimState::Hit, VictimState::Chosen]
        );
    }
}
