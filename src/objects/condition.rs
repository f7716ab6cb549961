//! Kubernetes' standard conditions, with times to the millisecond.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::util::{clock::Time, input};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Truth {
    True,
    False,
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Condition {
    pub r#type: String,
    pub status: Truth,
    pub reason: String,
    pub message: String,
    pub last_transition_time: Time,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
pub struct Conditions(Vec<Condition>);

impl Conditions {
    pub fn get(&self, name: &str) -> Option<&Condition> {
        self.0.iter().find(|condition| condition.r#type == name)
    }

    pub fn holds(&self, name: &str) -> bool {
        self.get(name).is_some_and(|condition| condition.status == Truth::True)
    }

    pub fn set(&mut self, name: &str, holds: bool, reason: &str, message: &str, now: Time) {
        self.set_to(
            name,
            if holds { Truth::True } else { Truth::False },
            reason,
            message,
            now,
        );
    }

    /// The transition time moves only when the status flips.
    pub fn set_to(&mut self, name: &str, status: Truth, reason: &str, message: &str, now: Time) {
        let unchanged = self.get(name).filter(|old| old.status == status);
        let condition = Condition {
            r#type: name.to_owned(),
            status,
            reason: reason.to_owned(),
            message: input::clip(message, 1000),
            last_transition_time: unchanged.map_or(now, |old| old.last_transition_time),
            observed_generation: self.get(name).and_then(|old| old.observed_generation),
        };
        match self.0.iter_mut().find(|old| old.r#type == name) {
            Some(old) => *old = condition,
            None => self.0.push(condition),
        }
    }
}

/// A status that names the generation of the spec that it is about.
pub trait ObservedGeneration {
    fn generation_and_conditions(&mut self) -> (&mut Option<i64>, &mut Conditions);

    /// Marks the status and every condition as current. Flux reads the first, and `kubectl wait` the second.
    fn observe(&mut self, generation: Option<i64>) {
        let (observed, conditions) = self.generation_and_conditions();
        *observed = generation;
        for condition in &mut conditions.0 {
            condition.observed_generation = generation;
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::objects::scaler::ScalerStatus;

    #[test]
    fn a_generation_is_written_only_once_it_is_observed() {
        let generations = |status: &ScalerStatus| {
            let written = json!(status);
            [&written, &written["conditions"][0]].map(|part| part.get("observedGeneration").cloned())
        };
        let mut status = ScalerStatus::default();
        status.conditions.set("Ready", true, "Reason", "", Time::default());
        assert_eq!(generations(&status), [None, None]);
        status.observe(Some(2));
        status.conditions.set("Ready", false, "Reason", "", Time::default());
        assert_eq!(generations(&status), [Some(json!(2)), Some(json!(2))]);
    }

    #[test]
    fn the_transition_time_moves_only_on_a_flip() {
        let mut conditions = Conditions::default();
        for (millis, holds, expected) in [(1, false, 1), (2, false, 1), (3, true, 3), (4, true, 3)] {
            conditions.set("Ready", holds, "Reason", &millis.to_string(), Time::from_millis(millis));
            assert_eq!(conditions.get("Ready").unwrap().last_transition_time.millis(), expected);
        }
    }
}
